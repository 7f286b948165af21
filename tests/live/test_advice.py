"""Advice on a real kernel: pasted into a shell as it was printed, it must end the loss."""
import re
import subprocess
import unittest

from harness import Cgroups, run, workload

from .test_answer import plant, prose


def lost_share(row):
    lost_ns = row["internal_ns"] + row["external_ns"] + row["throttled_ns"]
    return lost_ns / (lost_ns + row["run_ns"])


class Advice(unittest.TestCase):
    def setUp(self):
        self.cgroups = Cgroups(weight=10000)
        self.addCleanup(self.cgroups.close)

    def ask(self, cgroup, *more):
        return workload(run("--cgroup", cgroup.path, "--json", "-d", "1s", *more).json()[0], cgroup)

    def write(self, advice):
        for setting in advice["settings"]:
            self.assertTrue(setting["cgroup"].startswith(self.cgroups.top.path + "/"), setting)
            directory = self.cgroups.top.directory.parent / setting["cgroup"][1:]
            (directory / setting["file"]).write_text(setting["value"])

    def test_a_wrapped_command_about_a_hostile_name_raises_the_limit(self):
        limited = self.cgroups.create("a b;$(false)`false`'\"*\\!" + "x" * 90, quota_us=10_000)
        plant(self.addCleanup, limited, cpus=0)
        answer = run("--cgroup", limited.path, "-d", "500ms").stdout
        self.assertLessEqual(max(map(len, answer.splitlines())), 80)
        command = re.search(r"^  echo (.*\\\n)*.*", answer, re.M)[0]
        subprocess.run(["sh", "-ec", command], check=True)
        self.assertEqual(self.ask(limited)["throttled_ns"], 0)

    def test_the_parents_weight_is_advised_and_gains_what_was_foretold(self):
        parent = self.cgroups.create("low", weight=5)
        victim, hog = self.cgroups.create("low/victim"), self.cgroups.create("hog")
        plant(self.addCleanup, victim, cpus=0)
        plant(self.addCleanup, hog, cpus=0)
        row = self.ask(victim, "--what-if", "weight=10000")
        self.assertGreater(row["what_if"]["low"], 0.85)
        self.assertEqual([each["cgroup"] for each in row["advice"][0]["settings"]], [parent.path])
        self.write(row["advice"][0])
        self.assertAlmostEqual(lost_share(self.ask(victim)), row["advice"][0]["lost_share"],
                               delta=0.05)

    def test_a_bursty_service_keeps_its_limit(self):
        bursty = self.cgroups.create("bursty", quota_us=20_000)
        # Out of step with the limit's period, or every burst might straddle a refill.
        plant(self.addCleanup, bursty, cpus=0, run_us=30_000, period_us=430_000)
        advice = self.ask(bursty, "-d", "2s")["advice"][0]
        self.assertIn("at the same 0.2 CPUs", advice["text"])
        self.write(advice)
        self.assertLess(lost_share(self.ask(bursty)), 0.1)

    def test_many_threads_under_a_limit_are_counted(self):
        crowded = self.cgroups.create("crowded", quota_us=50_000)
        plant(self.addCleanup, crowded, threads=12)
        self.assertRegex(prose(run(crowded.path, "-d", "1s")),
                         r"Run 1 thread at a time in \S+, where 12 want a CPU .*GOMAXPROCS=1")

    def test_one_long_wait_with_another_cause_gets_advice_of_its_own(self):
        victim, hog = self.cgroups.create("victim"), self.cgroups.create("hog")
        urgent = self.cgroups.create("urgent", realtime=True)
        plant(self.addCleanup, victim, cpus=0)
        plant(self.addCleanup, hog, cpus=0)
        plant(self.addCleanup, urgent, cpus=0, fifo=1, run_us=100_000, sleep_us=600_000)
        self.assertRegex(prose(run(victim.path, "-d", "1s")),
                         r"mostly \S+/hog\..* had another cause\. Move \S+/urgent")

    def test_a_healthy_workload_gets_none(self):
        alone = self.cgroups.create("alone")
        plant(self.addCleanup, alone, cpus=0, run_us=200, sleep_us=10_000)
        self.assertEqual(self.ask(alone)["advice"], [])

    def test_a_change_that_makes_no_sense_is_refused(self):
        for words in (["--what-if", "limit=0.5"], ["x", "--by", "pod", "--what-if", "weight=1"],
                      *(["x", "--what-if", change] for change in
                        ("limit=0", "limit=1,5", "weight=0", "weight=262145", "without=",
                         "nice=1"))):
            with self.subTest(words):
                result = run(*words)
                self.assertEqual((result.returncode, result.stdout), (2, ""))
                self.assertIn("--what-if", result.stderr)
