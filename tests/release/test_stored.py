"""What a release stored gives the JSON that it gave then.

node-a.sbr and node-a.why were written by commit 08c0732 in a Linux 6.12 guest with hybrid cgroups:
two containers under their own and their pod's limits, two services in the root group, and a hog
that changes its process. answers.jsonl.xz holds what that commit printed for them and for the older
fixtures. These files are promises: add others, and never make them again.
"""
import json
import lzma
import unittest
from pathlib import Path

from harness import ROOT, run
from report.common import ENVIRONMENT, within


def measured(value):
    """Without what is judged anew and was corrected: fair shares, the order of victims, and the
    proof of a wait that lost at several levels."""
    if isinstance(value, list):
        return list(map(measured, value))
    if not isinstance(value, dict):
        return value
    if sum(level["lost_ns"] > 0 for level in (value.get("hierarchy") or {}).get("levels", [])) > 1:
        value = {**value, "proof": None}
    return {key: measured(sorted(each, key=lambda row: (row["name"], row["cgroup"] or ""))
                          if key == "workloads" else each)
            for key, each in value.items() if "fair_share" not in key}


class Stored(unittest.TestCase):
    def test_recordings_and_captures_give_the_same_json(self):
        listings = list(Path(__file__).parent.glob("written-by-*/answers.jsonl.xz"))
        self.assertTrue(listings)
        for listing in listings:
            for case in map(json.loads, lzma.decompress(listing.read_bytes()).splitlines()):
                with self.subTest(arguments=case["arguments"]):
                    result = run(*case["arguments"], env=ENVIRONMENT, cwd=ROOT)
                    self.assertEqual((result.returncode, result.stderr), (0, ""))
                    self.assertEqual(len(result.json()), len(case["objects"]))
                    for expected, found in zip(measured(case["objects"]), measured(result.json())):
                        self.assertEqual(within(expected, found), expected)
