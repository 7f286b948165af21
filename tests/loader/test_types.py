"""Our objects against the types of real kernels: relocation, and the rules of Linux 4.18."""
import os
import re
import tarfile
import tempfile
import unittest
from pathlib import Path

from harness import BUILD, ROOT, on_each_kernel, require_root

from .common import FIXTURES, PROBE, LoaderChecks, execute, product_objects, reduce

# Archives as BTFHub packs them. They are derived from kernels, so none is kept here.
MORE_TYPES = Path(os.environ.get("MORE_BTF", ROOT.parent / "shared/btf"))
FIXTURE_OBJECTS = [FIXTURES / f"{name}.{build}.o" for name in ("fields", "live", "missing")
                   for build in (418, 510)]


class TypeChecks:
    def assert_same_as_libbpf(self, types, objects, at_least):
        require_root()  # libbpf tries the kernel before it relocates
        result = execute(BUILD / "loader-compare", types, *objects)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        self.assertGreaterEqual(int(re.match(r"(\d+) resolved", result.stdout)[1]), at_least)

    def assert_fit_for_4_18(self, types):
        result = execute(PROBE, "rules", types, *product_objects(418))
        self.assertEqual((result.returncode, result.stdout + result.stderr), (0, ""))

    def assert_all(self, types):
        self.assert_same_as_libbpf(types, product_objects() + FIXTURE_OBJECTS, 100)
        self.assert_fit_for_4_18(types)
        with tempfile.NamedTemporaryFile() as reduced:
            reduced.write(reduce(types))
            reduced.flush()
            self.assertLess(reduced.tell(), 128 << 10)
            self.assert_same_as_libbpf(reduced.name, product_objects(), 100)


@on_each_kernel
class Kernel(TypeChecks):
    def test_relocation_and_rules(self):
        if not self.kernel.types:
            self.skipTest(f"there is no {self.kernel.name}.types beside the image")
        self.assert_all(self.kernel.types)


class Others(TypeChecks, LoaderChecks, unittest.TestCase):
    def test_fixtures_relocate_as_with_libbpf(self):
        self.assert_same_as_libbpf(FIXTURES / "kernel.418.o", FIXTURE_OBJECTS, 60)

    def test_distribution_kernels(self):
        archives = sorted(MORE_TYPES.glob("*.btf.tar.xz"))
        if not archives:
            self.skipTest("MORE_BTF names no directory with BTFHub archives")
        for path in archives:
            with self.subTest(path.name), tempfile.NamedTemporaryFile() as types:
                with tarfile.open(path) as archive:
                    types.write(archive.extractfile(archive.next()).read())
                types.flush()
                self.assert_all(types.name)

    def test_types_reduced_for_another_tool_name_what_they_lack(self):
        files = sorted(MORE_TYPES.glob("*.MINIMIZED.btf"))
        if not files:
            self.skipTest("MORE_BTF names no directory with BTF reduced for another tool")
        for path in files:
            self.assert_same_as_libbpf(path, product_objects(), 1)
            self.assert_refused(execute(PROBE, "--btf", path, "open"), path.name,
                                ": task_struct.", "is not in the kernel's types")

    def test_the_guard_notices_each_broken_rule(self):
        result = execute(PROBE, "rules", FIXTURES / "kernel.418.o", FIXTURES / "modern.510.o")
        for fault in ("ring_buffer: a newer kind of map", "loops: a BTF tracepoint",
                      "loops: a cycle", "loops: a 32-bit jump", "exchanges: a newer helper",
                      "exchanges: a newer load or atomic", "goes_on: 3502 instructions",
                      "spills: an index or size spilled"):
            self.assertIn(fault, result.stdout)
