"""Cgroups that are renamed, frozen, threaded, or in the idle class."""
from harness import blame_ns, boot, on_kernels, workload

SCRIPT = """
    cgroup victim idler paused pool
    if echo 1 >$CG/idler/cpu.idle; then
        load --cgroup $CG/idler --cpus 0 --seconds 60 &
        load --cgroup $CG/victim --cpus 0 --seconds 60 &
        start_watching idle_text -d 60s idler
        capture idle schedblame $BTF --json -d 0.6s
        stop_watching idle_text
        stop_loads
    fi

    load --cgroup $CG/paused --seconds 60 &
    sleep 0.2
    if echo 1 >$CG/paused/cgroup.freeze; then
        capture frozen_v2 schedblame $BTF -d 0.1s paused
    fi
    stop_loads

    echo +cpu >$CG/pool/cgroup.subtree_control
    mkdir $CG/pool/one $CG/pool/two
    echo threaded | tee $CG/pool/one/cgroup.type $CG/pool/two/cgroup.type >/dev/null
    load --cgroup $CG/pool --cpus 0 --threads 2 --seconds 60 &
    until [ $(ls /proc/$!/task | wc -l) = 2 ]; do sleep 0.05; done
    echo $! >$CG/pool/one/cgroup.threads
    ls /proc/$!/task | tail -n 1 >$CG/pool/two/cgroup.threads
    capture threaded schedblame $BTF --json -d 0.4s pool/one
    stop_loads

    mount_cgroups v1
    cgroup victim pod/hog paused
    mkdir /sys/fs/cgroup/freezer
    mount -t cgroup -o freezer cgroup /sys/fs/cgroup/freezer
    mkdir /sys/fs/cgroup/freezer/paused
    load --cgroup $CG/paused --cgroup /sys/fs/cgroup/freezer/paused --seconds 60 &
    sleep 0.2
    echo FROZEN >/sys/fs/cgroup/freezer/paused/freezer.state
    capture frozen_v1 schedblame $BTF --json -d 0.1s paused

    load --cgroup $CG/victim --cpus 0 --seconds 60 &
    load --cgroup $CG/pod/hog --cpus 0 --seconds 60 &
    start_watching live --json -d 60s
    start_watching why why --json victim
    start_watching record record --dir /tmp/r
    sleep 1
    mv $CG/pod $CG/renamed
    cgroup pod/hog
    load --cgroup $CG/pod/hog --cpus 1 --seconds 2
    for name in live why record; do stop_watching $name; done
    capture report schedblame report /tmp/r --json
"""


@on_kernels()
class Cgroups:
    @classmethod
    def setUpClass(cls):
        cls.guest = boot(cls.kernel, SCRIPT, append="tsc=noirqtime")

    def test_the_idle_class_is_called_so(self):
        if "idle.stdout" not in self.guest.files:
            self.skipTest("this kernel has no cpu.idle")
        interval, = self.guest.command("idle").json()
        self.assertIs(workload(interval, "/idler").get("cpu_idle"), True)
        self.assertNotIn("cpu_idle", workload(interval, "/victim"))
        self.assertIn("With cpu.idle set", " ".join(self.guest.text("idle_text.stdout").split()))

    def test_a_frozen_cgroup_is_called_so_on_v2(self):
        if "frozen_v2.stdout" not in self.guest.files:
            self.skipTest("this kernel has no freezer for cgroup v2")
        self.assertIn("/paused is frozen", self.guest.text("frozen_v2.stdout"))

    def test_and_on_v1(self):
        paused, = self.guest.command("frozen_v1").json()[0]["did_not_run"]
        self.assertIs(paused.get("frozen"), True)

    def test_threaded_cgroups_are_measured_and_named(self):
        row = workload(self.guest.command("threaded").json()[0], "/pool/one")
        self.assertEqual((row["weight"], row["culprits"][0]["name"]), (100, "/pool/two"))

    def test_a_renamed_cgroup_keeps_its_own_blame(self):
        for name in "live", "report":
            with self.subTest(name):
                row = workload(self.guest.command(name).json()[0], "/victim")
                self.assertGreater(blame_ns(row, "/renamed/hog"), 1.2e9)
                self.assertLess(blame_ns(row, "/pod/hog"), 50e6)

    def test_in_why_too(self):
        waits = self.guest.command("why").json()
        named = {party["cgroup"] for wait in waits[-20:] for party in wait["ran"]}
        self.assertIn("/renamed/hog", named)
        self.assertNotIn("/pod/hog", named)
