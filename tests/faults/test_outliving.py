"""Failures that schedblame must outlive, and not merely report."""
import re
import tempfile
import unittest
from pathlib import Path

from harness import BINARY, Cgroups, Load, Process, require_root, run, workload


class Outliving(unittest.TestCase):
    def setUp(self):
        require_root()
        self.trace = Path(self.enterContext(tempfile.TemporaryDirectory()), "trace")

    def calls(self, arguments, *injection):
        """Runs it, and returns its result and its first thread's calls of bpf(2)."""
        with Process("strace", "-qqo", self.trace, "--trace=bpf", *injection, BINARY,
                     *arguments) as process:
            return process.wait(), self.trace.read_text().splitlines()

    def test_record_outlives_a_kernel_that_is_out_of_memory(self):
        """So many processes bring on a new epoch, and with it the largest update of a map."""
        _, calls = self.calls(["record", "-d", "0.1s"])
        with Cgroups() as cgroups, Load(cgroup=cgroups.create("storm"), fork_storm=True, threads=2,
                                        seconds=30):
            result, calls = self.calls(["record", "-d", "5s"],
                                       f"--inject=bpf:error=ENOMEM:when={len(calls) + 20}+")
        self.assertTrue([call for call in calls if re.search(r"UPDATE_ELEM.*INJECTED", call)])
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertIn("went unseen", result.stderr)

    def test_terms_fit_their_interval_wherever_it_is_held_up(self):
        with Cgroups() as cgroups, Load(cgroup=(spinner := cgroups.create("spinner")), seconds=30):
            _, calls = self.calls(["--json", "-d", "0.1s"])
            result, _ = self.calls(["--json", "0.05", "12"],
                                   f"--inject=bpf:delay_enter=100ms:when={len(calls)}+7")
        intervals = result.json()
        self.assertGreater(max(interval["interval_ns"] for interval in intervals), 100e6)
        for interval in intervals:
            row = workload(interval, spinner)
            self.assertAlmostEqual(row["run_ns"] + row["external_ns"], interval["interval_ns"],
                                   delta=10e6)

    def test_the_4_18_object_stands_in_when_the_verifier_refuses_the_other(self):
        if "5.10, chosen" not in run("check").stdout:
            self.skipTest("this kernel does not take the 5.10 object")
        for arguments in (["--json"], ["record"], ["why", "--json", "-p", "1"],
                          ["offcpu", "--json"]):
            with self.subTest(arguments[0]):
                _, calls = self.calls([*arguments, "-d", "0.1s"])
                last = max(number for number, call in enumerate(calls, 1)
                           if re.search(r'prog_name="(on_switch|offcpu_switch_\w+)"', call))
                refusal = f"--inject=bpf:error=EACCES:when={last}"
                result, _ = self.calls([*arguments, "-d", "0.1s"], refusal)
                self.assertEqual(result.returncode, 0, result.stderr)
                self.assertIn("so the 4.18 one is used", result.stderr)
