#!/usr/bin/env python3
"""What offcpu and offcputime add to a pipe round trip. docs/cost.md has the method."""
import argparse
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from bench.loads import OTHER_CPUS, Pipe  # noqa: E402
from bench.measure import cpu_ns, interleaved, placed, print_table, spread  # noqa: E402
from bench.tracers import attached  # noqa: E402
from harness import BINARY, Cgroups  # noqa: E402

REFERENCE = "offcputime"
# offcputime takes a stack at every switch, so these count preemptions too.
VARIANTS = ["--unwind fp", "--unwind fp --sample 0.1", "--unwind dwarf",
            "--unwind fp --state all", "--unwind fp --object 4.18",
            "--unwind fp --object 4.18 --sample 0.1", "--unwind dwarf --object 4.18"]
SECONDS = 0.3


def command(variant, load):
    if variant == REFERENCE:
        return ["/usr/sbin/offcputime"]
    return [BINARY, "offcpu", "--cgroup", load.players[0].path, "--state", "blocked,preempted",
            "--json", "-d", 600, *variant.split()]


def measure(variant, load, cgroup):
    """The ns added to a round trip, the reader's share of a CPU, and the untraced round trip."""
    before_ns = load.work(SECONDS / 2)
    with attached(placed(cgroup, OTHER_CPUS, *command(variant, load))) as tracer:
        reader_ns = cpu_ns(tracer.pid)
        traced_ns = load.work(SECONDS)
        reader_share = (cpu_ns(tracer.pid) - reader_ns) / (SECONDS * 1e9)
        result = tracer.stop()
    if variant != REFERENCE:
        profile, = result.json()
        if not profile["total_ns"] or profile["health"]["stackless_ns"] > profile["total_ns"] / 100:
            raise RuntimeError(f"{variant} was cheap by losing stacks: {profile['health']}")
    plain_ns = (before_ns + load.work(SECONDS / 2)) / 2
    return traced_ns - plain_ns, reader_share, plain_ns


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    results = defaultdict(list)
    with Cgroups() as cgroups, Pipe() as load:
        cgroup = cgroups.create("tracer")
        for variant in interleaved([REFERENCE] + VARIANTS, rounds):
            results[variant].append(measure(variant, load, cgroup))
    reference_ns = median(added for added, _, _ in results[REFERENCE])
    rows = []
    for variant in [REFERENCE] + VARIANTS:
        added, reader, _ = zip(*results[variant])
        rows.append([f"`{variant}`", spread(added), f"{median(added) / reference_ns:.2f}",
                     f"{median(reader):.1%}"])
    plain_ns = median(plain for runs in results.values() for _, _, plain in runs)
    print_table(f"Added to a pipe round trip of {plain_ns:.0f} ns, in {rounds} rounds",
                ["tracer", "ns added", "of offcputime", "reader's CPU"], rows)


if __name__ == "__main__":
    main()
