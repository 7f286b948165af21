"""An evening of trouble under `record --dir`, and what `report` makes of it next morning."""
import contextlib
import json
import signal
import tempfile
import unittest
from pathlib import Path

from harness import Cgroups, Load, run
from harness.browser import Browser
from harness.monitoring import Recorder, until


class Outages(unittest.TestCase):
    """A job is always at its limit. A service is stalled by a hog, and then given a limit."""

    @classmethod
    def setUpClass(cls):
        cls.root = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.folder = cls.root / "recordings"
        (cls.root / "etc").mkdir()
        (cls.root / "etc/hostname").write_text("# the node\r\nnode-9\r\n")
        with Cgroups() as cgroups, contextlib.ExitStack() as loads:
            cls.job = cgroups.create("job", quota_us=20_000)
            cls.service, cls.hog = cgroups.create("service"), cgroups.create("hog", realtime=True)
            loads.enter_context(Load(cgroup=cls.job, cpus=1, seconds=120))
            loads.enter_context(
                Load(cgroup=cls.service, cpus=0, run_us=500, sleep_us=1500, seconds=120))
            flags = ["--dir", cls.folder, "--root", cls.root, "--listen", 0, "--json",
                     "--cgroup", cgroups.top.path]
            with Recorder(*flags) as recorder:
                recorder.measure(5)
                Load(cgroup=cls.hog, cpus=0, fifo=10, run_us=150_000, period_us=400_000,
                     count=1).report()
                recorder.measure(1)
                cgroups.limit(cls.service, 2000)
                until(lambda: recorder.page().find(
                    "incident_lost_ratio", name=cls.service.path, cause="throttled"), "an outage")
                cls.metrics = recorder.measure(1)
                cgroups.limit(cls.service, None)
                cls.before = recorder.stop(signal.SIGTERM).json()
            cls.after = run("record", *flags, "-d", 4).json()
        cls.incidents = cls.report("--incidents", "--json").json()

    @classmethod
    def report(cls, *arguments):
        return run("report", cls.folder, *arguments)

    def only(self, lines, cgroup, cause):
        found, = [one for one in lines if (one["cgroup"], one["cause"]) == (cgroup.path, cause)]
        return found

    def test_the_job_has_one_quiet_incident_through_the_restart(self):
        job = self.only(self.incidents, self.job, "throttled")
        self.assertEqual((job["unusual"], job["culprits"], job["host"]), (False, [], "node-9"))
        self.assertEqual([(one["id"], one["ongoing"]) for one in self.before + self.after
                          if one["cgroup"] == self.job.path and not one["ongoing"]],
                         [(job["id"], False)])
        self.assertGreater(job["duration_ns"], 11e9)
        self.assertEqual(self.metrics.find("incident_contention_ratio", name=self.job.path), [])

    def test_the_outage_is_unusual_and_names_the_limit_that_was_in_force(self):
        outage = self.only(self.incidents, self.service, "throttled")
        self.assertEqual((outage["unusual"], outage["ongoing"], outage["cut_short"]),
                         (True, False, False))
        self.assertEqual(outage["throttled_by"]["limit_cpus"], 0.02)
        text = self.report("--cgroup", self.service.path).stdout
        for change in "none -> 0.02", "0.02 -> none":
            self.assertIn(change, text)
        self.assertNotIn("limit none", text)

    def test_the_stall_has_its_thread_its_length_its_culprit_and_a_capture_that_opens(self):
        stall, = [one for one in self.report("--stalls", "--json").json()
                  if (one["incident"]["cgroup"], one["incident"]["cause"])
                  == (self.service.path, "neighbors")]
        self.assertEqual(stall["thread"]["comm"], "load")
        self.assertAlmostEqual(stall["stall_ns"], stall["incident"]["longest_wait_ns"], delta=1e6)
        self.assertGreater(stall["stall_ns"], 145e6)
        text = " ".join(self.report("--stalls").stdout.split())
        self.assertRegex(text, rf"Thread load \(\d+\) of [^.]+ ms, [^.]*behind {self.hog.path}")
        self.assertIn("Next: schedblame --replay", text)
        replay = run("--replay", stall["capture"], "--trace", self.root / "trace.json", "--json")
        self.assertEqual(replay.returncode, 0, replay.stderr)
        self.assertTrue([event for event in json.loads((self.root / "trace.json").read_text())
                         if self.hog.path in event["name"] and event.get("dur", 0) > 7e4])

    def test_the_page_shows_the_stall_and_marks_the_changes(self):
        self.report("--html", self.root / "page.html")
        with Browser() as browser:
            browser.open(self.root / "page.html")
            self.assertEqual(len(browser.texts("#settings tbody tr")), 2)
            self.assertTrue(browser.texts(".change"))
            browser.click(f"#incident-{self.only(self.incidents, self.service, 'neighbors')['id']}")
            self.assertIn(self.hog.path, "".join(browser.texts("#phases div")))
            self.assertEqual((browser.overflow_at(700), browser.problems), ([], []))
