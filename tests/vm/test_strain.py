"""What schedblame does to a host, and what it does when the host is hard on it."""
import re

from harness import boot, on_kernels, workload

HARM = """
    trace=/sys/kernel/tracing
    mount -t tracefs tracefs $trace
    echo 1 >$trace/events/task/task_rename/enable
    echo perf_event_output >$trace/set_ftrace_filter
    echo function >$trace/current_tracer
    # Every new process is described, so each traced moment starts none.
    trace_for() {
        echo >$trace/trace
        read -r -t $2 _ <>/tmp/silent
        grep -v '^#' $trace/trace >$1.trace
    }
    mkfifo /tmp/silent
    cgroup quiet a b
    load --cgroup $CG/a --cpus 0 --threads 8 --seconds 60 &
    start_watching all --json -d 60s
    cgroup made
    for _ in 1 2 3; do load --cgroup $CG/made --seconds 0.05 >/dev/null; done
    grep perf_event_output $trace/trace >start.trace
    trace_for surveys 2
    stop_loads

    echo 0 >$trace/events/task/task_rename/enable
    echo 4194304 >/proc/sys/kernel/pid_max
    for last in 70000 135536; do
        echo $last >/proc/sys/kernel/ns_last_pid || touch no_pids
        load --cpus 0 --run-us 50 --sleep-us 300 --seconds 60 &
    done
    sleep 0.3
    trace_for twins 1
    stop_loads
    load --cpus 0 --rename --threads 2 --run-us 50 --sleep-us 300 --seconds 60 &
    sleep 0.3
    trace_for renames 1
    stop_loads
    stop_watching all
    echo nop >$trace/current_tracer

    load --cgroup $CG/quiet --cpus 1 --run-us 2000 --sleep-us 2000 --seconds 60 &
    load --cgroup $CG/a --cpus 0 --ping-pong --seconds 60 &
    start_watching loss --json --buffer 64 -d 60s
    kill -STOP $(cat loss.pid)
    sleep 0.7
    kill -CONT $(cat loss.pid)
    stop_watching loss
    stop_loads

    load --cgroup $CG/b --threads 4 --run-us 1000 --sleep-us 1000 --seconds 60 &
    start_watching hotplug why --json --summary --cgroup /b
    for online in 0 1 0 1; do
        echo $online >/sys/devices/system/cpu/cpu1/online
        sleep 0.4
    done
    stop_watching hotplug
"""


@on_kernels()
class Strain:
    @classmethod
    def setUpClass(cls):
        cls.guest = boot(cls.kernel, HARM, append="tsc=noirqtime")

    def lines(self, name, word):
        return [line for line in self.guest.text(name + ".trace").splitlines() if word in line]

    def test_records_leave_only_with_interrupts_off(self):
        flags = [re.search(r"\[\d+\] (\S)", line)[1] for line in self.lines("start", "perf_event")]
        self.assertGreater(len(flags), 3)
        self.assertLessEqual(set(flags), set("dD"))

    def test_surveys_rename_nothing(self):
        self.assertEqual(self.lines("surveys", "newcomm=schedblame"), [])

    def test_process_ids_with_the_same_low_bits_are_described_once(self):
        if "no_pids" in self.guest.files:
            self.skipTest("this kernel cannot choose process ids")
        self.assertLess(len(self.lines("twins", "perf_event_output")), 30)

    def test_so_is_a_process_that_keeps_renaming_itself(self):
        self.assertLess(len(self.lines("renames", "perf_event_output")), 30)

    def test_a_loss_on_one_cpu_leaves_the_others_judged(self):
        interval, = self.guest.command("loss").json()
        self.assertEqual(workload(interval, "/a").get("reason"), "loss")
        self.assertNotIn("lower_bound", workload(interval, "/quiet"))

    def test_why_loses_nothing_when_a_cpu_comes_back(self):
        summary = self.guest.command("hotplug").json()[-1]
        self.assertGreater(summary["episodes"], 100)
        self.assertEqual(summary["health"]["lost_records"], 0)
