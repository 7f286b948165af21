"""The packages and the unit, under Debian 12's systemd."""
import json
import re
from pathlib import Path

from harness import on_each_kernel, workload
from harness.debian import boot_debian
from live.main_job import DEMO, DEMO_CPUS, check_demo

from ..common import artifact


@on_each_kernel
class Service:
    @classmethod
    def setUpClass(cls):
        files = {"/given/schedblame.deb": artifact("*_amd64.deb"), "/given/demo.sh": DEMO,
                 "/given/schedblame.rpm": artifact("*.x86_64.rpm"),
                 "/given/service.sh": Path(__file__).with_name("service.sh")}
        cls.cgroups = "v2" if cls.kernel.name.startswith("6") else "v1"
        cls.guest = boot_debian(cls.kernel, ". /given/service.sh", files, cls.cgroups, DEMO_CPUS)

    def read(self, name):
        return self.guest.text(name).strip()

    def succeeded(self, name):
        result = self.guest.command(name)
        self.assertEqual(result.returncode, 0, result)
        return result

    def test_every_step_came_about(self):
        self.assertEqual(self.guest.stderr, "", self.guest.text(".journal")[-4000:])

    def test_the_deb_starts_nothing_and_its_binary_names_the_culprit(self):
        self.succeeded("install")
        self.assertEqual(self.read("state.installed"), "inactive")
        check_demo(self, self.guest.command("demo"))

    def test_systemd_finds_the_unit_sound_and_hardened(self):
        complaints = self.succeeded("verify").stderr.splitlines()
        if self.read("version").startswith("systemd 239"):
            expected = "ProtectClock|ProtectKernelLogs|PrivateIPC|firewall"
            # The other units are Debian's, and too new for it.
            complaints = [line for line in complaints
                          if "schedblame" in line and not re.search(expected, line)]
        self.assertEqual(complaints, [])
        exposure = re.search(r"exposure level .*: ([\d.]+)", self.succeeded("security").stdout)
        self.assertLess(float(exposure[1]), 4)

    def test_the_mount_sandbox_is_in_force_and_hides_no_socket(self):
        modes = {fields[4]: fields[5][:2]
                 for fields in map(str.split, self.read("mountinfo").splitlines())}
        self.assertEqual([modes[point] for point in ("/", "/sys/fs/cgroup", "/var/lib/schedblame")],
                         ["ro", "ro", "rw"])
        self.assertNotIn("/run/systemd/private", modes)

    def test_only_cgroup_v2_holds_it_to_loopback_as_the_manual_says(self):
        self.assertEqual("schedblame_" in self.guest.command("afar").stdout, self.cgroups == "v1")

    def test_the_unit_lets_it_confine_itself(self):
        self.assertRegex(self.read("status"), r"CapBnd:\t0+\n")
        self.assertRegex(self.read("checklist"), r"ok +confined")

    def test_it_cannot_write_elsewhere_until_the_unit_allows_it(self):
        self.assertRegex(self.read("journal.refused"), "old settings stay.*Read-only file system")
        self.assertIn("schedblame_", self.succeeded("textfile").stdout)

    def test_a_reload_opens_the_port_in_the_same_process(self):
        self.assertEqual(self.read("pid.reloaded"), self.read("pid.before"))
        self.assertRegex(self.read("metrics"), r'victim\.service".*hog\.service"')

    def test_the_journal_and_the_recording_name_the_culprit(self):
        incident = json.loads(self.read("incidents").splitlines()[0])
        self.assertEqual(incident["SCHEDBLAME_CULPRIT"], "hog.service")
        victim = workload(self.guest.command("report").json()[0], "/system.slice/victim.service")
        self.assertEqual(victim["culprits"][0]["name"], "hog.service")
        self.assertEqual((self.read("result.stopped"), self.read("mode")), ("success", "700"))

    def test_an_upgrade_restarts_it(self):
        self.succeeded("upgrade")
        self.assertNotIn(self.read("pid.upgraded"), ("0", self.read("pid.before")))

    def test_a_bad_setting_is_not_tried_again(self):
        self.assertEqual(self.read("state.misconfigured"), "failed")

    def test_a_purge_stops_it_and_leaves_only_what_the_operator_made(self):
        self.succeeded("purge")
        self.assertEqual(self.read("pid.purged"), "")
        self.assertEqual(self.read("left.deb").split(),
                         ["/etc/systemd/system/schedblame.service.d", "/var/lib/schedblame"])

    def test_the_rpm(self):
        for name in ("rpm", "rpm-verify", "rpm-tracing", "erase"):
            self.succeeded(name)
        self.assertEqual((self.read("pid.erased"), self.read("left.rpm")), ("", ""))
