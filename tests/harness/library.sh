# shellcheck shell=sh
# Shell functions that hide the cgroup version. Every guest script starts with them.

# $CG is the root of the cpu hierarchy, and $UNITS of the one in which systemd keeps its units.
find_cgroups() {
    CG=/sys/fs/cgroup UNITS=/sys/fs/cgroup
    [ ! -d $CG/cpu ] || CG=$CG/cpu UNITS=$UNITS/systemd
}
[ -n "${CG:-}" ] || find_cgroups

_mount_cgroup() { # DIRECTORY TYPE OPTIONS
    mkdir -p "/sys/fs/cgroup/$1"
    [ -e "/sys/fs/cgroup/$1/cgroup.procs" ] || mount -t "$2" -o "$3" cgroup "/sys/fs/cgroup/$1"
}

# mount_cgroups v2|v1|hybrid|none: in a guest only. Once its cgroups are empty, a script may go on
# to a later layout of this list.
mount_cgroups() {
    _root=/sys/fs/cgroup
    case $1 in
    v2)
        _mount_cgroup . cgroup2 rw
        echo +cpu +cpuset >$_root/cgroup.subtree_control || echo +cpu >$_root/cgroup.subtree_control
        ;;
    v1 | hybrid)
        if [ -e $_root/cgroup.controllers ]; then
            find $_root -mindepth 1 -depth -type d -exec rmdir {} +
            echo -cpu -cpuset >$_root/cgroup.subtree_control ||
                echo -cpu >$_root/cgroup.subtree_control
            umount $_root
        fi
        [ -d $_root/cpu ] || mount -t tmpfs tmpfs $_root
        # The controller is busy until the kernel has freed the groups that were just removed.
        for _ in $(seq 100); do
            ! _mount_cgroup cpu,cpuacct cgroup cpu,cpuacct 2>/dev/null || break
            sleep 0.1
        done
        _mount_cgroup cpu,cpuacct cgroup cpu,cpuacct
        ln -sfn cpu,cpuacct $_root/cpu
        # Since 6.12 a kernel may be built without this one.
        _mount_cgroup cpuset cgroup cpuset 2>/dev/null || rmdir $_root/cpuset
        _mount_cgroup systemd cgroup none,name=systemd
        [ "$1" = v1 ] || _mount_cgroup unified cgroup2 rw
        ;;
    esac
    find_cgroups
}

is_v2() {
    [ -e "$CG/cgroup.controllers" ]
}

# cgroup PATH...: makes each below $CG, and its parents, as CPU groups of their own.
cgroup() {
    for _path; do
        mkdir -p "$CG/$_path"
        is_v2 || continue
        _parent=$CG
        while :; do
            echo +cpu >"$_parent/cgroup.subtree_control"
            [ "$_path" != "${_path#*/}" ] || break
            _parent=$_parent/${_path%%/*}
            _path=${_path#*/}
        done
    done
}

# remove_cgroups DIRECTORY: it and all below it, which must be empty of tasks.
remove_cgroups() {
    find "$1" -depth -type d | while read -r _directory; do
        # A removed group would hold on to its real-time budget for a while.
        [ ! -e "$_directory/cpu.rt_runtime_us" ] || echo 0 >"$_directory/cpu.rt_runtime_us"
        rmdir "$_directory"
    done
}

# set_quota PATH QUOTA_US [PERIOD_US]
set_quota() {
    if is_v2; then
        echo "$2 ${3:-100000}" >"$CG/$1/cpu.max"
    else
        echo "${3:-100000}" >"$CG/$1/cpu.cfs_period_us"
        echo "$2" >"$CG/$1/cpu.cfs_quota_us"
    fi
}

# set_weight PATH WEIGHT, where 100 is the default.
set_weight() {
    if is_v2; then
        echo "$2" >"$CG/$1/cpu.weight"
    else
        echo $(($2 * 1024 / 100)) >"$CG/$1/cpu.shares"
    fi
}

# allow_realtime PATH: some kernels refuse real-time tasks in a group without a budget.
allow_realtime() {
    _parent=$CG
    _path=$1/
    while [ -n "$_path" ]; do
        _parent=$_parent/${_path%%/*}
        _path=${_path#*/}
        [ ! -e "$_parent/cpu.rt_runtime_us" ] || echo 450000 >"$_parent/cpu.rt_runtime_us"
    done
}

# await_tracer PID: returns once it has attached and gone to sleep; fails if it has exited.
await_tracer() {
    _asleep=0
    while [ $_asleep -lt 3 ]; do
        read -r _ _ _state _ <"/proc/$1/stat" && [ "$_state" != Z ] || return 1
        # shellcheck disable=SC2010 # the links' targets are wanted, not their names
        if [ "$_state" = S ] && ls -l "/proc/$1/fd" 2>&1 | grep -q 'bpf.\(link\|raw\)'; then
            _asleep=$((_asleep + 1))
        elif [ "$_state" != R ]; then
            _asleep=0
        fi
        sleep 0.03
    done
}

# capture NAME COMMAND...: keeps its output and exit status for Guest.command(NAME).
capture() {
    _name=$1
    shift
    _status=0
    "$@" >"$_name.stdout" 2>"$_name.stderr" || _status=$?
    echo $_status >"$_name.status"
}

# In a guest that starts many tracers. The kernel patches its text, which QEMU now and then gets
# wrong, for a tracepoint's first two probes and for the first quota. So these are kept.
keep_text_unpatched() {
    mount -t tracefs tracefs /sys/kernel/tracing
    for _instance in /sys/kernel/tracing/instances/a /sys/kernel/tracing/instances/b; do
        mkdir $_instance
        echo 0 >$_instance/tracing_on
        for _event in sched_switch sched_waking sched_wakeup sched_wakeup_new sched_migrate_task \
            softirq_raise softirq_entry softirq_exit 'cgroup:*' task_rename itimer_state \
            hrtimer_expire_entry irq_handler_entry; do
            echo "$_event" >>$_instance/set_event
        done
    done
    cgroup kept
    set_quota kept 1000
}

# ask_host stun|pause|wake SECONDS: in a guest only. It returns at once; guest.py says what each does.
ask_host() {
    echo "ask_host: $1 $2;" >/dev/console
}

# start_watching NAME OPTION...: in a guest, starts schedblame, and returns once it has attached.
# `stop_watching NAME` ends it, and keeps what it left as `capture` does.
start_watching() {
    _name=$1
    shift
    # shellcheck disable=SC2086 # an option and its value, or nothing
    schedblame "$@" $BTF >"$_name.stdout" 2>"$_name.stderr" &
    echo $! >"$_name.pid"
    await_tracer $!
}

stop_watching() {
    read -r _pid <"$1.pid"
    kill "$_pid"
    _status=0
    wait "$_pid" || _status=$?
    echo $_status >"$1.status"
}

# In a guest only.
stop_loads() {
    # shellcheck disable=SC2046 # a list of ids
    kill -KILL $(pidof load) 2>/dev/null
    while pidof load >/dev/null; do sleep 0.05; done
}
