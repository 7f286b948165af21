"""The page, in Chromium. SCREENSHOTS=DIR keeps a picture of each."""
import os
import re
from pathlib import Path

from harness.browser import Browser

from .common import THREE_O_CLOCK, InScratch, report, story


class Page(InScratch):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.browser = Browser()
        cls.addClassCleanup(cls.browser.close)

    def show(self, *arguments):
        result = report(self.own, "--html", self.own / "page.html", *arguments)
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        self.browser.open(self.own / "page.html")
        if os.environ.get("SCREENSHOTS"):
            self.browser.screenshot(Path(os.environ["SCREENSHOTS"], self._testMethodName + ".png"))

    def tearDown(self):
        self.assertEqual((self.browser.problems, self.browser.requests), ([], []))

    def text(self, selector):
        found, = self.browser.texts(selector)
        return found

    def boxes(self, selector):
        return self.browser.evaluate(f"""[...document.querySelectorAll('{selector}')].map(
            e => e.getBoundingClientRect().toJSON())""")

    def seen(self):
        return self.browser.values("select") + self.browser.texts(".summary, section")

    def show_burst(self):
        story(self.own, seconds=480, burst_at=130, burst=40, gap_at=300, gap=20)
        self.show()

    def test_one_click_leads_from_the_headline_to_the_cause(self):
        self.show_burst()
        self.assertEqual(self.browser.texts("h1, #window"),
                         ["CPU waits on node-17", "2026-03-10 03:00:00 to 03:08:00 UTC (8.0 min)"])
        self.assertIn("Not recorded: 20 s", self.text(".warning"))
        lost = re.match(r"shop/checkout\S+ lost (\d+ s) .* to batch/reindex", self.text(".summary"))
        self.assertEqual(self.browser.texts("#heat tbody tr:first-child td")[0], lost[1])
        self.browser.click("#worst")
        self.assertEqual(self.text("#moment h2"), "Incident at 2026-03-10 03:02:10 UTC")
        self.assertRegex(self.text("#answer"), r"shop/checkout[^.]+batch/reindex")
        self.assertIn("batch/reindex", self.text("#incidents .chosen"))

    def test_the_timeline_has_the_burst_and_the_gap_where_they_were(self):
        self.show_burst()
        self.browser.click("#lane-0")
        lane, = self.boxes(".lane svg")
        for selector, start, end in (".loss", 130, 170), (".gap", 300, 320):
            boxes = self.boxes(selector)
            for x, second in (boxes[0]["left"], start), (boxes[-1]["right"], end):
                self.assertAlmostEqual(480 * (x - lane["left"]) / lane["width"], second, delta=0.5)
        self.assertGreater(len({round(box["height"]) for box in self.boxes(".loss")}), 3)
        for second, words in (150, "to batch/reindex"), (310, "Not recorded"):
            self.browser.hover(".lane svg", across=second / 480)
            self.assertIn(words, self.text("#tooltip"))

    def test_a_range_or_a_workload_filters_every_part_and_back_undoes_it(self):
        self.show_burst()
        whole = self.seen()
        self.browser.drag(".lane svg", 141 / 480, 149 / 480)
        ranged = self.seen()
        self.assertEqual(ranged[:3], ["All workloads", "03:02:20", "03:02:30"])
        self.assertRegex(self.text(".summary"), r"lost \d\.\d s of CPU time from 03:02:20 to ")
        self.assertIn(self.browser.texts("#heat td")[0], self.text(".summary"))
        self.browser.click("#row-1")
        self.assertNotIn("checkout", "".join(self.seen()))
        for earlier in ranged, whole:
            self.browser.back()
            self.assertEqual(self.seen(), earlier)

    def test_keys_reach_an_incident_and_half_a_screen_holds_it(self):
        self.show_burst()
        self.browser.tab_to("#incidents button")
        self.browser.press("Enter")
        self.assertEqual(self.browser.evaluate("document.activeElement.id"), "moment-title")
        self.assertEqual(self.browser.overflow_at(700), [])
        self.browser.tab_to("#reset")
        self.browser.press("Enter")
        self.assertEqual(self.browser.texts("#moment"), [])

    def test_marks_do_not_overlap_and_a_short_incident_keeps_its_cause(self):
        for start in 0, 10, 20, 7000:
            story(self.own, start=THREE_O_CLOCK + start, seconds=10, burst_at=3, burst=2)
        self.show()
        self.assertEqual(self.browser.texts(".incident"), ["3", "!"])
        self.assertRegex(self.text(".summary"), "^shop/checkout.* to batch/reindex")

    def test_a_fleet_beside_its_baseline(self):
        for node in range(3):
            story(self.own, host=f"node-{node}", seconds=240, burst_at=130, burst=20 * node)
        self.show("--since", "03:02", "--baseline", "-2m")
        self.assertEqual(self.text("h1"), "CPU waits on 3 hosts")
        self.assertEqual(self.browser.texts("#changes tbody tr:first-child .name"),
                         ["shop/checkout", "batch/reindex"])
        self.browser.click("#worst")
        self.assertIn("on node-2", self.text("#moment h2"))

    def test_names_stay_text(self):
        story(self.own, host="<b>&amp;</title>", odd_names=True, burst_at=10, burst=30)
        self.show()
        self.browser.click("#worst")
        self.assertEqual(self.text("h1"), "CPU waits on <b>&amp;</title>")
        self.assertIn('</script><img src=x onerror=alert(1)>"&', self.text(".summary"))
        self.assertEqual(self.browser.texts("img, b"), [])

    def test_one_calm_second(self):
        story(self.own)
        self.show("--at", "03:00:30")
        self.assertIn("No workload was seen to be short of CPU", self.text(".summary"))
        self.assertEqual(self.browser.texts("#heat, .loss, .gap, .incident"), [])
