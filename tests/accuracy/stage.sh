# shellcheck shell=sh
# What the script of a scenario calls, here and in guests, after library.sh. The caller sets $TOP
# (a cgroup of its own in both hierarchies), $LOAD, $SCHEDBLAME, $DRAIN, $BTF and $TRACE (a new
# ftrace instance). Each scenario leaves its raw results in a directory of its name.

EVENTS="sched/sched_switch sched/sched_wakeup sched/sched_wakeup_new sched/sched_migrate_task
    task/task_newtask cgroup/cgroup_attach_task timer/hrtimer_start timer/hrtimer_expire_entry"

# The one that refills a quota, and the tick under each name that it has had.
TIMERS="sched_cfs_period_timer|tick_sched_timer|tick_nohz_highres_handler|tick_nohz_handler|hrtick"

timer_filter() {
    awk -v names="$1" '$3 ~ "^(" names ")$" { filter = filter between "function == 0x" $1; between = "||" }
        END { print filter }' symbols
}

# prepare_trace [EVENT]
prepare_trace() {
    EVENTS="$EVENTS ${1:-}"
    echo 0 >"$TRACE/tracing_on"
    echo mono >"$TRACE/trace_clock"
    echo 24576 >"$TRACE/buffer_size_kb"
    grep -E " ($TIMERS|throttle_cfs_rq_work|cpu_load_update_nohz_stop)\$" /proc/kallsyms >symbols
    for event in $EVENTS ftrace/print; do
        cat "$TRACE/events/$event/format"
    done >formats
    timer_filter sched_cfs_period_timer >"$TRACE/events/timer/hrtimer_start/filter"
    timer_filter "$TIMERS" >"$TRACE/events/timer/hrtimer_expire_entry/filter"
    for event in $EVENTS; do
        echo 1 >"$TRACE/events/$event/enable"
    done
}

# begin NAME WEIGHT: the weight is that of all its cgroups together against the root group's tasks.
begin() {
    mkdir "$1" && cd "$1" || exit
    exec 2>stderr
    cp ../top ../formats ../symbols .
    HERE=$TOP/$1 loads='' lasting='' tracers=''
    cgroup "$HERE/observer"
    set_weight "$TOP" "$2"
    read -r self _ </proc/self/stat
    mkfifo gate
    head -n 1 /proc/stat >stat
    echo >"$TRACE/trace"
    echo 1 >"$TRACE/tracing_on"
    echo "$self" >"$CG/$HERE/observer/cgroup.procs"
    cat /proc/self/cgroup >hierarchies
}

# limit PATH QUOTA_US PERIOD_US: the next timer that this shell starts is the one that refills it.
limit() {
    is_v2 || echo "$3" >"$CG/$HERE/$1/cpu.cfs_period_us"
    echo "limit $1" >"$TRACE/trace_marker"
    set_quota "$HERE/$1" "$2" "$3"
}

# plant NAME OPTION...: a load that starts once the tracers have attached.
plant() {
    "$LOAD" --gate gate --name "$@" >"$1.load" &
    loads="$loads $!"
}

# plant_early NAME OPTION...: one that starts now, and outlasts the tracers.
plant_early() {
    "$LOAD" --name "$@" --seconds 60 >"$1.load" &
    lasting="$! $lasting"
    sleep 0.1
}

# observe NAME OPTION...
observe() {
    name=$1
    shift
    # shellcheck disable=SC2086 # an option and its value, or nothing
    "$SCHEDBLAME" $BTF --json -d 60s "$@" >"$name.json" 2>"$name.stderr" &
    tracers="$tracers $!"
}

# The observers keep to the second CPU, away from most victims.
release() {
    for pid in $tracers; do
        await_tracer "$pid"
    done
    for pid in $tracers $self; do
        taskset -ap 2 "$pid" >/dev/null
    done
    exec 9<>gate
}

await_loads() {
    for pid in $loads; do
        wait "$pid"
    done
}

# finish LIMITED_PATH...
finish() {
    sleep 0.01 # the end of the interval is known only to a millisecond
    # shellcheck disable=SC2086 # lists of ids
    kill -TERM $tracers
    for pid in $tracers; do
        wait "$pid" || echo "schedblame ended with status $?" >&2
    done
    for pid in $lasting; do
        kill -TERM "$pid"
        wait "$pid"
    done
    for path; do
        sed "s|^|$path |" "$CG/$HERE/$path/cpu.stat"
    done >cpu.stat
    echo 0 >"$TRACE/tracing_on"
    cat "$TRACE"/per_cpu/cpu*/stats >buffers
    head -n 1 /proc/stat >>stat
    "$DRAIN" "$TRACE"/per_cpu/cpu*/trace_pipe_raw >wall_ahead_ns
    rm gate
}

# clear_away NAME
clear_away() {
    remove_cgroups "$CG/$TOP/$1"
    [ ! -d "$UNITS/$TOP/$1" ] || remove_cgroups "$UNITS/$TOP/$1"
}

# twin_ids PATH DIRECTORY: makes the cgroup anew until DIRECTORY, in a second hierarchy, has its id.
twin_ids() {
    mkdir -p /tmp/second && mount -t cgroup -o none,name=second cgroup /tmp/second
    mkdir "$2"
    for _ in $(seq 300); do
        # shellcheck disable=SC2046 # two numbers
        set -- "$1" "$2" $(stat -c %i "$CG/$HERE/$1" "$2")
        [ "$3" != "$4" ] || return 0
        if [ "$3" -lt "$4" ]; then stale=$CG/$HERE/$1; else stale=$2; fi
        rmdir "$stale" && mkdir "$stale"
    done
    echo "no two cgroups got the same id" >&2
}
