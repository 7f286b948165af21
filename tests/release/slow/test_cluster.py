"""The manifests and the manual's commands, on a real kubelet under a real API server."""
import io
import json
import re
import tarfile
import tempfile
import unittest
from pathlib import Path

from harness import ROOT, kernels, run
from harness.cluster import NODE, boot_cluster, objects_of

from ..common import artifact

IN_RECORDER = "kubectl -n kube-system exec $POD -- /schedblame "
# How each line of docs/install.md that the guest runs begins.
MANUAL = {"build": "podman build -f release/Containerfile -t docker:", "debug": "kubectl debug",
          "deploy": "kubectl apply -k release/kubernetes\n",
          "monitor": "kubectl apply -k release/kubernetes/monitoring",
          "copy": IN_RECORDER + "report /var/lib/schedblame --tar"}
QUERIES = re.findall(r"^\| [^`|]+ \| `(.*schedblame_.*)` \|$",
                     (ROOT / "docs/metrics.md").read_text(), re.M)


def command_in_manual(start):
    text = (ROOT / "docs/install.md").read_text()
    return text[text.index("\n" + start):].splitlines()[1]


def scrape_config(monitor):
    """What the Prometheus Operator makes of a PodMonitor: its own relabelings, then ours."""
    def meta(name):
        return ["__meta_kubernetes_" + re.sub(r"\W", "_", name)]

    endpoint, = monitor["podMetricsEndpoints"]
    keep = {"pod_label_" + key: value for key, value in monitor["selector"]["matchLabels"].items()}
    keep["pod_container_port_name"] = endpoint["port"]
    copy = {"namespace": "namespace", "container": "pod_container_name", "pod": "pod_name",
            "job": "pod_label_" + monitor["jobLabel"]}
    return {
        "job_name": "podMonitor/kube-system/schedblame/0", "honor_labels": endpoint["honorLabels"],
        "kubernetes_sd_configs": [{"role": "pod", "kubeconfig_file": "/etc/cluster/kubeconfig",
                                   "namespaces": {"names": ["kube-system"]}}],
        "relabel_configs": [
            *({"action": "keep", "source_labels": meta(key), "regex": value}
              for key, value in keep.items()),
            *({"source_labels": meta(source), "target_label": label}
              for label, source in copy.items()),
            {"target_label": "endpoint", "replacement": endpoint["port"]},
            *({re.sub("([A-Z])", r"_\1", key).lower(): value for key, value in each.items()}
              for each in endpoint["relabelings"])]}


def prometheus_files():
    objects = objects_of(ROOT / "release/kubernetes/monitoring")
    cadvisor = {"job_name": "kubelet", "scheme": "https", "metrics_path": "/metrics/cadvisor",
                "tls_config": {"insecure_skip_verify": True}, "scrape_interval": "30s",
                "scrape_timeout": "30s", "static_configs": [{"targets": ["127.0.0.1:10250"]}]}
    return {"/given/rules.yml": json.dumps(objects["PrometheusRule"]["spec"]),
            "/given/prometheus.yml": json.dumps({
                "global": {"scrape_interval": "10s", "evaluation_interval": "10s"},
                "rule_files": ["rules.yml"],
                "scrape_configs": [scrape_config(objects["PodMonitor"]["spec"]), cadvisor]})}


def given_files():
    shipped = [ROOT / "release/Containerfile", *(ROOT / "release/kubernetes").rglob("*.yaml")]
    files = {f"/given/checkout/{path.relative_to(ROOT)}": path for path in shipped}
    files["/given/checkout/build/schedblame"] = artifact("*-linux-x86_64")
    for name in ("cluster.sh", "cluster.yaml"):
        files["/given/" + name] = Path(__file__).with_name(name)
    files |= {"/given/manual/" + name: command_in_manual(start) for name, start in MANUAL.items()}
    return files | prometheus_files() | {"/given/queries": "\n".join(QUERIES) + "\n"}


def lost_share(row):
    lost_ns = row["external_ns"] + row["internal_ns"] + row["throttled_ns"]
    return lost_ns / (lost_ns + row["run_ns"])


class Cluster:
    is_container = False
    steps = "install_schedblame; plant_and_cure; take_the_recordings"

    @classmethod
    def setUpClass(cls):
        kernel = next((each for each in kernels() if each.name == cls.release), None)
        if not kernel:
            raise unittest.SkipTest(f"ONLY_KERNELS leaves out {cls.release}")
        cls.guest = boot_cluster(kernel, ". /given/cluster.sh; " + cls.steps, given_files(),
                                 cls.cgroups, cls.driver, cls.is_container)
        if cls.guest.returncode or cls.guest.stderr:
            raise AssertionError(f"{cls.guest.stderr}\n{cls.guest.text('.journal')[-2000:]}")
        cls.pods = json.loads(cls.guest.text("pods"))["items"]

    def succeeded(self, name):
        result = self.guest.command(name)
        self.assertEqual(result.returncode, 0, result)
        return result

    def pod(self, prefix):
        pod, = (pod for pod in self.pods if pod["metadata"]["name"].startswith(prefix))
        return pod

    def name(self, prefix, container):
        return "{namespace}/{name}/".format(**self.pod(prefix)["metadata"]) + container

    def row(self, command, name):
        row, = (row for row in self.succeeded(command).json()[0]["workloads"]
                if row["name"] == name)
        return row

    def series(self, name):
        return [each["metric"] for each in json.loads(self.guest.text(name))["data"]["result"]]

    def test_the_manuals_three_commands_give_a_first_answer(self):
        self.succeeded("build")
        answer = self.succeeded("debug").stdout
        self.assertIn(self.name("reindex", "worker"), answer)
        # The debug pod is BestEffort, and can starve before it has read its own name.
        unnamed = {pod["metadata"]["name"][:13] for pod in self.pods
                   if "pod:" + pod["metadata"]["uid"][:8] in answer}
        self.assertEqual(unnamed - {"node-debugger"}, set())

    def test_a_pod_without_root_is_told_to_pass_it(self):
        if self.is_container:  # it fails at once, before kubectl has attached
            self.assertRegex(self.guest.text("debuggers"), "own cgroups are visible.* --root /host")
        else:
            self.assertRegex(self.succeeded("rootless").stdout, r"(?s)pod:.*; pass --root /host")

    def test_the_recorder_runs_with_no_machine_id_and_is_not_evicted(self):
        self.succeeded("deploy")
        pod = self.pod("schedblame")
        self.assertEqual(pod["status"]["containerStatuses"][0]["restartCount"], 0)
        self.assertGreater(pod["spec"]["priority"], 2_000_000_000)
        self.assertEqual(self.guest.text("oom_score_adj"), "-997\n")
        checks = self.succeeded("check").json()[0]["checks"]
        self.assertEqual([each["name"] for each in checks if each["status"] != "ok"],
                         [each["name"] for each in checks
                          if each["name"] == "gaps" and each["status"] == "note"], checks)

    def test_it_sees_only_cgroups_and_log_links_of_the_host(self):
        mounts = {fields[4]: fields[5][:2]
                  for fields in map(str.split, self.guest.text("mountinfo").splitlines())
                  if fields[4].startswith("/host")}
        if self.cgroups == "v1":
            mounts = {point: mode for point, mode in mounts.items()
                      if not point.startswith("/host/sys/fs/cgroup/")}
        self.assertEqual(mounts, {"/host/sys/fs/cgroup": "ro", "/host/var/log/containers": "ro"})

    def test_every_container_has_its_name_its_class_and_its_controller(self):
        owners = {"checkout": "shop/checkout", "db": "shop/db", "web": "shop/web",
                  "render": "batch/render", "reindex": "batch/reindex",
                  "agent": "kube-system/agent", "schedblame": "kube-system/schedblame"}
        expected = set()
        for pod in self.pods:
            owner = owners.get(pod["metadata"]["name"].split("-")[0])
            for container in pod["spec"]["containers"] + pod["spec"].get("initContainers", []):
                expected.add((owner, pod["metadata"]["name"], container["name"],
                              pod["status"]["qosClass"].lower()))
        expected = {each for each in expected if each[0]}
        self.assertEqual({each[3] for each in expected}, {"guaranteed", "burstable", "besteffort"})
        self.assertEqual(len(expected), 9)
        found = {tuple(labels.get(key) for key in ("workload", "pod", "container", "qos"))
                 for labels in self.series("workloads")}
        self.assertEqual(expected - found, set())

    def test_a_restarted_container_is_its_latest_cgroup(self):
        status, = self.pod("checkout")["status"]["containerStatuses"]
        self.assertEqual(status["restartCount"], 1)
        labels, = (each for each in self.series("joined")
                   if each["name"] == self.name("checkout", "app"))
        self.assertIn(status["containerID"].split("//")[1], labels["id"])

    def test_the_nodes_own_services_do_not_pass_for_the_recorders_pod(self):
        outside = [each for each in self.series("workloads")
                   if "kubepods" not in each.get("id", "")]
        self.assertTrue(outside)
        self.assertEqual([each for each in outside if "pod" in each or "namespace" in each], [])

    def test_a_throttled_backend_is_the_root_cause_until_its_limit_is_raised(self):
        web, db = self.name("web", "frontend"), self.name("db", "server")
        before, after = self.row("web.before", web), self.row("web.after", web)
        self.assertEqual((before["root_cause"]["name"], before["root_cause"]["verdict"]),
                         (db, "throttled"))
        self.assertIn(f"Raise the limit of {db}", before["advice"][0]["text"])
        self.assertEqual(self.succeeded("web.patch").stdout, "pod/db-0 patched\n")
        was, now = (next(each for each in row["blocked_on"] if each["name"] == db)
                    for row in (before, after))
        self.assertLess(now["throttled_ns"], was["throttled_ns"] / 10)

    def test_a_neighbour_is_named_until_the_request_is_raised(self):
        app = self.name("checkout", "app")
        before, after = self.row("checkout.before", app), self.row("checkout.after", app)
        self.assertEqual((before["verdict"], before["culprits"][0]["name"]),
                         ("neighbors", self.name("reindex", "worker")))
        self.assertIn(f"Raise the CPU request of {app}", before["advice"][0]["text"])
        self.assertIn(" patched", self.succeeded("checkout.patch").stdout)
        self.assertLess(lost_share(after), lost_share(before) * 2 / 3)
        self.assertLess(lost_share(after), before["advice"][0]["lost_share"] + 0.15)

    def test_the_alert_names_the_neighbour_and_the_node(self):
        self.succeeded("monitor")
        alerts = self.series("alerts")
        alert, = (each for each in alerts if each["alertname"] == "SchedblameNoisyNeighbor"
                  and each["workload"] == "shop/checkout")
        self.assertEqual((alert["culprit_workload"], alert["namespace"], alert["instance"]),
                         ("batch/reindex", "shop", NODE))
        self.assertEqual([each for each in alerts if each["alertname"].startswith("SchedblameNot")],
                         [])

    def test_every_query_in_the_manual_has_an_answer(self):
        answers = self.guest.text("answers").splitlines()
        self.assertEqual((len(QUERIES), len(answers)), (7, 7))
        for query, answer in zip(QUERIES, answers):
            if query.startswith("topk(5, workload:"):
                # On emulated CPUs the control plane can truly lose more than the planted victim.
                rows = json.loads(answer)["data"]["result"]
                losers = {row["metric"]["workload"] for row in rows if float(row["value"][1]) > 0}
                self.assertEqual(len(losers), 5, answer)
            else:
                self.assertRegex(answer, "shop/checkout|batch/reindex", query)
            self.assertNotIn("NaN", answer, query)

    def test_recordings_come_off_the_node_under_its_name_with_their_captures(self):
        self.succeeded("copy")
        with (tempfile.TemporaryDirectory() as folder,
              tarfile.open(fileobj=io.BytesIO(self.guest.files["recordings.tar"])) as archive):
            archive.extractall(folder)
            incidents, stalls = (run("report", folder, "--host", NODE, "--json", view, "--name",
                                     "checkout").json() for view in ("--incidents", "--stalls"))
        self.assertIn(self.name("reindex", "worker"),
                      [each["culprits"][0]["name"] for each in incidents if each["culprits"]])
        self.assertTrue([each for each in stalls if each["capture"]], stalls)
        self.assertIn(f'"host":"{NODE}"', self.succeeded("log").stdout)


class SystemdOnV2(Cluster, unittest.TestCase):
    release, cgroups, driver = "6.12", "v2", "systemd"


class SystemdOnV1(Cluster, unittest.TestCase):
    release, cgroups, driver = "5.10", "v1", "systemd"


class CgroupfsOnV1(Cluster, unittest.TestCase):
    release, cgroups, driver = "6.1", "v1", "cgroupfs"


class CgroupfsOnV2InAContainer(Cluster, unittest.TestCase):
    release, cgroups, driver, is_container = "6.1", "v2", "cgroupfs", True
    steps = Cluster.steps + "; disturb_from_outside"

    def test_no_pod_is_accused_of_what_happens_outside_the_node(self):
        app = self.name("checkout", "app")
        self.assertEqual(self.row("outsider", app)["verdict"], "unknown")
        self.assertEqual(self.row("limited", app)["verdict"], "throttled")
        self.assertIn("itself a container", self.succeeded("log").stdout)
