"""Runs each load under each setting, and predicts every setting from the capture of every other."""
import contextlib
import itertools
import time
from dataclasses import dataclass

from harness import Cgroups, Load, run

SPINNER = {}
VICTIMS = {
    "spinner": SPINNER,
    "closed, 5 ms of 15": {"run_us": 5000, "sleep_us": 10_000, "seed": 1},
    "closed, 1 ms of 4": {"run_us": 1000, "sleep_us": 3000, "seed": 2},
    "closed, 30 ms of 170": {"run_us": 30_000, "sleep_us": 140_000},
    "closed, 4 threads": {"run_us": 3000, "sleep_us": 30_000, "threads": 4, "seed": 3},
    "open, 5 ms in 25": {"run_us": 5000, "period_us": 25_000, "seed": 4},
    "open, 30 ms in 230": {"run_us": 30_000, "period_us": 230_000},
}
HOGS = {"a spinner": SPINNER, "a sleeper": {"run_us": 10_000, "sleep_us": 15_000, "seed": 5}}


@dataclass(frozen=True)
class Setting:
    """`what_if` leads to it from any other of its series."""
    victim: str
    what_if: str
    hogs: tuple = ()

    @property
    def file(self):
        return "".join(filter(str.isalnum, repr(self)))

    def plant(self, stack, cgroups, cpu):
        kind, value = self.what_if.split("=")
        victim = cgroups.create(f"{cpu}/victim", weight=int(value) if kind == "weight" else None,
                                quota_us=int(float(value) * 1e5) if kind == "limit" else None)
        groups = [(victim, VICTIMS[self.victim])]
        groups += [(cgroups.create(f"{cpu}/{hog.split()[1]}"), HOGS[hog]) for hog in self.hogs
                   if hog.split()[1] != value]
        for cgroup, options in groups:
            stack.enter_context(Load(cgroup=cgroup, cpus=cpu, seconds=30, **options))


def series():
    """Lists of settings, and the pairs of them that are a prediction."""
    for victim in VICTIMS:
        limits = [Setting(victim, f"limit={cpus}") for cpus in (0.15, 0.25, 0.4, 0.8)]
        yield limits, itertools.permutations(limits, 2)
        for hog in HOGS:
            weights = [Setting(victim, f"weight={each}", (hog,)) for each in (30, 100, 400, 2000)]
            yield weights, itertools.permutations(weights, 2)
        both, *fewer = [Setting(victim, f"without={name}", tuple(HOGS))
                        for name in ("nobody", "spinner", "sleeper")]
        yield [both, *fewer], [(both, each) for each in fewer]


def measure(settings, directory, watch="2s"):
    """Two at a time, each on a CPU of its own."""
    for pair in zip(settings[::2], settings[1::2] + [None]):
        with Cgroups() as cgroups, contextlib.ExitStack() as stack:
            for cpu, setting in enumerate(filter(None, pair)):
                setting.plant(stack, cgroups, cpu)
            time.sleep(0.2)
            result = run("--record", directory / f"{pair[0].file}.0", "-d", watch)
            assert result.returncode == 0, result
            if pair[1]:
                (directory / f"{pair[1].file}.1").symlink_to(f"{pair[0].file}.0")


def _row(setting, directory, *more):
    capture, = directory.glob(f"{setting.file}.[01]")
    interval, = run("--replay", capture, "--json", f"/{capture.suffix[1]}/victim", *more).json()
    return interval["workloads"][0]


def lost_share(row):
    waited_ns = row["internal_ns"] + row["external_ns"] + row["throttled_ns"]
    lost_ns = waited_ns - row["handoff_ns"] - row["internal_handoff_ns"]
    return lost_ns / (waited_ns + row["run_ns"])


class Prediction:
    def __init__(self, before, after, directory):
        kind, value = after.what_if.split("=")
        if kind == "weight":  # in the unit of this host's files
            value = round(int(value) * _row(before, directory)["weight"] / int(before.what_if[7:]))
        row = _row(before, directory, "--what-if", f"{kind}={value}")
        self.before, self.after = before, after
        self.was, self.truth = lost_share(row), lost_share(_row(after, directory))
        self.share, self.low, self.high = (row["what_if"][key]
                                           for key in ("lost_share", "low", "high"))
        self.is_near = abs(self.share - self.truth) <= max(0.05, abs(self.truth - self.was) / 5)
        self.is_held = self.low <= self.truth <= self.high and self.high - self.low <= 0.20001

    def __str__(self):
        return (f"{self.before.victim} {' '.join(self.before.hogs)}: {self.before.what_if} -> "
                f"{self.after.what_if}: {self.was:.0%} -> {self.truth:.0%}, predicted "
                f"{self.share:.0%} ({self.low:.0%} to {self.high:.0%})")
