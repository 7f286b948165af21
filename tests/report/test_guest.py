"""The real recorder in a guest whose disk fills and whose clock steps. One kernel is enough."""
import re
import unittest
from decimal import Decimal

from harness import boot, kernels, workload

from .common import flowed

SCRIPT = r"""
# Under emulation this object attaches soonest.
RECORD="schedblame record $BTF --object 4.18"
set_clock() { date -u -s "$1" >/dev/null; }
await() { until eval "$1"; do sleep 0.1; done; }

mkdir /small /roomy
mount -t tmpfs -o size=1m none /small
mkdir /small/dir
dd if=/dev/zero of=/small/filler bs=4096 2>/dev/null || true
cgroup victim hog
load --cgroup $CG/victim --cpus 0 --seconds 60 >/dev/null &
load --cgroup $CG/hog --cpus 0 --seconds 60 >/dev/null &

set_clock "2026-03-10 03:00:02"
$RECORD --dir /small/dir --textfile /out/live.prom 2>recorder.stderr &
recorder=$!
$RECORD --dir /roomy &
doomed=$!
await_tracer $recorder
await_tracer $doomed
# An incident is written at once, and seconds only in blocks of ten. By then each has ended one.
ended=$((($(date +%s) + 2) / 10 * 10 + 12))
capture second $RECORD --dir /small/dir -d 1s

await '[ "$(date +%s)" -ge $ended ]'
kill -9 $doomed
rm /small/filler
sleep 1.2
# Not on the hour, where the interval that holds the step could get a file to itself.
set_clock "2026-06-01 12:30:00"
sleep 2.2
set_clock "2026-03-10 03:05:00"
sleep 2.2
kill -INT $recorder
wait $recorder

capture whole schedblame report /small/dir --json
capture text schedblame report /small/dir
capture killed schedblame report /roomy --json
stat -c %a /small/dir/*.sbr >modes
"""


class Mishaps(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        if not kernels():
            raise unittest.SkipTest("no guest kernel is selected")
        cls.guest = boot(kernels()[-1], SCRIPT)
        cls.whole, = cls.guest.command("whole").json()

    def test_the_recording_has_the_totals_of_the_live_run_to_the_nanosecond(self):
        row = workload(self.whole, "/victim")
        self.assertGreater(row["external_ns"], 1e9)
        self.assertEqual(row["culprits"][0]["cgroup"], "/hog")
        for term in ("run", "internal", "external", "throttled"):
            seconds, = re.findall(rf'^schedblame_{term}_seconds_total{{.*name="/victim".* (\S+)$',
                                  self.guest.text("live.prom"), re.MULTILINE)
            self.assertEqual(row[term + "_ns"], Decimal(seconds) * 10**9)

    def test_a_full_disk_is_reported_then_and_afterwards(self):
        self.assertIn("No space left on device", self.guest.text("recorder.stderr"))
        self.assertGreater(self.whole["recording"]["unwritten_intervals"], 0)
        self.assertEqual(self.whole["recording"]["damaged_files"], 0)
        self.assertIn("could not write the detail of", flowed(self.guest.command("text").stdout))

    def test_each_step_of_the_clock_starts_a_file_and_ages_none_away(self):
        self.assertEqual(self.whole["recording"]["clock_steps"], 2)
        self.assertEqual(self.guest.text("modes").split(), ["600"] * 3)

    def test_a_second_recorder_is_refused(self):
        second = self.guest.command("second")
        self.assertEqual(second.returncode, 1)
        self.assertIn("another schedblame is recording in /small/dir", second.stderr)

    def test_kill_9_leaves_what_was_written(self):
        interval, = self.guest.command("killed").json()
        self.assertGreater(workload(interval, "/victim")["external_ns"], 0)
        self.assertEqual([interval["recording"][key]
                          for key in ("unfinished_files", "damaged_files")], [1, 0])
