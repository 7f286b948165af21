"""Choosing threads, starving, losing records and ending, on this machine's kernel."""
import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

from harness import BINARY, LOAD, Cgroups, Load, Process, Tracer, require_root, run

INPUT_AND_OUTPUT = """
import os, socket, sys, tempfile, threading
with socket.socket(type=socket.SOCK_DGRAM) as own, tempfile.TemporaryFile(dir=sys.argv[1]) as file:
    own.bind(("127.0.0.1", 0))
    for _ in range(2000):
        threading.Timer(0.005, own.sendto, (b".", own.getsockname())).start()
        os.pwrite(file.fileno(), own.recv(1), 0)
        os.fdatasync(file.fileno())
"""


class Following(unittest.TestCase):
    def setUp(self):
        require_root()
        self.stack = self.enterContext(contextlib.ExitStack())
        self.cgroups = self.stack.enter_context(Cgroups())
        self.scratch = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def load(self, **options):
        return self.stack.enter_context(Load(**options))

    def test_a_process_has_later_threads_and_a_thread_is_only_itself(self):
        os.mkfifo(gate := self.scratch / "gate")
        load = self.load(gate=gate, name="parent", threads=3, run_us=50, sleep_us=2000, seconds=0.2)
        with Tracer("why", "-p", load.pid, "--json") as process, \
                Tracer("why", "-t", load.pid, "--json", "--object", "4.18") as thread:
            with open(gate, "w"):
                tids = {thread["tid"] for thread in load.report()["threads"]}
            episodes, own = process.wait().json(), thread.wait().json()
        self.assertEqual({episode["tid"] for episode in episodes}, tids)
        self.assertEqual({episode["tid"] for episode in own}, {load.pid})
        self.assertEqual({episode["process"] for episode in episodes} - {None}, {"parent"})
        self.assertEqual([episode["waker"]["tid"] for episode in episodes
                          if episode["began"] == "new_thread"], [load.pid] * 2)

    def test_ids_are_those_of_our_pid_namespace(self):
        self.load(name="outside", cpus=0, seconds=20)
        script = f"{LOAD} --name inside --cpus 0 --seconds 20 & {BINARY} why -p $! -d 0.3 --json"
        with Process("unshare", "--pid", "--fork", "--kill-child", "sh", "-c", script) as shell:
            episodes = shell.wait().json()
        self.assertEqual({(episode["tid"], episode["comm"]) for episode in episodes
                          if not episode["tainted"]}, {(2, "inside")})
        self.assertEqual({who["tid"] for episode in episodes for who in episode["ran"]
                          if who.get("comm") == "outside"}, {None})

    def test_a_time_namespace_shifts_nothing(self):
        shift = ["unshare", "--time", "--fork", "--kill-child", "--monotonic", "-5"]
        if subprocess.run([*shift, "true"], capture_output=True).returncode:
            self.skipTest("this kernel has no time namespaces")
        load = self.load(run_us=50, sleep_us=1000, seconds=20)
        with Process(*shift, BINARY, "why", "-p", load.pid, "-d", 0.3, "--json") as shifted:
            result = shifted.wait()
        self.assertGreater(len(result.json()), 3)
        self.assertNotIn("records were lost", result.stderr)

    def test_io_that_completes_on_a_hog_is_not_the_hogs_doing(self):
        for cpu in os.sched_getaffinity(0):
            self.load(name="hog", cpus=cpu, nice=10, seconds=20)
        with Process(sys.executable, "-c", INPUT_AND_OUTPUT, BINARY.parent) as program:
            episodes = run("why", "-t", program.pid, "-d", 0.7, "--json").json()
        wakers = [episode["waker"] for episode in episodes if episode["waker"]]
        self.assertIn("softirq NET_RX", [waker.get("handler") for waker in wakers])
        self.assertNotIn("hog", [waker.get("comm") for waker in wakers])

    def starve(self, victim):
        """With a ten-thousandth of the hog's weight, it runs once and then not for many seconds."""
        hog = self.cgroups.create("hog", weight=10000)
        # Loads are killed in reverse order, and the victim can only die once it gets the CPU.
        self.load(cgroup=victim, cpus=0, seconds=20)
        self.load(cgroup=hog, cpus=0, seconds=20)
        time.sleep(0.2)
        return hog

    def test_a_thread_that_starves_throughout_is_found(self):
        victim = self.cgroups.create("starved", weight=1)
        hog = self.starve(victim)
        summary, = run("why", victim.path, "-d", 0.5, "--json", "--summary").json()
        self.assertGreater(summary["total_ns"], 0.5 * summary["duration_ns"])
        self.assertEqual(summary["health"]["unfinished_episodes"], 1)
        self.assertIn(hog.path, [who["cgroup"] for who in summary["ran"]])

    def test_a_cgroup_made_later_is_followed(self):
        parent = self.cgroups.create("parent")
        with Tracer("why", "--cgroup", parent.path, "--json") as tracer:
            child = self.cgroups.create("parent/child")
            self.load(cgroup=child, name="late", run_us=50, sleep_us=1000, count=50).wait()
            episodes = tracer.stop().json()
        self.assertGreaterEqual(sum(episode["comm"] == "late" for episode in episodes), 45)

    def test_lost_records_are_admitted(self):
        """The reader is stopped, since on the load's CPU it keeps up with even a tiny buffer."""
        group = self.cgroups.create("pair")
        with Tracer("why", "--cgroup", group.path, "--buffer", 4, "--json", "--summary") as tracer:
            os.kill(tracer.pid, signal.SIGSTOP)
            self.load(cgroup=group, ping_pong=True, cpus=0, count=1000).wait()
            os.kill(tracer.pid, signal.SIGCONT)
            result = tracer.stop()
        summary, = result.json()
        self.assertGreater(summary["health"]["lost_records"], 0)
        self.assertLessEqual(summary["longest_ns"], summary["duration_ns"] + 100e6)
        self.assertIn("raise --buffer", result.stderr)

    def test_a_closed_pipe_ends_it_quietly_with_its_recording_whole(self):
        load = self.load(run_us=50, sleep_us=1000, seconds=20)
        with subprocess.Popen([BINARY, "why", "-p", str(load.pid), "--json", "--record",
                               self.scratch / "capture"],
                              stdout=subprocess.PIPE, stderr=subprocess.PIPE) as tracer:
            first = json.loads(tracer.stdout.readline())
            tracer.stdout.close()
            self.assertEqual(tracer.wait(10), 0)
            messages = tracer.stderr.read().decode()
        # A host that skips tracepoints can taint a wait, which is said whatever the pipe does.
        self.assertRegex(messages, r"\A(.*( lost a boundary| was lost\.).*\n)?\Z")
        again = run("why", "--replay", self.scratch / "capture", "--json")
        self.assertEqual((again.json()[0], again.stderr), (first, messages))
        self.assertEqual((self.scratch / "capture").stat().st_mode & 0o777, 0o600)

    def test_a_failed_start_leaves_an_earlier_recording_alone(self):
        (earlier := self.scratch / "capture").write_text("precious")
        result = run("why", "no-such-workload", "--record", earlier)
        self.assertEqual((result.returncode, earlier.read_text()), (1, "precious"))
        self.assertIn("no workload matches", result.stderr)
