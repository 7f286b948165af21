"""What make rebuilds."""
import unittest

from harness import BUILD, ROOT

from .common import output


class Rebuilding(unittest.TestCase):
    def test_new_flags_rebuild_every_bpf_object(self):
        planned = output("make", "--dry-run", "--what-if", "Makefile")
        sources = list(ROOT.glob("bpf/*.bpf.c"))
        self.assertTrue(sources)
        for source in sources:
            for build in "418", "510":
                self.assertIn(f"-o {BUILD.name}/bpf/{source.name.split('.')[0]}.{build}.o", planned)
