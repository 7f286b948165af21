"""A few cases of `make incidents`, on this machine."""
import tempfile
import unittest
from pathlib import Path

from harness import require_root

from . import stage
from .cases import INCIDENTS, OTHERS
from .score import Outcome

NAMES = ("limit_on_the_cache", "db_behind_a_neighbour", "row_lock_holder_at_its_limit",
         "low_load_on_one_cpu", "sleeping_backend")


class RealServices(unittest.TestCase):
    def test_the_cause_is_named_and_nobody_else_is_accused(self):
        require_root()
        cases = [case for case in INCIDENTS + OTHERS if case.name in NAMES]
        self.assertEqual(len(cases), len(NAMES))
        with tempfile.TemporaryDirectory() as directory:
            stage.on_host(cases, Path(directory))
            for case in cases:
                with self.subTest(case.name):
                    outcome = Outcome(case, Path(directory))
                    self.assertEqual(outcome.faults(), [], outcome.headline)
