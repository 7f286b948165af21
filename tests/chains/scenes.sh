# shellcheck shell=sh
# After library.sh, in an empty directory, with a network and semaphores of its own. The caller
# sets $TOP, $TIER, $SCHEDBLAME, $OBJECTS and $WATCH. Each scene leaves SCENE.OBJECT, a capture.
started='' runner=''

# tier CGROUP CPU OPTION...: tier.c has the options.
tier() {
    cgroup "$TOP/$1"
    _group=$CG/$TOP/$1 _mask=$((1 << $2))
    shift 2
    # shellcheck disable=SC2016,SC2086 # for the inner shell; a command and its options, or nothing
    sh -c 'echo $$ >"$0/cgroup.procs" && exec "$@"' "$_group" $runner taskset $_mask "$TIER" "$@" &
    started="$started $!"
}

# limited CGROUP CPU OPTION...: a tier that wants several times its limit.
limited() {
    cgroup "$TOP/$1"
    set_quota "$TOP/$1" 3000
    tier "$@" -w 2000
}

# shellcheck disable=SC2086 # an option and its value, or nothing; lists of ids
observe() {
    for _pid in $started; do
        until [ "$(cat "/proc/$_pid/comm")" = tier ]; do sleep 0.05; done
    done
    sleep 0.2
    for _object in $OBJECTS; do
        "$SCHEDBLAME" $BTF --object "$_object" --record "$1.$_object" -d "$WATCH" >/dev/null
    done
    kill -KILL $started
    wait $started 2>/dev/null || true
    started=''
}

join_a_second_network() {
    busybox ip link add type veth 2>/dev/null || return 1
    unshare -n sleep 60 &
    network=$!
    until [ "$(cat /proc/$network/comm)" = sleep ]; do sleep 0.05; done
    busybox ip link set veth1 netns $network
    busybox ip address add 192.0.2.1/30 dev veth0
    busybox ip link set veth0 up
    nsenter -t $network -n sh -c 'busybox ip address add 192.0.2.2/30 dev veth1 &&
        busybox ip link set veth1 up'
}

links() {
    for _kind in unix pipe futex sem flock; do
        limited "$_kind/back" 1 -s "$_kind:$_kind" -p 100
        tier "$_kind/front" 0 -a "$_kind:$_kind" -p 5000
    done
    limited tcp/back 1 -s tcp:127.0.0.1:7005
    for _depth in 1 2 3 4; do
        tier tcp/$_depth $((_depth % 2)) -s tcp:127.0.0.1:700$_depth \
            -a tcp:127.0.0.1:700$((_depth + 1))
    done
    tier tcp/front 0 -a tcp:127.0.0.1:7001 -p 5000
    if join_a_second_network; then
        runner="nsenter -t $network -n"
        limited veth/back 1 -s tcp:192.0.2.2:7000
        runner=''
        tier veth/front 0 -a tcp:192.0.2.2:7000 -p 5000
    fi
    observe links
    [ -z "${network:-}" ] || kill "$network"
}

shapes() {
    limited pool/back 1 -s unix:pool.back
    tier pool/middle 0 -s unix:pool -a unix:pool.back -t 4
    tier pool/front 0 -a unix:pool -p 5000 -t 8
    limited loop/back 1 -s unix:loop
    tier loop/chatty 0 -s unix:chatty -p 5000
    tier loop/front 0 -e -a unix:loop -a unix:chatty
    # The front's server is well, and also has a client at its limit.
    tier shared/server 0 -s unix:shared -p 2000
    limited shared/other 1 -a unix:shared
    tier shared/front 0 -a unix:shared -p 5000
    observe shapes
}

hogs() {
    tier far/back 1 -s unix:far -w 5000
    tier far/front 0 -a unix:far -p 1000
    tier hog 1 -w 1000000
    set_weight "$TOP/hog" 2000
    observe neighbour
    tier talk/front 1 -s pipe:talk -w 5000
    tier talker 1 -w 8000 -a pipe:talk -t 3
    set_weight "$TOP/talker" 2000
    observe talker
}

healthy() {
    tier three/back 0 -s tcp:127.0.0.1:7012 -w 100
    tier three/middle 0 -s tcp:127.0.0.1:7011 -a tcp:127.0.0.1:7012 -w 50
    tier three/front 0 -a tcp:127.0.0.1:7011 -w 50 -p 1000
    observe three
    tier asleep/back 0 -s unix:asleep -p 50000
    tier asleep/front 0 -a unix:asleep
    tier busy/back 1 -s unix:busy -w 50000
    tier busy/front 0 -a unix:busy
    tier idle/front 0 -s unix:idle
    tier idle/client 0 -a unix:idle -p 200000
    observe healthy
}

busybox ip link set lo up
links
shapes
hogs
healthy
