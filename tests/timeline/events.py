"""Reads a file of --trace by the rules of Perfetto's importer, and fails where that would complain.

It rounds times to nanoseconds, and sorts by time, longer slices first and flows last. A slice must
not straddle the end of another on its track. A flow's events bind to the innermost open slice.
"""
import json
from collections import defaultdict
from dataclasses import dataclass, field

FIRST_UNUSED_PID = 1 << 22


@dataclass
class Slice:
    tid: int
    name: str
    from_ns: int
    to_ns: int
    args: dict
    depth: int
    sources: list = field(default_factory=list)  # the slices whose flows end here

    @property
    def thread(self):
        """Whose it is, on a CPU's track too."""
        return self.args.get("tid") if self.tid > FIRST_UNUSED_PID else self.tid


def _ns(microseconds):
    return round(microseconds * 1000)


def _require(condition, fault, event):
    if not condition:
        raise AssertionError(f"{fault}: {event}")


class Trace:
    """`tracks` has each tid's slices in order, and `names` and `processes` what they are called."""

    def __init__(self, text):
        self.tracks, self.names, self.processes = defaultdict(list), {}, {}
        self.flow_count = 0
        timed, stacks, started = [], defaultdict(list), {}
        for event in json.loads(text):
            if event["ph"] != "M":
                timed.append(event)
                continue
            names = self.names if event["name"] == "thread_name" else self.processes
            _require(names.get(event["tid"]) != event["args"]["name"], "named twice", event)
            names[event["tid"]] = event["args"]["name"]
        for event in sorted(timed, key=lambda event: (event["ts"], -event.get("dur", -1))):
            ns, stack = _ns(event["ts"]), stacks[event["pid"], event["tid"]]
            _require(event["tid"] in self.names and event["pid"] in self.processes,
                     "its track has no name", event)
            while stack and stack[-1].to_ns <= ns:
                stack.pop()
            if event["ph"] == "X":
                new = Slice(event["tid"], event["name"], ns, ns + _ns(event["dur"]), event["args"],
                            len(stack))
                _require(not stack or new.to_ns <= stack[-1].to_ns, "it does not nest", event)
                stack.append(new)
                self.tracks[new.tid].append(new)
                continue
            _require(stack, "no slice encloses it", event)
            _require((event["id"] in started) == (event["ph"] == "f"), "out of turn", event)
            if event["ph"] == "s":
                started[event["id"]] = stack[-1]
            else:
                stack[-1].sources.append(started.pop(event["id"]))
                self.flow_count += 1
        _require(not started, "flows do not end", started)

    @property
    def origin_ns(self):
        return self.tracks[FIRST_UNUSED_PID][0].args["clock_ns"]

    def runs(self, tid):
        return [run for run in self.tracks[tid] if run.name == "running"]

    def waits(self, tid):
        return [wait for wait in self.tracks[tid] if "ns" in wait.args]


def waker_of(run):
    """The kind, which is None if no wakeup led to the run, and the thread."""
    return run.args.get("woken_by"), run.args.get("waker_tid")
