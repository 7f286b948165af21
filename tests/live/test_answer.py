"""The default command as its user meets it. The accuracy of its figures is judged elsewhere."""
import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

from harness import BINARY, LOAD, Cgroups, Load, Process, Tracer, blame_ns, run, workload
from harness.cgroups import cpu_hierarchy, unit_hierarchy

BRIEFLY = ("-d", "400ms")
HOSTILE = "odd\x1b[2J\x07$(id)"


def prose(result):
    return " ".join(result.stdout.split())


def await_condition(condition, what):
    deadline = time.monotonic() + 20
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what}")
        time.sleep(0.02)


def plant(add_cleanup, cgroup, **options):
    load = Load(cgroup=cgroup, seconds=60, **options)
    add_cleanup(load.stop, signal.SIGKILL)
    members = cgroup.directory / "cgroup.procs"
    await_condition(lambda: str(load.pid) in members.read_text().split(), "the load to start")
    return load


class UsageTest(unittest.TestCase):
    def test_help_fits_80_columns(self):
        for command in ([], ["blame"], ["top"]):
            result = run(*command, "--help")
            self.assertEqual((result.returncode, result.stderr), (0, ""))
            self.assertIn("--max-groups", result.stdout)
            self.assertLessEqual(max(map(len, result.stdout.splitlines())), 80)

    def test_wrong_usage_gets_one_line_and_status_2(self):
        for words in (["--bogus"], ["-d"], ["-d", "0"], ["-d", "soon"], ["--sample", "1.5"],
                      ["--sample=0"], ["--object", "3.10"], ["--by", "rack"], ["--qos", "gold"],
                      ["-p", "-4"], ["0"], ["1", "0"], ["1", "2", "3"], ["1", "web"], [""],
                      ["--buffer", "0"], ["--max-groups", "x"], ["--\x1b[2J"], ["top", "--json"]):
            with self.subTest(words):
                result = run(*words)
                self.assertEqual((result.returncode, result.stdout), (2, ""))
                self.assertRegex(result.stderr, r"\Aschedblame: [ -~]+--help'\n\Z")


class VerdictTest(unittest.TestCase):
    def setUp(self):
        self.cgroups = Cgroups(weight=10000)
        self.addCleanup(self.cgroups.close)

    def ask(self, cgroup, *more):
        result = run("--cgroup", cgroup.path, *BRIEFLY, *more)
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        self.assertLessEqual(max(map(len, result.stdout.splitlines())), 80)
        self.assertRegex(result.stdout, r"\A[ -~\n]+\Z")
        return prose(result)

    def test_behind_a_neighbour_with_a_hostile_name(self):
        victim, hog = self.cgroups.create("victim"), self.cgroups.create(HOSTILE, weight=300)
        plant(self.addCleanup, victim, cpus=0)
        plant(self.addCleanup, hog, cpus=0, name="grinder")
        self.assertRegex(self.ask(victim), r"victim spent \d+% .* behind others, mostly "
                                           r"\S+/odd\\x1b\[2J\\x07\$\(id\)\..* none grinder")
        self.assertRegex(self.ask(hog), r"IT DELAYED .*/victim \d+ ms \d+% neighbors")

    def test_behind_its_own_threads(self):
        crowded = self.cgroups.create("crowded")
        plant(self.addCleanup, crowded, cpus=0, threads=3)
        self.assertIn("behind its own threads", self.ask(crowded))

    def test_stopped_by_a_limit_that_a_sibling_spends(self):
        pod = self.cgroups.create("pod", quota_us=10_000, period_us=50_000)
        app, sidecar = self.cgroups.create("pod/app"), self.cgroups.create("pod/sidecar")
        plant(self.addCleanup, app, cpus=0, run_us=200, sleep_us=5000)
        plant(self.addCleanup, sidecar, cpus=0)
        self.assertIn(f"stopped by the CPU limit of {pod.path} (0.2 CPUs). {sidecar.path} spent",
                      self.ask(app))

    def test_flags_move_the_line_between_healthy_and_victim(self):
        victim, hog = self.cgroups.create("victim"), self.cgroups.create("hog")
        plant(self.addCleanup, victim, cpus=0)
        plant(self.addCleanup, hog, cpus=0)
        answer = self.ask(victim, "--min-share", "99", "--long-wait", "1m")
        self.assertIn("This is not a CPU queueing problem", answer)
        self.assertNotIn(f"mostly {hog.path}", answer)

    def test_a_name_finds_a_process_and_says_where(self):
        database = self.cgroups.create("database")
        plant(self.addCleanup, database, cpus=0, name=f"pg{os.getpid()}")
        answer = prose(run(f"pg{os.getpid()}", *BRIEFLY))
        self.assertIn(f"Process pg{os.getpid()} is in {database.path}", answer)
        self.assertIn("on CPU 0 wall clock: running", answer)

    def test_one_wait_has_the_length_that_why_gives_it(self):
        """On a busy CPU a wakeup preempts at once, and the scheduler's own clock shows no wait."""
        sleeper, hog = self.cgroups.create("sleeper", weight=10000), self.cgroups.create("hog")
        plant(self.addCleanup, hog, cpus=0)
        plant(self.addCleanup, sleeper, cpus=0, run_us=20, sleep_us=5000)
        with Tracer("--json", "-d", "60s") as tracer:
            why, = run("why", "--json", "--summary", "-d", "1s", sleeper.path).json()
            ours = workload(tracer.stop().json()[0], sleeper)["wait_p50_ns"]
        self.assertTrue(why["p50_ns"] / 2 < ours < why["p50_ns"] * 2, (ours, why["p50_ns"]))

    def test_did_not_run_and_no_match(self):
        asleep = self.cgroups.create("asleep")
        self.assertRegex(self.ask(asleep), f"{asleep.path} did not run.* Next: schedblame offcpu")
        result = run(asleep.path.replace("asleep", "aslep"), "-d", "1m")
        self.assertEqual((result.returncode, result.stdout), (1, ""))
        self.assertIn(f"the nearest: {asleep.path}", result.stderr)

    def test_without_privilege_it_shows_what_it_can_and_fails(self):
        limited = self.cgroups.create("limited", quota_us=5000, period_us=50_000)
        plant(self.addCleanup, limited, cpus=0)
        with tempfile.TemporaryDirectory() as directory:
            os.chmod(directory, 0o755)
            with Process(shutil.copy(BINARY, directory), limited.path, *BRIEFLY, user=65534,
                         group=65534, extra_groups=[]) as process:
                result = process.wait()
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stderr, r"\Aschedblame: .*root.*\n\Z")
        self.assertRegex(prose(result), "stopped by its own CPU limit .* Culprits are unknown")


class ChoosingByIdTest(unittest.TestCase):
    def setUp(self):
        self.cgroups = Cgroups(weight=10000)
        self.addCleanup(self.cgroups.close)
        self.first, self.second = self.cgroups.create("first"), self.cgroups.create("second")

    def test_a_process_is_all_its_threads_and_a_thread_is_one(self):
        if not (self.second.directory / "tasks").exists():
            self.skipTest("only cgroup v1 lets any thread have a cgroup of its own")
        load = plant(self.addCleanup, self.first, cpus=0, threads=3, delay=1)
        with Tracer("-p", load.pid, "-d", "1m", "--json") as tracer:
            threads = Path(f"/proc/{load.pid}/task")
            await_condition(lambda: len(os.listdir(threads)) >= 3, "the later threads")
            late = max(set(map(int, os.listdir(threads))) - {load.pid})
            (self.second.directory / "tasks").write_text(str(late))
            of_thread, = run("-t", late, *BRIEFLY, "--json").json()
            of_process, = tracer.stop().json()
        self.assertEqual([row["cgroup"] for row in of_thread["workloads"]], [self.second.path])
        self.assertGreater(blame_ns(of_thread["workloads"][0], self.first), 0)
        self.assertEqual({row["cgroup"] for row in of_process["workloads"]},
                         {self.first.path, self.second.path})

    def test_ids_are_those_of_our_pid_namespace(self):
        plant(self.addCleanup, self.second, cpus=0, name="outsider")
        script = ('"$0" --cgroup "$1" --cpus 0 --name insider --seconds 20 >/dev/null &'
                  'until grep -q . "$1/cgroup.procs"; do sleep 0.02; done;'
                  '"$2" -p $! -d 400ms --json')
        with Process("unshare", "--pid", "--kill-child", "--mount-proc", "sh", "-c", script, LOAD,
                     self.first, BINARY) as process:
            interval, = process.wait().json()
        row, = interval["workloads"]
        self.assertEqual((row["cgroup"], row["busiest"]), (self.first.path, "insider"))
        self.assertEqual((row["culprits"][0]["cgroup"], row["culprits"][0]["busiest"]),
                         (self.second.path, "outsider"))

    def test_a_process_that_does_not_exist(self):
        result = run("-p", 2**31 - 1)
        self.assertEqual((result.returncode, result.stdout), (1, ""))
        self.assertIn("there is no process", result.stderr)


class WithoutACpuGroupTest(unittest.TestCase):
    def setUp(self):
        self.cgroups = Cgroups()
        self.addCleanup(self.cgroups.close)

    def test_a_service_has_the_same_row_with_a_filter_and_without(self):
        service, backup, asleep = (self.cgroups.unit(f"system.slice/{name}.service")
                                   for name in ("db", "backup", "asleep"))
        plant(self.addCleanup, backup, cpus=0, nice=-10)
        plant(self.addCleanup, service, cpus=0)
        with Tracer("--json", "-d", "1m") as everyone, \
                Tracer("--json", "-d", "1m", service.path, asleep.path) as named:
            time.sleep(0.5)
            (whole,), (chosen,) = everyone.stop().json(), named.stop().json()
        for interval in whole, chosen:
            row = workload(interval, service)
            self.assertEqual((row["kind"], row["verdict"], row.get("lower_bound")),
                             ("host", "neighbors", None))
            # At nice -10 the backup runs nine times as long, whatever else is on the CPU.
            self.assertGreater(blame_ns(row, backup), 4 * row["run_ns"])
            self.assertAlmostEqual(row["run_ns"] + row["external_ns"], interval["interval_ns"],
                                   delta=0.04 * interval["interval_ns"])
        self.assertEqual([row["cgroup"] for row in chosen["workloads"]], [service.path])
        self.assertEqual([(one["cgroup"], one["may_have_waited"]) for one in chosen["did_not_run"]],
                         [(asleep.path, False)])

    def test_a_plain_process_by_name_by_id_and_by_the_root_cgroup(self):
        names, loads = [f"{side}{os.getpid()}" for side in ("left", "right")], []
        for name in names:
            loads.append(Load(cgroup=[cpu_hierarchy(), unit_hierarchy()], name=name, cpus=0,
                              nice=-10, seconds=60))
            self.addCleanup(loads[-1].stop, signal.SIGKILL)
            await_condition(lambda: os.getpriority(os.PRIO_PROCESS, loads[-1].pid) == -10,
                            "the load to start")
        for choice in [names[0]], ["-p", loads[0].pid], [names[0], "--cgroup", "/"]:
            with self.subTest(choice):
                self.assertRegex(prose(run(*choice, *BRIEFLY)),
                                 rf"{names[0]} spent \d+% .* behind others, mostly {names[1]}\.")


class StreamTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cgroups = Cgroups(weight=10000)
        cls.addClassCleanup(cgroups.close)
        cls.victim, cls.hog = cgroups.create("victim"), cgroups.create("hog")
        for cgroup in (cls.victim, cls.hog):
            plant(cls.addClassCleanup, cgroup, cpus=0)

    def test_interval_and_count(self):
        intervals = run("--json", "200ms", 3).json()
        self.assertEqual(len(intervals), 3)
        for interval in intervals:
            self.assertEqual((interval["schema_version"], interval["type"]), (1, "interval"))
            self.assertGreater(blame_ns(workload(interval, self.victim), self.hog), 0)
            for row in interval["workloads"]:
                times = [culprit["ns"] for culprit in row["culprits"]]
                self.assertEqual(times, sorted(times, reverse=True))
                self.assertEqual(sum(times), row["external_ns"])

    def test_every_key_is_in_the_manual(self):
        def keys(value):
            if isinstance(value, dict):
                return set(value).union(*map(keys, value.values()))
            return set().union(*map(keys, value)) if isinstance(value, list) else set()

        manual = (Path(__file__).parents[2] / "docs/json.md").read_text()
        printed = keys(run("--json", self.victim.path, "-d", "100ms").json())
        self.assertIn("culprits", printed)
        self.assertEqual({key for key in printed if f"`{key}`" not in manual}, set())

    def test_ctrl_c_prints_what_there_is(self):
        with Tracer(self.victim.path, "-d", "1h") as tracer:
            result = tracer.stop()
        self.assertEqual(result.returncode, 0)
        self.assertIn(f"{self.victim.path} ", prose(result))

    def test_lines_are_flushed_and_a_closed_pipe_ends_it_quietly(self):
        with subprocess.Popen([BINARY, "--json", "100ms", "-d", "30s"], stdout=subprocess.PIPE,
                              stderr=subprocess.PIPE) as process:
            self.assertEqual(json.loads(process.stdout.readline())["type"], "interval")
            process.stdout.close()
            self.assertEqual((process.wait(20), process.stderr.read()), (0, b""))

    def test_output_that_cannot_be_written_is_a_failure(self):
        for redirection in (">/dev/full", ">&-"):
            with Process("sh", "-c", f'exec "$0" -d 50ms {redirection}', BINARY) as process:
                result = process.wait()
            self.assertEqual(result.returncode, 1)
            self.assertIn("cannot write the output", result.stderr)
