"""A capture of plant.sh on Linux 6.12, replayed with no privilege: as text, JSON and a page."""
import os
import re
import shutil
import tempfile
import unittest
from pathlib import Path

from harness import BINARY, Process, run
from harness.browser import Browser

CAPTURE = Path(__file__).with_name("planted-6.12.why")
EXPECTED = CAPTURE.with_suffix(".txt")


def replay(*flags):
    return run("why", "--replay", CAPTURE, *flags)


class Replay(unittest.TestCase):
    def setUp(self):
        self.scratch = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def test_any_user_on_any_host_gets_the_same_answer(self):
        self.scratch.chmod(0o755)
        binary, capture = (shutil.copy(path, self.scratch) for path in (BINARY, CAPTURE))
        os.chmod(capture, 0o644)
        with Process(binary, "why", "--replay", capture, env={},
                     user=65534 if os.geteuid() == 0 else None) as process:
            result = process.wait()
        self.assertEqual((result.stdout, result.stderr), (EXPECTED.read_text(), ""))

    def test_text_fits_80_columns(self):
        for flags in (["--min", 0], ["--min", 0, "--explain"]):
            self.assertLessEqual(max(map(len, replay(*flags).stdout.splitlines())), 80)

    def test_min_lists_exactly_the_longer_waits(self):
        long = [wait for wait in replay("--json").json() if wait["total_ns"] >= 30e6]
        self.assertEqual(replay("--json", "--min", "30ms").json(), long)
        self.assertEqual(replay("--explain", "--min", "30ms").stdout.count("\nAt "), len(long))
        self.assertGreater(len(long), 5)

    def test_a_row_names_whoever_ran_for_its_cause(self):
        rows = re.findall(r"% real-time task +(\S+)$", replay("--min", 0).stdout, re.M)
        realtime = {phase["ran"]["name"] for wait in replay("--json").json()
                    for phase in wait["timeline"] if phase["cause"] == "realtime"}
        self.assertGreater(len(rows), 20)
        self.assertLessEqual(set(rows), realtime)

    def test_a_wakeup_says_when_its_waker_began(self):
        for wait in replay("--json").json():
            self.assertEqual(wait["waking_ns"] is None, wait["waker"] is None)
            self.assertLessEqual(wait["waking_ns"] or 0, wait["wake_ns"])

    def test_half_a_file_gives_half_an_answer_and_says_so(self):
        (half := self.scratch / "half").write_bytes(CAPTURE.read_bytes()[:100_000])
        result = run("why", "--replay", half, "--json")
        self.assertEqual(result.json()[:100], replay("--json").json()[:100])
        self.assertIn("stops before the end", result.stderr)

    def test_bad_input_gets_one_line(self):
        capture = shutil.copy(CAPTURE, self.scratch)
        for arguments, status, text in [
                ([], 2, "say whom to follow"),
                (["--replay", capture, "-p", 1], 2, "takes no target"),
                (["--replay", capture, "--html", f"{self.scratch}/./{CAPTURE.name}"], 2,
                 "overwrite"),
                (["-p", 1, "-d", "1ms", "--record", self.scratch / "new",
                  "--html", f"{self.scratch}/./new"], 2, "overwrite"),
                (["--replay", EXPECTED], 1, "not a schedblame recording"),
                (["--replay", self.scratch / "absent"], 1, "absent")]:
            result = run("why", *arguments)
            self.assertEqual((result.returncode, result.stdout, result.stderr.count("\n")),
                             (status, "", 1), result)
            self.assertIn(text, result.stderr)


class Page(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.path = Path(cls.enterClassContext(tempfile.TemporaryDirectory()), "why.html")
        cls.summary, = replay("--html", cls.path, "--json", "--summary").json()
        cls.browser = cls.enterClassContext(Browser())

    def setUp(self):
        self.browser.open(self.path)

    def tearDown(self):
        self.assertEqual(self.browser.problems, [])
        self.assertEqual(self.browser.requests, [])

    def choose(self, label):
        self.browser.evaluate(f"""(select => {{
            select.selectedIndex = [...select.options].findIndex(o => o.text.includes("{label}"));
            select.dispatchEvent(new Event("change"));
        }})(document.querySelector("select"))""")

    def test_it_opens_with_the_terminals_percentiles_and_every_cause(self):
        figures = re.search(r"p50 (.*), p90 (.*), p99 (.*), longest (.*)", EXPECTED.read_text())
        self.assertEqual(self.browser.texts(".tile b")[2:], list(figures.groups()))
        self.assertEqual(len(self.browser.texts("#causes tr")), 1 + 8)

    def test_every_episode_can_be_shown(self):
        shown = self.browser.evaluate("""[...document.querySelector("select").options].map(() => {
            const text = document.getElementById("episode").innerText;
            document.getElementById("faster").click();
            return text;
        })""")
        self.assertGreater(len(set(shown)), 50)
        for text in shown:
            self.assertNotRegex(text, "undefined|null|NaN|object")

    def test_an_episode_has_its_path_its_level_and_its_proof(self):
        self.choose("not eligible")
        self.assertIn("/test/light lost", self.browser.texts(".level.lost")[0])
        self.assertIn("so its lag was -", self.browser.texts(".proof .step")[0])
        self.assertIn(self.browser.texts(".evidence")[0], ("direct", "reconstructed"))
        self.browser.hover("#phases", across=0.4)
        self.assertRegex(self.browser.texts("#tooltip")[0], r"on CPU \d\nran: \S")
        self.choose("waking the CPU")
        self.assertEqual(self.browser.texts("#waker"), ["woken bytimer interrupt"])

    def test_keys_choose_a_wait_and_back_restores_both_it_and_the_chooser(self):
        def seen():
            return self.browser.values("select") + self.browser.texts("#episode")
        first = seen()
        self.browser.tab_to("select")
        self.browser.press("ArrowDown")
        second = seen()
        self.browser.tab_to("#faster")
        self.browser.press("Enter")
        self.assertEqual(len({*first, *second, *seen()}), 6)
        for earlier in second, first:
            self.browser.back()
            self.assertEqual(seen(), earlier)

    def test_it_fits_half_a_screen(self):
        self.assertEqual(self.browser.overflow_at(700), [])

    def test_it_fits_a_phone(self):
        self.addCleanup(self.browser.resize, 1280, 900)
        self.browser.resize(400, 800)
        self.assertLessEqual(self.browser.evaluate("document.documentElement.scrollWidth"), 400)
