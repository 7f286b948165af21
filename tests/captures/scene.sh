# shellcheck shell=sh
# In a guest with two CPUs, after library.sh. Each load leaves its own account in NAME.report.
plant() {
    name=$1
    shift
    load --name "$name" --gate /gate --seconds 1 "$@" >"$name.report" &
    loads="$loads $!"
}

loads=''
cgroup hog limited idle
set_quota limited 20000
mkfifo /gate

# On CPU 0, a process of the root group waits behind a group.
plant hog --cpus 0 --cgroup "$CG/hog"
plant plain --cpus 0
# On CPU 1, a real-time task waits behind a higher one, and a group is stopped by its limit.
plant limited --cpus 1 --cgroup "$CG/limited"
plant rt-hog --cpus 1 --fifo 20 --run-us 30000 --period-us 100000
plant rt-victim --cpus 1 --fifo 10 --run-us 1000 --period-us 17000

# The guest is slow to start programs, which is no part of the scene.
start_watching live --json --record capture 0.5
exec 3<>/gate
# shellcheck disable=SC2086 # a list of ids
wait $loads
stop_watching live
