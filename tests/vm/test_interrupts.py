"""Interrupts that are a workload's own, and those that a kernel does not account for."""
from harness import boot, on_kernels, workload

SCRIPT = """
    cgroup talker calm
    start_watching loopback --json -d 60s
    load --cgroup $CG/calm --cpus 1 --seconds 1.5 &
    load --cgroup $CG/talker --cpus 0 --loopback --seconds 1.5 >talker
    wait $!
    stop_watching loopback
    head -n 1 /proc/stat >stat
"""


def accounts_for_interrupts(guest):
    return int(guest.text("stat").split()[6]) > 0


@on_kernels("6.1")
class Interrupts:
    @classmethod
    def setUpClass(cls):
        cls.guest = boot(cls.kernel, SCRIPT)
        cls.interval, = cls.guest.command("loopback").json()

    def test_a_workload_that_talks_to_itself_loses_no_more_than_a_calm_one(self):
        talker, calm = (workload(self.interval, name) for name in ("/talker", "/calm"))
        if accounts_for_interrupts(self.guest):
            # An emulated tick alone can take the 5% that makes a victim.
            self.assertLess(talker["interrupted_ns"],
                            calm["interrupted_ns"] + 0.02 * calm["run_ns"])
        else:
            self.assertEqual(talker["verdict"], "healthy")

    def test_what_the_kernel_cannot_know_is_null(self):
        self.assertIsNone(self.interval["stolen_ns"])
        self.assertEqual(self.interval["interrupted_ns"] is not None,
                         accounts_for_interrupts(self.guest))

    def test_also_once_an_unstable_tsc_has_turned_accounting_off(self):
        if not accounts_for_interrupts(self.guest):
            self.skipTest("this kernel never accounts for interrupts")
        guest = boot(self.kernel, "capture answer schedblame $BTF --json -d 0.3s",
                     unstable_tsc=True)
        self.assertIsNone(guest.command("answer").json()[0]["interrupted_ns"])
