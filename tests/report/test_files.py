"""Recordings as files: the format, damage, budgets, and paths that root must not write to."""
import json
import os
import random
import stat
from collections import Counter
from pathlib import Path

from harness import run

from . import layout
from .common import THREE_O_CLOCK, InScratch, at, flowed, report, row, story, within

FIXTURES = Path(__file__).parent / "fixtures"
HOST = dict(seconds=150, burst_at=70, burst=10)


class Format(InScratch):
    def test_the_fixtures_of_every_release_open_whole(self):
        """These files are promises: add to them, and never make them again."""
        listings = list(FIXTURES.glob("*.json"))
        self.assertTrue(listings)
        for listing in listings:
            for case in map(json.loads, listing.read_text().splitlines()):
                with self.subTest(fixture=listing.name, arguments=case["arguments"]):
                    result = report(listing.with_suffix(".sbr"), "--json", *case["arguments"])
                    self.assertEqual(within(case["answer"], result.json()[0]), case["answer"])
                    self.assertEqual(result.stderr, "")

    def test_a_released_file_and_a_new_one_make_one_report(self):
        old = FIXTURES / "format-1-small.sbr"
        alone, = report(old, "--json").json()
        story(self.own, host=alone["host"] + "-new", **HOST)
        new, = report(self.own, "--json").json()
        both = report(old, self.own, "--json")
        for found, expected in zip(both.json(), (alone, new), strict=True):
            for key in "workloads", "incidents":
                self.assertEqual(found[key], expected[key])
        self.assertEqual([one["cause"] for one in alone["incidents"]], ["neighbors"])

    def test_clones_with_one_name_and_machine_id_count_apart_and_a_reboot_does_not(self):
        for boot, start in enumerate((0, 5, 200), 1):
            story(self.own / "made", start=THREE_O_CLOCK + start, seconds=30)
            made, = (self.own / "made").iterdir()
            origin, *records = layout.split(made.read_bytes())
            made.unlink()
            cursor = layout.Cursor(origin.payload)
            host = cursor.take(cursor.number())
            cursor.number(), cursor.number()
            payload = bytes([len(host), *host, 9, 2 * boot]) + origin.payload[cursor.at:]
            (self.own / f"{boot}.sbr").write_bytes(
                layout.join([origin._replace(payload=payload), *records]))
        self.assertEqual([(one["host"], round(one["interval_ns"] / 1e9))
                          for one in report(self.own, "--json").json()],
                         [("node-17", 60), ("node-17#2", 30)])

    def test_a_reader_written_from_the_document_agrees_at_every_level(self):
        story(self.own, **HOST)
        for path in [*self.own.iterdir(), *FIXTURES.glob("*.sbr")]:
            records = layout.split(path.read_bytes())
            cgroups = layout.cgroups(records)
            interval, = report(path, "--json").json()
            for level in (layout.SECONDS, layout.MINUTE, layout.TOTAL):
                run_ns, waited_ns = Counter(), Counter()
                for record in (one for one in records if one.type == level):
                    for party, ran_ns, culprits in layout.entries(record):
                        run_ns[cgroups[party]] += ran_ns
                        waited_ns[cgroups[party]] += sum(culprits.values())
                for one in interval["workloads"]:
                    rounded = path.stem.endswith("large") and level != layout.TOTAL
                    margin_ns = (one["run_ns"] + one["external_ns"]) // 200 * rounded
                    self.assertAlmostEqual(run_ns[one["cgroup"]], one["run_ns"], delta=margin_ns)
                    self.assertAlmostEqual(waited_ns[one["cgroup"]], one["external_ns"],
                                           delta=margin_ns)

    def test_what_a_later_release_adds_is_passed_over(self):
        story(self.own / "now", **HOST)
        records = layout.split(next((self.own / "now").iterdir()).read_bytes())
        longer = [one._replace(payload=one.payload + b"more" * (one.type != layout.NAMES))
                  for one in records]
        longer.insert(3, layout.Record(200, 0, 0, b"a new kind of record"))
        (self.own / "later.sbr").write_bytes(layout.join(longer))
        for window in ([], ["--since", at(7), "--until", at(133)]):
            self.assertEqual(report(self.own / "later.sbr", "--json", *window).json(),
                             report(self.own / "now", "--json", *window).json())

    def test_other_files_are_refused_by_what_they_are(self):
        for content, words in [(b"", "empty"), (b"name,ns\n" * 9, "not a schedblame recording"),
                               (b"\x1f\x8b" + bytes(40), "gzip"),
                               (bytes(512) + layout.header(), "archive"),
                               (layout.header(content=2), "schedblame why"),
                               (layout.header(version=2), "use a newer one")]:
            (self.own / "file").write_bytes(content)
            self.refused(report(self.own / "file"), 1, words)
        os.mkfifo(self.own / "fifo")
        self.refused(report(self.own / "fifo"), 1, "not a regular file")


class Damage(InScratch):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        story(cls.shared / "sound", **HOST)
        cls.sound, = (cls.shared / "sound").iterdir()
        cls.data = cls.sound.read_bytes()
        cls.records = layout.split(cls.data)

    def read(self, data, *arguments):
        (self.own / "damaged.sbr").write_bytes(data)
        return report(self.own / "damaged.sbr", "--json", *arguments)

    def test_one_bad_byte_anywhere_is_reported_and_costs_no_total(self):
        whole, = report(self.sound, "--json").json()
        choose = random.Random(1).randrange
        places = [0, 14] + [one.offset + into for one in self.records for into in (
            choose(layout.RECORD_HEADER), layout.RECORD_HEADER + choose(len(one.payload)))]
        for place in places:
            result = self.read(self.data[:place] + bytes([self.data[place] ^ 0x10]) +
                               self.data[place + 1:])
            interval, = result.json()
            self.assertEqual((interval["host"], interval["workloads"], len(interval["incidents"])),
                             (whole["host"], whole["workloads"], 1), place)
            self.assertIn("damaged byte", result.stderr, place)
            self.assertEqual(interval["recording"]["damaged_files"], 1)

    def test_a_corrupt_record_of_seconds_is_a_gap_where_nothing_else_covers_it(self):
        place = [one for one in self.records if one.type == layout.SECONDS][2].offset + 99
        data = self.data[:place] + bytes(8) + self.data[place + 8:]
        interval, = self.read(data, "--since", at(5), "--until", at(45)).json()
        self.assertEqual([(gap["since"][14:19], gap["until"][14:19]) for gap in interval["gaps"]],
                         [("00:20", "00:30")])
        self.assertEqual(round(interval["interval_ns"] / 1e9), 30)

    def test_a_torn_file_keeps_every_whole_record(self):
        for blocks, record in enumerate(one for one in self.records if one.type == layout.SECONDS):
            for into in (5, layout.RECORD_HEADER + 5) if blocks else ():
                result = self.read(self.data[:record.offset + into])
                live, = story(**HOST, live=10 * blocks).json()
                self.assertEqual(result.json()[0]["workloads"], live["workloads"])
                self.assertIn("the last record is torn", result.stderr)

    def test_lost_names_accuse_nobody(self):
        nameless = layout.join(one for one in self.records if one.type != layout.NAMES)
        interval, = self.read(nameless, "--at", at(70), "-d", "10s").json()
        self.assertEqual([(one["name"], one["verdict"]) for one in interval["workloads"]],
                         [("(name lost to damage)", "unknown")])

    def test_kill_9_loses_under_ten_seconds_and_says_so(self):
        story(self.own, seconds=79, burst_at=65, burst=100, killed=True)
        story(self.own, start=THREE_O_CLOCK + 85, seconds=20)
        interval, = report(self.own, "--json").json()
        self.assertEqual([(gap["since"][14:19], gap["until"][14:19]) for gap in interval["gaps"]],
                         [("01:10", "01:25")])
        self.assertEqual([one["ongoing"] for one in interval["incidents"]], [True])
        self.assertIn("1 file was not closed", flowed(report(self.own).stdout))

    def test_a_step_back_of_the_clock_loses_nothing_and_says_so(self):
        story(self.own, **HOST, step_at=100, step_back=45)
        self.assertEqual(row(report(self.own, "--json").json()[0], "checkout"),
                         row(report(self.sound, "--json").json()[0], "checkout"))
        text = flowed(report(self.own).stdout)
        self.assertIn("The clock stepped back by 45 s, to 2026-03-10 03:00:55 UTC", text)
        self.assertIn("The clock showed 45 s of this window twice", text)

    def test_an_unreadable_file_does_not_stop_the_rest(self):
        (self.own / "empty.sbr").touch()
        result = report(self.own, self.sound)
        self.assertEqual(result.returncode, 0)
        self.assertIn("empty.sbr: the file is empty", result.stderr)
        self.assertIn("1 file could not be read", result.stdout)


class Directory(InScratch):
    def test_old_files_go_and_nothing_else_does(self):
        story(self.own, seconds=5)
        kept = next(self.own.iterdir()).rename(self.own / "ticket-4711.sbr")
        for hours in (0, 20, 30, 50):
            story(self.own, start=THREE_O_CLOCK + 3600 * hours, seconds=5, max_age="1d")
        self.assertEqual([path.name[:11] for path in sorted(self.own.iterdir())],
                         ["20260311T09", "20260312T05", kept.name[:11]])

    def test_recordings_and_pages_are_private(self):
        old = os.umask(0)
        self.addCleanup(os.umask, old)
        story(self.own / "new", seconds=5)
        report(self.own / "new", "--html", self.own / "page.html")
        self.assertEqual([stat.S_IMODE(path.stat().st_mode) for path in (
            self.own / "new", *(self.own / "new").iterdir(), self.own / "page.html")],
            [0o700, 0o600, 0o600])

    def test_an_output_path_that_is_a_link_or_a_fifo_is_refused(self):
        story(self.own / "recorded", seconds=5)
        precious, elsewhere = self.own / "precious", self.own / "elsewhere"
        precious.write_text("untouched")
        elsewhere.mkdir()
        (self.own / "link").symlink_to(precious)
        (self.own / "dangling").symlink_to(elsewhere / "new")
        (self.own / "linked").symlink_to(elsewhere)
        os.link(precious, self.own / "hard")
        os.mkfifo(self.own / "fifo")
        cases = [("link", "symbolic link"), ("dangling", "symbolic link"), ("fifo", "FIFO"),
                 ("hard", "hard links")]
        if os.geteuid() == 0:
            os.lchown(self.own / "linked", 65534, 65534)
            cases.append(("linked/page", "another user's symbolic link"))
        for name, words in cases:
            self.refused(report(self.own / "recorded", "--html", self.own / name), 1, words)
        for name in ("linked", "linked/", "dangling", "fifo"):
            self.refused(run("record", "-d", "1s", "--dir", f"{self.own}/{name}"), 1,
                         "will not write to")
        self.assertEqual((precious.read_text(), list(elsewhere.iterdir())), ("untouched", []))

    def test_a_mostly_healthy_day_of_a_hundred_workloads_is_within_30_mb(self):
        """The second hour, when the first has spent the savings, stands for the rest of a day."""
        story(self.own, seconds=7200, workloads=100, victims=5)
        first, second = (path.stat().st_size for path in sorted(self.own.iterdir()))
        self.assertLess(first + 23 * second, 30e6)

    def test_a_contended_day_of_a_hundred_workloads_is_within_400_mb(self):
        """The last five of ten minutes stand for the day, with names and a total every hour."""
        story(self.own, seconds=600, workloads=100, victims=100)
        day = 0
        for record in layout.split(next(self.own.iterdir()).read_bytes()):
            late = record.time_ms >= 1000 * (THREE_O_CLOCK + 300)
            times = 288 * late if record.type in (layout.SECONDS, layout.MINUTE) else 24
            day += times * len(layout.frame(record))
        self.assertLess(day, 400e6)
