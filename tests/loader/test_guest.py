"""The loader on each test kernel, with what cannot be done to a real host."""
import unittest
from pathlib import Path

from harness import FULL, boot, kernels, on_kernels

from .common import FIXTURES, PROBE, LoaderChecks, product_objects, reduce

MAX_VERIFIER_STEPS = 60_000  # Linux 4.18 allows 131,072, and prunes less than 5.10


@on_kernels("5.10")
class Loader(LoaderChecks):
    @classmethod
    def objects(cls):
        return product_objects(418) if cls.kernel.btf else product_objects()

    @classmethod
    def setUpClass(cls):
        others = [kernel.types for kernel in kernels() if kernel != cls.kernel and kernel.types]
        files = {"/bin/loader-probe": PROBE}
        files |= {f"/{name}.o": FIXTURES / f"{name}.o"
                  for name in ("live.418", "live.510", "rejected.418")}
        if FULL and cls.kernel.name == "5.10":
            files["/verbose.510.o"] = FIXTURES / "verbose.510.o"
        files |= {f"/objects/{path.name}": path for path in cls.objects()}
        files["/foreign.btf"] = reduce(others[0] if others else Path("/sys/kernel/btf/vmlinux"))
        if cls.kernel.types:
            files["/reduced.btf"] = reduce(cls.kernel.types)
        cls.guest = boot(cls.kernel, Path(__file__).with_name("guest.sh").read_text(), files=files,
                         cpus=4, append="maxcpus=2", cgroups="v1")

    def command(self, name):
        if name + ".status" not in self.guest.files:
            raise unittest.SkipTest("this kernel has no lockdown that can be raised")
        return self.guest.command(name)

    def test_the_object_is_chosen_by_what_loads(self):
        if self.kernel.btf:
            self.assertEqual(self.command("open").stdout, "file 4.18\n", self.command("open"))
            self.assert_refused(self.command("newer_object"), "does not load the 5.10 object")
            self.assert_refused(self.command("no_option"), "has no BTF", "--btf")
        else:
            self.assertEqual(self.command("open").stdout, "kernel 5.10\n", self.command("open"))

    def test_hooks_maps_and_rings(self):
        for build in (418,) if self.kernel.btf else (418, 510):
            self.assert_features_work(self.command(f"features_{build}"))

    def test_a_rejection_shows_the_end_of_the_log(self):
        self.assert_verifier_log(self.command("rejected"))

    def test_a_log_that_overflowed_is_not_called_its_end(self):
        if "verbose.status" not in self.guest.files:
            self.skipTest("runs on 5.10, with FULL=1")
        self.assertIn("overflowed before the reason", self.command("verbose").stderr)

    def test_every_program_passes_the_verifier(self):
        programs = self.command("steps").json()
        self.assertEqual({Path(program["object"]).name for program in programs},
                         {path.name for path in self.objects()})
        for program in programs if self.kernel.name == "5.10" else []:
            if program["object"].endswith(".418.o"):
                self.assertTrue(0 < program["steps"] <= MAX_VERIFIER_STEPS, program)

    def test_only_its_own_types_pass_the_live_check(self):
        self.assert_refused(self.command("foreign"), "describes another kernel")
        if self.kernel.types:
            self.assertEqual(self.command("reduced").stdout, "file 4.18\n", self.command("reduced"))

    def test_rings_follow_cpus_that_come_and_go(self):
        seen = self.command("hotplug").json() + self.command("sparse").json()
        self.assertEqual(seen, [{"possible": 4, "heard": dict.fromkeys(cpus, 50), "damaged": 0}
                                for cpus in ("01", "02", "02", "02")])

    def test_locked_memory(self):
        self.assert_refused(self.command("memlock"), "locked-memory limit of 0 KiB", "ulimit -l")
        self.assertEqual(len(self.command("memlock_raised").json()), 1)

    def test_nothing_stays_loaded_after_kill(self):
        self.assertRegex(self.guest.text("while_running"), r"(?s)prog .*map ")
        self.assertEqual(self.guest.text("after_kill"), "")

    def test_lockdown_for_integrity_changes_nothing(self):
        self.assert_features_work(self.command("integrity"))
        self.assertEqual(self.command("integrity_open").stdout, self.command("open").stdout)

    def test_lockdown_for_confidentiality_is_named_even_without_securityfs(self):
        for name in ("confidentiality", "confidentiality_unseen"):
            self.assert_refused(self.command(name), "confidentiality", "lockdown=integrity")
