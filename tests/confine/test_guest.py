"""Confinement on other kernels, with hardened settings, lockdown and a CPU that comes late."""
import signal
import unittest

from harness import FULL, ROOT, boot, on_each_kernel
from harness.paths import build_for

from .common import LAST_WORDS, NAMING, PROBE, STORING, TRACING, allowed, kept


@on_each_kernel
class Confined:
    @classmethod
    def setUpClass(cls):
        if cls.kernel.name in ("6.1", "6.12") and not FULL:
            raise unittest.SkipTest("set FULL=1 for this kernel")
        cls.guest = boot(cls.kernel, ". /guest.sh", files={
            "/guest.sh": ROOT / "tests/confine/guest.sh",
            "/bin/confine-probe": build_for(cls.kernel.machine) / PROBE.name})

    def test_each_thread_keeps_little(self):
        for name, helpers, first in (("load_program", NAMING, set()), ("why", NAMING, set()),
                                     ("record3", NAMING | {"DAC_OVERRIDE"}, set()),
                                     ("offcpu", NAMING, {"SYSLOG", "CHECKPOINT_RESTORE"})):
            main, *others = kept(self, self.guest.text(name + ".threads"))
            self.assertLessEqual(main, helpers | first | {"BPF", "PERFMON", "SYS_ADMIN"})
            self.assertEqual(others, [helpers] * len(others))

    def test_sys_admin_goes_where_the_kernel_accepts_less(self):
        """At perf_event_paranoid=3, a patch of Debian's may not."""
        is_new = int(self.guest.text("last_capability")) >= 39
        self.assertEqual(kept(self, self.guest.text("record2.threads"))[0] - NAMING,
                         {"DAC_OVERRIDE"} | ({"BPF", "PERFMON"} if is_new else {"SYS_ADMIN"}))

    def test_forbidden_calls_are_refused_and_the_commands_work(self):
        for name, more in (("why", set()), ("offcpu", set()), ("record2", STORING),
                           ("record3", STORING)):
            self.assertEqual(allowed(self, self.guest.command(name + ".probe")), TRACING | more)
            result = self.guest.command(name)
            self.assertEqual(result.returncode, 0, result.stderr)
        self.assertIn("nanosleep", self.guest.command("offcpu").stdout)
        self.assertEqual(len(self.guest.command("report").json()), 1)

    def test_a_cpu_that_comes_online_gets_its_ring(self):
        self.assertEqual(self.guest.text("rings").split(), ["1", "2"] * 2)

    def test_a_forbidden_call_ends_the_run(self):
        result = self.guest.command("load_program")
        self.assertEqual((result.returncode, result.stdout), (1, ""))
        self.assertRegex(result.stderr, LAST_WORDS)

    def test_a_32_bit_call_is_fatal(self):
        if "i386.outcome" not in self.guest.files:
            self.skipTest("this kernel was built without 32-bit system calls")
        status = self.guest.command("i386").returncode
        self.assertEqual(status, 128 + signal.SIGSYS, self.guest.text("i386.outcome"))

    def test_lockdown(self):
        """All of the above ran in integrity mode."""
        if not self.guest.text("mode"):
            self.skipTest("this kernel has no lockdown that can be raised")
        self.assertIn("[integrity]", self.guest.text("mode"))
        for name in ("blame", "record", "why", "offcpu"):
            result = self.guest.command("locked_" + name)
            self.assertEqual(result.returncode, 1)
            self.assertRegex(result.stderr, r"\Aschedblame: kernel lockdown in confid.*\n\Z")
        self.assertIn("no_tracer", self.guest.command("locked_blame").stdout)
        self.assertEqual(len(self.guest.command("locked_report").json()), 1)
