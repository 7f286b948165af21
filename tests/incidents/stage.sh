# shellcheck shell=sh
# Full paths get round busybox's own setpriv and taskset.
# After library.sh, in the directory that stage.py has made. The caller sets $TOP, $OUT, $LOAD,
# $SCHEDBLAME, $POSTGRES and $WATCH. Every service listens on the loopback of a private network.
SERVICES="web/front shop/pod/app shop/pod/sidecar shop/api data/cache data/db"
GROUPS_="$SERVICES shop/pod/logs cron/batch jobs/hog client"
planted=''

# start CGROUP COMMAND...: in the background.
start() {
    _group=$CG/$TOP/$1
    shift
    # shellcheck disable=SC2016 # for the inner shell
    sh -c 'echo $$ >"$0/cgroup.procs" && exec "$@"' "$_group" "$@" &
}

# pin MASK CGROUP...: each thread that is there now, and so all that they start.
pin() {
    _mask=$1
    shift
    for _group; do
        while read -r _pid; do
            /usr/bin/taskset -a -p "$_mask" "$_pid" >/dev/null 2>&1 || true # it may just have ended
        done <"$CG/$TOP/$_group/cgroup.procs"
    done
}

await() {
    for _ in $(seq 200); do
        ! "$@" >/dev/null 2>&1 || return 0
        sleep 0.1
    done
    echo "gave up waiting for: $*" >&2
    cat db.log >&2
    return 1
}

await_reply() { await busybox wget -q -O /dev/null "http://127.0.0.1:$1"; }

start_services() {
    busybox ip link set lo up
    for _group in $GROUPS_; do cgroup "$TOP/$_group"; done
    for _port in 8000 8003; do sed "s/PORT/$_port/" nginx.conf >$_port.conf; done
    start data/db /usr/bin/setpriv --reuid=65534 --regid=65534 --clear-groups "$POSTGRES" -D db \
        -k '' -h 127.0.0.1 -c jit=off -c dynamic_shared_memory_type=sysv -c autovacuum=off \
        -c shared_buffers=16MB -c work_mem=64MB 2>db.log
    start data/cache redis-server --bind 127.0.0.1 --save '' >/dev/null
    start shop/pod/app ./app
    start shop/api node api.js
    start web/front nginx -p "$PWD" -e stderr -c 8000.conf
    start shop/pod/sidecar nginx -p "$PWD" -e stderr -c 8003.conf
    await grep 'ready to accept' db.log
    await redis-cli SETBIT visitors 3000000 1
    await_reply 8002/db/query && await_reply 8001/cache && await_reply 8000/mesh/work
    # Node compiles its hot code in the first seconds.
    wrk -t 1 -c 8 -d 1s -s client.lua http://127.0.0.1:8000 0 /cache /db/query /db/query >/dev/null
}

# These plant a cause, which lasts until `clear_scene`.
limit() { set_quota "$TOP/$1" "$2"; }
weigh() { set_weight "$TOP/$1" "$2"; }

background() {
    start "$@" >/dev/null
    planted="$planted $!"
}

# spin CGROUP CPUS THREADS
spin() { background "$1" "$LOAD" --cpus "$2" --threads "$3" --seconds 60; }

# ask FILE: starts the client, as `scene` has described it.
ask() {
    # shellcheck disable=SC2086 # a pause and paths
    start client taskset "$mask" wrk -t 1 -c "$connections" -d 60s --timeout 30s -s client.lua \
        http://127.0.0.1:8000 $requests >"$name.$1"
    client=$!
}

stop_asking() {
    kill -INT "$client"
    wait "$client" || true
}

# scene NAME CLIENTS_MASK CONNECTIONS PAUSE_MS PATH...
scene() {
    name=$OUT/$1 mask=$2 connections=$3
    shift 3
    requests=$*
}

# measure FILE: once what was queued has been served.
measure() {
    sleep 0.2
    ask "$1"
    sleep "${WATCH%s}"
    stop_asking
}

# Asks about the front, and only about it.
observe() {
    ask client
    sleep 0.2
    # shellcheck disable=SC2086 # an option and its value, or nothing
    "$SCHEDBLAME" $BTF --record "$name.capture" -d "$WATCH" "$TOP/web/front" >"$name.answer"
    stop_asking
}

# Pastes the first advice into a shell, if it is about our own cgroups alone.
obey() {
    awk '/^Or: / { exit }
        /^  (echo|xargs) / || more { more = sub(/\\$/, ""); printf "%s%s", $0, more ? "" : "\n" }' \
        "$name.answer" >"$name.pasted"
    ! grep -qv "/$TOP/" "$name.pasted" || return 0
    sh "$name.pasted" >/dev/null 2>"$name.refusals" || true
}

clear_scene() {
    # shellcheck disable=SC2086 # a list of ids
    [ -z "$planted" ] || kill -KILL $planted
    for _group in $GROUPS_ web shop shop/pod data cron jobs; do
        limit "$_group" "$(is_v2 && echo max || echo -1)"
        for _file in cpu.idle cpu.max.burst cpu.cfs_burst_us; do
            [ ! -e "$CG/$TOP/$_group/$_file" ] || echo 0 >"$CG/$TOP/$_group/$_file"
        done
        weigh "$_group" 100
    done
    # shellcheck disable=SC2086 # the same
    [ -z "$planted" ] || wait $planted 2>/dev/null || true
    planted=''
    await_reply 8001/reset
}
