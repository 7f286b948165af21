"""What one scenario left behind: the product's answers, the trace, and the kernel's own counts."""
import json
import re
from datetime import datetime

from harness import tolerance_ns

from . import ftrace, reference
from .mend import mend
from .scene import OTHERS, SLICE

TRIFLE_NS = 1_000_000  # below this, the delays of tracing itself swamp a comparison


class Spoiled(Exception):
    """The run proves nothing either way. The product's answer plays no part in deciding that."""


class Evidence:
    def __init__(self, scene, directory, emulated):
        self.scene, self.directory, self.emulated = scene, directory, emulated
        if not (directory / "wall_ahead_ns").exists():
            raise AssertionError(f"{directory}: the scenario did not finish")
        if re.search(r"^(overrun|dropped events): [1-9]", self.text("buffers"), re.M):
            raise Spoiled("the trace lost events")
        self._accounts = {}
        self.prefix = f"/{self.text('top')}/{scene.name}/"
        self.throttles_by_task = "throttle_cfs_rq_work" in self.text("symbols")
        # From /proc/stat, in hundredths of a second: hard and soft interrupts, and stolen time.
        before, after = ([int(word) for word in line.split()[6:9]]
                         for line in self.text("stat").splitlines())
        self.accounts_interrupts = after[0] > before[0]
        self.taken_ns = (sum(after) - sum(before)) * 10_000_000
        self.reports = {load.name: json.loads(self.text(load.name + ".load") or "null")
                        for load in scene.loads}
        if None in self.reports.values():
            raise Spoiled(f"a load failed: {self.text('stderr').strip()}")
        if "No such process" in self.text("stderr"):
            raise Spoiled("a load had ended before the scenario was through with it")
        self.events = mend(ftrace.read_events(ftrace.read_formats(self.text("formats")),
                                              [path.read_bytes() for path in self._buffers()]))
        self.replay = reference.Replay(self.events, self._hierarchies(), self._party_of_task,
                                       "cpu_load_update_nohz_stop" in self.text("symbols"))
        for path, limit in scene.limits.items():
            reference.mark_throttling(self.replay.spans, self.prefix + path, limit.quota_ns,
                                      self.replay.refills[path], self.throttles_by_task)

    def text(self, name):
        return (self.directory / name).read_text()

    def _buffers(self):
        """By CPU. They were numbered in the shell's order, in which cpu10 comes before cpu2."""
        count = len(list(self.directory.glob("cpu*.raw")))
        order = sorted(range(count), key=str)
        return [self.directory / f"cpu{order.index(cpu)}.raw" for cpu in range(count)]

    def _hierarchies(self):
        ids = {controller: int(line.split(":")[0]) for line in self.text("hierarchies").splitlines()
               for controller in line.split(":")[1].split(",")}
        return ids.get("cpu", 0), ids.get("name=systemd", 0)

    def party(self, cgroup, name):
        if cgroup and cgroup.startswith(self.prefix):
            return self.scene.fold(cgroup.removeprefix(self.prefix))
        return name if name in self.scene.kinds else OTHERS

    def _party_of_task(self, task):
        is_shared = task.cgroup in ("/", self.prefix + SLICE)
        return self.party(task.unit if is_shared else task.cgroup, task.comm.partition("/")[0])

    def intervals(self, tracer):
        return [json.loads(line) for line in self.text(tracer + ".json").splitlines()]

    def window(self, interval):
        """On the trace's clock. The product gives the end to a millisecond."""
        end = datetime.fromisoformat(interval["time"].replace("Z", "+00:00"))
        end_ns = round(end.timestamp() * 1000) * 1_000_000 + 500_000
        end_ns -= int(self.text("wall_ahead_ns"))
        return end_ns - interval["interval_ns"], end_ns

    def _cpu_stat(self, path):
        return dict(line.split()[1:] for line in self.text("cpu.stat").splitlines()
                    if line.split()[0] == path)

    def cpu_stat_ns(self, path):
        stat = self._cpu_stat(path)
        return int(stat.get("throttled_time") or int(stat["throttled_usec"]) * 1000)

    def throttle_agrees(self, measured_ns, path):
        counted_ns, period_ns = self.cpu_stat_ns(path), self.scene.limits[path].period_ns
        above = 0.10 if self.throttles_by_task else 0.03
        return 0.97 * counted_ns - period_ns <= measured_ns <= (1 + above) * counted_ns + period_ns

    def _spinners(self, path):
        return [load for load in self.scene.loads
                if load.spins and reference.is_below(load.party, path)]

    def _misses_a_refill(self, path, limit):
        """The timer stops while its group idles, so only a spinner's refills must be regular."""
        refills = self.replay.refills[path]
        reports = [self.reports[load.name] for load in self._spinners(path)]
        return any(after - before > 1.5 * limit.period_ns
                   and report["start_ns"] < before < report["start_ns"] + report["wall_ns"]
                   for report in reports for before, after in zip(refills, refills[1:]))

    def _check_throttles_closely(self, path, error_ns):
        """What the reference has too little of in T it has too much of in E, which is smaller."""
        cgroup = self.prefix + path
        periods = reference.throttled_periods(self.replay, cgroup, self.replay.refills[path])
        if periods != int(self._cpu_stat(path)["nr_throttled"]):
            raise Spoiled(f"{path} was throttled in {periods} periods by the reference and "
                          f"{self._cpu_stat(path)['nr_throttled']} by cpu.stat")
        cpus = {cpu for cpu, spans in self.replay.spans.items() for span in spans
                if span.runner and reference.is_below(span.runner.cgroup, cgroup)}
        # Otherwise cpu.stat also counts time in which no task waited, or starts late.
        if len(cpus) > max(1, len(self._spinners(path))) or self.throttles_by_task:
            return
        error_ns //= max(1, len(cpus))
        for party, account in reference.accounts(self.replay, 0, self.events[-1].time_ns).items():
            allowed_ns = tolerance_ns(account.external_ns, len(account.waits), self.emulated)
            if party not in self.scene.labels or not reference.is_below(party, path):
                continue
            # A lone thread's run_delay less cpu.stat is its E. In that difference, the drift of the
            # trace's clock from the scheduler's cancels out.
            off_ns = error_ns + self.reference_shortfall_ns(party)
            # A group on an idle CPU may be released only once that has woken, and that is no E.
            off_ns = max(off_ns, min(0, off_ns + account.idle_wake_ns))
            if account.external_ns > abs(off_ns) > max(allowed_ns, TRIFLE_NS):
                raise Spoiled(f"by the cpu.stat of {path}, the reference's E of {party} is "
                              f"{off_ns} ns off")

    def waited_ns(self, load):
        """By the reference, in the time for which the load read its own run_delay."""
        report = self.reports[load.name]
        ends = {thread["tid"]: thread["end_ns"] for thread in report["threads"]}
        return sum(wait.end_ns - wait.start_ns for wait in self.replay.waits
                   if report["start_ns"] < wait.end_ns <= ends.get(wait.tid, 0))

    def timed_ns(self, load):
        """Until its threads read their counters. Its `wall_ns` may hold one more stall."""
        report = self.reports[load.name]
        return max(thread["end_ns"] for thread in report["threads"]) - report["start_ns"]

    def account_while_timed(self, load):
        """The reference's, for the load's party, between the load's own two clock readings."""
        start_ns = self.reports[load.name]["start_ns"]
        window = start_ns, start_ns + self.timed_ns(load)
        if load.name not in self._accounts:
            self._accounts[load.name] = reference.accounts(self.replay, *window)[load.party]
        return self._accounts[load.name]

    def taken_from_ns(self, party):
        """By interrupts and the hypervisor: the time on a CPU that a lone load's clock left out."""
        loads = [load for load in self.scene.loads if load.party == party]
        if len(loads) != 1 or loads[0].early or loads[0].forks:
            return 0
        load, = loads
        return max(0, self.account_while_timed(load).run_ns - self.reports[load.name]["run_ns"])

    def lone_thread(self, party):
        """The party's load, if all of the party is one thread."""
        loads = [load for load in self.scene.loads if load.party == party]
        is_lone = len(loads) == 1 and len(self.reports[loads[0].name]["threads"]) == 1
        return loads[0] if is_lone else None

    def reference_shortfall_ns(self, party):
        """How much more the kernel counted, for a party that is one thread; otherwise 0."""
        load = self.lone_thread(party)
        if load is None:
            return 0
        report = self.reports[load.name]
        shortfall_ns = report["run_delay_ns"] - self.waited_ns(load)
        if load.early or not report["prelude_delay_ns"]:
            return shortfall_ns
        # It is in its cgroup, and may wait there, before it starts to time itself.
        return shortfall_ns + report["prelude_delay_ns"] - sum(
            wait.end_ns - wait.start_ns for wait in self.replay.waits
            if wait.tid == report["pid"]
            and report["placed_ns"] < wait.end_ns <= report["start_ns"])

    def reference_excess_ns(self, party):
        """How much more the reference counted than the kernel, while the loads timed themselves."""
        return max(0, sum(self.waited_ns(load) - self.reports[load.name]["run_delay_ns"]
                          for load in self.scene.loads if load.party == party))

    def has_own_truth(self, party):
        """Whether run_delay alone gives the party's E: it is one thread that no limit stops."""
        return (self.lone_thread(party) is not None and party not in self.scene.realtime
                and not self.scene.limits and not any(load.early for load in self.scene.loads))

    def check_reference(self):
        """Against run_delay and cpu.stat. Returns (reference's, kernel's) pairs for each."""
        delays, throttles = [], []
        for load in self.scene.loads:
            report, waited_ns = self.reports[load.name], self.waited_ns(load)
            delays.append((waited_ns, report["run_delay_ns"]))
            allowed_ns = tolerance_ns(report["run_delay_ns"], report["timeslices"], self.emulated)
            if (load.party in self.scene.labels and not self.has_own_truth(load.party)
                    and abs(waited_ns - report["run_delay_ns"]) > max(allowed_ns, TRIFLE_NS)):
                raise Spoiled(f"{load.party} waited {waited_ns} ns by the reference and "
                              f"{report['run_delay_ns']} by run_delay, in {report['timeslices']}")
        for path, limit in self.scene.limits.items():
            if self._misses_a_refill(path, limit):
                raise Spoiled(f"the trace lacks a refill of {path}")
            throttled_ns = reference.throttled_ns(self.replay, self.prefix + path)
            throttles.append((throttled_ns, self.cpu_stat_ns(path)))
            if not self.throttle_agrees(throttled_ns, path):
                raise Spoiled(f"{path} was throttled {throttled_ns} ns by the reference and "
                              f"{self.cpu_stat_ns(path)} by cpu.stat")
            self._check_throttles_closely(path, throttled_ns - self.cpu_stat_ns(path))
        return delays, throttles
