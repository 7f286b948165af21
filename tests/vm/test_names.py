"""What needs a host of its own: each cgroup layout from its real root, and every refusal."""
import shutil
import subprocess
import unittest
from pathlib import Path

from harness import BUILD, FULL, ROOT, blame_ns, boot, on_each_kernel, workload
from live.checklist import SELF_TEST, assert_fails, assert_passes, lines_of

CONTAINER = "/system.slice/docker-" + "a" * 64 + ".scope"


def program_with_libraries(name):
    program = shutil.which(name)
    words = subprocess.run(["ldd", program], check=True, text=True, capture_output=True).stdout
    return {"/usr/bin/" + name: Path(program),
            **{word: Path(word) for word in words.split() if word.startswith("/")}}


@on_each_kernel
class Names:
    @classmethod
    def setUpClass(cls):
        # The last of Debian's on which locked memory limits BPF maps too.
        if cls.kernel.name != "5.10" and not FULL:
            raise unittest.SkipTest("set FULL=1 for this kernel")
        cls.guest = boot(cls.kernel, ". /names.sh", files={
            "/names.sh": ROOT / "tests/vm/names.sh", "/bin/loader-probe": BUILD / "loader-probe",
            **program_with_libraries("unshare")})

    def interval(self, name):
        return self.guest.command(name).json()[0]

    def check_shared_group(self, name):
        """Two services share a CPU group."""
        row = workload(self.interval(name), "/system.slice/db.service")
        self.assertEqual((row["name"], row["verdict"]), ("db.service", "neighbors"))
        self.assertEqual(row["culprits"][0]["name"], "backup.service")
        self.assertGreater(blame_ns(row, "/system.slice/backup.service"), 10 * row["internal_ns"])

    def test_services_with_the_cpu_controller_off_on_v2(self):
        self.check_shared_group("v2_services")

    def test_services_in_the_root_cpu_group_on_v1(self):
        self.assertIn(":cpu,cpuacct:/\n", self.guest.text("v1_hierarchies"), self.guest.stderr)
        self.check_shared_group("v1_services")

    def test_the_same_when_nobody_is_asked_about(self):
        self.check_shared_group("v1_everyone")
        # A plain process, such as schedblame, may well wait behind its own threads.
        verdicts = [row["verdict"] for row in self.interval("v1_everyone")["workloads"]
                    if row["cgroup"]]
        self.assertNotIn("self", verdicts)

    def test_a_stray_v1_hierarchy_leaves_the_host_v2(self):
        if "net_cls" not in self.guest.text("controllers"):
            self.skipTest("this kernel has no net_cls controller")
        self.assertIn(":net_cls:", self.guest.text("hierarchies"))
        line = lines_of(self.guest.command("self_test"))["cgroups"]
        self.assertIn("v2 at /sys/fs/cgroup", line["detail"])
        self.assertIn("2 of 2 services", line["detail"])

    def test_root_from_other_namespaces_with_everything_read_only(self):
        self.assertIn("0::/\n", self.guest.text("hierarchies_inside"))
        row, = self.interval("contained")["workloads"]
        self.assertEqual((row["name"], row["cgroup"]), ("docker:web", CONTAINER))

    def test_the_self_test(self):
        assert_passes(self, self.guest.command("self_test"), SELF_TEST)
        self.assertNotIn("schedblame-", self.guest.text("left"))

    def test_locked_memory(self):
        """Since 5.11 it limits only the rings."""
        result = self.guest.command("memlock")
        subject = "hooks" if lines_of(result)["bpf"]["status"] == "ok" else "bpf"
        assert_fails(self, result, subject, "locked-memory limit of 0 KiB", "ulimit -l")

    def locked_down(self, mode):
        if "integrity.status" not in self.guest.files:
            self.skipTest("this kernel's lockdown cannot be set while it runs")
        return self.guest.command(mode)

    def test_lockdown_for_integrity_works(self):
        lines = assert_passes(self, self.locked_down("integrity"))
        self.assertIn("integrity", lines["lockdown"]["detail"])

    def test_lockdown_for_confidentiality_is_named_even_without_securityfs(self):
        for name in "confidentiality", "unreported":
            assert_fails(self, self.locked_down(name), "lockdown", "confidentiality",
                         "lockdown=integrity")
