"""Recordings of an invented host, made by the real recorder, and reports on them."""
import os
import tempfile
import unittest
from pathlib import Path

from harness import BUILD, Process, run

THREE_O_CLOCK = 1773111600  # 2026-03-10 03:00:00 UTC, where a story starts
ENVIRONMENT = {**os.environ, "TZ": "UTC", "COLUMNS": "80"}


def story(directory=None, **options):
    """Runs build/story; see its --help. With live=N, the Result holds the live command's JSON."""
    words = ["--dir", directory] if directory else []
    for key, value in options.items():
        words += ["--" + key.replace("_", "-")] + ([] if value is True else [value])
    with Process(BUILD / "story", *words) as process:
        result = process.wait(3600)
    if result.returncode and not options.get("killed"):
        raise AssertionError(result)
    return result


def report(*arguments, **options):
    return run("report", *arguments, **{"env": ENVIRONMENT, **options})


def within(expected, found):
    """`found`, without the keys that later releases may have added."""
    if isinstance(expected, dict) and isinstance(found, dict):
        return {key: within(value, found.get(key)) for key, value in expected.items()}
    if isinstance(expected, list) and isinstance(found, list) and len(expected) == len(found):
        return list(map(within, expected, found))
    return found


def at(second):
    return f"@{THREE_O_CLOCK + second}"


def row(interval, part):
    found, = [one for one in interval["workloads"] if part in one["name"]]
    return found


def flowed(text):
    """Without the line breaks that wrapping put in."""
    return " ".join(text.split())


class InScratch(unittest.TestCase):
    """`self.shared` lasts for the class, and `self.own` for one test."""

    @classmethod
    def setUpClass(cls):
        scratch = tempfile.TemporaryDirectory(prefix="schedblame-report-")
        cls.addClassCleanup(scratch.cleanup)
        cls.shared = Path(scratch.name)

    def setUp(self):
        self.own = Path(tempfile.mkdtemp(dir=self.shared))

    def refused(self, result, status, words):
        self.assertEqual((result.returncode, result.stdout), (status, ""), result.stderr)
        self.assertIn(words, result.stderr)
