# shellcheck shell=sh disable=SC2086 # $BTF is two words or none
# What test_guest.py judges. The settings are the strictest that distributions ship.
echo 1 >/proc/sys/kernel/unprivileged_bpf_disabled
echo 3 >/proc/sys/kernel/perf_event_paranoid
echo 1 >/proc/sys/kernel/kptr_restrict
echo 0 >/proc/sys/kernel/perf_event_mlock_kb
cat /proc/sys/kernel/cap_last_cap >last_capability
cpu1=/sys/devices/system/cpu/cpu1/online

# start NAME ARGUMENT...: returns once it has attached, and keeps each thread's status.
start() {
    name=$1
    shift
    schedblame "$@" $BTF >$name.stdout 2>$name.stderr &
    tracer=$!
    # CAP_SYS_RESOURCE (24) is only for loading.
    for _ in $(seq 100); do
        await_tracer $tracer
        [ $((0x$(sed -n 's/^CapPrm:.//p' /proc/$tracer/status) >> 24 & 1)) = 1 ] || break
    done
    await_tracer $tracer
    cat /proc/$tracer/task/*/status >$name.threads
}

finish() {
    status=0
    wait $tracer || status=$?
    echo $status >$name.status
}

count_rings() {
    grep -c perf_event /proc/$tracer/maps
}

# try NAME ARGUMENT...: tries every call on it, and then lets it answer.
try() {
    start "$@"
    capture $name.probe confine-probe $tracer
    kill -TERM $tracer
    finish
}

# doom CALL: one that is allowed ends the run with status 0.
doom() {
    start $1 blame -d 60
    confine-probe $tracer $1 >$1.outcome
    kill -TERM $tracer
    finish
}

sleep 600 &
sleeper=$!
# Lockdown can only rise. Integrity mode is what Secure Boot brings on Debian.
mount -t securityfs none /sys/kernel/security || true
lockdown=/sys/kernel/security/lockdown
{ echo integrity >$lockdown && cat $lockdown; } >mode || true

try why why -p $sleeper
try offcpu offcpu -p $sleeper -d 60 --folded

for paranoia in 2 3; do
    echo $paranoia >/proc/sys/kernel/perf_event_paranoid
    echo 0 >$cpu1
    start record$paranoia record --dir recordings
    capture $name.probe confine-probe $tracer
    count_rings >>rings
    echo 1 >$cpu1
    for _ in $(seq 200); do
        [ "$(count_rings)" = 1 ] || break
        sleep 0.1
    done
    count_rings >>rings
    kill -TERM $tracer
    finish
done
capture report schedblame report recordings --json

doom load_program
[ ! -e /proc/sys/abi/vsyscall32 ] || doom i386

if [ -s mode ]; then
    echo confidentiality >$lockdown
    capture locked_blame schedblame --json -d 0.2 $BTF
    capture locked_record schedblame record -d 1 $BTF
    capture locked_why schedblame why -p $sleeper -d 1 $BTF
    capture locked_offcpu schedblame offcpu -d 1 $BTF
    capture locked_report schedblame report recordings --json
fi
