"""What `schedblame report` says of sound recordings."""
import csv
import io
import os
import re
import shutil
import subprocess
import unittest

from harness import BINARY, Process

from . import layout
from .common import ENVIRONMENT, THREE_O_CLOCK, InScratch, at, flowed, report, row, story

HOST = dict(seconds=300, burst_at=130, burst=20, gap_at=200, gap=25)


def table(result):
    return list(csv.DictReader(io.StringIO(result.stdout)))


class OneHost(InScratch):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.dir = cls.shared / "node"
        story(cls.dir, **HOST)

    def test_a_window_has_every_key_and_value_of_the_live_answer(self):
        for start, length, window in [(0, 300, []), (120, 60, ["--at", "03:02"]),
                                      (135, 1, ["--at", "2026-03-10 03:02:15"]),
                                      (47, 190, ["--since", "03:00:47", "--until", "03:03:57"]),
                                      (270, 30, ["-d", "30s"])]:
            with self.subTest(window=window):
                live, = story(**HOST, live_at=start, live=length).json()
                recorded, = report(self.dir, "--json", *window).json()
                self.assertEqual({key: recorded[key] for key in live}, live)
                self.assertTrue(recorded["exact"])

    def test_who_hurt_checkout_at_two_minutes_past_three(self):
        text = report(self.dir, "checkout", "--at", "03:02").stdout
        self.assertTrue(text.startswith("2026-03-10 03:02:00 to 03:03:00 UTC (60 s)\n"), text)
        self.assertRegex(flowed(text), r"shop/checkout\S+ spent .* mostly batch/reindex")
        self.assertRegex(text, r"03:02:10 +20 s +shop/check")
        self.assertLessEqual(max(map(len, text.splitlines())), 80)

    def test_an_average_does_not_bury_an_incident(self):
        story(self.own, seconds=600, burst_at=300, burst=5)
        text = report(self.own).stdout
        self.assertLess(text.index("hides the incident below"), text.index("none was short of CPU"))
        closer = text.split("To see it alone: ")[1].split()
        interval, = report(self.own, "--json", *closer).json()
        self.assertEqual(row(interval, "checkout")["external_ns"],
                         interval["incidents"][0]["external_ns"])

    def test_selectors_choose_victims_and_hide_no_culprit(self):
        interval, = report(self.dir, "-n", "shop", "--by", "workload", "--json").json()
        self.assertEqual([one["name"] for one in interval["workloads"]], ["shop/checkout"])
        self.assertEqual(row(interval, "checkout")["culprits"][0]["name"], "batch/reindex")
        self.assertEqual(report(self.dir, "thumbnails", "--json").json()[0]["incidents"], [])
        for form in ([], ["--json"], ["--csv"]):
            self.refused(report(self.dir, "chekout", *form), 1, "the nearest: shop/checkout")

    def test_incidents_alone(self):
        incident, = report(self.dir, "--incidents", "--json").json()
        live, = story(**HOST, live_at=130, live=20).json()
        for key in ("name", "run_ns", "internal_ns", "external_ns", "throttled_ns"):
            self.assertEqual(incident[key], row(live, "checkout")[key])
        self.assertEqual((incident["type"], incident["end"], incident["ongoing"]),
                         ("incident", live["time"], False))
        self.assertIn("No incident", report(self.dir, "--incidents", "--at", "03:01").stdout)
        listed, = table(report(self.dir, "--incidents", "--csv"))
        self.assertEqual(listed["top_culprit"], incident["culprits"][0]["name"])

    def test_gaps_show_as_gaps(self):
        gap, = report(self.dir, "--json").json()[0]["gaps"]
        self.assertEqual((gap["since"][11:19], gap["until"][11:19]), ("03:03:20", "03:03:45"))
        self.assertIn("Not recorded: 25 s in 1 gap, 2026-03-10 03:03:20 to 03:03:45 UTC",
                      flowed(report(self.dir).stdout))
        self.assertIn("nothing from 2026-03-10 03:03:20", report(self.dir, "--csv").stderr)
        self.refused(report(self.dir, "--at", "03:03:30"), 1, "which is in a gap")
        self.refused(report(self.dir, "--since", "09:00"), 1, "after 2026-03-10 09:00:00 UTC;")
        self.refused(report(self.dir, "--until", "02:00"), 1, "before 2026-03-10 02:00:00 UTC;")
        self.refused(report(self.dir, "-d", "100ms"), 1, "recordings hold whole seconds")
        self.refused(report(self.dir, "--since", "-2h", "--json"), 1, "span 2026-03-10 03:00:00")

    def test_a_series_adds_up_to_the_whole(self):
        parts = report(self.dir, "--every", "5s", "--json").json()
        self.assertEqual([part["type"] for part in parts],
                         ["interval"] * 40 + ["gap"] + ["interval"] * 15)
        whole, = report(self.dir, "--json").json()
        self.assertEqual(sum(row(part, "checkout")["external_ns"] for part in parts
                             if part["type"] == "interval"), row(whole, "checkout")["external_ns"])

    @unittest.skipUnless(os.path.exists("/usr/share/zoneinfo/Europe/Berlin"), "no tzdata")
    def test_the_zone_is_used_and_shown(self):
        berlin = {**ENVIRONMENT, "TZ": "Europe/Berlin"}
        for result in (report(self.dir, "--at", "04:02", env=berlin),
                       report(self.dir, "--at", "04:02", "--tz", "Europe/Berlin")):
            self.assertIn("2026-03-10 04:02:00 to 04:03:00 CET", result.stdout)
            self.assertRegex(result.stdout, r"START CET.*\n +04:02:10")
        self.refused(report(self.dir, "--at", "2025-10-26 02:30", env=berlin), 2, "ambiguous")
        self.refused(report(self.dir, "--tz", "Europe/Berlim"), 2, "no zone 'Europe/Berlim'")

    def test_a_zone_without_rules_has_summer_time_only_in_summer(self):
        story(self.own, start=THREE_O_CLOCK - 60 * 86400, seconds=3)
        for folder, start in (self.dir, "03-09 23:00:00"), (self.own, "01-08 22:00:00"):
            self.assertIn(start, report(folder, env={**ENVIRONMENT, "TZ": "EST5EDT"}).stdout)

    def test_a_restarted_container_is_told_from_its_namesake(self):
        story(self.own, seconds=40, victims=5, restart_at=20)
        names = set(re.findall(r"checkout\S+ \((\w+)\)", report(
            self.own, "-a", env={**ENVIRONMENT, "COLUMNS": "200"}).stdout))
        self.assertEqual(len(names), 2)
        self.assertIn("0123456789ab", names)

    def test_a_baseline_shows_who_got_worse_and_why(self):
        arguments = [self.dir, "--at", "03:02", "--baseline", "-1m", "--by", "workload"]
        comparison, = report(*arguments, "--json").json()
        self.assertEqual(comparison["baseline"]["since"], "2026-03-10T03:01:00.000Z")
        self.assertEqual([(one["name"], one["cause"]) for one in comparison["changes"]
                          if one["notable"]],
                         [("shop/checkout", "batch/reindex"), ("search/thumbnails", "its limit")])
        self.assertIn("2 worse, 0 better, 3 much the same", flowed(report(*arguments).stdout))
        recovered = table(report(self.dir, "checkout", "--at", "03:04", "--baseline", "03:02",
                                 "--csv"))[0]
        self.assertLess(int(recovered["excess_ns"]), 0)
        self.assertIn("reindex", recovered["cause"])
        self.refused(report(self.dir, "--at", "03:02", "--baseline", "-1d"), 1, "in the baseline")

    def test_csv_has_the_figures_of_json(self):
        interval, = report(self.dir, "--json").json()
        self.assertEqual(
            [(one["name"], int(one["external_ns"])) for one in table(report(self.dir, "--csv"))],
            [(one["name"], one["external_ns"]) for one in interval["workloads"]])
        self.assertEqual(sum(int(one["ns"]) for one in table(report(self.dir, "--csv", "--pairs"))),
                         sum(one["external_ns"] for one in interval["workloads"]))

    def test_names_stay_text_in_a_spreadsheet_and_a_terminal(self):
        story(self.own, host="-2+3", odd_names=True, burst_at=30, burst=20)
        for view in ([], ["--pairs"], ["--incidents"], ["--fleet"],
                     ["--at", "03:00:35", "--baseline", "-20s"]):
            rows = list(csv.reader(io.StringIO(report(self.own, "--csv", *view).stdout)))
            self.assertEqual({len(one) for one in rows}, {len(rows[0])})
            cells = [cell for one in rows for cell in one if not cell.lstrip("-").isdigit()]
            self.assertTrue(any(cell.startswith("'=1+1/=cmd|") for cell in cells), view)
            self.assertEqual([cell for cell in cells if cell.lstrip()[:1] in list("=+-@")], [])
        for view in ([], ["--fleet"], ["--incidents"]):
            self.assertRegex(report(self.own, "-a", *view).stdout, r"\A[ -~\n]+\Z")

    @unittest.skipUnless(os.geteuid() == 0, "only root can become another user")
    def test_it_needs_no_root(self):
        shutil.copy(BINARY, self.own)
        copy = shutil.copy(next(self.dir.iterdir()), self.own)
        for path in (self.shared, self.own):
            path.chmod(0o755)
        command = [self.own / BINARY.name, "report", copy, "--json"]
        with Process(*command, user=65534, group=65534, extra_groups=[]) as process:
            self.refused(process.wait(), 1, "permission denied")
        os.chown(copy, 65534, 65534)
        with Process(*command, user=65534, group=65534, extra_groups=[]) as process:
            self.assertEqual(process.wait().json(), report(self.dir, "--json").json())

    def test_a_closed_pipe_ends_quietly(self):
        with subprocess.Popen([BINARY, "report", self.dir, "--every", "1s", "--json"],
                              stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            process.stdout.readline()
            process.stdout.close()
            self.assertEqual((process.stderr.read(), process.wait()), (b"", 0))

    def test_wrong_usage(self):
        for arguments, words in [(["--at", "03:02", "--since", "03:00"], "not both"),
                                 (["--json", "--csv"], "only one of"),
                                 (["--baseline", "-1m"], "needs a window"),
                                 (["--since", "teatime"], "not a time")]:
            self.refused(report(self.dir, *arguments), 2, words)
        self.refused(report(), 2, "name the recordings")
        self.refused(report(self.dir, "./gone"), 1, "./gone: No such file")
        self.refused(report(self.own), 1, "no recordings")


class Fleet(InScratch):
    """Bursts on three of five hosts, each too short to show in its host's average."""

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.dir = cls.shared / "fleet"
        for node in range(5):
            story(cls.dir / f"rack-{node % 2}" / f"node-{node}", host=f"node-{node}", seconds=600,
                  burst_at=100 * node, burst=max(0, 4 * node - 4))

    def test_replicas_count_together(self):
        fleet, = report(self.dir, "--fleet", "--json").json()
        incidents = report(self.dir, "--incidents", "--json").json()
        self.assertEqual(len({one["name"] for one in incidents}), 3)
        offender, = fleet["offenders"]
        tops = [one["culprits"][0] for one in incidents]
        self.assertEqual((offender["name"], offender["hosts"], offender["taken_ns"]),
                         ("batch/reindex", 3, sum(top["ns"] - top["handoff_ns"] for top in tops)))
        victim, = fleet["victims"]
        self.assertEqual([victim[key] for key in ("name", "victim_hosts", "hosts", "worst_host")],
                         ["shop/checkout", 3, 5, "node-4"])
        text = report(self.dir).stdout
        self.assertRegex(text, r"\n  batch/reindex +\S+ s +3 +1 +shop/checkout\n")
        self.assertLessEqual(max(map(len, text.splitlines())), 80)

    def test_the_noise_of_a_healthy_fleet_accuses_nobody(self):
        fleet, = report(self.dir, "--host", "node-[01]", "--fleet", "--json").json()
        self.assertEqual((fleet["window"]["hosts"], fleet["offenders"], fleet["victims"]),
                         (2, [], []))

    def test_a_roll_up_says_that_it_hides_victims(self):
        for host in ("one", "two"):
            story(self.own / host, host=host, workloads=12, seconds=240, burst_at=130, burst=20)
        self.assertIn("Rolling up hides 2 victims", report(self.own, "--by", "namespace").stdout)
        self.assertNotIn("Rolling up", report(self.own).stdout)

    def test_a_crowd_has_no_worst_offender(self):
        story(self.own, workloads=40, victims=3, seconds=120)
        fleet, = report(self.own, "--fleet", "--json").json()
        self.assertEqual((fleet["offenders"], [one["cause"] for one in fleet["victims"]]),
                         ([], ["many neighbours"] * 3))

    def test_json_is_one_interval_for_each_host(self):
        self.assertEqual([(one["type"], one["host"]) for one in report(self.dir, "--json").json()],
                         [("interval", f"node-{node}") for node in range(5)])

    def test_a_file_given_twice_counts_once(self):
        original = next(self.dir.glob("*/node-4/*"))
        records = layout.split(original.read_bytes())
        shutil.copy(original, self.own / "copy.sbr")
        (self.own / "an earlier copy.sbr").write_bytes(layout.join(records[:20]))
        (self.own / "loop").symlink_to(self.own)
        self.assertEqual(report(self.own, self.dir, original, self.dir, "--json").json(),
                         report(self.dir, "--json").json())

    def test_two_recorders_on_one_host_count_once(self):
        story(self.own / "a", seconds=100)
        story(self.own / "b", start=THREE_O_CLOCK + 45, seconds=100)
        interval, = report(self.own, "--json").json()
        self.assertEqual((round(interval["interval_ns"] / 1e9), interval["gaps"]), (145, []))

    def test_a_host_that_recorded_nothing_is_named(self):
        story(self.own, host="late", start=THREE_O_CLOCK + 400)
        arguments = [self.dir, self.own, "--at", at(30), "-d", "1m"]
        self.assertIn("1 host recorded nothing in this window: late", report(*arguments).stdout)
        self.assertIn("late recorded nothing", report(*arguments, "--json").stderr)
