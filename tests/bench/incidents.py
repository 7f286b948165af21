#!/usr/bin/env python3
"""incidents.py [SECONDS]: false incidents and caught bursts on a live run, with the defaults.

Twenty steady workloads share two CPUs. After the warm-up they are left alone for SECONDS, and
then a hog lands on one of the CPUs every ten seconds for a third as long.
"""
import contextlib
import random
import signal
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from harness import Cgroups, Load  # noqa: E402
from harness.monitoring import Recorder, span  # noqa: E402

SECONDS = int(sys.argv[1]) if len(sys.argv) > 1 else 300
WORKLOADS = 20
LONGEST_LOAD_SECONDS = 600


def run_delay_ns(pid):
    return sum(int(path.read_text().split()[1])
               for path in Path(f"/proc/{pid}").glob("task/*/schedstat"))


class Steady:
    """Each wants 2% to 4% of its CPU, in pieces of 0.2 to 4 ms that vary at random."""

    def __init__(self, cgroups):
        self.cgroups = [cgroups.create(f"steady-{number}") for number in range(WORKLOADS)]
        self.loads, self.renew_at = [], 0
        self.delays = []  # (when, run_delay by cgroup path), to check incidents against

    def keep_up_for(self, seconds):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            if time.monotonic() > self.renew_at:
                self.renew()
            self.delays.append((time.time(), {cgroup.path: run_delay_ns(load.pid) for cgroup, load
                                              in zip(self.cgroups, self.loads)}))
            time.sleep(0.5)

    def delay_around_ns(self, incident):
        start, end = span(incident)
        before = [delays for when, delays in self.delays if when <= start][-1]
        after = next((delays for when, delays in self.delays if when >= end), self.delays[-1][1])
        return after[incident["cgroup"]] - before[incident["cgroup"]]

    def renew(self):
        self.renew_at = time.monotonic() + LONGEST_LOAD_SECONDS - 60
        old, self.loads = self.loads, []
        for number, cgroup in enumerate(self.cgroups):
            run_us = 200 * (number + 1)
            for load in old[number:number + 1]:
                load.stop(signal.SIGTERM)
            self.loads.append(Load(cgroup=cgroup, cpus=number % 2, run_us=run_us,
                                   sleep_us=run_us * (25, 33, 50)[number % 3], seed=number + 1,
                                   seconds=LONGEST_LOAD_SECONDS))

    def close(self):
        for load in self.loads:
            load.stop(signal.SIGTERM)


def overlaps(incident, burst):
    start, end = span(incident)
    return start < burst["end"] and burst["start"] < end


def main():
    chance, bursts = random.Random(1), []
    with Cgroups(weight=10000) as cgroups, contextlib.closing(Steady(cgroups)) as steady:
        hog = cgroups.create("hog", weight=2000)
        steady.keep_up_for(1)
        with Recorder("--json", "--cgroup", cgroups.top.path, "steady-") as recorder:
            steady.keep_up_for(61 + SECONDS)
            for number in range(max(2, SECONDS // 30)):
                seconds = chance.uniform(1, 3)
                burst = {"cpu": number % 2, "start": time.time()}
                Load(cgroup=hog, cpus=burst["cpu"], seconds=seconds).wait()
                bursts.append({**burst, "end": time.time()})
                steady.keep_up_for(10 - seconds + chance.random())
            incidents = [line for line in recorder.stop().json()
                         if not line["ongoing"] and line["culprits"]]

    hits = [(burst, cgroup) for burst in bursts for cgroup in steady.cgroups[burst["cpu"]::2]]
    caught = [burst for burst, cgroup in hits if any(
        each["cgroup"] == cgroup.path and overlaps(each, burst)
        and each["culprits"][0]["cgroup"] == hog.path for each in incidents)]
    unplanned = [each for each in incidents if not any(
        each["cgroup"] == cgroup.path and overlaps(each, burst) for burst, cgroup in hits)]
    # One whose largest culprit is none of ours is the machine's other work, and may well be true.
    false = [each for each in unplanned
             if (each["culprits"][0]["cgroup"] or "").startswith(cgroups.top.path)]
    print("| steady for | false incidents | behind other programs | bursts | victims "
          "| caught, naming the hog |\n|---|---|---|---|---|---|\n"
          f"| {SECONDS} s | {len(false)} | {len(unplanned) - len(false)} | {len(bursts)} "
          f"| {len(hits)} | {len(caught) / len(hits):.1%} |")
    for each in unplanned:
        print(f"{each['start']} {each['name']} waited {each['external_ns'] / 1e6:.0f} ms, most "
              f"behind {each['culprits'][0]['name']}; its run_delay around then was "
              f"{steady.delay_around_ns(each) / 1e6:.0f} ms")


if __name__ == "__main__":
    main()
