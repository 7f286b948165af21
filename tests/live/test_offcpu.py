"""offcpu on this kernel: planted threads, and every output of one profile of them."""
import gzip
import json
import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from harness import BINARY, SHELL_LIBRARY, Cgroups, Process, Result, require_root, run
from harness.browser import Browser
from harness.offcpu import (BLOCKED, DELAYED, PLANTED, PLANTED_FP, SCENE, PlantedChecks, accounts,
                            count_of, stacks_of, time_ns)

ALL = "--state all --wakers --json"
SCENES = {
    "dwarf": (f"{PLANTED} 1500", {
        "all": f"{ALL} --html page.html --pprof profile.pb",
        "4.18": f"{ALL} --object 4.18",
        "default": "",
        "folded": "--folded",
        "folded all": "--folded --state all --wakers --threads",
        "summary": "--state all --wakers --top 30",
        "min": "--json --min 50ms",
        "full": "--json --state all --unwind fp --max-stacks 2",
        "preempted": "--json --state preempted",
    }),
    "fp": (f"{PLANTED_FP} 1500", {"fp": f"{ALL} --unwind fp"}),
    "busy": (f"{PLANTED} 3000 busy", {
        "busy": "--json",
        "sampled": "--json --sample 0.25",
        "capped": "--json --copies 100",
    }),
}
results, truths = {}, {}


def setUpModule():
    global directory, cgroup
    require_root()
    directory = Path(tempfile.mkdtemp())
    unittest.addModuleCleanup(shutil.rmtree, directory)
    with Cgroups() as cgroups:
        cgroup = cgroups.create("offcpu")
        for scene, (program, runs) in SCENES.items():
            subprocess.run(["sh", "-c", 'echo $$ >"$0/cgroup.procs"; . "$1"; . "$2"; shift 2; '
                            'scene "$@"', cgroup, SHELL_LIBRARY, SCENE, scene, program,
                            *runs.values()], cwd=directory, timeout=120, check=True,
                           env={**os.environ, "SCHEDBLAME": str(BINARY), "COLUMNS": "80"})
            truths[scene] = accounts((directory / f"{scene}.truth").read_text())
            for number, name in enumerate(runs):
                status, *texts = ((directory / f"{scene}.{number}.{part}").read_text()
                                  for part in ("status", "stdout", "stderr"))
                results[name] = Result(int(status), *texts)


def profile(name):
    return results[name].json()[0]


def asleep_ns(scene, thread, function):
    account = truths[scene][thread, function]
    return account["wall_ns"] - account["delay_ns"]


class Planted(PlantedChecks, unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.runs = [(name, profile(name), truths[scene])
                    for name, scene in (("all", "dwarf"), ("4.18", "dwarf"), ("fp", "fp"))]

    def test_a_state_is_counted_alone(self):
        alone = profile("preempted")
        self.assertEqual({stack["state"] for stack in alone["stacks"]}, {"preempted"})
        self.assertIsNone(alone["states_ns"]["oncpu"])
        self.near(time_ns(alone, "planted_spin", thread="rival"),
                  truths["dwarf"]["rival", "planted_spin"]["delay_ns"], "preempted")

    def test_a_stack_names_its_workload(self):
        stack, = stacks_of(profile("all"), thread="forever")
        self.assertEqual(stack["cgroup"], cgroup.path)
        self.assertIn("offcpu", stack["workload"])

    def test_a_threshold_says_what_it_left_out(self):
        kept = profile("min")
        self.near(time_ns(kept, "planted_long_sleep"),
                  asleep_ns("dwarf", "sleeper", "planted_long_sleep"), "over the threshold")
        self.assertEqual([bucket for stack in kept["stacks"] for bucket in stack["histogram"]
                          if bucket["from_ns"] < 2**25], [])
        self.assertGreater(kept["left_out"]["interruptible"]["total_ns"],
                           asleep_ns("dwarf", "sleeper", "planted_short_sleep"))
        self.assertRegex(kept["notes"][0], r"^Left out for being under 50 ms: \d+ waits, [\d.]+ s")

    def test_time_survives_full_tables(self):
        full = profile("full")
        self.assertEqual(full["health"]["rows"], 2)
        self.assertGreater(time_ns(full, "[stack lost: table full]"), 5e9)
        self.assertIn("raise --max-stacks", " ".join(full["notes"]))
        for thread in ("sleeper", "reader", "spinner"):
            self.near(time_ns(full, thread=thread), full["interval_ns"], thread)

    def test_functions_have_their_states_side_by_side(self):
        whole = profile("all")
        spin, = [row for row in whole["functions"] if row["name"] == "planted_spin"]
        for state in ("oncpu", "preempted"):
            self.assertEqual(spin["own_ns"][state], time_ns(whole, "planted_spin", [state]))
        self.assertRegex(results["summary"].stdout,
                         r"FUNCTION +THREADS +TIME +ON CPU +BLOCKED +UNINTR +RUNQUEUE +PREEMPTED\n")

    def test_sampling_rescales(self):
        whole, sampled = profile("busy"), profile("sampled")
        waits, estimate = count_of(whole, "descend"), count_of(sampled, "descend")
        self.assertGreater(waits, 5000)
        self.assertAlmostEqual(estimate, waits, delta=5 * (3 * waits) ** 0.5)  # five sigma
        self.assertIn("probability 0.25", sampled["notes"][0])

    def test_the_cap_on_copies_keeps_the_total(self):
        whole, capped = profile("busy"), profile("capped")
        waits = count_of(capped, thread="deep")
        self.assertLess(capped["health"]["stack_copies"], min(waits / 4, 800))
        self.near(time_ns(capped, "descend", thread="deep"),
                  time_ns(whole, "descend", thread="deep"), "deep")

    def test_copies_divide_a_site_between_its_callers(self):
        busy = profile("busy")
        for function in ("planted_busy_brief", "planted_busy_slow"):
            # Both are called alike, so each has half, within five sigma of the copies taken.
            share = count_of(busy, function) / count_of(busy, "descend", thread="deep")
            self.assertAlmostEqual(share, 0.5, delta=5 / busy["health"]["stack_copies"] ** 0.5)
        self.assertGreater(time_ns(busy, "planted_busy_slow"),
                           2 * time_ns(busy, "planted_busy_brief"))

    def test_shortcuts_spare_most_walks_and_copies(self):
        busy = profile("busy")
        self.assertLess(busy["health"]["kernel_stack_walks"], count_of(busy) / 4)
        self.assertIn("do_nanosleep", stacks_of(busy, "planted_busy_shallow")[0]["kernel"])


class Outputs(unittest.TestCase):
    def test_summary(self):
        for name in ("default", "summary"):
            text = results[name].stdout
            self.assertEqual((results[name].returncode, results[name].stderr), (0, ""))
            self.assertLessEqual(max(map(len, text.splitlines())), 80)
        self.assertNotIn("preempted", results["default"].stdout)
        self.assertRegex(text,
                         r"\d+ waits: mode \d+ ms, median \d+ ms, p99 \d+ ms, longest \d+ ms\n")
        self.assertRegex(text, r"34 ms +to +67 ms +\d+ +#{32}\n")
        self.assertIn("woken by [interrupt]\n", text)

    def test_folded(self):
        lines = [re.fullmatch(r"(.+) (\d+)", line).groups()
                 for line in results["folded"].stdout.splitlines()]
        self.assertEqual(len(lines), len(dict(lines)))
        sleeping_us = sum(int(us) for frames, us in lines
                          if re.match(r"sleeper;.*;act;planted_long_sleep;.*schedule$", frames))
        planted_us = asleep_ns("dwarf", "sleeper", "planted_long_sleep") / 1000
        self.assertAlmostEqual(sleeping_us / planted_us, 1, delta=0.05)
        self.assertRegex(results["folded"].stdout,
                         r"planted_uninterruptible;.*;\[uninterruptible\] ")
        self.assertRegex(results["folded all"].stdout, r"(?m)^reader-\d+;.*;\[runqueue\];--;"
                         r".*;planted_release;act;.*;newcomer \d+$")

    def pprof(self, *flags):
        if not shutil.which("go"):
            self.skipTest("go, which brings pprof, is not installed")
        return subprocess.check_output(["go", "tool", "pprof", "-unit=ns", "-nodefraction=0",
                                        *flags, directory / "profile.pb"], text=True,
                                       env={**os.environ, "HOME": str(directory)})

    def test_pprof_reads_the_same_times(self):
        gzip.decompress((directory / "profile.pb").read_bytes())
        whole = profile("all")
        self.assertIn(f"of {whole['total_ns']}ns total", self.pprof("-top"))
        top = self.pprof("-top", "-tagfocus=state=preempted")
        spin_ns = time_ns(whole, "planted_spin", ["preempted"])
        self.assertRegex(top, rf" {spin_ns}ns +\S+ +planted_spin\n")
        self.assertRegex(self.pprof("-traces", "-tagfocus=thread=forever"),
                         r"(?s)do_futex\n.* planted_forever\n +sleep_throughout\n")

    def test_flame_graph(self):
        whole = profile("all")
        with Browser() as browser:
            def frame(name):
                """The selector of the widest frame of that name."""
                return "#" + browser.evaluate(f"""[...document.querySelectorAll(".frame")]
                    .filter(e => e.ariaLabel.startsWith({json.dumps(name)}))
                    .sort((a, b) => b.offsetWidth - a.offsetWidth)[0].id""")

            def seen():
                return browser.values("input") + browser.texts("#chosen, #matched, .frame")

            def width(name):
                return browser.evaluate(f"document.querySelector('{frame(name)}').offsetWidth / "
                                        "document.getElementById('graph').offsetWidth")

            browser.open(directory / "page.html")
            self.assertAlmostEqual(width("forever"), whole["interval_ns"] / whole["total_ns"],
                                   delta=0.002)
            spin = frame("planted_spin")
            colours = browser.evaluate(f"document.querySelector('{spin}').style.cssText")
            self.assertRegex(colours, r"--oncpu.*--preempted")
            self.assertNotIn("--interruptible", colours)
            browser.hover(spin)
            self.assertRegex(browser.texts("#tooltip")[0], r"(?s)_spin.*on CPU: .*preempted: ")

            browser.click(frame("sleeper"))
            self.assertEqual(width("sleeper"), 1)
            self.assertNotIn("planted_spin", browser.texts(".frame"))
            self.assertIn("34 ms to 67 ms", browser.texts("#details td"))
            browser.click("#reset")

            browser.type("#search", "PLANTED_SPIN")
            self.assertEqual(set(browser.texts(".match")), {"planted_spin"})
            percent = int(re.search(r"(\d+)%", browser.texts("#matched")[0])[1])
            self.assertAlmostEqual(percent / 100, time_ns(whole, "planted_spin") / time_ns(whole),
                                   delta=0.0051)

            searched = seen()
            browser.click(frame("sleeper"))
            self.assertRegex(browser.texts("#matched")[0], r"^0 matches, 0% of sleeper")
            browser.back()
            browser.tab_to("#show-oncpu")
            browser.press(" ")
            self.assertNotEqual(seen(), searched)
            browser.back()
            self.assertEqual(seen(), searched)
            browser.tab_to(".frame")
            browser.press("ArrowDown", "ArrowRight", "Enter")
            self.assertIn("Waits under", browser.texts("#chosen")[0])
            browser.press("Escape")
            self.assertEqual((seen(), browser.overflow_at(700)), (searched, []))

            browser.click("#show-idle")
            work = {"stacks": [stack for stack in whole["stacks"] if not stack["idle"]]}
            self.assertLess(time_ns(work), 0.97 * time_ns(whole))
            self.assertAlmostEqual(width("forever"), whole["interval_ns"] / time_ns(work),
                                   delta=0.002)
            for state in BLOCKED:
                browser.click(f"#show-{state}")
            self.assertAlmostEqual(width("spinner"),
                                   time_ns(whole, None, DELAYED + ("oncpu",), "spinner")
                                   / time_ns(whole, None, DELAYED + ("oncpu",)), delta=0.002)
            self.assertEqual((browser.problems, browser.requests), ([], []))


class Usage(unittest.TestCase):
    def test_wrong_flags(self):
        for flags, complaint in [("--state asleep", "blocked"), ("--state blocked,", "blocked"),
                                 ("--unwind lbr", "dwarf"), ("--json --folded", "choose one"),
                                 ("--state oncpu --wakers", "needs the state"), ("--sample 0", "0"),
                                 ("-F 99999", "at most"), ("--html a --pprof a", "different"),
                                 ("-d 1ms --html /proc/a --pprof /proc/./a", "different")]:
            result = run("offcpu", *flags.split())
            self.assertEqual((result.returncode, result.stdout), (2, ""), flags)
            self.assertIn(complaint, result.stderr, flags)

    def test_a_file_that_cannot_be_written_fails_at_once(self):
        result = run("offcpu", "-p", os.getpid(), "-d", 100, "--html", directory / "no/page",
                     timeout=30)
        self.assertEqual((result.returncode, result.stdout), (1, ""))
        self.assertIn("no/page", result.stderr)

    def test_it_ends_with_its_process(self):
        with Process("sleep", 1.5) as sleeper:
            ended, = run("offcpu", "-p", sleeper.pid, "-d", 100, "--json", timeout=30).json()
        self.assertTrue(stacks_of(ended, "clock_nanosleep"))
