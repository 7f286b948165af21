"""The input limits of docs/security.md, through the real binary, in little memory and CPU time."""
import json
import os
import resource
import socket
import struct
import subprocess
import tempfile
import unittest

from harness import (BUILD, FULL, ROOT, Cgroups, Load, Process, Tracer, require_root, run,
                     workload)
from harness.monitoring import Recorder, get
from harness.offcpu import stacks_of
from report import layout
from report.common import InScratch

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
MEMORY, CPU_SECONDS = 512 * MIB, 10
RECORDING = ROOT / "tests/report/fixtures/format-1-small.sbr"
TAPE = ROOT / "tests/why/planted-6.12.why"

fills_memory = unittest.skipUnless(FULL, "it fills hundreds of megabytes; FULL=1 runs it")


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))


def capped(*arguments, **options):
    return run(*arguments, preexec_fn=cap, **options)


class Limits(InScratch):
    def file(self, name, content, size=None):
        """Past its content it is a hole, which takes no room."""
        path = self.own / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        os.truncate(path, size or len(content))
        return path

    def refuses(self, words, *arguments, status=1):
        result = capped(*arguments)
        self.refused(result, status, words)
        self.assertLessEqual(len(result.stderr.splitlines()), 2, result.stderr)


class Recordings(Limits):
    def test_size(self):
        self.refuses("limit of 4 GiB", "report",
                     self.file("a.sbr", RECORDING.read_bytes(), 4 * GIB + 1))
        self.refuses("limit of 64 GiB", "why", "--replay",
                     self.file("a.why", TAPE.read_bytes(), 64 * GIB + 1))
        self.refuses("limit of 64 GiB", "--replay", self.file("a.capture", b"x", 64 * GIB + 1))

    def test_a_record_too_large_is_damage(self):
        header = layout.with_crc(layout.MARKER + struct.pack("<BIqII", 3, 64 * MIB + 1, 0, 0, 0))
        result = capped("report", self.file("a.sbr", RECORDING.read_bytes() + header, 65 * MIB))
        self.assertEqual(result.returncode, 0)
        self.assertRegex(result.stderr, r"a\.sbr: .*damaged")

    @fills_memory
    def test_number_of_records(self):
        note = layout.split(RECORDING.read_bytes())[0]._replace(type=layout.NOTE, payload=b"")
        path = self.file("a.sbr", RECORDING.read_bytes() + layout.frame(note) * (1 << 21))
        self.refuses("limit of 2097152 records", "report", path)

    def test_depth_of_directories(self):
        self.file("d/" * 64 + "a.sbr", RECORDING.read_bytes())
        self.assertTrue(capped("report", self.own / "d", "--json").json())
        self.refuses("more than 64 directories deep", "report", self.own)

    def test_times(self):
        self.refuses("too short", "report", RECORDING, "--since=@0", "--every=1s", status=2)
        self.refuses("too far ahead", "report", RECORDING, "--at=2110-01-01", status=2)
        self.refuses("a time such as", "report", RECORDING, "-d", "9" * 100_000, status=2)


class Settings(Limits):
    def test_configuration(self):
        # The last line is bad, which shows that it was reached.
        whole = b"#" * (64 * KIB - 4) + b"\nx=1"
        self.refuses(":2: ", "record", "-c", self.file("a.conf", whole), status=2)
        for size in 64 * KIB + 1, 64 * GIB:
            self.refuses("at most 64 KiB", "record", "-c", self.file("a.conf", whole, size),
                         status=2)

    def test_url(self):
        self.refuses("webhook", "record", "--webhook", "http://127.0.0.1/" + "a" * 2 * KIB,
                     status=2)

    def test_btf(self):
        require_root()
        self.refuses("neither BTF nor", "--btf", self.file("a.btf", b"", 64 * GIB))

    @fills_memory
    def test_btf_without_end(self):
        require_root()
        self.refuses("over 256 MiB", "--btf", "/dev/zero")
        pointers = struct.pack("<III", 0, 2 << 24, 0) * ((1 << 23) + 1)
        header = struct.pack("<HBBIIIII", 0xeb9f, 1, 0, 24, 0, len(pointers), len(pointers), 1)
        self.refuses("more than 8388608 types", "--btf",
                     self.file("a.btf", header + pointers + b"\0"))

    def test_btf_that_nests_for_ever(self):
        require_root()
        names = b"\0task_struct\0"
        # A struct whose two anonymous members are itself.
        types = struct.pack("<III", 1, 4 << 24 | 2, 8) + struct.pack("<III", 0, 1, 0) * 2
        header = struct.pack("<HBBIIIII", 0xeb9f, 1, 0, 24, 0, len(types), len(types), len(names))
        self.refuses("is not in the kernel's types", "--btf",
                     self.file("a.btf", header + types + names))

    def test_http_request(self):
        require_root()
        with Recorder("--listen", "127.0.0.1:0", "-d", "60s", preexec_fn=cap) as recorder:
            port = recorder.port
            for size, status in (8 * KIB, b" 200 "), (8 * KIB + 1, b" 431 "):
                with socket.create_connection(("127.0.0.1", port), timeout=30) as client:
                    client.sendall(b"GET / HTTP/1.1\r\nX: ".ljust(size - 4, b"a") + b"\r\n\r\n")
                    self.assertIn(status, client.recv(100))
            self.assertIn("schedblame_", get(port, "/metrics"))


class Tenants(Limits):
    """What a tenant makes too large costs that tenant its names, and the answer still comes."""

    def test_runtime_files(self):
        def nested(depth):
            return b'{"Name": "/web", "a": ' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"

        cases = [(nested(64), None, "web"), (nested(65), None, None), (nested(MIB), None, None),
                 (nested(2).ljust(4 * MIB), None, "web"),
                 (nested(2).ljust(4 * MIB + 1), None, None), (nested(2), 64 * GIB, None),
                 (json.dumps({"Name": "w" * MIB}).encode(), None, "w" * 255)]
        cgroups = self.enterContext(Cgroups())
        expected = {}
        for number, (content, size, name) in enumerate(cases):
            container = str(number) * 64
            self.file(f"var/lib/docker/containers/{container}/config.v2.json", content, size)
            cgroup = cgroups.create(f"docker/{container}")
            self.enterContext(Load(cgroup=cgroup, run_us=100, sleep_us=10_000, seconds=120))
            expected[cgroup] = f"docker:{name or container[:12]}"
        # Names may come late on a busy machine, but they stay.
        for seconds in 0.3, 1, 3, 10:
            interval, = capped("--json", "--root", self.own, "-d", seconds).json()
            found = {row["cgroup"]: row["name"] for row in interval["workloads"]}
            if all(found.get(cgroup.path) == name for cgroup, name in expected.items()):
                break
        for cgroup, name in expected.items():
            self.assertEqual(workload(interval, cgroup)["name"], name)

    def program(self, name, *renames):
        path = self.own / name
        subprocess.run(["llvm-objcopy", *(f"--redefine-sym={each}" for each in renames),
                        BUILD / "tenant", path], check=True)
        return path

    def with_huge_symbol_table(self):
        path = self.program("huge")
        data = bytearray(path.read_bytes())
        first, count = struct.unpack_from("<Q", data, 40)[0], struct.unpack_from("<H", data, 60)[0]
        for at in range(first, first + 64 * count, 64):
            if struct.unpack_from("<I", data, at + 4)[0] == 2:  # SHT_SYMTAB
                struct.pack_into("<Q", data, at + 32, 256 * MIB + 24)
        return self.file("huge", data, 257 * MIB)

    def test_programs(self):
        deep = "_Z1fI" + "P" * 200 + "iEv"
        cgroup = self.enterContext(Cgroups()).create("tenants")
        programs = [self.with_huge_symbol_table(),
                    self.program("long", f"tenant_compare={deep}", "tenant_handler=" + "h" * 9999)]
        # A second name keeps the map of its JIT, to be made huge once it has exited.
        jit_map = self.enterContext(tempfile.NamedTemporaryFile(dir="/tmp")).name
        script = 'echo $$ >"$0/cgroup.procs"; [ -z "$2" ] || ln -f "$2" /tmp/perf-$$.map; ' \
                 'exec "$1" 150'
        with Tracer("offcpu", "--cgroup", cgroup.path, "--json", "-d", 100,
                    preexec_fn=cap) as tracer:
            for process in [Process("sh", "-c", script, cgroup, programs[0]),
                            Process("sh", "-c", script, cgroup, programs[1], jit_map)]:
                self.assertEqual(process.wait().returncode, 0)
            with open(jit_map, "r+b") as file:
                lines = file.read()
                file.seek(64 * GIB)
                file.write(b"\n" + lines.replace(b"Cart", b"Till"))
            profile, = tracer.stop().json()
        frames = {comm: {frame for stack in stacks_of(profile, "clock_nanosleep")
                         if stack["comm"] == comm for frame in stack["user"]}
                  for comm in ("huge", "long")}
        self.assertNotIn("main", frames["huge"])
        self.assertRegex(" ".join(frames["huge"]), r"huge\+0x")
        self.assertLessEqual({"main", deep, "h" * 4096}, frames["long"])
        self.assertRegex(" ".join(frames["long"]), "Lshop/Till")
