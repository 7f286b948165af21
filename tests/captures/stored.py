"""A stored capture is three files: NAME.capture.gz, the loads' own accounts, and its answers."""
import gzip
import json
import tempfile
import unittest
from pathlib import Path

from harness import run, tolerance_ns

FOLDER = Path(__file__).resolve().parent
LOADS = "hog", "plain", "limited", "rt-hog", "rt-victim"
# The live run's interval, a filter, and slices of cuts.
VIEWS = ["0.5"], ["/limited", "/idle"], ["rt-victim", "0.3"]


def names():
    return sorted(path.name.removesuffix(".capture.gz") for path in FOLDER.glob("*.capture.gz"))


def files_of(name):
    return [FOLDER / (name + end) for end in (".capture.gz", ".loads.json", ".answers.json")]


def replay(capture, *arguments):
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(capture)
        result = run("--replay", file.name, "--json", *arguments)
    unittest.TestCase().assertEqual((result.returncode, result.stderr), (0, ""))
    return result.stdout


def answers_of(capture):
    return "".join(replay(capture, *view) for view in VIEWS)


def read(name):
    """The capture, and each load's report."""
    capture, loads, _ = files_of(name)
    return gzip.decompress(capture.read_bytes()), json.loads(loads.read_text())


def check_planted(test, capture, loads):
    """What scene.sh planted, with the waits as the kernel counted them for each load."""
    whole = json.loads(replay(capture))
    rows = {row["name"]: row for row in whole["workloads"]}
    test.assertEqual(whole["health"]["lost_records"], 0)
    for victim, culprit in ("plain", "/hog"), ("/hog", "plain"), ("rt-victim", "rt-hog"):
        row = rows[victim]
        test.assertEqual((row["verdict"], row["culprits"][0]["name"]), ("neighbors", culprit))
        # RHEL's kernels account for interrupts, and an emulated tick is slow.
        tasks_ns = sum(each["ns"] for each in row["culprits"] if each["kind"] != "irq")
        test.assertGreater(row["culprits"][0]["ns"], 0.8 * tasks_ns, victim)
    test.assertEqual(rows["/limited"]["verdict"], "throttled")
    for victim in "plain", "/hog", "rt-victim", "/limited":
        row, report = rows[victim], loads[victim.lstrip("/")]
        test.assertGreater(report["run_delay_ns"], 0.1e9, f"no wait was planted for {victim}")
        lost_ns = sum(row[term + "_ns"] for term in ("external", "internal", "throttled"))
        test.assertAlmostEqual(lost_ns, report["run_delay_ns"], msg=victim, delta=tolerance_ns(
            report["run_delay_ns"], report["timeslices"], emulated=True))
