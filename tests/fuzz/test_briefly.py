"""Each fuzzer replays what once broke it, and then makes the same few mutations every time."""
import os
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import FULL

from .runs import FOUND, complaint, fuzz, tally, targets

# Runs, and the edges that they must reach: with fewer, the seeds no longer get to the decoders.
PLANS = {
    "object": (1000, 500), "btf": (300, 400), "elf": (500, 300), "eh_frame": (1000, 150),
    "demangle": (2000, 250), "symbol_maps": (2000, 80), "runtime_files": (1000, 300),
    "cgroups": (2000, 300), "config": (1000, 150), "times": (1000, 200), "http": (2000, 60),
    "recording": (200, 1500), "why_capture": (200, 900), "why_records": (200, 700),
    "blame_records": (300, 700), "offcpu_records": (300, 600), "blame_capture": (200, 1500),
    "xz": (500, 120), "gopclntab": (1000, 70),
}


def run_briefly(target):
    runs = PLANS[target][0] * (20 if FULL else 1)
    # Compared values include addresses, which would make each run another.
    with tempfile.TemporaryDirectory(prefix="schedblame-fuzz-") as scratch:
        return fuzz(target, Path(scratch), "-seed=1", f"-runs={runs}", "-use_cmp=0")


class Briefly(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            cls.done = dict(zip(PLANS, pool.map(run_briefly, PLANS)))

    def test_no_target_and_no_kept_input_is_left_out(self):
        self.assertCountEqual(targets(), PLANS)
        self.assertLessEqual({path.name for path in FOUND.iterdir()}, set(PLANS))


def add_test(target):
    def test(self):
        done = self.done[target]
        self.assertEqual(done.returncode, 0, complaint(done.stdout))
        self.assertGreaterEqual(tally(done.stdout)[1], PLANS[target][1])
    setattr(Briefly, f"test_{target}", test)


for name in PLANS:
    add_test(name)
