"""The main job in guests that hold only busybox: both objects, on each cgroup layout."""
from harness import FULL, boot, on_each_kernel
from live.main_job import DEMO, DEMO_CPUS, SCRIPT, check_blame, check_demo, check_intervals

# Without FULL=1, Debian's kernels share the layouts out.
SHARES = {} if FULL else {"5.10": ["v1"], "6.1": ["hybrid"], "6.12": ["v2"]}


@on_each_kernel
class MainJob:
    @classmethod
    def setUpClass(cls):
        cls.layouts = SHARES.get(cls.kernel.name, ["v2", "v1", "hybrid"])
        cls.guest = boot(cls.kernel, f"""
            TOP=test LOAD=load SCHEDBLAME=schedblame OBJECTS="{" ".join(cls.kernel.objects)}"
            . /main_job.sh
            for layout in {" ".join(cls.layouts)}; do
                mount_cgroups $layout
                cgroup $TOP
                set_weight $TOP 10000
                cat /proc/self/cgroup >$layout.hierarchies
                main_job $layout
            done
            capture intervals schedblame $BTF --json 0.1 3""", files={"/main_job.sh": SCRIPT})

    def need(self, layout):
        if layout not in self.layouts:
            self.skipTest("another kernel tries it; FULL=1 has this one too")

    def check(self, layout):
        self.need(layout)
        self.assertEqual(":cpu," in self.guest.text(layout + ".hierarchies"), layout != "v2")
        for name in self.kernel.objects:
            with self.subTest(object=name):
                self.assertTrue(self.guest.text(f"{layout}.{name}"), self.guest.stderr)
                check_blame(self, self.guest.text(f"{layout}.{name}"),
                            self.guest.text(layout + ".victim"), "/test/" + layout, emulated=True)

    def test_cgroup_v2(self):
        self.check("v2")

    def test_cgroup_v1(self):
        self.check("v1")

    def test_hybrid_cgroups(self):
        self.check("hybrid")

    def test_interval_and_count(self):
        check_intervals(self, self.guest.command("intervals"), 3)

    def test_the_demo(self):
        self.need("hybrid")
        guest = boot(self.kernel, "capture demo sh /demo.sh schedblame $BTF -d 2s; ls $CG >left",
                     files={"/demo.sh": DEMO}, cgroups="hybrid", cpus=DEMO_CPUS)
        check_demo(self, guest.command("demo"))
        self.assertNotIn("demo-", guest.text("left"))
