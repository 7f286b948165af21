"""One planted burst, followed through every output and through a real monitoring stack."""
import contextlib
import json
import os
import re
import shutil
import subprocess
import tempfile
import unittest
import urllib.parse
from pathlib import Path

from harness import ROOT, Cgroups, Load, Process, run
from harness.monitoring import Page, Receiver, Recorder, free_ports, get, until

RULES = sorted((ROOT / "release/prometheus").glob("*.yml"))
DASHBOARD = ROOT / "release/grafana/schedblame.json"
CHECKOUT, REINDEX = "shop/checkout-7d9f6b5c4d-x2kq7/app", "batch/reindex-q8c7z/worker"
HOSTILE = os.fsdecode(b'odd "name" \\ {x="1"} \xff\x1b[31m')


def require_stack():
    for program in ("promtool", "prometheus-node-exporter", "prometheus-alertmanager"):
        if not shutil.which(program):
            raise unittest.SkipTest(f"needs {program}")


def promtool(*arguments, **options):
    done = subprocess.run(["promtool", *arguments], capture_output=True, text=True, **options)
    if done.returncode:
        raise AssertionError(done.stdout + done.stderr)


def make_container(cgroups, root, name, digit, weight):
    """A pod's cgroup and the kubelet's log link that names it."""
    namespace, pod, container = name.split("/")
    uid = "-".join(digit * length for length in (8, 4, 4, 4, 12))
    logs = root / "var/log/containers"
    logs.mkdir(parents=True, exist_ok=True)
    (logs / f"{pod}_{namespace}_{container}-{digit * 64}.log").symlink_to(
        f"/var/log/pods/{namespace}_{pod}_{uid}/{container}/0.log")
    cgroups.create(f"kubepods/burstable/pod{uid}", weight=weight)
    return cgroups.create(f"kubepods/burstable/pod{uid}/{digit * 64}")


def start_stack(stack, folder, ports, pager):
    """Returns once Prometheus has been started, not once it is ready. JSON is YAML too."""
    listen, prometheus, exporter, alertmanager = (f"127.0.0.1:{port}" for port in ports)
    (folder / "prometheus.yml").write_text(json.dumps({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(path) for path in RULES],
        "alerting": {"alertmanagers": [{"static_configs": [{"targets": [alertmanager]}]}]},
        "scrape_configs": [
            {"job_name": job, "honor_labels": True, "static_configs": [
                {"targets": [target], "labels": {"namespace": "own", "pod": "exporter"}}]}
            for job, target in [("textfile", exporter), ("listen", listen)]]}))
    (folder / "alertmanager.yml").write_text(json.dumps({
        "route": {"receiver": "pager", "group_by": ["..."], "group_wait": "0s"},
        "receivers": [{"name": "pager", "webhook_configs": [{"url": pager.url}]}]}))
    for command in (
            ["prometheus", f"--web.listen-address={prometheus}", "--rules.alert.resend-delay=1s",
             "--config.file=prometheus.yml", "--storage.tsdb.path=series"],
            ["prometheus-node-exporter", f"--web.listen-address={exporter}",
             "--collector.disable-defaults", "--collector.textfile",
             "--collector.textfile.directory=."],
            ["prometheus-alertmanager", f"--web.listen-address={alertmanager}",
             "--cluster.listen-address=", "--config.file=alertmanager.yml", "--storage.path=am"]):
        stack.enter_context(Process(*command, cwd=folder))


class RulesTest(unittest.TestCase):
    def test_promtool_passes_the_rules_and_their_cases(self):
        require_stack()
        promtool("check", "rules", "--lint-fatal", *RULES)
        promtool("test", "rules", ROOT / "tests/live/alert_cases.yml")

    def test_the_prometheusrule_holds_the_same_rules(self):
        folder = ROOT / "release/kubernetes"
        self.assertEqual((folder / "monitoring/prometheusrule.yaml").read_text(),
                         subprocess.check_output(["sh", folder / "prometheusrule.sh"], text=True),
                         "run `make rules`")


class BurstTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        require_stack()
        stack = contextlib.ExitStack()
        cls.addClassCleanup(stack.close)
        cgroups = stack.enter_context(Cgroups(weight=10000))
        cls.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        cls.hook = stack.enter_context(Receiver(statuses=[503]))
        cls.pager = stack.enter_context(Receiver())
        listen, cls.prometheus, cls.exporter, alertmanager = ports = free_ports(4)
        start_stack(stack, cls.folder, ports, cls.pager)

        cls.victim = make_container(cgroups, cls.folder, CHECKOUT, "a", weight=100)
        hog = make_container(cgroups, cls.folder, REINDEX, "b", weight=300)
        ticking = {"run_us": 2000, "period_us": 100_000, "seconds": 300}
        stack.enter_context(Load(cgroup=cls.victim, cpus=0, seconds=300))
        stack.enter_context(Load(cgroup=hog, cpus=0, **ticking))
        stack.enter_context(Load(cgroup=cgroups.create(HOSTILE), cpus=1, **ticking))
        until(lambda: get(alertmanager, "/-/ready"), "Alertmanager")
        recorder = stack.enter_context(Recorder(
            "--alertmanager", f"http://127.0.0.1:{alertmanager}",
            "--root", cls.folder, "--cgroup", cgroups.top.path, "--warm-up", 3, "--json",
            "--dir", cls.folder / "recordings", "--listen", listen, "--webhook", cls.hook.url,
            "--textfile", cls.folder / "schedblame.prom", "--textfile-interval", 1))
        recorder.measure(4)
        until(lambda: len(cls.query("schedblame_workload_info{uid!=''}")) == 4, "both scrapes")

        Load(cgroup=hog, cpus=0, seconds=2).wait()
        until(lambda: len(cls.paged()) >= 2, "an alert from each job")
        until(lambda: len(cls.incidents(cls.hook.bodies)) >= 2, "the incident's end")
        until(cls.paged_directly, "an alert from the recorder itself")
        cls.served = recorder.measure(1)
        cls.active = json.loads(get(alertmanager, "/api/v2/alerts"))
        cls.printed = recorder.stop().json()

    @classmethod
    def query(cls, expression):
        path = "/api/v1/query?" + urllib.parse.urlencode({"query": expression})
        return json.loads(get(cls.prometheus, path))["data"]["result"]

    @classmethod
    def paged(cls):
        return {alert["labels"]["job"]: alert for body in cls.pager.bodies
                for alert in body["alerts"] if alert["labels"].get("culprit") == REINDEX}

    @classmethod
    def paged_directly(cls):
        return [alert for body in cls.pager.bodies for alert in body["alerts"]
                if alert["annotations"].get("culprit") == REINDEX]

    @staticmethod
    def incidents(lines):
        return [line for line in lines if line["culprits"][0]["name"] == REINDEX]

    def test_the_burst_is_one_incident_that_names_the_hog(self):
        opened, ended = self.incidents(self.printed)
        self.assertEqual((opened["ongoing"], ended["ongoing"]), (True, False))
        self.assertEqual((opened["id"], CHECKOUT), (ended["id"], ended["name"]))
        self.assertGreater(ended["culprits"][0]["ns"], 1e9)
        self.assertGreater(ended["peak_ratio"], ended["threshold"])

    def test_the_hog_does_not_accuse_its_victim(self):
        self.assertEqual([line for line in self.printed if line["culprits"][0]["name"] == CHECKOUT],
                         [])

    def test_the_webhook_gets_the_same_after_a_refusal(self):
        self.assertEqual(self.incidents(self.hook.bodies), self.incidents(self.printed))

    def test_the_recording_has_it(self):
        recorded = self.incidents(run("report", self.folder / "recordings", "--incidents",
                                      "--json").json())
        self.assertEqual([(line["id"], line["external_ns"]) for line in recorded],
                         [(line["id"], line["external_ns"])
                          for line in self.incidents(self.printed)[1:]])

    def test_alertmanager_pages_with_the_culprits_name(self):
        for alert in self.paged().values():
            self.assertEqual(alert["labels"]["alertname"], "SchedblameNoisyNeighbor")
            self.assertEqual(alert["labels"]["culprit_namespace"], "batch")
            self.assertEqual(alert["annotations"]["summary"],
                             f"{CHECKOUT} waited for a CPU behind {REINDEX}")

    def test_alertmanager_takes_the_recorders_own_alert_and_keeps_it_past_the_end(self):
        alert = self.paged_directly()[0]
        self.assertEqual(alert["labels"], {
            "alertname": "SchedblameContention", "severity": "warning", "name": CHECKOUT,
            "instance": self.printed[0]["host"], "namespace": "shop", "container": "app",
            "pod": "checkout-7d9f6b5c4d-x2kq7", "workload": "shop/checkout"})
        self.assertRegex(alert["annotations"]["summary"],
                         rf"^{CHECKOUT} lost \d+% of its demand to {REINDEX}$")
        self.assertEqual([each["labels"] for each in self.active].count(alert["labels"]), 1)
        self.assertEqual(self.served.sum("output_items_total", output="alertmanager",
                                         outcome="failed"), 0)

    def test_the_histogram_survives_both_ways_to_prometheus(self):
        buckets = f'schedblame_wait_seconds_bucket{{name="{CHECKOUT}"}}'
        found = self.query(f"histogram_quantile(1, last_over_time({buckets}[5m]))")
        self.assertEqual(len(found), 2)
        self.assertGreater(min(float(series["value"][1]) for series in found), 0.001)

    def test_labels_are_those_of_cadvisor_and_kube_state_metrics(self):
        self.assertTrue(self.served.find(
            "workload_info", namespace="shop", pod="checkout-7d9f6b5c4d-x2kq7", container="app",
            workload="shop/checkout", id=self.victim.path,
            uid="aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa"))

    def test_a_workload_in_no_pod_does_not_get_the_targets(self):
        found = self.query('last_over_time(schedblame_run_seconds_total{name=~".*odd.*"}[5m])')
        self.assertEqual([series["metric"].get("pod") for series in found], [None, None])

    def test_a_hostile_name_passes_promtool_and_node_exporter(self):
        textfile = (self.folder / "schedblame.prom").read_text()
        for text in (self.served.text, textfile):
            promtool("check", "metrics", input=text)
        self.assertIn("\nnode_textfile_scrape_error 0\n", get(self.exporter, "/metrics"))
        found = self.query('last_over_time(schedblame_run_seconds_total{name=~".*odd.*"}[5m])')
        self.assertEqual([series["metric"]["name"].rsplit("/")[-1] for series in found],
                         ['odd "name" \\ {x="1"} \\xff\\x1b[31m'] * 2)

    def test_every_dashboard_query_returns_data(self):
        dashboard = json.loads(DASHBOARD.read_text())
        queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
        queries += [re.sub(r"label_values\((.*), (\w+)\)", r'count by (\2) (\1)', each["query"])
                    for each in dashboard["templating"]["list"] if each["type"] == "query"]
        self.assertGreater(len(queries), 15)
        for query in queries:
            query = re.sub(r"\$[a-z]+", ".*", re.sub(r"\$__\w+", "5m", query))
            self.assertTrue(self.query(query), query)

    def test_the_manual_lists_every_metric_and_the_rules_use_no_other(self):
        exposed = {name for name, _, _ in Page(self.served.text).samples}
        manual = set(re.findall(r"`(\w+)`", (ROOT / "docs/metrics.md").read_text()))
        self.assertEqual(exposed - manual, set())
        used = "".join(path.read_text() for path in [*RULES, DASHBOARD])
        self.assertEqual(set(re.findall(r"(?<!:)schedblame_(\w+)", used)) - exposed, set())
