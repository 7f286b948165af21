"""Real services, each with a planted wait. The summary must lead with it once its hints are taken.

The programs are those on PATH. POSTGRES names another folder of PostgreSQL's programs, and
PYTHON_312 a Python that has -X perf.
"""
import contextlib
import fcntl
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
import unittest
from pathlib import Path

from harness import Cgroups, Process, require_root, run
from harness.monitoring import free_ports, get, until
from harness.offcpu import inside, stacks_of
from incidents import stage

NOBODY, POSTGRES = stage.NOBODY, Path(os.environ.get("POSTGRES", stage.POSTGRES))
FOLDER = Path(__file__).resolve().parent
UNNAMED = re.compile(r"^\[(?!callers out of reach)|^Interpreter$")
CLIENTS = 4


class Services(unittest.TestCase):
    def setUp(self):
        require_root()
        self.directory = Path(self.enterContext(tempfile.TemporaryDirectory(dir="/var/tmp")))
        self.directory.chmod(0o755)
        self.cgroup = self.enterContext(Cgroups()).create("service")
        self.port, = free_ports(1)

    @contextlib.contextmanager
    def serving(self, *command, **options):
        with inside(self.cgroup, command, cwd=self.directory, **options) as server:
            try:
                until(lambda: socket.create_connection(("127.0.0.1", self.port)), "the service",
                      timeout=120).close()
            except AssertionError:
                self.fail(server.stop())
            try:
                yield server
            finally:
                server.stop(15)
                Path(f"/tmp/perf-{server.pid}.map").unlink(missing_ok=True)

    @contextlib.contextmanager
    def repeating(self, action, threads=1):
        """Its last call may hang until the service has gone."""
        is_over = threading.Event()

        def repeat():
            while not is_over.is_set():
                with contextlib.suppress(OSError):
                    action()
        for _ in range(threads):
            threading.Thread(target=repeat, daemon=True).start()
        time.sleep(1)
        try:
            yield
        finally:
            is_over.set()

    def request(self):
        get(self.port, "/")

    def summary(self):
        result = run("offcpu", "--cgroup", self.cgroup.path, "-d", 2.5)
        self.assertEqual(result.returncode, 0, result.stderr)
        if os.environ.get("SHOW"):
            print(result.stdout)
        return " ".join(result.stdout.split())

    def assert_leads_with(self, function, caller=None):
        """Patterns: `function` for the first sentence, and `caller` for the first stack."""
        summary = self.summary()
        self.assertRegex(re.search(r"waits most \w+ \S+", summary)[0], rf" ({function})\b")
        first = re.split(r" in \d+ threads?, \S+%, ", summary)[1]
        self.assertRegex(first, caller or function)
        self.assertRegex(summary, r"waiting for work \S+ \w+ in \d+ threads?")
        profile, = run("offcpu", "--cgroup", self.cgroup.path, "-d", 2.5, "--json").json()
        work = [stack for stack in stacks_of(profile)
                if not stack["idle"] and not stack["perhaps_idle"]]
        planted = [stack for stack in work if re.search(function, " ".join(stack["user"]))]
        named = [stack for stack in planted if not any(map(UNNAMED.search, stack["user"]))]
        work_ns, planted_ns, named_ns = (sum(stack["total_ns"] for stack in stacks)
                                         for stacks in (work, planted, named))
        stripped = sum("+0x" in name for name in planted[0]["user"])
        print(f"  {function}: {named_ns / planted_ns:.1%} named; {stripped} of "
              f"{len(planted[0]['user'])} frames stripped; {profile['idle_ns'] / 1e9:.0f} s idle")
        self.assertGreater(planted_ns / work_ns, 0.5)
        self.assertGreaterEqual(named_ns / planted_ns, 0.95)

    def hinted_flags(self, before, *command):
        """The flags that the summary asks for, of a service that is started without any."""
        with self.serving(*command), self.repeating(self.request, CLIENTS):
            hint = re.search(rf"{before}.*", self.summary())[0]
        return re.findall(r" (-X perf|-[-X][\w:+-]+)", hint)

    def test_postgresql(self):
        (self.directory / "db").mkdir()
        shutil.chown(self.directory / "db", NOBODY, NOBODY)
        subprocess.run([POSTGRES / "initdb", "--no-sync", "-A", "trust", "-U", "postgres", "db"],
                       cwd=self.directory, check=True, user=NOBODY, group=NOBODY, env={},
                       stdout=subprocess.DEVNULL)
        psql = [POSTGRES / "psql", "-h", "127.0.0.1", "-p", self.port, "-U", "postgres"]
        with self.serving("setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups",
                          POSTGRES / "postgres", "-D", "db", "-k", "", "-h", "127.0.0.1", "-p",
                          self.port), contextlib.ExitStack() as clients:
            while Process(*psql, "-c", "CREATE TABLE stock AS SELECT 1 AS items").wait().returncode:
                time.sleep(0.1)
            for statements in [b""] * 20 + [b"BEGIN; UPDATE stock SET items = 2;\n"] * 2:
                reader, writer = os.pipe()
                clients.callback(os.close, writer)
                clients.enter_context(Process(*psql, stdin=reader))
                os.close(reader)
                os.write(writer, statements)
            time.sleep(1)
            self.assert_leads_with("ProcSleep", "heap_update")

    def test_redis(self):
        def write():
            with socket.create_connection(("127.0.0.1", self.port)) as client:
                while client.sendall(b"INCR visits\r\n") or client.recv(64):
                    continue
        with self.serving("redis-server", "--bind", "127.0.0.1", "--port", self.port, "--save", "",
                          "--appendonly", "yes", "--appendfsync", "always"), self.repeating(write):
            self.assert_leads_with("flushAppendOnlyFile", "fdatasync")

    def test_nginx(self):
        text = (FOLDER / "nginx.conf").read_text()
        (self.directory / "nginx.conf").write_text(text.replace("PORT", str(self.port)))
        os.mkfifo(self.directory / "slow_log")
        log = self.enterContext(open(self.directory / "slow_log", "r+b", buffering=0))
        fcntl.fcntl(log, fcntl.F_SETPIPE_SZ, 4096)
        with self.serving("nginx", "-p", self.directory, "-e", "stderr", "-c", "nginx.conf"), \
                self.repeating(lambda: time.sleep(0.2) or log.read(4096)):
            with self.repeating(self.request, CLIENTS):
                self.assert_leads_with("ngx_http_(log_write|free_request)", "pipe_write")

    def test_go(self):
        subprocess.run(["go", "build", "-ldflags=-s -w", "-o", self.directory / "service",
                        FOLDER / "service.go"], check=True, env=os.environ | {"CGO_ENABLED": "0"})
        with self.serving("./service", self.port), self.repeating(self.request, CLIENTS):
            self.assert_leads_with("main.plantedLock")

    def test_java(self):
        subprocess.run(["javac", "-d", self.directory, FOLDER / "Service.java"], check=True)
        flags = self.hinted_flags("start the JVM", "java", "Service", self.port)
        with self.serving("java", *flags, "Service", self.port) as server:
            self.request()
            with self.repeating(self.request, CLIENTS):
                command = re.search(r"`(jcmd .*?)`", self.summary())[1]
                self.assertIn(str(server.pid), command)
                subprocess.run(command.split(), check=True, stdout=subprocess.DEVNULL)
                self.assert_leads_with("Service.plantedLock")

    def test_node(self):
        os.mkfifo(self.directory / "slow")
        with self.repeating(lambda: time.sleep(0.02) or (self.directory / "slow").write_text("")):
            flags = self.hinted_flags("start node", "node", FOLDER / "service.js", self.port)
            with self.serving("node", *flags, FOLDER / "service.js", self.port), \
                    self.repeating(self.request, CLIENTS):
                self.assert_leads_with("plantedRead")

    def test_python(self):
        python = os.environ.get("PYTHON_312") or self.skipTest("PYTHON_312 is not set")
        flags = self.hinted_flags("start python", python, FOLDER / "service.py", self.port)
        with self.serving(python, *flags[0].split(), FOLDER / "service.py", self.port), \
                self.repeating(self.request, CLIENTS):
            self.assert_leads_with("py::planted_lock")

    @unittest.skipIf(sys.version_info >= (3, 12), "this Python is not an older one")
    def test_an_older_python(self):
        with self.serving(sys.executable, FOLDER / "service.py", self.port), \
                self.repeating(self.request, CLIENTS):
            self.assertIn("cannot be seen", self.summary())
