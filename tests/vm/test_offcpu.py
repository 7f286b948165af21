"""offcpu on other kernels: one boot each, and one run of the planted threads for each unwinder."""
import unittest

from harness import FULL, boot, on_each_kernel
from harness.kernels import DEBIAN
from harness.offcpu import (PLANTED, PLANTED_FP, SCENE, PlantedChecks, accounts, count_of,
                            stacks_of, time_ns)

WITHOUT_KERNEL_STACKS = ("el8.0", "el8.1")
SCRIPT = """
echo 1 >/proc/sys/net/core/bpf_jit_enable
. /scene.sh
ALL="--state all --wakers --json --frequency 97"
scene dwarf "planted 1500" "$ALL"
scene fp "planted-fp 1500" "$ALL --unwind fp --object 4.18"
# Long, so that the walks made before the first shortcuts are a small part.
scene busy "planted 4000 busy" "--json"

nc -l -p 7000 -e cat &
_reader=$!
(while echo; do sleep 0.1; done) | until nc 127.0.0.1 7000 >/dev/null; do :; done &
capture loopback schedblame offcpu $BTF -p $_reader -d 1 --wakers --json
kill $_reader

sleep 100 &
capture host schedblame offcpu $BTF -d 0.3 --json
echo 2 >/proc/sys/kernel/kptr_restrict
capture hidden schedblame offcpu $BTF -d 0.3 --json --kernel-threads --state all
"""


@on_each_kernel
class Offcpu(PlantedChecks):
    @classmethod
    def setUpClass(cls):
        if cls.kernel.name in DEBIAN and not FULL:
            raise unittest.SkipTest("takes most of a minute: only with FULL=1")
        files = {"/scene.sh": SCENE, "/bin/planted": PLANTED, "/bin/planted-fp": PLANTED_FP}
        cls.guest = boot(cls.kernel, SCRIPT, files=files)
        cls.runs = [(name, cls.guest.command(f"{name}.0").json()[0],
                     accounts(cls.guest.text(f"{name}.truth"))) for name in ("dwarf", "fp")]

    def test_the_whole_host(self):
        profile, = self.guest.command("host").json()
        self.assertEqual(profile["unwind"], "fp")
        self.assertEqual(time_ns(profile, thread="sleep"), profile["interval_ns"])
        for absent in ("kthreadd", "schedblame"):
            self.assertFalse(stacks_of(profile, thread=absent))

    def test_a_packet_over_loopback_has_its_sender(self):
        profile, = self.guest.command("loopback").json()
        waker = max(profile["stacks"], key=lambda stack: stack["count"])["waker"]
        self.assertEqual(waker["comm"], None if self.kernel.name in WITHOUT_KERNEL_STACKS else "nc")

    def test_kernel_threads_and_hidden_symbols(self):
        profile, = self.guest.command("hidden").json()
        self.assertAlmostEqual(time_ns(profile, thread="kthreadd") / profile["interval_ns"], 1,
                               delta=0.05)
        self.assertIn("kptr_restrict", " ".join(profile["notes"]))

    def test_kernel_stacks_are_named_and_free_of_the_tracer(self):
        if self.kernel.name not in WITHOUT_KERNEL_STACKS:
            return super().test_kernel_stacks_are_named_and_free_of_the_tracer()
        for _, profile, _ in self.runs:
            self.assertEqual(stacks_of(profile, "planted_pipe_read")[0]["kernel"],
                             ["[kernel stack unavailable]"])
            self.assertIn("cannot unwind", " ".join(profile["notes"]))

    def test_shortcuts_spare_most_walks(self):
        if self.kernel.name in WITHOUT_KERNEL_STACKS:
            self.skipTest("this kernel cannot unwind its stack from a BPF program")
        profile, = self.guest.command("busy.0").json()
        self.assertLess(profile["health"]["kernel_stack_walks"], count_of(profile) / 2)
        self.assertIn("do_nanosleep", stacks_of(profile, "planted_busy_shallow")[0]["kernel"])
