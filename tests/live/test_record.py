"""`schedblame record` on this kernel: its totals, its reloads, and outputs that misbehave."""
import contextlib
import json
import os
import shutil
import signal
import socket
import stat
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

from harness import (BINARY, BUILD, Cgroups, Load, Process, require_root, run, tolerance_ns,
                     workload)
from harness.monitoring import Page, Receiver, Recorder, free_ports, get, said, until

JOURNALD = Path("/lib/systemd/systemd-journald")
TERMS = ("run", "internal", "external", "throttled", "idle_wake")


def user_ticks(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11])


class Case(unittest.TestCase):
    def setUp(self):
        require_root()
        self.stack = contextlib.ExitStack()
        self.addCleanup(self.stack.close)
        self.folder = Path(self.keep(tempfile.TemporaryDirectory()))
        self.textfile = self.folder / "schedblame.prom"

    def keep(self, thing):
        return self.stack.enter_context(thing)

    def contend(self):
        """Flags with which a recorder opens an incident for each of two spinners at once."""
        cgroups = self.keep(Cgroups())
        for name in "ab":
            load = self.keep(Load(cgroup=cgroups.create(name), cpus=0, seconds=120))
            # One that starts after the recorder is a job that woke, and gets no incident.
            until(lambda: user_ticks(load.pid) > 2, "a spinner")
        return ["--cgroup", cgroups.top.path, "--warm-up", "0"]


class RefusalTest(Case):
    def refused(self, status, words, *arguments):
        result = run("record", "-d", 1, *arguments)
        self.assertEqual((result.returncode, result.stdout), (status, ""), result.stderr)
        self.assertIn(words, result.stderr)

    def test_an_output_that_is_a_link_or_a_fifo(self):
        (self.folder / "precious").write_text("untouched")
        (self.folder / "empty").mkdir()
        (self.folder / "file-link").symlink_to("precious")
        (self.folder / "directory-link").symlink_to("empty")
        os.mkfifo(self.folder / "fifo")
        self.refused(1, "symbolic link", "--textfile", self.folder / "file-link")
        self.refused(1, "FIFO", "--textfile", self.folder / "fifo")
        self.refused(1, "symbolic link", "--dir", self.folder / "directory-link")
        self.refused(1, "a directory is needed", "--dir", self.folder / "fifo")
        self.assertEqual((self.folder / "precious").read_text(), "untouched")
        self.assertEqual(os.listdir(self.folder / "empty"), [])

    def test_a_port_or_a_directory_in_use(self):
        first = self.keep(Recorder("--dir", self.folder, "--listen", 0))
        self.refused(1, "cannot listen on 127.0.0.1", "--listen", first.port)
        self.refused(1, "another", "--dir", self.folder, "--textfile", self.textfile)
        self.assertFalse(self.textfile.exists())

    def test_a_bad_configuration_or_no_journal(self):
        (self.folder / "conf").write_text("json = true\nmax-age = soon\n")
        self.refused(2, "conf:2: max-age takes a time", "--config", self.folder / "conf")
        self.refused(1, "cannot reach the journal", "--journal", "--root", self.folder)


class TotalsTest(Case):
    def test_a_recorded_window_reports_what_the_live_run_counted(self):
        cgroups = self.keep(Cgroups())
        victim, hog = cgroups.create("victim"), cgroups.create("hog")
        limited = cgroups.create("limited", quota_us=20_000)
        for cgroup in (victim, hog, limited):
            Load(cgroup=cgroup, seconds=0.01).wait()
        recorder = self.keep(Recorder("--dir", self.folder / "r", "--textfile", self.textfile))
        loads = [Load(cgroup=victim, cpus=0, seconds=2.5), Load(cgroup=hog, cpus=0, seconds=2.5),
                 Load(cgroup=limited, cpus=1, threads=2, seconds=2.5)]
        kernel = [load.report() for load in loads][0]
        self.assertEqual(recorder.stop(signal.SIGTERM).returncode, 0)

        live = Page(self.textfile.read_text())
        report, = run("report", self.folder / "r", "--json").json()
        for term in TERMS:
            self.assertEqual(sum(row[f"{term}_ns"] or 0 for row in report["workloads"]),
                             live.ns(f"{term}_seconds_total"), term)
        self.assertEqual(live.ns("blame_seconds_total"), live.ns("external_seconds_total"))
        self.assertEqual(report["interval_ns"], live.ns("measured_seconds_total"))
        self.assertGreater(workload(report, limited)["throttled_ns"], 1e9)
        row = workload(report, victim)
        self.assertEqual(row["culprits"][0]["cgroup"], hog.path)
        self.assertAlmostEqual(
            row["external_ns"], kernel["run_delay_ns"],
            delta=tolerance_ns(kernel["run_delay_ns"], kernel["timeslices"], emulated=False))
        modes = {stat.S_IMODE(path.stat().st_mode) for path in (self.folder / "r").iterdir()}
        self.assertEqual((modes, stat.S_IMODE(self.textfile.stat().st_mode)), ({0o600}, 0o644))


class OutputTest(Case):
    def test_stalled_readers_delay_nothing(self):
        """Nobody reads stdout or stderr, the webhook never answers, and clients hang."""
        reader, writer = os.pipe()
        self.addCleanup(lambda: (os.close(reader), os.close(writer)))
        os.write(writer, bytes(65536))
        deaf = self.keep(socket.create_server(("127.0.0.1", 0)))
        port, = free_ports(1)
        recorder = subprocess.Popen(
            [BINARY, "record", *self.contend(), "--listen", str(port), "--dir", self.folder / "r",
             "--textfile", self.textfile, "--webhook", f"http://127.0.0.1:{deaf.getsockname()[1]}"],
            stdout=writer, stderr=writer)
        self.addCleanup(lambda: (recorder.kill(), recorder.wait()))
        until(lambda: Page(get(port, "/metrics")).sum("incidents_total") == 2, "incidents")
        for request in [b"", b"GET /met", b"GET /metrics HTTP/1.1\r\n\r\n"] * 20:
            self.keep(socket.create_connection(("127.0.0.1", port))).sendall(request)
        recorder.send_signal(signal.SIGHUP)
        until(lambda: Page(get(port, "/metrics")).sum("measured_seconds_total") > 2.5, "intervals")
        recorder.terminate()
        self.assertEqual(recorder.wait(30), 0)

        page = Page(self.textfile.read_text())
        for output in ("stdout", "webhook"):
            self.assertEqual(page.sum("output_items_total", output=output), 4)
            self.assertEqual(page.sum("output_items_total", output=output, outcome="delivered"), 0)
        self.assertGreaterEqual(page.sum("output_items_total", output="recording",
                                         outcome="delivered"), 3)
        self.assertEqual(page.sum("dropped_intervals_total"), 0)

    def test_an_output_that_fails_says_so_once_and_recovers(self):
        hook = self.keep(Receiver(statuses=[404, 404]))
        (self.folder / "gone").mkdir()
        textfile = self.folder / "gone/schedblame.prom"
        recorder = self.keep(Recorder(*self.contend(), "--listen", 0, "--textfile", textfile,
                                      "--textfile-interval", 1, "--webhook", hook.url))
        (self.folder / "gone").rename(self.folder / "moved")
        recorder.page_with(lambda page: page.sum("output_items_total", output="textfile",
                                                 outcome="failed") >= 2, "failures")
        (self.folder / "gone").mkdir()
        result = recorder.stop()
        for words in ("cannot write to", "answered 404", "textfile output works again",
                      "webhook output works again"):
            self.assertEqual(result.stderr.count(words), 1, result.stderr)
        self.assertEqual(Page(textfile.read_text()).sum("output_items_total", output="webhook",
                                                        outcome="failed"), 2)
        self.assertRegex(result.stdout, r"/a has lost \d+% of its demand to others .*: \S+/b ")

    def test_it_says_once_that_the_size_limit_removes_young_files(self):
        Process(BUILD / "story", "--dir", self.folder, "--start", int(time.time()) - 600,
                "--seconds", 150, "--workloads", 100, "--victims", 100).wait()
        result = run("record", "--dir", self.folder, "--max-size", "1M", "-d", 2.1)
        self.assertEqual(result.stderr.count("younger than --max-age"), 1, result.stderr)

    def test_it_admits_to_what_it_cannot_see(self):
        result = run("record", *self.contend(), "--max-groups", 1, "-d", 2.2, "no-such")
        for words in ("no room to follow", "no workload matches 'no-such'"):
            self.assertEqual(result.stderr.count(words), 1, result.stderr)

    def test_a_closed_pipe_ends_it_quietly(self):
        with Process("sh", "-c", '"$0" record | true', BINARY) as pipeline:
            self.assertEqual(pipeline.wait(30).stderr, "")

    def test_the_journal_gets_fields_that_journalctl_can_match(self):
        if not (JOURNALD.exists() and shutil.which("journalctl")):
            self.skipTest("needs systemd-journald")
        # A journal of the test's own: its /run is the test's folder, and it has no other.
        own = self.folder / "run"
        (own / "systemd/journald.conf.d").mkdir(parents=True)
        (own / "systemd/journald.conf.d/test.conf").write_text(
            "[Journal]\nStorage=volatile\nReadKMsg=no\nAudit=\nForwardToSyslog=no\n"
            "ForwardToWall=no\n")
        (self.folder / "machine-id").write_text("1" * 32 + "\n")
        self.keep(Process(
            "unshare", "--mount", "--net", "sh", "-ec",
            'mount --bind "$0/run" /run; mount --bind "$0/machine-id" /etc/machine-id; exec "$1"',
            self.folder, JOURNALD))
        until((own / "systemd/journal/socket").exists, "journald")
        flags = self.contend()
        recorder = self.keep(Recorder(*flags, "--journal", "--root", self.folder))
        found = until(lambda: subprocess.run(
            ["journalctl", "-q", "-D", own / "log/journal", "-ojson", "--all", "-n1",
             f"SCHEDBLAME_VICTIM={flags[1]}/a"], capture_output=True).stdout, "an entry")
        entry = json.loads(found)
        self.assertEqual((entry["PRIORITY"], entry["SCHEDBLAME_CULPRIT"]), ("4", f"{flags[1]}/b"))
        self.assertIn("of its demand to others", entry["MESSAGE"])
        self.assertEqual(json.loads(entry["SCHEDBLAME_JSON"])["id"], entry["SCHEDBLAME_INCIDENT"])
        self.assertEqual(recorder.stop().stdout, "")


class ReloadTest(Case):
    def reload(self, text):
        """Returns its last word on the matter."""
        before = len(said(self.recorder))
        self.config.write_bytes(text.encode())
        self.recorder.send_signal(signal.SIGHUP)
        return until(lambda: [line for line in said(self.recorder)[before:].splitlines()
                              if "reloaded" in line or "old settings stay" in line], "a reload")[0]

    def test_a_good_file_takes_effect_and_a_bad_one_changes_nothing(self):
        self.config = self.folder / "conf"
        self.config.write_text(f"listen = 0\ndir = {self.folder}/first\n")
        self.recorder = recorder = self.keep(Recorder("--config", self.config))
        taken = self.keep(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
        port = recorder.port

        self.assertIn("conf:2: sample takes a probability", self.reload("listen = 0\nsample = 2\n"))
        self.assertIn("cannot listen", self.reload(f"dir = {self.folder}/no\nlisten = {taken}\n"))
        page = recorder.measure(1)
        self.assertEqual((recorder.port, page.sum("config_last_reload_successful")), (port, 0))
        self.assertEqual(list((self.folder / "no").glob("*.sbr")), [])

        word = self.reload(f"\ufefflisten = localhost:{port}\r\n  dir={self.folder}/second \r\n"
                           f"textfile = {self.textfile}\r\nsample = 0.5\r\nbuffer = 128\r\n")
        self.assertIn("'buffer' changes only with a restart", word)
        page = recorder.page_with(lambda page: page.sum("sample_ratio") == 0.5, "the new sample")
        self.assertEqual((recorder.port, page.sum("config_last_reload_successful")), (port, 1))
        self.assertEqual(recorder.stop().returncode, 0)
        recorded = [run("report", self.folder / name, "--json").json()[0]["interval_ns"]
                    for name in ("first", "second")]
        live = Page(self.textfile.read_text())
        self.assertEqual(sum(recorded), live.ns("measured_seconds_total"))


class ChurnTest(Case):
    def test_a_hog_that_is_gone_keeps_its_name_and_churn_leaves_nothing(self):
        cgroups = self.keep(Cgroups())
        victim, hog, jobs = (cgroups.create(name) for name in ("victim", "brief", "jobs"))
        recorder = self.keep(Recorder("--cgroup", cgroups.top.path, "--listen", 0,
                                      "--dir", self.folder))
        with Load(cgroup=victim, cpus=0, seconds=60):
            Load(cgroup=hog, cpus=0, delay=0.05, seconds=0.2).wait()
            hog.directory.rmdir()
        descriptors = len(os.listdir(f"/proc/{recorder.pid}/fd"))
        Load(churn=jobs, count=100, run_us=50, seconds=60).report()
        Load(churn=jobs, count=50_000 if os.environ.get("FULL") else 2000, seconds=300).report()
        page = recorder.measure(2)
        self.assertGreater(page.ns("blame_seconds_total", name=victim.path, culprit=hog.path), 5e7)
        # A job that something else held up for 10 ms has earned a series.
        self.assertLess(page.sum("series", table="workloads"), 30)
        self.assertLess(len(os.listdir(f"/proc/{recorder.pid}/fd")), descriptors + 10)
