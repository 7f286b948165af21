#!/usr/bin/env python3
"""stalls.py [COUNT]: how many planted stalls `record` makes incidents of, with the defaults.

Each CPU has a service and a light neighbour. About every four seconds each service is stalled for
100 to 300 ms: by a real-time neighbour, by a real-time thread of its own, or by a limit.
"""
import collections
import contextlib
import random
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from harness import Cgroups, Load, run  # noqa: E402
from harness.monitoring import Recorder, span  # noqa: E402

COUNT = int(sys.argv[1]) if len(sys.argv) > 1 else 100
CAUSES = ("neighbors", "self", "throttled")


def plant(cgroups, cpu, service, hog):
    chance, stalls = random.Random(cpu), []
    for number in range(COUNT // 2):
        time.sleep(chance.uniform(3, 4))
        cause, us = CAUSES[(number + cpu) % 3], chance.randrange(103_000, 300_000)
        start = time.time()
        if cause == "throttled":
            # Wherever the period ends, one of its two parts is long enough.
            cgroups.limit(service, 1000, 2 * us)
            time.sleep(2 * us / 1e6)
            cgroups.limit(service, None)
        else:
            Load(cgroup=hog if cause == "neighbors" else service, cpus=cpu, fifo=10, run_us=us,
                 period_us=1_000_000, count=1).report()
        stalls.append({"cgroup": service.path, "cause": cause, "start": start, "end": time.time()})
    return stalls


def is_of(incident, stall):
    start, end = span(incident)
    return (incident["cgroup"] == stall["cgroup"] and start < stall["end"] and stall["start"] < end
            and incident["cause"] == stall["cause"])


def main():
    with Cgroups() as cgroups, tempfile.TemporaryDirectory() as folder, \
            contextlib.ExitStack() as loads, ThreadPoolExecutor() as pool:
        services = [cgroups.create(f"service-{cpu}") for cpu in (0, 1)]
        hogs = [cgroups.create(f"hog-{cpu}") for cpu in (0, 1)]
        cgroups.share_realtime(*services, *hogs)
        for cpu, service in enumerate(services):
            for cgroup, run_us in ((service, 500), (cgroups.create(f"light-{cpu}"), 100)):
                loads.enter_context(Load(cgroup=cgroup, cpus=cpu, run_us=run_us, sleep_us=1500,
                                         seed=cpu + 1, seconds=600))
        with Recorder("--dir", folder, "--json", "service-") as recorder:
            stalls = sum(pool.map(plant, [cgroups] * 2, (0, 1), services, hogs), [])
            time.sleep(4)
            incidents = [line for line in recorder.stop().json() if not line["ongoing"]]
        captured = run("report", folder, "--stalls", "--json").json()

    print("| cause | planted | incidents with that cause |\n|---|---|---|")
    caught = [stall for stall in stalls if any(is_of(each, stall) for each in incidents)]
    for cause, count in collections.Counter(stall["cause"] for stall in stalls).items():
        print(f"| {cause} | {count} | {sum(stall['cause'] == cause for stall in caught)} |")
    agree = [each for each in captured if each["incident"]["cause"] == max(
        each["phases"], key=lambda phase: phase["end_ns"] - phase["start_ns"])["cause"]
        and abs(each["stall_ns"] - each["incident"]["longest_wait_ns"]) < 5e6]
    print(f"\n{len(incidents)} incidents. {len(captured)} have a capture, and {len(agree)} of "
          "those show a stall of the incident's length and cause.")
    for each in incidents:
        if not any(is_of(each, stall) for stall in stalls):
            print("not planted:", *(each[key] for key in (
                "start", "name", "cause", "rule", "lost_ns", "longest_wait_ns")))


if __name__ == "__main__":
    main()
