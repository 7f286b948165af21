"""Clocks that are slewed and stepped, and a machine that is paused and suspended."""
from harness import blame_ns, boot, on_kernels, workload

STUN_NS = 2e9

SCRIPT = f"""
    cgroup a b
    for name in a b; do
        load --cgroup $CG/$name --cpus 0 --run-us 3000 --sleep-us 3000 --seconds 200 &
    done
    taskset -p 2 $$ >/dev/null # this script must not take the loads' CPU
    start_watching slewed --json 0.5
    for tick in 10833 9167; do
        adjtimex -q -t $tick
        sleep 2.5
    done
    adjtimex -q -t 10000
    date -s @$(($(date +%s) + 3600))
    sleep 0.6
    ask_host pause 1
    sleep 1
    if grep -qw mem /sys/power/state; then
        ask_host wake 1
        echo mem >/sys/power/state && touch suspended
        sleep 1
    fi
    stop_watching slewed
    stop_loads

    for name in a b; do
        load --cgroup $CG/$name --cpus 0 --seconds 200 &
    done
    start_watching stunned --json -d 60s
    start_watching why why --json --cgroup /a --cgroup /b
    until [ -s why.stdout ]; do sleep 0.1; done
    ask_host stun {STUN_NS / 1e9}
    sleep 2.8
    stop_watching stunned
    stop_watching why
"""


@on_kernels()
class Clocks:
    @classmethod
    def setUpClass(cls):
        cls.guest = boot(cls.kernel, SCRIPT, append="clocksource=tsc")
        cls.intervals = cls.guest.command("slewed").json()[:-1]

    def test_a_slew_a_step_and_a_pause_change_no_figure(self):
        self.assertGreater(len(self.intervals), 12)
        for number, interval in enumerate(self.intervals[:12]):
            row = workload(interval, "/a")
            with self.subTest(number):
                self.assertLess(row["longest_wait_ns"], 60e6)
                self.assertAlmostEqual(row["run_ns"] / interval["interval_ns"], 0.45, delta=0.08)

    def test_no_wait_is_invented_across_a_suspend(self):
        if "suspended" not in self.guest.files:
            self.skipTest("this kernel cannot suspend")
        self.assertGreater(len(self.intervals), 14)
        for interval in self.intervals[12:]:
            row = workload(interval, "/a")
            self.assertLess(blame_ns(row, "/b"), 0.3e9)
            self.assertLessEqual(row["run_ns"] + row["external_ns"], interval["interval_ns"])

    def test_nobody_in_a_stunned_guest_is_blamed_for_that(self):
        interval, = self.guest.command("stunned").json()
        a, b = workload(interval, "/a"), workload(interval, "/b")
        # They do not split the rest evenly: the kernel makes whoever ran pay for the stun.
        self.assertLess(blame_ns(a, "/b") + blame_ns(b, "/a"), interval["interval_ns"] - STUN_NS)
        for row in a, b:
            self.assertEqual((row["verdict"], row.get("reason")), ("host", "stolen"))

    def test_nor_by_why(self):
        longest = max(self.guest.command("why").json(), key=lambda wait: wait["total_ns"])
        self.assertEqual(longest["ran"][0].get("handler"), "hypervisor")
        self.assertAlmostEqual(longest["ran"][0]["ns"], STUN_NS, delta=0.15 * STUN_NS)
