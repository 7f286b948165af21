"""Answers from less than everything: a sample of the batches, and a log that overflows."""
import math
import statistics
import sys
import unittest

from harness import FULL, on_each_kernel, selected, tolerance_ns, workload

from . import reference
from .evidence import Spoiled
from .scenarios import build
from .score import TERMS, Judge, Score
from .trials import trial

KEPT = 0.1
SIGMAS = 4.5
EXACT_WAIT_NS = 25_000_000


def sampled(s):
    """A real-time neighbour, so that every kernel switches often enough to fill many batches."""
    s.load("victim", cpus=0, threads=2, early=True)
    s.load("neighbor", cpus=0, fifo=10, run_us=60, sleep_us=160, seed=s.jitter(), early=True)
    s.arguments += ["--sample", str(KEPT)]
    s.every(0.4)
    s.copies = 3
    s.meanwhile.append("sleep 2.4")  # a longer trace would not fit its buffer


def estimates(evidence, objects):
    """For each object and sampled term: the estimate and the true value in each interval."""
    pairs = {(name, term): [] for name in objects for term in "RIE"}
    for tracer, name in evidence.scene.tracers(objects).items():
        for interval in evidence.intervals(tracer)[1:-1]:
            truth = reference.accounts(evidence.replay, *evidence.window(interval))["victim"]
            row = workload(interval, evidence.prefix + "victim")
            for term in "RIE":
                pairs[name, term].append((row[TERMS[term]], getattr(truth, TERMS[term])))
    return pairs


def stalls_among_switches(s):
    """Most batches can be skipped, but not those of a throttle or of a long wait."""
    s.load("switches", cpus=0, weight=1000, ping_pong=True, run_us=40, seconds=1.6)
    s.load("limited", cpus=0, weight=2000, quota_ms=20, delay=0.2, seconds=0.4)
    s.load("starved", cpus=0, weight=30, delay=0.9, seconds=0.3)
    s.process("plain", cpus=0, delay=0.9, seconds=0.3)
    s.weight = 2000
    s.arguments += ["--sample", str(KEPT)]


def stalls(evidence, objects):
    """For each object and stalled party: its row, and the reference's account."""
    evidence.check_reference()
    outcome = {}
    for tracer, name in evidence.scene.tracers(objects).items():
        interval, = evidence.intervals(tracer)
        judge = Judge(evidence, evidence.window(interval), Score())
        rows = {judge.party_of(row): row for row in interval["workloads"]}
        for party in "limited", "starved", "plain":
            if judge.truth[party].longest_wait_ns < 1.2 * EXACT_WAIT_NS:
                raise Spoiled(f"{party} never waited long")
            outcome[name, party] = rows[party], judge.truth[party]
    return outcome


def overflowing(s):
    """The tracers are stopped while a storm of switches and forks overruns their smallest log."""
    s.load("victim", cpus=0, early=True)
    s.load("hog", cpus=0, weight=200, early=True)
    s.load("bystander", cpus=1, run_us=2000, sleep_us=2000, early=True)
    s.load("switches", cpus=0, weight=2000, ping_pong=True, run_us=30, delay=0.1, seconds=0.6)
    s.load("forks", cpus=1, fork_storm=True, run_us=50, delay=0.1, seconds=0.6)
    s.arguments += ["--buffer", "32"]
    s.every(0.5)
    s.meanwhile += ["kill -STOP $tracers", "sleep 0.9", "kill -CONT $tracers", "sleep 1.3"]
    s.expect("victim", "neighbors", "hog")


def around_the_loss(evidence, objects):
    """For each object: the intervals that report a loss, and the score of the one after them."""
    evidence.check_reference()
    outcome = {}
    for tracer, name in evidence.scene.tracers(objects).items():
        intervals, score = evidence.intervals(tracer), Score()
        lossy = [interval for interval in intervals if interval["health"]["lost_records"]]
        if lossy:
            following = intervals[intervals.index(lossy[-1]) + 1]
            Judge(evidence, evidence.window(following), score).product(following)
        for interval in lossy:
            judge = Judge(evidence, evidence.window(interval), score)
            for row in interval["workloads"]:
                judge.sanity(row)
                party = judge.party_of(row)
                if party in ("victim", "hog", "bystander"):
                    judge.accusations(party, judge.account_of(row))
        outcome[name] = lossy, score
    return outcome


class Degraded:
    kernel = None

    def outcome(self, plant, judge):
        place = self.kernel.name if self.kernel else "host"
        outcome, = trial(place, self.kernel, [build(plant, seed=1)], judge=judge).values()
        if isinstance(outcome, Spoiled):
            self.skipTest(f"the machine was too busy to plant it: {outcome}")
        return outcome.items()

    def test_sampling_is_unbiased(self):
        """The reference cannot know where batches end, so the errors give their own variance."""
        for (name, term), pairs in self.outcome(sampled, estimates):
            with self.subTest(object=name, term=term):
                self.assertGreater(len(pairs), 11)
                estimate_ns, true_ns = map(sum, zip(*pairs))
                error_ns = statistics.stdev(a - b for a, b in pairs) * math.sqrt(len(pairs))
                if FULL:
                    print(f"{name} {term}: {len(pairs)} intervals, "
                          f"bias {estimate_ns / true_ns - 1:+.1%} "
                          f"(standard error {error_ns / true_ns:.1%})", file=sys.stderr)
                self.assertLess(error_ns, 0.15 * true_ns, "so noisy that any bias would pass")
                # So many timeslices leave even an unsampled E 2% below the reference.
                self.assertAlmostEqual(estimate_ns, true_ns, delta=SIGMAS * error_ns
                                       + tolerance_ns(true_ns, 0, emulated=bool(self.kernel)))

    def test_sampling_spares_throttles_and_long_waits(self):
        for (name, party), (row, truth) in self.outcome(stalls_among_switches, stalls):
            with self.subTest(object=name, party=party):
                self.assertAlmostEqual(row["longest_wait_ns"], truth.longest_wait_ns,
                                       delta=0.05 * truth.longest_wait_ns)
                self.assertAlmostEqual(row["throttled_ns"], truth.throttled_ns,
                                       delta=0.03 * truth.throttled_ns)
                long_ns = sum(ns for ns in truth.waits if ns >= EXACT_WAIT_NS)
                self.assertGreater(row["external_ns"] + row["throttled_ns"], 0.97 * long_ns)

    def test_a_loss_is_reported_and_the_next_interval_is_right(self):
        for name, (lossy, score) in self.outcome(overflowing, around_the_loss):
            with self.subTest(object=name):
                self.assertTrue(lossy, "no loss was reported")
                worst = max(lossy, key=lambda interval: interval["health"]["lost_records"])
                self.assertNotIn("healthy", {row["verdict"] for row in worst["workloads"]})
                self.assertEqual(score.faults, [])
                self.assertEqual(score.counts["right verdicts"], 1)


@unittest.skipUnless(selected("host"), "ONLY_KERNELS leaves this machine out")
class Host(Degraded, unittest.TestCase):
    pass


if FULL:
    @on_each_kernel
    class Guest(Degraded):
        pass
