"""Whole, named stacks from real programs, wherever their files are and whatever is in them."""
import lzma
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

from harness import BINARY, BUILD, ROOT, Cgroups, Process, Tracer, require_root, run
from harness.offcpu import PLANTED, inside, stacks_of, time_ns

TENANT = BUILD / "tenant"
SLEEP_MS = 150
REDIS = Path("/usr/bin/redis-check-rdb")  # the server, under the name that redis-tools gives it


def scratch(case):
    directory = Path(tempfile.mkdtemp())
    case.addClassCleanup(shutil.rmtree, directory)
    return directory


def section(path, name):
    """Its offset and size."""
    table = subprocess.check_output(["llvm-readelf", "-SW", path], text=True)
    return [int(field, 16) for field in
            re.search(rf" {re.escape(name)} +\S+ +\w+ (\w+) (\w+)", table).groups()]


class Tenants(unittest.TestCase):
    """Each starts after the tracer, and has exited before it ends."""

    @classmethod
    def copy(cls, name):
        path = cls.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return Path(shutil.copy(TENANT, path))

    @classmethod
    def container(cls, name):
        """A root of its own, at which the host's paths mean nothing, and its own process ids."""
        root = cls.copy(f"{name}-root/app/{name}").parents[1]
        (root / "tmp").mkdir()
        for library in re.findall(r"/\S+", subprocess.check_output(["ldd", TENANT], text=True)):
            (root / library[1:]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(library, root / library[1:])
        return ["unshare", "--pid", "--fork", "chroot", root, f"/app/{name}"]

    @classmethod
    def stripped(cls, name, build_id):
        path = cls.copy(name)
        offset, size = section(path, ".note.gnu.build-id")
        with open(path, "r+b") as file:
            file.seek(offset + 16)
            file.write(build_id * (size - 16))
        hexadecimal = build_id.hex() * (size - 16)
        debug = cls.directory / f"debug/.build-id/{hexadecimal[:2]}/{hexadecimal[2:]}.debug"
        debug.parent.mkdir(parents=True)
        subprocess.run(["llvm-objcopy", "--only-keep-debug", path, debug], check=True)
        subprocess.run(["llvm-strip", path], check=True)
        return path, debug

    @classmethod
    def packed(cls, name):
        """Stripped as RHEL's and Fedora's programs are."""
        path, debug = cls.stripped(name, b"\x03")
        packed = cls.directory / "packed.xz"
        packed.write_bytes(lzma.compress(debug.read_bytes()))
        debug.unlink()
        subprocess.run(["llvm-objcopy", f"--add-section=.gnu_debugdata={packed}", path], check=True)
        return path

    @classmethod
    def spoiled(cls, name, section_name, filler):
        path = cls.copy(name)
        offset, size = section(path, section_name)
        with open(path, "r+b") as file:
            file.seek(offset)
            file.write(filler * size)
        return path

    @classmethod
    def setUpClass(cls):
        require_root()
        cls.directory = scratch(cls)
        mismatched, wrong_debug = cls.stripped("mismatched", b"\x02")
        shutil.copy(TENANT, wrong_debug)
        deleted = open(cls.copy("deleted"), "rb")
        os.unlink(deleted.name)
        cut = cls.copy("cut")
        os.truncate(cut, section(cut, ".symtab")[0])
        commands = [[TENANT], cls.container("contained"), [cls.stripped("stripped", b"\x01")[0]],
                    [mismatched], [cls.spoiled("spoiled", ".eh_frame", b"\xff")], [cut],
                    [cls.packed("packed")], [f"/proc/self/fd/{deleted.fileno()}"]]
        with Cgroups() as cgroups, deleted:
            cgroup = cgroups.create("tenants")
            flags = ["offcpu", "--cgroup", cgroup.path, "-d", 100]
            with Tracer(*flags, "--json", "--debug-dir", cls.directory / "debug") as tracer, \
                    Tracer(*flags, "--folded") as folded, Tracer(*flags, "--top", 99) as summary:
                processes = [inside(cgroup, [*command, SLEEP_MS], pass_fds=[deleted.fileno()])
                             for command in commands]
                for process in processes:
                    result = process.wait()
                    assert not result.returncode, result
                cls.profile, = tracer.stop().json()
                cls.folded, cls.summary = folded.stop().stdout, summary.stop().stdout
        cls.deleted_pid = processes[-1].pid

    def paths(self, thread):
        """The user frames of each of its sleeps. All six are there, whatever else is lost."""
        stacks = [stack for stack in stacks_of(self.profile, "clock_nanosleep")
                  if thread in (stack["comm"], stack["pid"])]
        self.assertEqual(sum(stack["count"] for stack in stacks), 6)
        self.assertGreater(sum(stack["total_ns"] for stack in stacks), 5.7e6 * SLEEP_MS)
        return "\n".join(" ".join(stack["user"]) for stack in stacks)

    def assert_whole(self, thread):
        paths = self.paths(thread)
        self.assertRegex(paths, r"(?m)^_start .* main .*raise .*tenant_handler tenant_sleep ")
        self.assertRegex(paths, r"(?m)^_start .* main qsort.* tenant_compare tenant_sleep ")
        self.assertRegex(paths, r"(?m)^_start .* main shop::Cart<int>::checkout tenant_sleep ")
        self.assertRegex(paths, r"(?m)^_start .* main tenant_jit Lshop/Cart;::<b>.* tenant_sleep ")
        self.assertRegex(paths, r"(?m)^\[callers out of reach\] tenant_huge_frame tenant_sleep ")

    def test_signals_libraries_jits_and_mangled_names(self):
        self.assert_whole("tenant")

    def test_in_a_container(self):
        self.assert_whole("contained")

    def test_a_deleted_file(self):
        self.assert_whole(self.deleted_pid)

    def test_a_debug_file_by_build_id(self):
        self.assert_whole("stripped")

    def test_names_in_gnu_debugdata(self):
        self.assert_whole("packed")

    def test_a_page_that_is_not_in_memory(self):
        self.assertRegex(self.paths("tenant"),
                         r"(?m)^\[stack lost: page not in memory\] tenant_paged_out tenant_sleep ")

    def test_the_debug_file_of_another_build_is_not_believed(self):
        paths = self.paths("mismatched")
        self.assertNotIn("tenant_", paths)
        symbols = subprocess.check_output(["llvm-nm", TENANT], text=True)
        main = int(re.search(r"(\w+) T main\n", symbols)[1], 16)
        self.assertRegex(paths, rf"__libc_start_main .*mismatched\+{main:#x} qsort")

    def test_a_file_cut_short_still_unwinds(self):
        self.assertRegex(self.paths("cut"), r"__libc_start_main .*cut\+0x\w+ qsort")

    def test_a_spoiled_table_costs_only_the_callers(self):
        self.assertRegex(self.paths("spoiled"), r"(?m)^\[callers out of reach\] tenant_sleep ")
        self.assertIn("outer callers were out of reach", " ".join(self.profile["notes"]))

    def test_a_container_that_is_gone_before_it_is_looked_at(self):
        command = self.container("vanished")
        with Cgroups() as cgroups:
            cgroup = cgroups.create("vanished")
            with Tracer("offcpu", "--cgroup", cgroup.path, "-d", 100, "--json") as tracer:
                tracer.send_signal(signal.SIGSTOP)
                inside(cgroup, [*command, 20]).wait()
                shutil.rmtree(command[-2])
                tracer.send_signal(signal.SIGCONT)
                profile, = tracer.stop().json()
        sleeps = [stack for stack in profile["stacks"] if "do_nanosleep" in stack["kernel"]]
        self.assertEqual(sum(stack["count"] for stack in sleeps), 6)
        for stack in sleeps:
            self.assertRegex(stack["user"][-1], r"^libc\.so\.6\+0x[0-9a-f]+$")

    def test_a_tenants_names_stay_text(self):
        self.assertIn(r";Lshop/Cart\x3b::<b>total\x1b[2J;", self.folded)
        self.assertIn(r"total\x1b[2J", self.summary)
        self.assertNotIn("\033", self.folded + self.summary)


@unittest.skipUnless(shutil.which("go"), "go is not installed")
class Go(unittest.TestCase):
    def profiles(self, files, build_flags, *ways):
        require_root()
        program = scratch(self) / "goroutines"
        subprocess.run(["go", "build", "-ldflags=-s -w", *build_flags, "-o", program, *files],
                       cwd=ROOT / "tests/offcpu", check=True,
                       env=os.environ | {"CC": "clang", "GOCACHE": str(BUILD / "go")})
        with subprocess.Popen([program], stderr=subprocess.PIPE) as process:
            process.stderr.readline()
            tracers = [Process(BINARY, "offcpu", "-p", process.pid, "-d", 1, "--json", *way.split())
                       for way in ways]
            results = [tracer.wait() for tracer in tracers]
            process.kill()
        return [result.json()[0] for result in results]

    def assert_waits(self, profile, pattern):
        """One thread waits there nearly always, and that is not waiting for work."""
        self.assertGreater(sum(stack["total_ns"] for stack in profile["stacks"]
                               if re.match(pattern, " ".join(stack["user"])) and not stack["idle"]),
                           profile["interval_ns"] / 2, pattern)

    def test_a_stripped_program(self):
        for profile in self.profiles(["goroutines.go"], [], "", "--unwind fp", "--object 4.18"):
            self.assert_waits(profile, "runtime.goexit main.often main.handle main.plantedSleep ")
            self.assert_waits(profile, "runtime.goexit main.forGood main.handle main.plantedSleep ")
            self.assertEqual(stacks_of(profile, "main.parks", ["interruptible"]), [])
            self.assertGreater(profile["idle_ns"], profile["interval_ns"])

    def test_from_c_back_to_the_goroutine(self):
        for profile in self.profiles(["goroutines.go", "goroutines_cgo.go"], ["-buildmode=pie"], "",
                                     "--object 4.18"):
            self.assert_waits(profile, "runtime.goexit .* main.plantedCall .* usleep ")


class Hung(unittest.TestCase):
    def profile(self, mode):
        require_root()
        if not os.path.exists("/dev/fuse"):
            self.skipTest("this kernel has no FUSE")
        with subprocess.Popen(["unshare", "--mount", sys.executable, ROOT / "tests/offcpu/hung.py",
                               scratch(self), mode], stdout=subprocess.PIPE) as hung:
            try:
                pid = int(hung.stdout.readline())
                timed, = run("offcpu", "-p", pid, "-d", 0.2, "--json", timeout=30).json()
                with Tracer("offcpu", "-p", pid, "-d", 100, "--json") as tracer:
                    interrupted, = tracer.stop().json()
            finally:
                hung.kill()
        for profile in (timed, interrupted):
            self.assertIn("or a mount is hung", " ".join(profile["notes"]))
            self.assertNotIn("stripped", " ".join(profile["notes"]))
        return timed

    def test_a_hung_mount_holds_nothing_up(self):
        self.assertTrue(stacks_of(self.profile("mount"), "clock_nanosleep"))

    def test_a_locked_memory_map_holds_nothing_up(self):
        stack, = stacks_of(self.profile("lock"), states=["uninterruptible"])
        # Which of the two calls is caught depends on the moment, and on the kernel.
        call = "munmap" if "munmap" in stack["user"][-1] else "mmap"
        self.assertIn(call, stack["user"][-1])
        self.assertIn({"munmap": "__vm_munmap", "mmap": "vm_mmap_pgoff"}[call], stack["kernel"])


class Loopback(unittest.TestCase):
    def test_the_sender_is_the_waker_and_has_a_workload(self):
        require_root()
        with Cgroups() as cgroups, socket.create_server(("127.0.0.1", 0)) as server:
            cgroup = cgroups.create("sender")
            script = "exec >/dev/tcp/127.0.0.1/$0; while echo; do sleep 0.02; done"
            command = ["bash", "-c", script, server.getsockname()[1]]
            with inside(cgroup, command) as sender, server.accept()[0] as connection, \
                    Process("cat", stdin=connection) as reader:
                profile, = run("offcpu", "-p", reader.pid, "-d", 0.5, "--wakers", "--json").json()
        waker = max(profile["stacks"], key=lambda stack: stack["count"])["waker"]
        self.assertEqual((waker["kind"], waker["pid"], waker["cgroup"]),
                         ("thread", sender.pid, cgroup.path))
        self.assertIn("write", waker["user"][-1])


class Choosing(unittest.TestCase):
    def setUp(self):
        require_root()

    def test_one_thread(self):
        with Process(PLANTED, 1) as planted:
            tasks = Path(f"/proc/{planted.pid}/task")
            while not (tids := [task.name for task in tasks.iterdir()
                                if (task / "comm").read_text() == "forever\n"]):
                time.sleep(0.01)
            profile, = run("offcpu", "-t", tids[0], "--threads", "-d", 0.2, "--json").json()
        stack, = profile["stacks"]
        self.assertEqual((stack["pid"], stack["tid"], stack["comm"]),
                         (planted.pid, int(tids[0]), "forever"))

    def test_a_wait_that_was_open_at_the_start_shares_its_stack_with_later_ones(self):
        script = "import time\nprint(flush=True)\nwhile True: time.sleep(0.2)"
        with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as sleeper:
            sleeper.stdout.readline()
            result = run("offcpu", "-p", sleeper.pid, "-d", 0.7, "--json")
            sleeper.kill()
        sleeps = [stack for stack in result.json()[0]["stacks"]
                  if "hrtimer_nanosleep" in stack["kernel"]]
        self.assertEqual(len(sleeps), 1, sleeps)

    def test_a_process_whose_first_thread_has_exited(self):
        with Process(PLANTED, 1, "busy", "headless") as planted:
            while len(os.listdir(f"/proc/{planted.pid}/task")) < 2:
                time.sleep(0.01)
            planted.send_signal(signal.SIGUSR1)
            while "State:\tZ" not in Path(f"/proc/{planted.pid}/status").read_text():
                time.sleep(0.01)
            profile, = run("offcpu", "-p", planted.pid, "-d", 0.2, "--json").json()
        self.assertEqual({stack["comm"] for stack in profile["stacks"]},
                         {"forever", "deep", "shallow"})
        self.assertTrue(stacks_of(profile, "planted_forever"))

    def test_from_namespaces_of_its_own(self):
        """In them, process 1 is ours, and the monotonic clock is a day ahead."""
        script = '"$1" 1 & exec "$0" offcpu -p $! -d 0.3 --json --state all'
        with Process("unshare", "--pid", "--fork", "--mount-proc", "--time", "--monotonic", 86400,
                     "sh", "-c", script, BINARY, PLANTED) as process:
            result = process.wait()
        if result.stderr.startswith("unshare:"):
            self.skipTest(result.stderr)
        profile, = result.json()
        self.assertEqual({stack["pid"] for stack in profile["stacks"]}, {2})
        self.assertAlmostEqual(time_ns(profile, thread="forever") / profile["interval_ns"], 1,
                               delta=0.05)
        self.assertTrue(stacks_of(profile, "planted_forever"))


@unittest.skipUnless(REDIS.exists(), "redis-tools is not installed")
class Redis(unittest.TestCase):
    def test_from_main_to_epoll_wait(self):
        require_root()
        directory = scratch(self)
        (directory / "redis-server").symlink_to(REDIS)
        with Process(directory / "redis-server", "--port", 0, "--unixsocket", directory / "socket",
                     "--save", "", cwd=directory) as server, \
                socket.socket(socket.AF_UNIX) as client:
            deadline = time.monotonic() + 30
            while client.connect_ex(str(directory / "socket")) and time.monotonic() < deadline:
                time.sleep(0.02)
            client.sendall(b"PING\r\n")
            self.assertEqual(client.recv(16), b"+PONG\r\n")
            profile, = run("offcpu", "-p", server.pid, "-d", 1, "--json").json()
        whole_ns = sum(stack["total_ns"] for stack in profile["stacks"] if re.fullmatch(
            r"_start .* main aeMain .*epoll_wait", " ".join(stack["user"])))
        self.assertAlmostEqual(whole_ns / time_ns(profile, thread="redis-server"), 1, delta=0.05)
        self.assertEqual(profile["health"]["stackless_ns"], 0)
