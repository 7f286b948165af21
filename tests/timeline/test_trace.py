"""--trace, of the default command and of why."""
import tempfile
import unittest
from collections import Counter
from pathlib import Path

from harness import ROOT, Cgroups, Load, Tracer, run, tolerance_ns

from .events import FIRST_UNUSED_PID, Trace

CAPTURE = ROOT / "tests/why/planted-6.12.why"
HOSTILE = '"},{\\<b>'


def time_by_name(slices):
    times = Counter()
    for one in slices:
        times[one.name] += one.to_ns - one.from_ns
    return times


class Live(unittest.TestCase):
    """A victim beside a hog, and then a thread under a limit. Ctrl-C ends both tracers."""

    @classmethod
    def setUpClass(cls):
        scratch = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cgroups = cls.enterClassContext(Cgroups())
        victim, cls.hog = cgroups.create("chosen/victim"), cgroups.create("hog")
        cls.limited = cgroups.create("chosen/limited", quota_us=5000, period_us=50_000)
        chosen = "--cgroup", cgroups.top.path + "/chosen"
        with Tracer(*chosen, "--json", "-d", 60, "--trace", scratch / "blame") as blame, \
                Tracer("why", *chosen, "--json", "--trace", scratch / "why") as why:
            with Load(cgroup=cls.hog, cpus=0, seconds=5, name=HOSTILE) as hog, \
                    Load(cgroup=victim, cpus=0, seconds=1.2, delay=0.05, run_us=4000,
                         sleep_us=1000, name="victim") as load:
                cls.account, cls.victim_tid, cls.hog_tid = load.report(), load.pid, hog.pid
            with Load(cgroup=cls.limited, cpus=0, seconds=0.3) as load:
                cls.limited_tid = load.pid
                load.wait()
            blame.stop().json()
            why.stop().json()
        cls.blame, cls.why = (Trace((scratch / name).read_text()) for name in ("blame", "why"))

    def test_a_threads_slices_add_up_to_the_kernels_own_account(self):
        waited_ns = self.account["run_delay_ns"]
        for trace in (self.blame, self.why):
            waits = trace.waits(self.victim_tid)
            self.assertAlmostEqual(time_by_name(waits).total(), waited_ns,
                                   delta=tolerance_ns(waited_ns, len(waits), emulated=False))
            for wait in waits:
                self.assertEqual(sum(wait.args["ns"].values()), wait.to_ns - wait.from_ns)
        self.assertGreater(time_by_name(self.blame.tracks[self.victim_tid])["blocked"], 0.05e9)

    def test_waits_are_named_by_their_cause(self):
        for trace in (self.blame, self.why):
            for tid, name in ((self.victim_tid, f"behind {self.hog.path}"),
                              (self.limited_tid, f"stopped by the limit of {self.limited.path}")):
                self.assertEqual(time_by_name(trace.waits(tid)).most_common(1)[0][0], name)

    def test_the_cpu_shows_everyone_and_only_the_chosen_have_tracks(self):
        cpu, = (tid for tid, name in self.blame.names.items() if name == "CPU 0")
        self.assertGreater(time_by_name(self.blame.tracks[cpu])[f"{HOSTILE} ({self.hog.path})"],
                           0.3e9)
        self.assertEqual({tid for tid in self.blame.names if tid < FIRST_UNUSED_PID},
                         {self.victim_tid, self.limited_tid})


class WhyReplayed(unittest.TestCase):
    def setUp(self):
        self.path = Path(self.enterContext(tempfile.TemporaryDirectory()), "trace.json")

    def test_each_episode_is_a_slice_and_each_waking_task_a_flow(self):
        episodes = [episode for episode in
                    run("why", "--replay", CAPTURE, "--json", "--trace", self.path).json()
                    if episode["total_ns"]]
        trace = Trace(self.path.read_text())
        waits = [wait for tid in list(trace.tracks) for wait in trace.waits(tid)]
        self.assertEqual(sorted(wait.to_ns - wait.from_ns for wait in waits),
                         sorted(episode["total_ns"] for episode in episodes))
        flows = Counter(source.tid for track in trace.tracks.values() for one in track
                        for source in one.sources)
        self.assertEqual(flows, Counter(episode["waker"]["host_tid"] for episode in episodes
                                        if "host_tid" in (episode["waker"] or {})))
        self.assertGreater(flows.total(), 100)
        self.assertIn("stopped by the limit of /test/pod", time_by_name(waits))

    def test_a_run_that_cannot_start_destroys_nothing(self):
        self.path.write_text("earlier")
        self.assertEqual(run("why", "--replay", __file__, "--trace", self.path).returncode, 1)
        self.assertEqual(run("why", "--replay", self.path, "--trace", self.path).returncode, 2)
        self.assertEqual(self.path.read_text(), "earlier")

    def test_a_file_that_cannot_be_made_is_an_error(self):
        result = run("why", "--replay", CAPTURE, "--trace", self.path / "below")
        self.assertEqual(result.returncode, 1)
        self.assertIn("cannot write to", result.stderr)
