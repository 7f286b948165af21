"""Names on a real kernel: real cgroups and loads, with runtimes' files in a tree of their own."""
import json
import shutil
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

from harness import BINARY, LOAD, Cgroups, Load, Process, Tracer, run, workload
from live.checklist import lines_of

UID = "11111111-2222-3333-4444-555555555555"
STATIC_UID = "aaaabbbbccccddddeeeeffff00001111"
K3S, CRIO, ETCD, ECS, HOSTILE, BRIEF, NODE = (digit * 64 for digit in "1234567")
HOSTILE_NAME = rb'/\u001b]0;owned\u0007\nsshd.service\u202e\"' + b"\xff" + b"x" * 5000
SECRET = "hunter2"


def write(root, path, content):
    file = Path(root, path)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())


def docker_config(container):
    return f"var/lib/docker/containers/{container}/config.v2.json"


def write_runtime_files(root):
    write(root, f"run/k3s/containerd/io.containerd.runtime.v2.task/k8s.io/{K3S}/config.json",
          {"process": {"env": ["PASSWORD=" + SECRET]},
           "annotations": {"io.kubernetes.cri.sandbox-name": "checkout-0",
                           "io.kubernetes.cri.sandbox-namespace": "shop",
                           "io.kubernetes.cri.container-name": "app"}})
    write(root, f"run/containers/storage/overlay-containers/{CRIO}/userdata/config.json",
          {"annotations": {"io.kubernetes.cri-o.Name": f"k8s_proxy_checkout-0_shop_{UID}_0"}})
    write(root, f"var/log/pods/kube-system_etcd-n1_{STATIC_UID}/etcd/0.log", b"")
    write(root, f"var/log/containers/etcd-n1_kube-system_etcd-{ETCD}.log", b"")
    write(root, docker_config(ECS), b'{"Env": "%s", "Name": ' % SECRET.encode())
    write(root, docker_config(HOSTILE), b'{"Name": "%s"}' % HOSTILE_NAME)


# A workload's cgroup, what is below it and holds its process, and its name.
SCENE = [
    (f"kubepods/burstable/pod{UID}/{K3S}", "", "shop/checkout-0/app"),
    (f"kubepods/burstable/pod{UID}/crio-{CRIO}", "/container", "shop/checkout-0/proxy"),
    (f"kubepods/burstable/pod{UID}/crio-conmon-{CRIO}", "", "shop/checkout-0/proxy:conmon"),
    (f"kubepods/pod{STATIC_UID}/{ETCD}", "", "kube-system/etcd-n1/etcd"),
    (f"ecs/task/{ECS}", "", "ecs:444444444444"),
    ("lxc.payload.db", "/system.slice/sshd.service", "lxc:db"),
    (f"docker/{HOSTILE}", "", None),
    ("team.slice/night\033[31m", "", None),
]


class Names(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.cgroups = cls.enterClassContext(Cgroups())
        cls.root = cls.enterClassContext(tempfile.TemporaryDirectory())
        write_runtime_files(cls.root)
        cls.loads = [cls.enterClassContext(Load(cgroup=cls.cgroups.create(path + below), cpus=0,
                                                run_us=500, sleep_us=10_000, seconds=120))
                     for path, below, _ in SCENE]
        cls.await_placing(cls.loads)
        cls.result = run("--json", "--root", cls.root, "-d", "0.3")

    @classmethod
    def await_placing(cls, loads):
        deadline = time.monotonic() + 30
        for load in loads:
            while cls.cgroups.top.path not in Path(f"/proc/{load.pid}/cgroup").read_text():
                assert time.monotonic() < deadline, load.stop()
                time.sleep(0.01)

    def path(self, relative):
        return f"{self.cgroups.top.path}/{relative}"

    def name(self, result, relative):
        return workload(result.json()[0], self.path(relative))["name"]

    def test_each_layout_is_one_row_with_its_name(self):
        for path, _, name in SCENE:
            if name:
                self.assertEqual(self.name(self.result, path), name)
        ours = [row for row in self.result.json()[0]["workloads"]
                if (row["cgroup"] or "").startswith(self.path(""))]
        self.assertEqual(len(ours), len(SCENE))

    def test_debug_says_what_was_chosen_and_why(self):
        def debug_lines(*flags):
            result = run("--json", "--debug", "--root", self.root, "-d", "0.3", *flags)
            self.assertEqual(len(result.json()), 1)
            lines = result.stderr.splitlines()
            self.assertEqual(len(lines), len(set(lines)))
            self.assertTrue(all(line.startswith("schedblame: debug: ") for line in lines), lines)
            return result.stderr

        chosen = debug_lines()
        for line in ("btf: /sys/kernel/btf/vmlinux, since", r"object: \d\.\d+, since a probe",
                     r"hook: on_switch, attached to \w+ sched_switch", "cgroups: CPU groups from /",
                     "cgroups: units from ", "names: from .*default", "names: .*'s files named"):
            self.assertRegex(chosen, line)
        asked = debug_lines("--object", "4.18", "--names", "paths")
        self.assertIn("object: 4.18, as --object asked", asked)
        self.assertIn("on_switch, attached to raw_tp", asked)
        self.assertNotIn("'s files", asked)

    def test_an_unknown_layout_and_a_corrupt_file_pass_in_silence(self):
        self.assertEqual(self.name(self.result, SCENE[-1][0]), self.path(SCENE[-1][0]))
        self.assertEqual(self.result.stderr, "")
        self.assertNotIn(SECRET, self.result.stdout)

    def test_a_user_with_capabilities_reads_files_that_are_roots_alone(self):
        for directory in Path(self.root, "run/k3s").glob("**/"):
            directory.chmod(0o700)
        held = "+sys_admin,+dac_read_search"
        with Process("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups",
                     f"--inh-caps={held}", f"--ambient-caps={held}", BINARY,
                     "--json", "--root", self.root, "-d", "0.3") as process:
            self.assertEqual(self.name(process.wait(), SCENE[0][0]), SCENE[0][2])

    def test_a_tenants_name_stays_text(self):
        name = self.name(self.result, f"docker/{HOSTILE}")
        self.assertTrue(name.startswith("docker:\033]0;owned\a\nsshd.service"), name)
        self.assertLess(len(name), 300)
        for chosen, shown in ((HOSTILE[:12], r"docker:\x1b"), ("night", r"\x1b[31m")):
            text = run("--root", self.root, "-d", "0.1", chosen).stdout
            self.assertIn(shown, text)
            for line in text.splitlines():
                self.assertRegex(line, r"^(?!sshd)[ -~]{0,80}$")

    def test_a_brief_container_keeps_its_name_after_it_and_its_files_are_gone(self):
        with Tracer("--json", "--root", self.root, "-d", "60") as tracer:
            write(self.root, docker_config(BRIEF), {"Name": "/brief"})
            cgroup = self.cgroups.create(f"docker/{BRIEF}")
            Load(cgroup=cgroup, cpus=0, seconds=0.2).wait()
            cgroup.directory.rmdir()
            shutil.rmtree(Path(self.root, docker_config(BRIEF)).parent)
            self.assertEqual(self.name(tracer.stop(), f"docker/{BRIEF}"), "docker:brief")

    def test_a_pod_in_a_kind_node_is_named_from_the_nodes_own_files(self):
        node, pod = f"docker/{NODE}", f"docker/{NODE}/kubelet/kubepods/pod{UID}/{K3S}"
        write(self.root, docker_config(NODE), {"Name": "/kind-worker"})
        script = f"""mount -t tmpfs none /var/log; mkdir /var/log/containers
            : >/var/log/containers/dns-0_inner_coredns-{K3S}.log; exec "$@" """
        with Process("unshare", "--mount", "sh", "-ec", script, "sh", LOAD, "--delay", 30,
                     "--cgroup", self.cgroups.create(node + "/init.scope")) as init, \
                Load(cgroup=self.cgroups.create(pod), run_us=500, sleep_us=5000, seconds=30) as app:
            self.await_placing([init, app])
            result = run("--json", "--root", self.root, "-d", "0.2")
        self.assertEqual(self.name(result, pod), "docker:kind-worker>inner/dns-0/coredns")

    def after_mounts(self, setup, *command):
        """`setup` is a script for a mount namespace of its own, with the tree of files in $0."""
        return Process("unshare", "--mount", "sh", "-ec", setup + '\nexec "$@"', self.root,
                       *command).wait()

    def system_calls(self, *arguments):
        with tempfile.NamedTemporaryFile("r") as log:
            result = self.after_mounts(
                "for m in $(findmnt -no TARGET -t cgroup,cgroup2); do\n"
                "mount -o remount,bind,ro $m; done",
                "strace", "-fo", log.name, "-e", "trace=%file,%network,%process", "-s", "4096",
                BINARY, *arguments, "--root", self.root)
            return result, log.read()

    def test_with_cgroupfs_read_only_it_writes_nothing_and_uses_no_socket_or_child(self):
        for arguments in (("--json", "-d", "0.2"), ("check", "--json")):
            result, calls = self.system_calls(*arguments)
            self.assertEqual(result.returncode, 0, result.stderr)
            self.assertIn("config.json", calls)
            self.assertNotRegex(calls, r"O_WRONLY|O_RDWR|O_CREAT|mkdir|mount\(|socket|fork\(")
            self.assertNotRegex(calls, r"clone3?\((?!.*CLONE_THREAD)")
            self.assertEqual(calls.count("execve("), 1)

    def test_names_from_paths_touch_no_runtime_file(self):
        result, calls = self.system_calls("--json", "-d", "0.2", "--names=paths")
        self.assertEqual(self.name(result, SCENE[0][0]), "pod:11111111/111111111111")
        self.assertNotRegex(calls, r'"(var|run|etc)"|\.json')

    def in_debug_container(self, *arguments):
        """Its own PID, cgroup and mount namespaces, with the host's /proc and /sys for --root."""
        home = self.cgroups.create("debug")
        kind = "cgroup2" if (home.directory / "cpu.weight").exists() else "cgroup -o $options"
        outside = f"""
            export options=$(findmnt -no FS-OPTIONS -T {home}); echo $$ >{home}/cgroup.procs"""
        if "--root" in arguments:
            outside += "; for d in /proc /sys; do mkdir -p $0$d; mount --rbind $d $0$d; done"
        inside = f'mount -t tmpfs none /sys/fs/cgroup; mount -t {kind} none /sys/fs/cgroup; "$@"'
        return self.after_mounts(outside, "unshare", "--pid", "--fork", "--cgroup", "--mount-proc",
                                 "sh", "-ec", inside, "sh", BINARY, *arguments)

    def test_root_serves_other_pid_and_cgroup_namespaces(self):
        for chooser in (["checkout-0/app"], ["-p", self.loads[0].pid]):
            result = self.in_debug_container("--json", "-d", "0.2", "--root", self.root, *chooser)
            rows = result.json()[0]["workloads"]
            self.assertEqual([(row["name"], row["cgroup"]) for row in rows],
                             [(SCENE[0][2], self.path(SCENE[0][0]))])
            self.assertGreater(rows[0]["run_ns"], 0)

    def test_without_root_a_container_is_told_what_to_mount(self):
        result = self.in_debug_container("-d", "0.1")
        self.assertEqual(result.returncode, 1)
        self.assertIn("--root /host", result.stderr)

    def test_a_node_that_is_a_container_names_what_is_inside_and_accuses_nobody_outside(self):
        node = self.cgroups.create("node")
        hierarchy = subprocess.check_output(["findmnt", "-no", "TARGET", "-T", node], text=True)
        inside = self.cgroups.create("node/app")
        with (Load(cgroup=inside, cpus=0, seconds=30) as app,
              Load(cgroup=self.cgroups.create("outsider"), cpus=0, seconds=30) as outsider):
            self.await_placing([app, outsider])
            result = self.after_mounts(
                f"mkdir -p $0/node/sys/fs/cgroup; mount --bind {node} $0/node/sys/fs/cgroup\n"
                f"umount -l {hierarchy}", BINARY, "--json", "-d", "0.5", "--root",
                f"{self.root}/node", "--cgroup", "/app")
        self.assertIn("itself a container", result.stderr)
        row, = result.json()[0]["workloads"]
        self.assertEqual((row["verdict"], row["culprits"][0]["kind"]), ("unknown", "unknown"))

    def on_a_dead_mount(self, *arguments):
        """A FUSE mount that nobody serves blocks whoever looks inside."""
        if not Path("/dev/fuse").exists():
            self.skipTest("this machine has no FUSE")
        return self.after_mounts(
            "exec 9<>/dev/fuse\n"
            "mount -ic -t fuse -o fd=9,rootmode=40000,user_id=0,group_id=0 dead $0/var/lib/docker",
            BINARY, *arguments, "--root", self.root)

    def test_a_dead_mount_costs_only_its_own_names(self):
        result = self.on_a_dead_mount("--json", "-d", "1.5")
        self.assertEqual(self.name(result, f"docker/{HOSTILE}"), "docker:555555555555")
        for path, _, name in SCENE[:4]:
            self.assertEqual(self.name(result, path), name)

    def test_check_says_which_source_hangs(self):
        line = lines_of(self.on_a_dead_mount("check", "--json"))["names"]
        self.assertIn("docker hangs", line["detail"])
        self.assertIn("--names=paths", line["cure"])
