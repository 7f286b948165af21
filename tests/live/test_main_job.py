"""The main job, on this machine's kernel."""
import struct
import subprocess
import tempfile
import unittest
from pathlib import Path

from harness import BINARY, LOAD, SHELL_LIBRARY, Cgroups, Process, require_root, run
from harness.cgroups import cpu_hierarchy

from .main_job import DEMO, SCRIPT, check_blame, check_demo, check_intervals

PT_DYNAMIC, PT_INTERP = 2, 3


class BinaryTest(unittest.TestCase):
    def test_it_is_small(self):
        self.assertLess(BINARY.stat().st_size, 1.25 * 2**20)

    def test_it_is_static(self):
        elf = BINARY.read_bytes()
        table, size, count = struct.unpack_from("<Q14xHH", elf, 0x20)
        segments = {struct.unpack_from("<I", elf, table + i * size)[0] for i in range(count)}
        self.assertTrue(segments)
        self.assertFalse(segments & {PT_DYNAMIC, PT_INTERP})


class MainJobTest(unittest.TestCase):
    def test_only_the_small_hog_is_blamed_and_for_the_run_delay(self):
        with Cgroups(weight=10_000) as cgroups, tempfile.TemporaryDirectory() as directory:
            subprocess.run(["sh", "-c", '. "$0"; . "$1"; main_job job', SHELL_LIBRARY, SCRIPT],
                           env=cgroups.environment() | {"LOAD": LOAD, "SCHEDBLAME": BINARY},
                           cwd=directory, check=True, timeout=90)
            for name in "4.18", "5.10":
                with self.subTest(object=name):
                    check_blame(self, Path(directory, "job." + name).read_text(),
                                Path(directory, "job.victim").read_text(),
                                cgroups.top.path + "/job", emulated=False)

    def test_interval_and_count(self):
        require_root()
        check_intervals(self, run("--json", "0.1", "3"), 3)

    def test_the_demo_names_its_culprit_and_leaves_nothing_behind(self):
        require_root()
        with Process("sh", DEMO, BINARY, "-d", "1s") as demo:
            check_demo(self, demo.wait())
        self.assertFalse((cpu_hierarchy() / f"demo-{demo.pid}").exists())
