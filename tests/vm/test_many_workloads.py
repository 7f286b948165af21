"""1,024 workloads that all wait for one CPU at once, on a host with 5,000 cgroups."""
import json
import unittest

from harness import FULL, boot, kernels, on_each_kernel

WORKLOADS, CGROUPS, SMALL_CAPACITY = 1024, 5000, 100
SHUFFLED_AT_ONCE = 32  # sched_nr_migrate

SCRIPT = f"""
    taskset -p 2 $$ >/dev/null
    cgroup unused/0 crowd/0 hog
    # The unused ones come first, so that the workloads get the highest ids.
    seq 1 {CGROUPS - WORKLOADS} | sed "s|^|$CG/unused/|" | xargs mkdir
    seq 1 {WORKLOADS - 1} | sed "s|^|$CG/crowd/|" | xargs mkdir
    set_weight hog 1000
    mkfifo /tmp/gate
    load --spread $CG/crowd --count {WORKLOADS} --cpus 0 --gate /tmp/gate --seconds 200 &
    load --cgroup $CG/hog --cpus 0 --gate /tmp/gate --seconds 200 &
    # Each time that its CPU goes idle, the load balancer shuffles the crowd's queue, with no hook.
    load --cpus 1 --run-us 50 --sleep-us 3000 --gate /tmp/gate --seconds 200 &
    until [ $(cat $CG/crowd/*/cgroup.procs | wc -l) = {WORKLOADS} ]; do sleep 0.3; done

    schedblame $BTF --object $EARLY --json 1 >early &
    early=$!
    schedblame $BTF --object $LATE --max-groups {SMALL_CAPACITY} --json -d 200s >small &
    small=$!
    await_tracer $early && await_tracer $small
    exec 9<>/tmp/gate
    sleep 1
    kill $small
    # Time for a whole interval of the crowd. Its lines come faster than a guest could count them.
    sleep 4
    kill $early
    wait $early $small

    # On the crowd's CPU and ahead of it, which leaves the other to go idle while it surveys.
    sh -c 'renice -n -20 -p $$ && exec taskset -c 0 "$@"' - \\
        schedblame $BTF --object $LATE --json -d 1s >late
"""


def crowd(interval):
    return [row for row in interval["workloads"] if (row["cgroup"] or "").startswith("/crowd/")]


@on_each_kernel
class ManyWorkloads:
    @classmethod
    def setUpClass(cls):
        if not FULL:
            raise unittest.SkipTest("fills a guest with 5,000 cgroups: only with FULL=1")
        position = kernels().index(cls.kernel)
        early, late = (cls.kernel.objects * 3)[position % 2:][:2]
        cls.guest = boot(cls.kernel, f"EARLY={early} LATE={late}\n{SCRIPT}", memory_mib=2048)

    def intervals(self, name):
        self.assertTrue(self.guest.text(name), self.guest.stderr)
        return [json.loads(line) for line in self.guest.text(name).splitlines()]

    def check_all_are_measured(self, interval):
        rows = crowd(interval)
        self.assertEqual(len({row["cgroup"] for row in rows}), WORKLOADS)
        self.assertEqual(interval["health"]["unmeasured_workloads"], 0)
        for row in rows:
            culprits = [each for each in row["culprits"] if each["name"] != "schedblame"]
            self.assertEqual((row["verdict"], culprits[0]["cgroup"]), ("neighbors", "/hog"))
            self.assertAlmostEqual(row["run_ns"] + row["external_ns"], interval["interval_ns"],
                                   delta=0.04 * interval["interval_ns"], msg=row["cgroup"])
        # Only a survey finds an open wait. One that ends during the survey is the next interval's.
        unfound = [row["cgroup"] for row in rows if not row["longest_wait_ns"]]
        self.assertLess(len(unfound), SHUFFLED_AT_ONCE / 2, unfound)

    def test_waits_that_begin_after_the_attach(self):
        self.check_all_are_measured(self.intervals("early")[-2])

    def test_waits_older_than_the_attach(self):
        self.check_all_are_measured(self.intervals("late")[0])

    def test_past_the_limit_those_left_out_are_named(self):
        interval, = self.intervals("small")
        rows = crowd(interval)
        self.assertEqual(len(rows), WORKLOADS)
        self.assertNotIn("healthy", {row["verdict"] for row in rows})
        left_out = [row for row in rows if row.get("lower_bound")]
        self.assertGreaterEqual(len(left_out), WORKLOADS - SMALL_CAPACITY)
        self.assertGreaterEqual(interval["health"]["unmeasured_workloads"], len(left_out))
