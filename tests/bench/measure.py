"""Meters and tables for any benchmark. docs/cost.md says what each meter takes in."""
import contextlib
import os
import random
import re
import statistics
import subprocess
import time
from collections import Counter
from pathlib import Path

from harness import BUILD
from harness.cgroups import in_cgroup

TOOL = BUILD / "bench-tool"
MIB = 1 << 20


def interleaved(variants, rounds):
    """Every variant once a round, in a new order each time, so that drift favours none."""
    shuffler = random.Random(1)
    for _ in range(rounds):
        yield from shuffler.sample(list(variants), len(variants))


def spread(values, digits=0):
    """The median, then the lowest and the highest."""
    if not values:
        return "-"
    middle, low, high = (f"{value:.{digits}f}" for value in
                         (statistics.median(values), min(values), max(values)))
    return middle if low == high else f"{middle} ({low} to {high})"


def print_table(title, header, rows):
    """As Markdown that also reads well in a terminal."""
    widths = [max(len(row[i]) for row in [header, *rows]) for i in range(len(header))]
    print(f"\n{title}\n")
    for row in [header, ["-" * width for width in widths], *rows]:
        print("| " + " | ".join(map(str.ljust, row, widths)) + " |", flush=True)


def cpu_ns(pid):
    """The CPU time of all of a process's threads; the id is that of clock_getcpuclockid(3)."""
    return time.clock_gettime_ns(~pid << 3 | 2)


def idle_ns():
    """Summed over all CPUs."""
    idle, iowait = Path("/proc/stat").read_text().split()[4:6]
    return (int(idle) + int(iowait)) * 1e9 / os.sysconf("SC_CLK_TCK")


def _descriptors(pid):
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            yield dict(re.findall(r"^(\w+):\s+(\S+)", path.read_text(), re.MULTILINE))


def hook_totals(pid):
    """Two Counters by tracepoint: how often a process's BPF programs ran, and for how many ns."""
    descriptors = list(_descriptors(pid))
    hooks = {entry["prog_id"]: entry.get("tp_name", "other")
             for entry in descriptors if "link_id" in entry}
    runs, run_ns = Counter(), Counter()
    for entry in descriptors:
        if "run_cnt" in entry and entry["prog_id"] in hooks:
            runs[hooks[entry["prog_id"]]] += int(entry["run_cnt"])
            run_ns[hooks[entry["prog_id"]]] += int(entry["run_time_ns"])
    return runs, run_ns


def memory_bytes(pid):
    """A Counter of what a process holds: "process", "maps" (with programs) and "rings"."""
    held = Counter(maps=sum(int(entry.get("memlock", 0)) for entry in _descriptors(pid)))
    mappings = re.findall(r"^\w+-\w+ ([^\n]*)\nSize: +(\d+).*?^Rss: +(\d+)",
                          Path(f"/proc/{pid}/smaps").read_text(), re.MULTILINE | re.DOTALL)
    for name, size_kib, resident_kib in mappings:
        if "[perf_event]" in name:
            held["rings"] += int(size_kib) << 10
        elif "bpf-map" not in name:
            held["process"] += int(resident_kib) << 10
    return held


@contextlib.contextmanager
def holding(*command, **options):
    """Runs a program that prints a line when it is ready and stops when its input ends."""
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          **options) as process:
        if not process.stdout.readline():
            raise RuntimeError(f"{' '.join(map(str, command))} did not start")
        yield process


def timing_hooks():
    """While this is open the kernel times BPF programs, which slows each by two clock reads."""
    return holding(TOOL, "timing")


def placed(cgroup, cpus, *command):
    """The command, to be run in a cgroup and on a set of CPUs."""
    return in_cgroup(cgroup, "taskset", "-c", ",".join(map(str, sorted(cpus))), *command)
