"""Each command while it runs on this kernel: what it holds, and what a forbidden call does."""
import contextlib
import os
import platform
import pty
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import termios
import threading
import unittest
from pathlib import Path

from harness import (BINARY, BUILD, ROOT, Cgroups, Load, Process, Tracer, load_arguments,
                     require_root, run)
from harness.monitoring import Receiver, until
from live.checklist import assert_passes

from .common import LAST_WORDS, NAMING, PROBE, READING, STORING, TRACING, allowed, kept

NOBODY = 65534
CAPTURE = ROOT / "tests/why/planted-6.12.why"
# So that there is something to take from the inheritable and ambient sets.
ENDOWED = ["setpriv", "--inh-caps=+net_raw,+bpf", "--ambient-caps=+net_raw,+bpf"]


def threads_of(pid):
    return sorted(int(path.name) for path in Path(f"/proc/{pid}/task").iterdir())


def statuses_of(pid, filters=1):
    """Once each thread has that many filters and sleeps: one that has yet to run drops nothing."""
    def read():
        texts = [Path(f"/proc/{tid}/status").read_text() for tid in threads_of(pid)]
        return all("State:\tS" in text and int(re.search(r"_filters:\t(\d+)", text)[1]) >= filters
                   for text in texts) and "".join(texts)

    return until(read, "every thread to be confined", timeout=20)


class Case(unittest.TestCase):
    def setUp(self):
        require_root()
        if "Seccomp_filters:\t0" not in Path("/proc/self/status").read_text():
            self.skipTest("needs to count seccomp filters, from none")
        self.stack = contextlib.ExitStack()
        self.addCleanup(self.stack.close)
        self.folder = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))

    def start(self, *arguments, filters=2, wrapper=ENDOWED, **options):
        """Unless it is given a terminal, it writes to a full pipe, and so cannot end."""
        reader, writer = os.pipe()
        self.stack.callback(os.close, reader)
        os.write(writer, bytes(65536))
        options = {"stdout": writer, "stderr": subprocess.DEVNULL, **options}
        process = self.stack.enter_context(
            subprocess.Popen([*wrapper, BINARY, *map(str, arguments)], **options))
        os.close(writer)
        self.stack.callback(process.kill)
        statuses_of(process.pid, filters)
        return process

    def terminal(self):
        self.screen, device = pty.openpty()
        for each in (self.screen, device):
            self.stack.callback(os.close, each)
        return {"stdin": device, "stdout": device, "stderr": device,
                "env": {**os.environ, "TERM": "xterm"}}


class Holdings(Case):
    def check(self, process, calls, helpers, first=None):
        """`first` is what only the first thread of a tracer keeps, beside that for tracing."""
        main, *others = kept(self, statuses_of(process.pid))
        if first is None:
            self.assertEqual(main, helpers)
        else:
            limits = Path(f"/proc/{process.pid}/limits").read_text()
            rings = set() if re.search(r"locked memory +unlimited", limits) else {"IPC_LOCK"}
            if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
                main -= {"SYS_ADMIN"}  # the guests' tests cover Debian's patch
            self.assertEqual(main, helpers | first | rings | {"BPF", "PERFMON"})
        self.assertEqual(others, [helpers] * len(others))
        for tid in threads_of(process.pid):
            self.assertEqual(allowed(self, Process(PROBE, tid).wait()), calls)
        self.assertIsNone(process.poll())
        process.kill()
        return len(others)

    def test_blame(self):
        self.assertGreater(self.check(self.start("-d", 60), TRACING, NAMING, set()), 0)

    def test_names_from_paths_need_no_ptrace(self):
        self.check(self.start("-d", 60, "--names=paths"), TRACING, {"DAC_READ_SEARCH"}, set())

    def test_where_bpf_is_refused_it_is_given_up(self):
        process = self.start("-d", 60, wrapper=["setpriv", "--bounding-set=-bpf,-sys_admin"],
                             filters=3)
        self.check(process, READING | {"thread"}, NAMING)

    def test_another_capability_stands_in_for_a_missing_one(self):
        process = self.start("-d", 60, wrapper=["setpriv", "--bounding-set=-dac_read_search"])
        self.check(process, TRACING, {"DAC_OVERRIDE", "SYS_PTRACE"}, set())

    def test_top(self):
        self.check(self.start("top", **self.terminal()), TRACING | {"set_terminal"}, NAMING, set())

    def test_why_and_offcpu_can_open_no_file_once_theirs_are_open(self):
        page = self.folder / "page.html"
        self.check(self.start("why", "-p", os.getpid(), "--html", page), TRACING, NAMING, set())
        offcpu = self.start("offcpu", "-p", os.getpid(), "-d", 60, "--html", page)
        until(lambda: "SYS_ADMIN" not in kept(self, statuses_of(offcpu.pid))[0], "the census", 20)
        self.check(offcpu, TRACING, NAMING, {"SYSLOG", "CHECKPOINT_RESTORE"})

    def test_the_default_command_can_open_no_file_once_its_own_are_open(self):
        process = self.start("-d", 60, "--record", self.folder / "a", "--trace", self.folder / "b")
        self.check(process, TRACING, NAMING, set())

    def test_check(self):
        process = self.start("check")
        until(lambda: "pipe" in Path(f"/proc/{process.pid}/wchan").read_text()
              and len(threads_of(process.pid)) == 1, "its answer", 20)
        self.check(process, TRACING, NAMING, set())

    def test_those_that_only_read(self):
        self.assertEqual(run("record", "-d", 1, "--dir", self.folder).returncode, 0)
        capture = self.folder / "a.capture"
        self.assertEqual(run("-d", 0.05, "--record", capture).returncode, 0)
        for arguments in (("report", self.folder), ("why", "--replay", CAPTURE),
                          ("--replay", capture), ("check", "--explain")):
            with self.subTest(arguments):
                self.check(self.start(*arguments, filters=1), READING, {"DAC_READ_SEARCH"})

    def test_each_output_of_record_adds_only_its_own(self):
        config = self.folder / "conf"
        config.touch()
        port = self.stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
        posting = {"tcp_socket", "connect"}
        resolving = posting | {"udp_socket", "unix_socket"}
        for flags, calls, capabilities in (
                ([], set(), set()),
                (["--dir", self.folder], STORING, {"DAC_OVERRIDE"}),
                (["--listen", 0], {"accept"}, set()),
                (["--webhook", f"http://127.0.0.1:{port}"], posting, set()),
                (["--webhook", f"http://localhost:{port}"], resolving, set()),
                (["--config", config], STORING | resolving | {"listen", "accept"},
                 {"DAC_OVERRIDE", "NET_BIND_SERVICE"})):
            with self.subTest(flags):
                self.assertGreater(self.check(self.start("record", *flags), TRACING | calls,
                                              NAMING | capabilities, set()), 1)


class ForbiddenCall(Case):
    def test_on_any_thread_it_ends_the_run_with_one_line_and_no_answer(self):
        for place in (0, -1):  # the last reads names, and blocks signals
            with self.subTest(place), Tracer("-d", 60) as tracer:
                Process(PROBE, threads_of(tracer.pid)[place], "load_program").wait()
                result = tracer.wait(20)
                self.assertEqual((result.returncode, result.stdout), (1, ""))
                self.assertRegex(result.stderr, LAST_WORDS)
                self.assertIn("(bpf)", result.stderr)

    def test_top_gives_the_terminal_back_first(self):
        terminal = self.terminal()
        modes = termios.tcgetattr(terminal["stdin"])
        top = self.start("top", **terminal)
        until(lambda: termios.tcgetattr(terminal["stdin"]) != modes, "top to take the terminal")
        Process(PROBE, top.pid, "execve").wait()
        self.assertEqual(top.wait(20), 1)
        self.assertEqual(termios.tcgetattr(terminal["stdin"]), modes)
        shown = b""
        while b"forbids" not in shown:
            shown += os.read(self.screen, 1 << 16)
        self.assertIn(b"\033[?1049lschedblame: stopped at", shown)

    @unittest.skipUnless(platform.machine() == "x86_64", "only x86-64 has x32")
    def test_another_abi_is_fatal(self):
        with Tracer("-d", 60) as tracer:
            Process(PROBE, tracer.pid, "x32").wait()
            self.assertEqual(tracer.wait(20).returncode, -signal.SIGSYS)

    def test_it_can_be_logged_instead(self):
        with Tracer("-d", 60, env={"SCHEDBLAME_SECCOMP": "log"}) as tracer:
            self.assertEqual(Process(PROBE, tracer.pid, "execve").wait().stdout, "execve allowed\n")
            result = tracer.stop()
        self.assertEqual(result.returncode, 0)
        self.assertIn("only logged", result.stderr)
        result = run("check", env={"SCHEDBLAME_SECCOMP": "off"})
        self.assertEqual((result.returncode, result.stdout), (2, ""))


class RarePaths(Case):
    def check_failing(self, call, error):
        return Process("strace", "-fo", "/dev/null", "-e", f"trace={call}", "-e",
                       f"inject={call}:error={error}", BINARY, "check", "--json").wait()

    def test_without_seccomp_it_says_so_once_and_works(self):
        result = self.check_failing("seccomp", "ENOSYS")
        line = assert_passes(self, result)["confined"]
        self.assertEqual(line["status"], "note")
        self.assertEqual(result.stderr, f"schedblame: {line['detail']}; going on without\n")

    def test_any_other_failure_to_confine_is_fatal(self):
        for call in ("seccomp", "capset"):
            result = self.check_failing(call, "ENOMEM")
            self.assertEqual((result.returncode, result.stdout), (1, ""))
            self.assertRegex(result.stderr, r"\Aschedblame: cannot .*: Out of memory\n\Z")

    def test_offcpu_still_reads_the_private_and_deleted_binary_of_another_user(self):
        program = Path(shutil.copy(BUILD / "load", self.folder))
        for path in (program, self.folder):
            os.chown(path, NOBODY, NOBODY)
            path.chmod(0o700)
        load = self.stack.enter_context(Process(
            program, *load_arguments(seconds=30, run_us=100, sleep_us=10000), user=NOBODY))
        program.unlink()
        stacks = run("offcpu", "-p", load.pid, "-d", 0.5, "--folded").stdout
        # The first is where musl makes the call, and the second needs /proc/kallsyms.
        self.assertRegex(stacks, r";sccp;.*;hrtimer_nanosleep;")

    def test_a_webhook_is_found_through_dns(self):
        """An address of each family, so that the C library also sorts them."""
        def answer():
            for _ in ("A", "AAAA"):
                query, client = server.recvfrom(512)
                kind = query[-4:]
                host = (b"" if kind[1] == 1 else bytes(10) + b"\xff\xff") + bytes([127, 0, 0, 1])
                record = b"\xc0\x0c" + kind + bytes(5) + bytes([len(host)]) + host
                server.sendto(query[:2] + b"\x81\x80\0\1\0\1" + query[8:] + record, client)

        address = f"127.53.{os.getpid() >> 8 & 255}.{os.getpid() & 255}"
        server = self.stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        server.bind((address, 53))
        threading.Thread(target=answer, daemon=True).start()
        (self.folder / "resolv.conf").write_text(f"nameserver {address}\n")
        hook, cgroups = map(self.stack.enter_context, (Receiver(), Cgroups()))
        for name in "ab":
            self.stack.enter_context(Load(cgroup=cgroups.create(name), cpus=0, seconds=30))
        self.stack.enter_context(Process(
            "unshare", "--mount", "sh", "-ec", 'mount --bind "$0" /etc; exec "$@"', self.folder,
            BINARY, "record", "--cgroup", cgroups.top.path, "--warm-up", 0, "--webhook",
            hook.url.replace("127.0.0.1", "hook.test")))
        until(lambda: hook.bodies, "an incident", timeout=20)
