"""What must hold of main_job.sh's run and of the demo, on this machine and in guests."""
import json
import re

from harness import ROOT, blame_ns, tolerance_ns, workload

SCRIPT = ROOT / "tests/live/main_job.sh"
DEMO = ROOT / "tests/demo.sh"
# It keeps two busy. On those a slow guest loads for many seconds, which adds to the victim's wait.
DEMO_CPUS = 3


def check_blame(test, answer, report, top, emulated):
    interval, report = json.loads(answer), json.loads(report)
    victim = workload(interval, top + "/victim")
    test.assertGreater(report["run_delay_ns"], 0.5e9, "the wait was not planted")
    test.assertEqual(victim["verdict"], "neighbors")
    test.assertEqual(victim["culprits"][0]["cgroup"], top + "/small")
    test.assertEqual(blame_ns(victim, top + "/big"), 0)
    test.assertEqual(workload(interval, top + "/big")["verdict"], "self")
    test.assertAlmostEqual(victim["external_ns"], report["run_delay_ns"], delta=tolerance_ns(
        report["run_delay_ns"], report["timeslices"], emulated))
    # The machine's own work is rightly blamed too, but it is little. An emulator's ticks are not.
    tasks_ns = sum(culprit["ns"] for culprit in victim["culprits"]
                   if not (emulated and culprit["kind"] == "irq"))
    test.assertGreater(blame_ns(victim, top + "/small"), 0.85 * tasks_ns, victim["culprits"])
    test.assertEqual(sum(culprit["ns"] for culprit in victim["culprits"]), victim["external_ns"])
    test.assertEqual(interval["health"]["lost_records"], 0)


def check_intervals(test, result, count):
    intervals = result.json()
    test.assertEqual(len(intervals), count)
    test.assertEqual({interval["type"] for interval in intervals}, {"interval"})
    times = [interval["time"] for interval in intervals]
    test.assertEqual(times, sorted(set(times)))


def check_demo(test, result):
    test.assertEqual((result.returncode, result.stderr), (0, ""), result.stdout)
    answer = " ".join(result.stdout.split("$ schedblame")[1].split())
    test.assertRegex(answer, r"behind others, mostly \S*/reindex")
    test.assertNotIn("transcode", answer)
    ours = int(re.search(r"checkout spent (\d+)%", answer)[1])
    test.assertAlmostEqual(ours, int(re.search(r"checkout waited (\d+)%", answer)[1]), delta=4)
