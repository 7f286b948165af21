"""--record and --replay on the default command, with this machine's kernel."""
import json
import os
import re
import resource
import shutil
import signal
import tempfile
import unittest
from contextlib import ExitStack
from pathlib import Path

from harness import BINARY, ROOT, Cgroups, Process, Tracer, blame_ns, require_root, run, workload

from .test_answer import await_condition, plant

NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}
TERMS = "run_ns", "internal_ns", "external_ns", "throttled_ns"
# On x86-64 and arm64, little-endian. All ones, or nearly, is a small negative number instead.
KERNEL_ADDRESS = re.compile(rb"[\0\x40\x80\xc0][^\0]{4}[\x88-\xfe]\xff\xff")


class Replay(unittest.TestCase):
    """A victim and a hog on one CPU, a limited group, and one that never runs."""

    @classmethod
    def setUpClass(cls):
        cgroups = cls.enterClassContext(Cgroups(weight=100))
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.folder.chmod(0o755)
        cls.binary = shutil.copy(BINARY, cls.folder)
        cls.victim, cls.hog, cls.idle = map(cgroups.create, ("victim", "hog", "idle"))
        cls.limited = cgroups.create("limited", quota_us=5000)
        with ExitStack() as stack:
            cls.pid = plant(stack.callback, cls.victim, cpus=0, run_us=2000, sleep_us=2000).pid
            cls.hog_pid = plant(stack.callback, cls.hog, cpus=0).pid
            plant(stack.callback, cls.limited)
            cls.arguments = {
                "whole": ["--json", "-d", 2.2],
                "text": ["--all", 0.3, 4],
                "filtered": ["--json", "--cgroup", cgroups.top.path, "--min-share", 1, 1, 2],
                "process": ["-p", cls.pid, cls.idle.path, 0.7, "-d", 1.5],
                "sampled": ["--json", "--object", "4.18", "--sample", 0.5, "--by", "pod", 0.05, 20],
            }
            started = {name: stack.enter_context(Process(BINARY, *words, "--record",
                                                         cls.folder / name, env={}))
                       for name, words in cls.arguments.items()}
            cls.live = {name: process.wait() for name, process in started.items()}
        cls.modes = {(cls.folder / name).stat().st_mode & 0o777 for name in cls.live}
        for name in cls.live:
            (cls.folder / name).chmod(0o644)
        # The replays come when the processes and the cgroups are gone.
        cgroups.close()

    def replay(self, name, *arguments):
        with Process(self.binary, "--replay", self.folder / name, *arguments, env={},
                     **NOBODY) as process:
            return process.wait()

    def test_the_live_arguments_give_the_live_output_without_root(self):
        for name, live in self.live.items():
            with self.subTest(name):
                self.assertEqual((live.returncode, live.stderr), (0, ""))
                self.assertIn("victim", live.stdout)
                self.assertEqual(self.replay(name, *self.arguments[name]), live)

    def test_with_no_interval_it_answers_once(self):
        self.assertEqual(self.replay("whole", "--json"), self.live["whole"])
        once, = self.replay("filtered", "--json").json()
        self.assertEqual(once["interval_ns"],
                         sum(each["interval_ns"] for each in self.live["filtered"].json()))

    def test_another_filter_chooses_from_the_same_figures(self):
        live, = self.live["whole"].json()
        for words, chosen in (([self.limited.path], self.limited), (["-p", self.pid], self.victim),
                              (["-t", self.hog_pid], self.hog),
                              (["--cgroup", self.victim.path], self.victim)):
            with self.subTest(words):
                row, = self.replay("whole", "--json", *words).json()[0]["workloads"]
                unfiltered = workload(live, chosen)
                self.assertEqual({key: row[key] for key in unfiltered}, unfiltered)
        idle, = self.replay("whole", "--json", self.idle.path).json()[0]["did_not_run"]
        self.assertEqual(idle["cgroup"], self.idle.path)

    def test_any_interval_adds_up_to_the_whole(self):
        live, = self.live["whole"].json()
        for seconds in 0.25, 1, 1.5:
            parts = self.replay("whole", "--json", seconds).json()
            for part in parts[:-1]:
                self.assertAlmostEqual(part["interval_ns"], seconds * 1e9, delta=seconds * 0.05e9)
            self.assertEqual(sum(part["interval_ns"] for part in parts), live["interval_ns"])
            for cgroup in self.victim, self.limited:
                rows = [row for part in parts for row in part["workloads"]
                        if row["cgroup"] == cgroup.path]
                whole = workload(live, cgroup)
                for term in TERMS:
                    self.assertEqual(sum(row[term] for row in rows), whole[term])
                self.assertEqual(sum(blame_ns(row, self.hog) for row in rows),
                                 blame_ns(whole, self.hog))
            # On its one CPU, the hog cannot have wanted more time than there was.
            for part in parts:
                self.assertLess(sum(workload(part, self.hog)[term] for term in TERMS),
                                part["interval_ns"] + 5e6)

    def test_a_capture_is_private_and_holds_no_kernel_address(self):
        self.assertEqual(self.modes, {0o600})
        for name in self.live:
            found = KERNEL_ADDRESS.findall((self.folder / name).read_bytes())
            # Hashes and clocks look like one by chance, but not again and again in one place.
            self.assertLess(len(found), 5, found)

    def test_damage_ends_the_answer_with_an_error(self):
        capture = bytearray((self.folder / "text").read_bytes())
        capture[-100] ^= 1
        (self.folder / "damaged").write_bytes(capture)
        result = self.replay("damaged", "--all", 0.3)
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stderr, r"\Aschedblame: \S+: damaged at byte \d+.*\n\Z")
        self.assertTrue(result.stdout and self.live["text"].stdout.startswith(result.stdout))

    def test_bad_input_gets_one_line(self):
        whole, new = self.folder / "whole", self.folder / "new"
        for arguments, status, text in [
                (["--replay", whole, "--record", new], 2, "no --record"),
                (["--replay", whole, "--trace", whole], 2, "overwrite"),
                (["--record", new, "--trace", new], 2, "overwrite"),
                (["--replay", whole, "--sample", 0.5], 2, "another --sample"),
                (["--replay", whole, "no-such-name"], 1, "no workload matches"),
                (["--replay", whole, "-p", 4194305], 1, "did not run"),
                (["--replay", new], 1, "No such file"),
                (["--replay", __file__], 1, "not a schedblame recording"),
                (["--replay", ROOT / "tests/why/planted-6.12.why"], 1, "schedblame why --replay"),
                (["why", "--replay", whole], 1, "schedblame --replay"),
                (["--record", new / "below"], 1, "No such file")]:
            with self.subTest(arguments):
                result = run(*arguments)
                self.assertEqual((result.returncode, result.stdout), (status, ""))
                self.assertRegex(result.stderr, rf"\Aschedblame: .*{text}.*\n\Z")
        self.assertFalse(new.exists())


class Recording(unittest.TestCase):
    def setUp(self):
        require_root()
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.capture = self.folder / "capture"

    def check_start_of(self, live):
        result = run("--replay", self.capture, "--json", 0.05)
        self.assertRegex(result.stderr, r"\Aschedblame: \S+: it stops before the end.*\n\Z")
        answers = len(result.json())
        # Either of the two threads that write may have been ahead.
        both = min(answers, live.stdout.count("\n"))
        self.assertGreater(both, 0)
        self.assertEqual(result.stdout.split("\n")[:both], live.stdout.split("\n")[:both])
        return answers

    def await_cuts(self, count):
        await_condition(lambda: run("--replay", self.capture, "--json", 0.05).stdout.count("\n")
                        >= count, "some cuts")

    def test_a_killed_run_leaves_its_whole_cuts(self):
        with Tracer("--json", "--record", self.capture, 0.05) as tracer:
            self.await_cuts(3)
            self.assertGreaterEqual(self.check_start_of(tracer.stop(signal.SIGKILL)), 3)

    def test_ctrl_c_ends_the_capture(self):
        with Tracer("--json", "--record", self.capture, "-d", 60) as tracer:
            live = tracer.stop()
        self.assertEqual(len(live.json()), 1)
        self.assertEqual(run("--replay", self.capture, "--json", "-d", 60), live)

    def test_when_the_file_can_grow_no_more_answers_go_on_and_the_status_says_so(self):
        with Tracer("--json", "--record", self.capture, "-p", os.getpid(), 0.05,
                    preexec_fn=lambda: signal.signal(signal.SIGXFSZ, signal.SIG_IGN)) as tracer:
            self.await_cuts(3)
            limit = self.capture.stat().st_size + 100_000
            resource.prlimit(tracer.pid, resource.RLIMIT_FSIZE, (limit, limit))
            await_condition(lambda: self.capture.stat().st_size >= limit, "the limit")
            live = tracer.stop()
        self.assertEqual(live.returncode, 1)
        self.assertRegex(live.stderr, r"\Aschedblame: cannot write all of \S+: File too large\n\Z")
        result = run("--replay", self.capture, "--json", "-p", os.getpid(), 0.05)
        self.assertIn("stops before the end", result.stderr)
        self.assertTrue(live.stdout.startswith(result.stdout))
        self.assertLess(len(result.json()), live.stdout.count("\n"))

    def test_a_workload_that_the_live_run_did_not_ask_about_is_known_to_be_frozen(self):
        unified = [Path(line.split()[1]) for line in Path("/proc/mounts").read_text().splitlines()
                   if line.split()[2] == "cgroup2"]
        if not unified:
            self.skipTest("cgroup v2 is not mounted")
        with Cgroups() as cgroups, ExitStack() as stack:
            paused = cgroups.create("paused")
            directory = unified[0]
            for name in Path(paused.path).parts[1:]:
                if not (directory := directory / name).exists():
                    directory.mkdir()
                    stack.callback(directory.rmdir)
            (directory / "cgroup.freeze").write_text("1")
            self.assertEqual(run("--record", self.capture, "-d", 0.05).returncode, 0)
        idle, = run("--replay", self.capture, "--json", paused.path).json()[0]["did_not_run"]
        self.assertEqual((idle["cgroup"], idle.get("frozen")), (paused.path, True))

    def test_where_bpf_is_refused_it_fails_and_keeps_an_earlier_file(self):
        self.folder.chmod(0o777)
        self.capture.write_text("earlier")
        os.chown(self.capture, NOBODY["user"], NOBODY["group"])
        for flag in "--record", "--trace":
            with Process(shutil.copy(BINARY, self.folder), flag, self.capture, **NOBODY) as process:
                result = process.wait()
            self.assertEqual((result.returncode, result.stdout, result.stderr.count("\n")),
                             (1, "", 1))
            self.assertEqual(self.capture.read_text(), "earlier")

    def test_a_replay_writes_the_live_trace(self):
        live, replayed = self.folder / "live.json", self.folder / "replayed.json"
        answer = run("--json", "--record", self.capture, "--trace", live, 0.1, 3)
        self.assertEqual(run("--json", "--replay", self.capture, 0.1, 3), answer)
        self.assertEqual(run("--json", "--replay", self.capture, "--trace", replayed, 0.1, 3),
                         answer)
        self.assertIn("X", {event["ph"] for event in json.loads(live.read_text())})
        self.assertEqual(replayed.read_text(), live.read_text())
