#!/usr/bin/env python3
"""What `why` costs the threads that it does not follow, beside runqslower. See docs/cost.md."""
import argparse
import contextlib
import functools
import os
import platform
import sys
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from bench import cost  # noqa: E402
from bench.loads import LOADS, OTHER_CPUS  # noqa: E402
from bench.measure import print_table, spread  # noqa: E402
from bench.tracers import TRACERS, attached  # noqa: E402
from harness import BINARY, Cgroups, Load  # noqa: E402

RUNQSLOWER = "/usr/sbin/runqslower"


@contextlib.contextmanager
def tracer(command, place):
    with attached(place(*command)) as process:
        yield process.pid


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=cost.positive(int), default=6)
    parser.add_argument("--seconds", type=cost.positive(float), default=0.15)
    options = parser.parse_args()
    if os.geteuid() != 0:
        sys.exit("tracing needs root; run with sudo")
    os.sched_setaffinity(0, OTHER_CPUS)
    with Cgroups() as cgroups:
        home, followed = cgroups.create("tracer"), cgroups.create("followed")
        with Load(cgroup=followed, run_us=10, sleep_us=10_000, seconds=600) as subject:
            why = [BINARY, "why", "--summary"]
            commands = {
                "runqslower": [RUNQSLOWER],
                "runqslower -p": [RUNQSLOWER, "-p", subject.pid],
                "why -p": [*why, "-p", subject.pid],
                "why NAME": [*why, followed.path],
                "why -p --object 4.18": [*why, "-p", subject.pid, "--object", "4.18"],
            }
            TRACERS.update({name: functools.partial(tracer, command)
                            for name, command in commands.items()})
            results, untraced = cost.run_load(LOADS["pipe"], ["none", *commands], home, options)
    added_ns = {name: median(figures["added_ns"]) for name, figures in results.items()}
    print_table(
        f"A pipe ping-pong that is not followed, on Linux {platform.release()}: "
        f"{spread(untraced)} ns a round trip untraced",
        ["tracer", "added ns", "over runqslower", "over runqslower -p"],
        [[name, spread(figures["added_ns"]),
          *(f"{added_ns[name] / added_ns[base]:.2f}" for base in ("runqslower", "runqslower -p"))]
         for name, figures in results.items()])


if __name__ == "__main__":
    main()
