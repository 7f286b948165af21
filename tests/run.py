#!/usr/bin/env python3
"""Runs lint, the unit programs and the unittest modules; `make test` builds them first.

Arguments choose tests by part of their name: `tests/run.py unit/index live.test_blame`.
SUITE=release/slow takes the modules from that deeper folder, which an ordinary run leaves out.
"""
import os
import re
import subprocess
import sys
import time
import unittest
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent))
from harness import BUILD, ROOT  # noqa: E402

LINTERS = ("layers", "format", "tidy", "python", "shell", "script")
UNIT_LIMIT = "10m"
tally = Counter()
failures = []


def record(outcome, name, detail=""):
    tally[outcome] += 1
    if outcome == "FAIL":
        failures.append(name)
    separator = {"FAIL": "\n", "SKIP": ": ", "PASS": " "}[outcome] if detail else ""
    print(f"{outcome} {name}{separator}{detail.rstrip()}", flush=True)


def chosen(name):
    return len(sys.argv) == 1 or any(part in name for part in sys.argv[1:])


def execute(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                          errors="replace", stdin=subprocess.DEVNULL)


def record_linter(name, done):
    record(*(("FAIL", name, done.stdout) if done.returncode else ("PASS", name)))


def record_unit_program(name, done):
    before, said = tally.copy(), []
    for line in done.stdout.splitlines():
        match = re.fullmatch(r"(PASS|FAIL|SKIP) (\w+)(?:: (.*))?", line)
        if not match:
            said.append(line)
            continue
        outcome, test, reason = match.groups()
        record(outcome, f"{name}.{test}", "\n".join(said) if outcome == "FAIL" else reason or "")
        said = []
    if tally == before or (done.returncode and tally["FAIL"] == before["FAIL"]):
        record("FAIL", name, "\n".join(said + [f"exit status {done.returncode}"]))


def run_untimed():
    """Lint and the unit programs do not mind company, so they run side by side."""
    units = [f"unit/{source.stem}" for source in sorted(Path("tests/unit").glob("*_test.c"))]
    make = "make", "-sk", f"-j{os.cpu_count()}"
    jobs = [(record_linter, f"lint/{linter}", *make, f"lint-{linter}") for linter in LINTERS]
    jobs += [(record_unit_program, name, "timeout", UNIT_LIMIT, BUILD / name) for name in units]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for recorder, name, result in [(recorder, name, pool.submit(execute, *command))
                                       for recorder, name, *command in jobs if chosen(name)]:
            recorder(name, result.result())


class Reporter(unittest.TestResult):
    def __init__(self):
        super().__init__()
        self.since = time.monotonic()

    def stopTest(self, test):
        self.since = time.monotonic()

    def addSuccess(self, test):
        seconds = time.monotonic() - self.since
        record("PASS", test.id(), f"({seconds:.0f} s)" if seconds >= 1 else "")

    def addError(self, test, error):
        super().addError(test, error)
        record("FAIL", test.id(), self.errors[-1][1])

    addFailure = addError

    def addSubTest(self, test, subtest, error):
        if error:
            self.addError(subtest, error)

    def addSkip(self, test, reason):
        record("SKIP", test.id(), reason)

    def addExpectedFailure(self, test, error):
        record("SKIP", test.id(), "known to fail")

    def addUnexpectedSuccess(self, test):
        record("FAIL", test.id(), "passed, but is marked as known to fail")


def flatten(suite):
    for test in suite:
        yield from flatten(test) if isinstance(test, unittest.TestSuite) else [test]


def run_module(name):
    tests = flatten(unittest.defaultTestLoader.loadTestsFromName(name))
    # A module that cannot be imported stands as one failing test, under another name.
    unittest.TestSuite(test for test in tests if chosen(name) or chosen(test.id())).run(Reporter())


def main():
    os.chdir(ROOT)
    for variable in ("MAKEFLAGS", "MFLAGS", "MAKELEVEL"):
        os.environ.pop(variable, None)
    seconds = Counter()
    parts = {"lint and unit tests": run_untimed}
    for source in sorted(Path("tests").glob(os.environ.get("SUITE", "*") + "/test_*.py")):
        name = ".".join(source.with_suffix("").parts[1:])
        parts[name] = partial(run_module, name)
    for name, part in parts.items():
        start = time.monotonic()
        part()
        seconds[name] = round(time.monotonic() - start)
    if seconds.total() >= 60:
        print(f"{seconds.total()} s:", ", ".join(f"{n} {s}" for n, s in seconds.most_common() if s))
    for name in failures:
        print(f"failed: {name}")
    print(f"{tally['PASS']} passed, {tally['FAIL']} failed, {tally['SKIP']} skipped")
    return 1 if failures or not tally else 0


if __name__ == "__main__":
    sys.exit(main())
