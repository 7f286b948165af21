"""Hosts of other shapes: more CPUs, far more possible ones, isolated ones, and shared cores."""
import unittest

from harness import blame_ns, boot, on_kernels, workload
from live.main_job import check_blame

MIB = 1 << 20

# The kernel's own count of the locked memory of each of a process's BPF maps.
MAPS = "cat /proc/$(cat {0}.pid)/fdinfo/* | awk '/^map_type/ {{ m = 1 }} m && /^memlock/ " \
       "{{ sum += $2; m = 0 }} END {{ print sum }}' >{0}.maps"


def verdict(interval, cgroup):
    row = workload(interval, cgroup)
    return row["verdict"], row.get("reason")


@on_kernels("6.12")
class EightCpus:
    @classmethod
    def setUpClass(cls):
        cls.guest = boot(cls.kernel, """
            cgroup victim small big
            start_watching main --json -d 60s
            load --cgroup $CG/big --cpus 4 --threads 2 --seconds 1.5 >/dev/null &
            load --cgroup $CG/small --cpus 7 --seconds 1.5 >/dev/null &
            load --cgroup $CG/victim --cpus 7 --seconds 1.2 >victim
            wait $!
            stop_watching main
            (ulimit -n 24; capture few schedblame offcpu $BTF --state all --json -d 0.2s)
            """, cpus=8, append="tsc=noirqtime")

    def test_the_main_job(self):
        check_blame(self, self.guest.text("main.stdout"), self.guest.text("victim"), "",
                    emulated=True)
        self.assertEqual(self.guest.command("main").json()[0]["cpus"], 8)

    def test_a_hard_limit_on_descriptors_that_is_too_low_for_the_cpus_is_raised(self):
        self.assertTrue(self.guest.command("few").json())


@on_kernels()
class TwoOf256:
    @classmethod
    def setUpClass(cls):
        cls.guest = boot(cls.kernel, f"""
            cat /sys/devices/system/cpu/possible >possible
            cgroup victim small big
            start_watching late --json -d 60s
            {MAPS.format("late")}
            echo 1 >/sys/devices/system/cpu/cpu2/online
            load --cgroup $CG/big --cpus 0 --threads 2 --seconds 1.5 >/dev/null &
            load --cgroup $CG/small --cpus 2 --seconds 1.5 >/dev/null &
            load --cgroup $CG/victim --cpus 2 --seconds 1.2 >victim
            wait $!
            stop_watching late
            """, cpus="3,maxcpus=255", append="maxcpus=2 possible_cpus=256")

    def test_it_takes_about_the_memory_of_two(self):
        if not self.guest.text("possible").startswith("0-25"):
            self.skipTest("this kernel does not count QEMU's empty sockets as possible CPUs")
        self.assertLess(4 * MIB, int(self.guest.text("late.maps")))
        self.assertLess(int(self.guest.text("late.maps")), 8 * MIB)

    def test_a_cpu_that_comes_later_is_measured(self):
        check_blame(self, self.guest.text("late.stdout"), self.guest.text("victim"), "",
                    emulated=True)


@on_kernels()
class Isolated:
    @classmethod
    def setUpClass(cls):
        cls.guest = boot(cls.kernel, """
            cgroup a b early late
            cat /sys/devices/system/cpu/nohz_full >nohz_full
            for cpus in 0 2; do
                load --cgroup $CG/a --cpus $cpus --seconds 60 &
                load --cgroup $CG/b --cpus $cpus --seconds 60 &
                [ $cpus = 2 ] || load --cpus 1 --seconds 60 &
                capture on$cpus schedblame $BTF --json -d 0.7s
                stop_loads
            done

            echo -1 >/proc/sys/kernel/sched_rt_runtime_us
            mkfifo /tmp/gate
            load --cgroup $CG/early --cpus 2 --seconds 60 &
            load --cgroup $CG/late --cpus 2 --seconds 60 --gate /tmp/gate &
            sleep 0.3
            load --fifo 10 --name fifo --cpus 2 --seconds 60 &
            fifo=$!
            sleep 0.3
            start_watching why why --json --cgroup /early --cgroup /late
            exec 9<>/tmp/gate
            sleep 1
            kill $(cat why.pid)
            sleep 0.5
            kill $fifo # detaching may wait for a kernel thread that it starves
            stop_watching why
            """, cpus=3, append="isolcpus=2 nohz_full=2 tsc=noirqtime")

    def test_an_idle_isolated_cpu_makes_nobody_pinned(self):
        self.assertEqual(verdict(self.guest.command("on0").json()[0], "/a"), ("neighbors", None))

    def test_those_who_crowd_an_isolated_cpu_are_pinned(self):
        self.assertEqual(verdict(self.guest.command("on2").json()[0], "/a"),
                         ("neighbors", "pinned"))

    def test_why_sees_starvation_on_a_cpu_without_a_tick(self):
        if self.guest.text("nohz_full").strip() != "2":
            self.skipTest("this kernel has no nohz_full")
        for cgroup in "/early", "/late":
            with self.subTest(cgroup):
                waits = [line for line in self.guest.command("why").json()
                         if line.get("cgroup") == cgroup]
                self.assertEqual(len(waits), 1)
                self.assertGreater(waits[0]["causes_ns"]["realtime"], 0.8e9)
                self.assertEqual(waits[0]["ran"][0]["comm"], "fifo")


@on_kernels()
class CoreScheduling:
    """Debian's kernels lack it."""

    @classmethod
    def setUpClass(cls):
        cls.guest = boot(cls.kernel, """
            load --core-cookie --seconds 0.01 || exit 0
            cgroup left right
            start_watching cores --json -d 60s
            load --cgroup $CG/left --cpus 0 --core-cookie --seconds 2 >left &
            load --cgroup $CG/right --cpus 1 --core-cookie --run-us 2000 --sleep-us 1000 \
                --seconds 2 >right
            wait $!
            stop_watching cores
            """, cpus="2,threads=2", append="tsc=noirqtime")
        if "cores.stdout" not in cls.guest.files:
            raise unittest.SkipTest("this kernel has no core scheduling")

    def test_forced_idle_is_lost_time_and_no_neighbour_on_another_cpu_is_accused(self):
        interval, = self.guest.command("cores").json()
        for name, other in ("left", "/right"), ("right", "/left"):
            row = workload(interval, "/" + name)
            self.assertEqual(verdict(interval, "/" + name), ("host", "forced_idle"))
            self.assertEqual(row["culprits"][0]["name"], "forced idle")
            self.assertLess(row["idle_wake_ns"], 0.2 * row["external_ns"])
            self.assertLess(blame_ns(row, other), 10e6)
