"""Judges an answer by the scenario's labels and by the reference."""
import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace

from harness import tolerance_ns

from . import reference
from .evidence import TRIFLE_NS, Spoiled
from .scene import BY_REFERENCE, OTHERS

TERMS = {"R": "run_ns", "I": "internal_ns", "E": "external_ns", "T": "throttled_ns"}
UNTRACED = ("unknown", "irq")  # kinds of culprit that are no task; the hypervisor is an `irq`
PAPER = "end-of-slice rule"
WINDOW_ERROR_NS = 1_000_000  # where a load runs across the edge of an interval
STAT_ERROR_NS = 40_000_000  # three rounded figures, and a tick
TICK_NS = 4_000_000  # a run's end is dated up to this much earlier by the scheduler than by a trace


@dataclass
class Score:
    counts: Counter = field(default_factory=Counter)
    errors: dict = field(default_factory=lambda: defaultdict(list))  # (measured, true) by term
    faults: list = field(default_factory=list)

    def tally(self, what, right, fault):
        self.counts[what] += 1
        self.counts["right " + what] += bool(right)
        self.require(right, fault)

    def require(self, right, fault):
        if not right:
            self.faults.append(fault)

    def add(self, other):
        self.counts += other.counts
        self.faults += other.faults
        for term, pairs in other.errors.items():
            self.errors[term] += pairs


def ms(ns):
    return f"{ns / 1e6:.2f} ms"


def verdicts(scene, account, duration_ns, taken_ns=0, margin=1.0):
    """The documented rule, written again. With a margin, each verdict that is as close as that.

    `taken_ns` is what interrupts and the hypervisor took while the workload ran.
    """
    kernel_ns = sum(ns for party, ns in account.culprits.items()
                    if scene.kinds.get(party) == "kernel")
    terms = {"throttled": account.throttled_ns, "self": account.internal_ns,
             "host": kernel_ns + taken_ns, "neighbors": account.external_ns - kernel_ns}
    lost_ns = sum(terms.values())
    share = lost_ns / (account.run_ns + lost_ns - taken_ns or 1)
    harm = max(min(share / 0.05, lost_ns / duration_ns / 0.01),
               min(account.longest_wait_ns, lost_ns) / 50e6)
    largest = [name for name, ns in terms.items() if ns * margin >= max(terms.values())]
    return (["healthy"] if harm < margin else []) + (largest if harm * margin >= 1 else [])


def demand_ns(account):
    return sum(getattr(account, key) for key in TERMS.values())


def top_culprit(account):
    return max(+account.culprits, key=account.culprits.get, default=None)


class Judge:
    """Of one interval."""

    def __init__(self, evidence, window, score):
        self.evidence, self.scene, self.score = evidence, evidence.scene, score
        self.window, self.duration_ns = window, window[1] - window[0]
        self.truth = reference.accounts(evidence.replay, *window)
        self.crosses_edges = any(load.early for load in self.scene.loads)

    def verdicts(self, party, account, margin=1.0):
        return verdicts(self.scene, account, self.duration_ns, self.evidence.taken_from_ns(party),
                        margin)

    def labels(self):
        """Each party's label and the verdicts that are right, once the trace bears them out."""
        for party, label in self.scene.labels.items():
            truth = self.truth[party]
            near = self.verdicts(party, truth, margin=1.15)
            if label.limiter and not self.evidence.cpu_stat_ns(label.limiter):
                raise Spoiled(f"{label.limiter} was never throttled")
            if label.reason == "irq" and not self.evidence.accounts_interrupts:
                label = replace(label, verdict="unknown", reason="unaccounted", check=lambda row: (
                    row["interrupted_ns"] is not None and "interrupt time is not null"))
            if label.verdict == "unknown":
                near = ["unknown" if verdict == "healthy" else verdict for verdict in near]
            # No neighbour is guilty, but an emulator's ticks or a real hypervisor may take 5%.
            if label.verdict in ("healthy", "unknown") and near[-1:] == ["host"]:
                label = replace(label, verdict=BY_REFERENCE, reason=None)
            if label.verdict == BY_REFERENCE:
                yield party, label, near
                continue
            if near != [label.verdict]:
                raise Spoiled(f"{party} was to be {label.verdict}, but the trace shows {near}")
            if label.culprit and any(ns * 1.15 > truth.culprits[label.culprit]
                                     for other, ns in truth.culprits.items()
                                     if other != label.culprit):
                raise Spoiled(f"{label.culprit} did not stand out: {dict(truth.culprits)}")
            yield party, label, [label.verdict]

    def tolerance_ns(self, party, true_ns):
        return (tolerance_ns(true_ns, len(self.truth[party].waits), self.evidence.emulated)
                + WINDOW_ERROR_NS * self.crosses_edges)

    def answer(self, party, label, right_verdicts, verdict, account):
        score = self.score
        score.tally("verdicts", verdict in right_verdicts,
                    f"{party}: the verdict is {verdict}, not {' or '.join(right_verdicts)}")
        if label.culprit:
            score.tally("culprits", top_culprit(account) == label.culprit,
                        f"{party}: the top culprit is {top_culprit(account)}, not {label.culprit}")
        self.accusations(party, account,
                         wrong_verdict=verdict == "neighbors" and verdict not in right_verdicts)
        self.terms(party, account)

    def accusations(self, party, account, wrong_verdict=False):
        truth = self.truth[party]
        accused = ["its neighbours"] * wrong_verdict + [
            f"{culprit} of {ms(ns)} for {ms(truth.culprits[culprit])}"
            for culprit, ns in account.culprits.items() if culprit not in UNTRACED
            and ns - truth.culprits[culprit] > max(self.tolerance_ns(party, truth.external_ns),
                                                   TRIFLE_NS)]
        self.score.counts["false accusations"] += bool(accused)
        self.score.require(not accused, f"{party}: falsely accuses {', '.join(accused)}")

    def terms(self, party, account):
        truth = self.truth[party]
        period_ns = max((limit.period_ns for limit in self.scene.limits.values()), default=0)
        for term, key in TERMS.items():
            measured_ns, true_ns = getattr(account, key), getattr(truth, key)
            self.score.errors[term].append((measured_ns, true_ns))
            allowed_ns = self.tolerance_ns(party, true_ns)
            errors_ns = [measured_ns - true_ns]
            if term == "T":
                allowed_ns = 0.03 * true_ns + min(period_ns, self.duration_ns / 10)
            elif term == "R":
                allowed_ns += TICK_NS
            elif term == "E" and not self.scene.limits and not self.crosses_edges:
                # Where the reference and run_delay differ, the kernel may be the one that is right.
                errors_ns.append(errors_ns[0] - self.evidence.reference_shortfall_ns(party))
            right = min(map(abs, errors_ns)) <= allowed_ns or max(measured_ns, true_ns) < TRIFLE_NS
            fault = (f"{party}: {term} is {ms(measured_ns)}, not {ms(true_ns)} "
                     f"+- {ms(allowed_ns)} ({len(truth.waits)} timeslices)")
            self.score.tally(term, right, fault)

    def paper(self):
        accounts = reference.accounts(self.evidence.replay, *self.window, end_of_slice=True)
        for party, label, right_verdicts in self.labels():
            verdict = self.verdicts(party, accounts[party])[0]
            self.answer(party, label, right_verdicts, verdict, accounts[party])

    def party_of(self, named):
        if named["kind"] in UNTRACED:
            return named["kind"]
        return self.evidence.party(named["cgroup"], named["name"])

    def account_of(self, row):
        account = reference.Account(row["run_ns"], row["internal_ns"] or 0,
                                    row["throttled_ns"] or 0)
        for culprit in row["culprits"]:
            account.culprits[self.party_of(culprit)] += culprit["ns"]
        # The trace gives interrupts and stolen time to the task that they hit. Where that was the
        # workload's own, the product has moved them from I to E.
        missing_ns = self.truth[self.party_of(row)].internal_ns - account.internal_ns
        moved_ns = min(account.culprits["irq"], max(missing_ns, 0))
        account.internal_ns += moved_ns
        account.culprits["irq"] -= moved_ns
        return account

    def product(self, interval):
        require = self.score.require
        require(not interval["health"]["lost_records"], "records were lost")
        rows = defaultdict(list)
        for row in interval["workloads"]:
            rows[self.party_of(row)].append(row)
            self.sanity(row)
        for party, label, right_verdicts in self.labels():
            if len(rows[party]) != 1:
                self.score.tally("verdicts", False, f"{party}: {len(rows[party])} rows")
                continue
            row, = rows[party]
            self.answer(party, label, right_verdicts, row["verdict"], self.account_of(row))
            self.details(party, label, row)
            self.kernel_counts(party, row)
        for party in rows.keys() - self.scene.labels.keys() - {OTHERS, *UNTRACED}:
            self.bystander(party, rows[party])

    def sanity(self, row):
        require, party = self.score.require, self.party_of(row)
        require(sum(culprit["ns"] for culprit in row["culprits"]) == (row["external_ns"] or 0),
                f"{party}: the culprits do not add up to external_ns")
        taken_ns = sum(culprit["ns"] for culprit in row["culprits"] if culprit["kind"] == "irq")
        require(taken_ns <= 1.05 * self.evidence.taken_ns + STAT_ERROR_NS,
                f"{party}: interrupts and the hypervisor took {ms(taken_ns)}, but /proc/stat says "
                f"{ms(self.evidence.taken_ns)}")
        if party not in (OTHERS, *UNTRACED):
            traced_ns = self.window[1] - self.evidence.events[0].time_ns
            require((row["longest_wait_ns"] or 0) <= traced_ns, f"{party}: a wait is older than it")

    def bystander(self, party, rows):
        """A workload with no label must not accuse its neighbours of what the trace denies."""
        if len(rows) == 1 and rows[0]["verdict"] == "neighbors":
            truth = self.truth[party]  # the trace does not tell hand-offs from other waits
            near = self.verdicts(party, replace(truth, internal_ns=max(
                0, truth.internal_ns - rows[0]["internal_handoff_ns"])), margin=1.5)
            self.score.counts["false accusations"] += "neighbors" not in near
            self.score.require("neighbors" in near, f"{party}: falsely accuses its neighbours")

    def details(self, party, label, row):
        def require(right, fault):
            self.score.require(right, f"{party}: {fault}")

        # Whether another CPU idles is up to the rest of the machine, unless it is a guest.
        if label.reason and (label.reason != "pinned" or self.evidence.emulated):
            require(row.get("reason") == label.reason, f"the reason is {row.get('reason')}")
        if label.limiter:
            require(row["throttled_by"] == self.evidence.prefix + label.limiter,
                    f"throttled by {row['throttled_by']}")
        if label.spender:
            spenders = [self.party_of(spender) for spender in row.get("limit_spent_by", [])]
            require(spenders[:1] == [label.spender], f"the limit was spent by {spenders}")
        if label.culprit and row["culprits"]:
            top = row["culprits"][0]
            require(top["kind"] == self.scene.kinds.get(label.culprit, "workload"),
                    f"the culprit's kind is {top['kind']}")
            require(top.get("realtime", False) == (label.culprit in self.scene.realtime),
                    "the culprit's real-time mark is wrong")
        if label.check and (row["culprits"] or not label.culprit):
            require(not label.check(row), label.check(row))
        if label.reason == "irq":
            true_ns = self.evidence.taken_from_ns(party)
            require(abs((row["interrupted_ns"] or 0) - true_ns) <= 0.1 * true_ns,
                    f"interrupts took {row['interrupted_ns']} ns, not {true_ns}")
        if label.tail:
            self.tail(party, row)

    def tail(self, party, row):
        truth = self.truth[party]
        waits = sorted(truth.waits)
        # A wait that ends with no tracepoint can be timed only if it is all of its group's.
        is_alone = (self.evidence.lone_thread(party)
                    and party not in self.scene.kinds.keys() | self.scene.realtime)
        if not is_alone and truth.mended_waits > 0.02 * len(waits):
            raise Spoiled(f"the kernel hid the end of {truth.mended_waits} waits of {party}")

        def near(key, low, high, share):
            slack = 2 if key == "waits" else 500_000 if self.evidence.emulated else 100_000
            self.score.require(
                row[key] is not None
                and low * (1 - share) - slack <= row[key] <= high * (1 + share) + slack,
                f"{party}: {key} is {row[key]}, not {low}" + (f" to {high}" if high > low else ""))

        near("waits", len(waits), len(waits), 0.02)
        for percent in 50, 99:
            # A histogram's bucket is 13% wide, and the counts may differ by two.
            rank = math.ceil(len(waits) * percent / 100) - 1
            near(f"wait_p{percent}_ns", waits[max(rank - 2, 0)], waits[rank:rank + 3][-1], 0.14)
        # A wait that a mended switch ends may hold stolen time, which run_delay then lacks.
        corrected_ns = max(truth.longest_wait_ns - self.evidence.reference_excess_ns(party),
                           truth.longest_unmended_ns)
        near("longest_wait_ns", corrected_ns, truth.longest_wait_ns, 0.05)
        near("longest_stall_ns", truth.longest_stall_ns, truth.longest_stall_ns, 0.10)

    def kernel_counts(self, party, row):
        """For a workload that is always runnable: T against cpu.stat, and the sum against time."""
        loads = [load for load in self.scene.loads if load.party == party]
        if len(loads) != 1 or not loads[0].spins or self.scene.meanwhile and not loads[0].early:
            return
        load, = loads
        for path in self.scene.limits if not load.early else ():
            if [other.party for other in self.scene.loads
                    if reference.is_below(other.party, path)] == [party]:
                counted_ns = self.evidence.cpu_stat_ns(path)
                self.score.errors["cpu.stat"].append((row["throttled_ns"], counted_ns))
                self.score.require(self.evidence.throttle_agrees(row["throttled_ns"], path),
                                   f"{party}: T is {ms(row['throttled_ns'])}, and cpu.stat says "
                                   f"{ms(counted_ns)}")
        if load.threads == 1:
            sum_ns = sum(row[key] or 0 for key in TERMS.values())
            # Its own clock misses what it ran and waited on its way in and out.
            wall_ns = self.duration_ns if load.early else (
                self.evidence.timed_ns(load)
                + demand_ns(self.truth[party]) - demand_ns(self.evidence.account_while_timed(load)))
            self.score.errors["sum"].append((sum_ns, wall_ns))
            self.score.require(abs(sum_ns - wall_ns) <= 0.04 * wall_ns,
                               f"{party}: the terms add up to {ms(sum_ns)} in {ms(wall_ns)}")


def judge(evidence, objects):
    """A Score for each object, for the paper's rule and for the reference. May raise Spoiled."""
    scores = defaultdict(Score)
    delays, throttles = evidence.check_reference()
    scores["reference"].errors.update({"run_delay": delays, "cpu.stat": throttles})
    scores["reference"].errors["switch delay"] = evidence.replay.switch_delays
    for tracer, name in evidence.scene.tracers(objects).items():
        intervals = evidence.intervals(tracer)
        if evidence.scene.has_intervals:
            intervals = intervals[:-1]  # the signal cut the last one short
        scores[name].require(intervals, f"no answer: see {evidence.directory / tracer}.stderr")
        for interval in intervals:
            Judge(evidence, evidence.window(interval), scores[name]).product(interval)
            if name == objects[0]:
                Judge(evidence, evidence.window(interval), scores[PAPER]).paper()
    if evidence.text("stderr"):
        scores[objects[0]].faults.append(evidence.text("stderr").splitlines()[-1])
    return scores
