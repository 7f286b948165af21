#!/usr/bin/env python3
"""What tracing costs: each tracer under each load, interleaved. See docs/cost.md."""
import argparse
import fnmatch
import functools
import os
import platform
import sys
import time
from collections import defaultdict
from pathlib import Path
from statistics import mean, median

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from bench.loads import LOADS, OTHER_CPUS, Churn  # noqa: E402
from bench.measure import (MIB, cpu_ns, hook_totals, idle_ns, interleaved,  # noqa: E402
                           memory_bytes, placed, print_table, spread, timing_hooks)
from bench.tracers import TRACERS, losses, our_hooks  # noqa: E402
from harness import Cgroups  # noqa: E402

FLAT_MEMORY = "flat-memory"
OBJECTS = ("5.10", "4.18")
# Shares of a load's seconds. Timing the hooks slows them, so that is a pass of its own.
PLAIN_PASS, TIMED_PASS, UNTRACED_PASS = 0.7, 0.3, 0.3


def measure_hooks(load, seconds, pid):
    with timing_hooks():
        start_ns, idle_before, before = time.monotonic_ns(), idle_ns(), hook_totals(pid)
        load.work(seconds)
        runs, run_ns = (now - then for now, then in zip(hook_totals(pid), before))
        wall_ns, idle = time.monotonic_ns() - start_ns, idle_ns() - idle_before
    sample = {"hook_cores": run_ns.total() / wall_ns, "busy_cores": os.cpu_count() - idle / wall_ns}
    if runs:
        sample |= {hook: run_ns[hook] / runs[hook] for hook in runs}
        sample |= {"hook_ns": run_ns.total() / runs.total(), "rate": runs.total() * 1e6 / wall_ns}
    return sample


def measure(load, seconds, pid):
    start_ns, cpu_before = time.monotonic_ns(), cpu_ns(pid)
    sample = {"unit_ns": load.work(seconds * PLAIN_PASS)}
    sample |= measure_hooks(load, seconds * TIMED_PASS, pid)
    user_cores = (cpu_ns(pid) - cpu_before) / (time.monotonic_ns() - start_ns)
    sample |= {"user": 100 * user_cores, "mib": memory_bytes(pid).total() / MIB}
    if load.unit and "hook_ns" in sample and sample["busy_cores"] > 0:
        sample["share"] = 100 * (sample["hook_cores"] + user_cores) / sample["busy_cores"]
    return sample


def run_load(load, tracers, home, options):
    """Returns results[tracer][column], with a value for each round, and the untraced times.

    A machine's speed drifts by more than a tracer costs, so each tracer is compared with the
    untraced passes just before and just after it.
    """
    results = {name: defaultdict(list) for name in tracers}
    seconds = options.seconds or load.seconds
    with load:
        untraced = [load.work(seconds * UNTRACED_PASS)] if load.unit else []
        for name in interleaved(tracers, options.rounds or load.rounds):
            with TRACERS[name](functools.partial(placed, home, load.tracer_cpus)) as pid:
                time.sleep(load.settling_seconds if name.startswith(OBJECTS) else 0)
                sample = measure(load, seconds, pid) if pid else {
                    "unit_ns": load.work(seconds * PLAIN_PASS)}
            if load.unit:
                untraced.append(load.work(seconds * UNTRACED_PASS))
                alone_ns = mean(untraced[-2:])
                sample["added_ns"] = sample["unit_ns"] - alone_ns
                sample["slowdown"] = 100 * sample["added_ns"] / alone_ns
            for column, value in sample.items():
                results[name][column].append(value)
    return results, untraced


def print_load(load, results, untraced):
    columns = [("added ns", "added_ns", 0), ("slowdown %", "slowdown", 1),
               ("ns/hook", "hook_ns", 0), ("user % of a core", "user", 2)]
    medians = [("switch ns", "sched_switch", 0), ("wakeup ns", "sched_wakeup", 0),
               ("hooks/ms", "rate", 1), ("% of busy CPU", "share", 2), ("MiB", "mib", 1)]
    rows = [[name] + [spread(figures[key], digits) for _, key, digits in columns]
            + [f"{median(figures[key]):.{digits}f}" if figures[key] else "-"
               for _, key, digits in medians]
            for name, figures in results.items()]
    alone = load.unit and f": {spread(untraced)} ns a {load.unit} untraced"
    print_table(load.title + (alone or ""),
                ["tracer"] + [column[0] for column in columns + medians], rows)
    if +losses:
        print(f"\nschedblame lost some of its work, so these figures are too low: {dict(+losses)}")
    losses.clear()


def run_flat_memory(tracers, home, seconds):
    steps, rows = 5, []
    for name in tracers:
        with Churn() as churn, TRACERS[name](functools.partial(placed, home, OTHER_CPUS)) as pid:
            rows.append([name])
            for _ in range(steps):
                churn.work(seconds)
                rows[-1].append(f"{memory_bytes(pid).total() / MIB:.2f}")
            held = memory_bytes(pid)
            rows[-1] += [f"{held[part] / MIB:.2f}" for part in ("process", "maps", "rings")]
            rows[-1].append(str(churn.made))
    print_table("MiB under churn", ["tracer"] + [f"{seconds * (i + 1):g} s" for i in range(steps)]
                + ["process", "maps", "rings", "cgroups made"], rows)


def print_targets(results):
    def figure(load, tracer, column):
        return median(results[load][tracer][column])

    def ratio(above, below):
        return above / below if below > 0 else float("nan")

    def of_runqlat(load):
        return lambda ours: ratio(figure(load, ours, "added_ns"),
                                  figure(load, "runqlat", "added_ns"))

    targets = [
        ("added to a round trip, over runqlat's", of_runqlat("pipe"), 0.5, 1),
        ("the same between workloads", of_runqlat("pipe-between"), 0.7, 1.3),
        ("% of busy CPU under Redis", lambda ours: figure("redis", ours, "share"), 0.5, 1),
        ("ns/hook with 1024 workloads, over that with 10", lambda ours: ratio(
            figure("workloads-1024", ours, "hook_ns"), figure("workloads-10", ours, "hook_ns")),
         1.3, 1.3),
        ("% slower under churn", lambda ours: figure("churn", ours, "slowdown"), 5, 5),
        ("user time at --sample 0.1, over that at 1", lambda ours: ratio(
            figure("workloads-100", ours + "@0.1", "user"), figure("workloads-100", ours, "user")),
         0.3, 0.3),
        ("user % of a core on a quiet host", lambda ours: figure("quiet", ours, "user"), 0.1, 0.1),
        ("MiB under the heaviest load", lambda ours: max(
            figure(load, ours, "mib") for load in results), 16, 16),
    ]
    rows = []
    for title, compute, *limits in targets:
        cells = []
        for ours, limit in zip(OBJECTS, limits):
            try:
                value = compute(ours)
                cells.append(f"{value:.2f} ({'within' if value <= limit else 'MISSES'} {limit})")
            except (KeyError, ValueError):  # its load or its tracer was left out
                cells.append("-")
        rows += [[title, *cells]] if set(cells) != {"-"} else []
    if rows:
        print_table("Targets, from the medians", ["figure", *OBJECTS], rows)


def chosen_from(names):
    def choose(text):
        patterns = text.split(",")
        for pattern in patterns:
            if not fnmatch.filter(names, pattern):
                raise argparse.ArgumentTypeError(f"{pattern!r} is none of {', '.join(names)}")
        return [name for name in names if any(fnmatch.fnmatch(name, each) for each in patterns)]
    return {"type": choose, "default": "*", "metavar": "PATTERN,...", "help": ", ".join(names)}


def positive(kind):
    def number(text):
        if not 0 < kind(text) <= 100:
            raise ValueError(text)
        return kind(text)
    return number


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--loads", **chosen_from([*LOADS, FLAT_MEMORY]))
    parser.add_argument("--tracers", **chosen_from(list(TRACERS)))
    parser.add_argument("--rounds", type=positive(int), help="default: 8 for pipes, else 3")
    parser.add_argument("--seconds", type=positive(float),
                        help="of each measurement; default: 0.15 for pipes, else 1")
    options = parser.parse_args()
    if os.geteuid() != 0:
        sys.exit("tracing needs root; run with sudo")
    tracers, started, results = options.tracers, time.monotonic(), {}
    print(f"Linux {platform.release()}, {os.cpu_count()} CPUs. Each figure is the median of its "
          f"rounds, with the lowest and highest.\nOur hooks: {', '.join(our_hooks())}.")
    os.sched_setaffinity(0, OTHER_CPUS)
    with Cgroups() as cgroups:
        home = cgroups.create("tracer")
        for name in (name for name in options.loads if name in LOADS):
            results[name], untraced = run_load(LOADS[name], tracers, home, options)
            print_load(LOADS[name], results[name], untraced)
        if FLAT_MEMORY in options.loads:
            run_flat_memory([name for name in tracers if name in OBJECTS][:1], home,
                            options.seconds or 4)
    print_targets(results)
    print(f"\nThis took {time.monotonic() - started:.0f} s.")


if __name__ == "__main__":
    main()
