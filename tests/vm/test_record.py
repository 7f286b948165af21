"""The recorder on a host whose disk fills, whose clock is set, and where it is stopped a while."""
import unittest

from harness import FULL, boot, on_each_kernel, workload
from harness.monitoring import Page

SCRIPT = """
    cgroup victim hog
    mkdir /disk
    mount -t tmpfs -o size=1m none /disk
    load --cgroup $CG/victim --cpus 0 --seconds 200 &
    schedblame record $BTF --dir /disk/r --textfile m.prom --textfile-interval 1 --warm-up 3 \
        --json victim >record.stdout 2>record.stderr &
    recorder=$!
    await_tracer $recorder || { cat record.stderr >&2; exit 1; }
    cat /dev/zero >/disk/filler 2>/dev/null || true
    until grep -q 'recording",outcome="failed"} [1-9]' m.prom; do sleep 0.5; done
    sleep 3
    load --cgroup $CG/hog --cpus 0 --seconds 2
    until grep -q '"ongoing":false.*"/hog"' record.stdout; do sleep 0.5; done
    rm /disk/filler
    until grep -q 'works again' record.stderr; do sleep 0.5; done
    kill -STOP $recorder
    sleep 2
    kill -CONT $recorder
    date -s @$(($(date +%s) - 3600))
    load --cgroup $CG/hog --cpus 0 --seconds 2
    kill -INT $recorder
    wait $recorder
    echo $? >record.status
    capture report schedblame report /disk/r --json
"""


@on_each_kernel
class Recorder:
    @classmethod
    def setUpClass(cls):
        if not FULL:
            raise unittest.SkipTest("takes half a minute: only with FULL=1")
        cls.guest = boot(cls.kernel, SCRIPT, timeout=100)

    def test_incidents_name_the_hog_throughout(self):
        ended = [line for line in self.guest.command("record").json()
                 if not line["ongoing"] and line["cause"] == "neighbors"
                 and line["culprits"][0]["name"] == "/hog"]
        self.assertEqual([line["name"] for line in ended], ["/victim"] * 2)
        for line in ended:
            self.assertLess(line["duration_ns"], 10e9)

    def test_the_full_disk_is_reported_once_and_costs_no_metrics(self):
        self.assertEqual(self.guest.text("record.stderr").count("No space left"), 1)
        page = Page(self.guest.text("m.prom"))
        self.assertEqual(page.sum("dropped_intervals_total"), 0)
        self.assertGreater(page.sum("blame_seconds_total", name="/victim", culprit="/hog"), 1.5)

    def test_the_recording_goes_on_afterwards(self):
        row = workload(self.guest.command("report").json()[0], "/victim")
        self.assertEqual(row["culprits"][0]["name"], "/hog")
