#!/bin/sh
# demo.sh [SCHEDBLAME [OPTION...]]: plants a victim, its culprit and an innocent bystander, and
# asks schedblame who is who. It needs root, a shell, taskset and timeout: busybox will do.
set -eu
schedblame=${1:-./schedblame}
[ $# = 0 ] || shift

fail() {
    echo "demo: $1" >&2
    exit 1
}

[ "$(id -u)" = 0 ] || fail "it makes cgroups and loads BPF programs: run it with sudo"
command -v "$schedblame" >/dev/null || fail "$schedblame is not there: give the binary's path"

find_cpu_hierarchy() {
    while read -r _ directory type options _; do
        case $type in
        cgroup) controllers=$(echo "$options" | tr , ' ') ;;
        cgroup2) controllers=$(cat "$directory/cgroup.controllers") ;;
        *) continue ;;
        esac
        case " $controllers " in *" cpu "*)
            echo "$directory"
            return
            ;;
        esac
    done </proc/self/mounts
}

name=demo-$$ spinners='' tracer='' mounted='' enabled=''
root=$(find_cpu_hierarchy)

clean_up() {
    set +e
    # shellcheck disable=SC2086 # a list of ids
    [ -z "$spinners" ] || kill $spinners $tracer 2>/dev/null
    wait
    for _ in 1 2 3 4 5; do
        [ -d "$root/$name" ] || break
        rmdir "$root/$name"/*/ 2>/dev/null
        rmdir "$root/$name" 2>/dev/null || sleep 1
    done
    [ -z "$enabled" ] || echo -cpu >"$root/cgroup.subtree_control"
    [ -z "$mounted" ] || { umount "$root" && rmdir "$root"; }
}
trap clean_up EXIT
trap 'exit 1' HUP INT TERM PIPE

if [ -z "$root" ]; then
    root=$(mktemp -d)
    mount -t cgroup -o cpu cgroup "$root" 2>/dev/null || mount -t cgroup2 cgroup "$root" ||
        fail "this kernel has no cpu cgroup controller"
    mounted=yes
fi
mkdir "$root/$name" || fail "cannot make a cgroup in $root"
if [ -e "$root/cgroup.controllers" ]; then
    grep -qw cpu "$root/cgroup.subtree_control" || enabled=yes
    echo +cpu >"$root/cgroup.subtree_control"
    echo +cpu >"$root/$name/cgroup.subtree_control"
fi

# weigh PATH WEIGHT, where 100 is the default.
weigh() {
    if [ -e "$root/$1/cpu.weight" ]; then
        echo "$2" >"$root/$1/cpu.weight"
    else
        echo $(($2 * 1024 / 100)) >"$root/$1/cpu.shares"
    fi
}

# spin WORKLOAD CPU_MASK WEIGHT. Should this script be killed, timeout still ends the load.
spin() {
    mkdir "$root/$name/$1"
    weigh "$name/$1" "$3"
    # shellcheck disable=SC2016 # for the inner shell
    timeout 60 sh -c 'echo $$ >"$0/cgroup.procs" && exec taskset "$1" sh -c "while :; do :; done"' \
        "$root/$name/$1" "$2" &
    spinners="$spinners $!"
}

# The time in seconds, and the victim's nanoseconds in its queue as the kernel itself counts them.
clock_and_wait() {
    read -r victim <"$root/$name/checkout/cgroup.procs"
    read -r seconds _ </proc/uptime
    read -r _ run_delay _ <"/proc/$victim/schedstat"
    echo "$seconds $run_delay"
}

spin checkout 1 100
spin reindex 1 200
echo "Planted: checkout shares CPU 0 with reindex, which has twice its weight."
if taskset 2 true 2>/dev/null; then
    spin transcode 2 400
    echo "transcode uses more CPU than either, but on CPU 1, so it is innocent."
fi
sleep 1
printf '\n$ schedblame -d 3s %s/checkout\n' "$name"
"$schedblame" -d 3s "$@" "$name/checkout" &
tracer=$!
# The kernel's count begins where schedblame's does. Only then do the three outweigh the host's
# other work, for they would starve its start too.
# shellcheck disable=SC2010 # the links' targets are wanted, not their names
while [ -e /proc/$tracer ] && ! ls -l /proc/$tracer/fd 2>&1 | grep -q 'bpf.\(link\|raw\)'; do
    sleep 0.1
done
weigh "$name" 2000
before=$(clock_and_wait)
wait $tracer
tracer=
echo "$before $(clock_and_wait)" | awk '{
    printf "\nThe kernel itself (run_delay) says that checkout waited %.0f%% of the time.\n",
        100 * ($4 - $2) / 1e9 / ($3 - $1)
}'
