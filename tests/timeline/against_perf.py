"""make wakers: every wakeup of a planted load as --trace has it, against perf's record of it.

perf gives the thread that was current at sched_waking, and whether it was in an interrupt. Whose
packet a softirq delivered it cannot say; that is known from what was planted.
"""
import argparse
import bisect
import contextlib
import json
import os
import signal
import struct
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

from accuracy.ftrace import read_formats
from harness import BUILD, Cgroups, Process, Tracer
from harness.cgroups import in_cgroup

from .events import Trace, waker_of

HARDIRQ, SOFTIRQ = 0x08, 0x10  # in common_flags
TASK_REPORT = 0xFF  # in prev_state: none is set if it stayed runnable
RECORD_LOST, RECORD_SAMPLE = 2, 9
# The words of a sample before its time: IDENTIFIER, IP and TID; and after it: ID, CPU and PERIOD.
BEFORE_TIME, AFTER_TIME = 1 << 16 | 1 | 2, 1 << 6 | 1 << 7 | 1 << 8
SERVER, CLIENT = "192.0.2.1", "192.0.2.2"
KINDS = ("pipe", "futex", "unix", "loopback", "veth", "rps", "timer", "timeout", "disk")
PERF = """mount -t tracefs tracefs /sys/kernel/tracing
    cat /sys/kernel/tracing/events/sched/sched_waking/format \
        /sys/kernel/tracing/events/sched/sched_switch/format >formats
    exec perf record -q -a -B -N --synth=no -m 4096 -e sched:sched_waking -e sched:sched_switch \
        -o perf.data -- sh -c 'touch recording; exec sleep 100'"""


def perf_events(directory):
    formats = read_formats((directory / "formats").read_text())
    data, events = (directory / "perf.data").read_bytes(), []
    attributes, _, at, size = struct.unpack_from("<4Q", data, 24)
    sample_type, = struct.unpack_from("<Q", data, attributes + 24)
    time_at = 8 + 8 * (sample_type & BEFORE_TIME).bit_count()
    raw_at = time_at + 8 + 8 * (sample_type & AFTER_TIME).bit_count() + 4
    end = at + size
    while at < end:
        kind, _, size = struct.unpack_from("<IHH", data, at)
        if kind == RECORD_LOST:
            raise RuntimeError("perf lost records")
        if kind == RECORD_SAMPLE:
            raw = data[at + raw_at:at + size]
            name, readers = formats[int.from_bytes(raw[:2], "little")]
            events.append((struct.unpack_from("<Q", data, at + time_at)[0], name,
                           {key: read(raw) for key, read in readers}))
        at += size
    return sorted(events, key=lambda event: event[0])


def perf_wakeups(events, tids):
    """For each time that a thread slept and ran again: when it ran, and its sched_waking."""
    wakeups, waking, asleep = defaultdict(list), {}, set()
    for ns, name, fields in events:
        if name == "sched_waking":
            waking[fields["pid"]] = fields
            continue
        if fields["prev_state"] & TASK_REPORT:
            asleep.add(fields["prev_pid"])
        tid = fields["next_pid"]
        last = waking.pop(tid, None)
        if tid in tids and tid in asleep and last:
            wakeups[tid].append((ns, last))
        asleep.discard(tid)
    return wakeups


def true_waker(waking, sender):
    """`sender` is the thread whose packets reach the woken one in its own softirq, if any."""
    current, flags = waking["common_pid"], waking["common_flags"]
    if flags & SOFTIRQ and not flags & HARDIRQ and current == sender:
        return "own softirq", current
    return ("interrupt", None) if flags & (HARDIRQ | SOFTIRQ) else ("task", current)


def compare(trace, wakeups, tid, sender, bystanders, tally, faults):
    # The second part of a run that a cut divided has no waker of its own.
    ends = {run.to_ns for run in trace.runs(tid)}
    runs = [run for run in trace.runs(tid) if "woken_by" in run.args or run.from_ns not in ends]
    starts = [trace.origin_ns + run.from_ns for run in runs]
    for ran_ns, waking in wakeups:
        # Both read sched_clock(), and perf does so a moment later.
        at = bisect.bisect(starts, ran_ns) - 1
        truth, told = true_waker(waking, sender), waker_of(runs[at]) if at >= 0 else (None, None)
        outcome = ("agree" if told == truth else
                   "unsaid" if told[0] in (None, "unknown") else
                   "uncredited" if told[0] == "interrupt" else "wrong")
        if outcome == "agree" and truth[1] and [s.thread for s in runs[at].sources] != [truth[1]]:
            tally["no flow"] += 1
        tally.update([outcome, truth[0]])
        tally["on bystander"] += waking["common_pid"] in bystanders and truth[0] == "interrupt"
        if outcome != "agree":
            faults[f"flags {waking['common_flags']:#04x} in {waking['common_pid']}: "
                   f"{tid} woken by {truth}, told {told}"] += 1


@contextlib.contextmanager
def namespaces():
    """Two of our own, joined by a veth pair and to nothing else. Each address is on loopback."""
    with Process("unshare", "-n", "sleep", 600) as server, \
            Process("unshare", "-n", "sleep", 600) as client:
        for holder in (server, client):
            while os.readlink(f"/proc/{holder.pid}/ns/net") == os.readlink("/proc/self/ns/net"):
                time.sleep(0.01)
        inside(server, f"ip link add wire type veth peer name wire netns {client.pid}")
        for holder, own, other in ((server, SERVER, CLIENT), (client, CLIENT, SERVER)):
            inside(holder, f"ip link set lo up; ip address add {own}/32 dev lo; "
                           f"ip link set wire up; ip route add {other} dev wire src {own}")
        yield server, client


def inside(holder, script):
    subprocess.run(["nsenter", "-t", str(holder.pid), "-n", "unshare", "-m", "sh", "-ec", script],
                   check=True)


def steer(holder, cpu):
    mask = 0 if cpu is None else 1 << cpu
    inside(holder, "mount -t sysfs sysfs /sys; "
                   f"echo {mask:x} >/sys/class/net/wire/queues/rx-0/rps_cpus")


def plant(kind, cpus, company, rounds, cgroup, network, directory):
    server, client = network
    # With RPS each packet is handed to the CPU that its sender is not on.
    steer(server, 1 - cpus[0] if kind == "rps" else None)
    steer(client, 1 - cpus[1] if kind == "rps" else None)
    words = {"disk": [directory / "block"]}.get(kind, [])
    if kind in ("veth", "rps"):
        words = [SERVER, f"/proc/{client.pid}/ns/net"]
    with Process("nsenter", "-t", server.pid, "-n", *in_cgroup(cgroup, BUILD / "wakers"),
                 "tcp" if kind in ("loopback", "veth", "rps") else kind,
                 rounds // 10 if kind == "timeout" else rounds, *cpus, company, *words) as load:
        return load.wait().json()[0]


def record(object_name, kind, rounds, network, directory):
    """Runs the kind in each place and company, under both tools."""
    (directory / "recording").unlink(missing_ok=True)
    with Cgroups() as cgroups, Process("unshare", "-m", "sh", "-ec", PERF, cwd=directory) as perf:
        cgroup = cgroups.create("wakers")
        while not (directory / "recording").exists():
            if not Path(f"/proc/{perf.pid}/cwd").exists():
                raise RuntimeError(f"perf did not start: {perf.wait()}")
            time.sleep(0.05)
        with Tracer("--object", object_name, "--cgroup", cgroup.path, "--json", "-d", "100s",
                    "--trace", directory / "trace.json") as tracer:
            loads = {(cpus, company): plant(kind, cpus, company, rounds, cgroup, network, directory)
                     for cpus in ((1, 1), (0, 1)) for company in ("alone", "spinner", "talker")}
            tracer.stop().json()
        perf.stop(signal.SIGINT)
    return loads


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=KINDS)
    parser.add_argument("--rounds", type=int, default=1000)
    parser.add_argument("--objects", nargs="+", default=["4.18", "5.10"])
    options, failed = parser.parse_args(), False
    with tempfile.TemporaryDirectory(dir=BUILD) as name, namespaces() as network:
        directory = Path(name)
        (directory / "block").write_bytes(os.urandom(4096))
        for object_name in options.objects:
            for kind in options.kinds:
                loads = record(object_name, kind, options.rounds, network, directory)
                trace = Trace((directory / "trace.json").read_text())
                tids = {load[role] for load in loads.values() for role in "ab"} - {0}
                wakeups = perf_wakeups(perf_events(directory), tids)
                for (cpus, company), load in loads.items():
                    tally, faults = Counter(), Counter()
                    for tid, peer in ((load["a"], load["b"]), (load["b"], load["a"])):
                        compare(trace, wakeups[tid], tid,
                                peer if kind in ("loopback", "veth") else None,
                                set(load["bystanders"]) - {0}, tally, faults)
                    print(object_name, kind, "one CPU" if cpus[0] == cpus[1] else "across", company,
                          json.dumps(+tally, sort_keys=True), flush=True)
                    for fault, count in faults.most_common(3):
                        print(f"    {count} x {fault}")
                    failed |= tally["wrong"] > 0 or tally["agree"] <= 99 * faults.total()
    return failed


if __name__ == "__main__":
    sys.exit(main())
