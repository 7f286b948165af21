"""Puts back the switches that a trace lacks.

Some sandboxes' kernels trace nothing while their own threads run, not even the switch that ends
the run. The next task's first sched_stat_runtime says how long it has been running. That
leaves out stolen time, so a mended switch may be late.
"""
from .ftrace import Event

ASLEEP = 2


def _switch(time_ns, cpu, previous, following):
    return Event(time_ns, cpu, "sched_switch", {
        "prev_pid": previous["next_pid"], "prev_comm": previous["next_comm"],
        "prev_prio": previous["next_prio"], "prev_state": ASLEEP, "next_pid": following["prev_pid"],
        "next_comm": following["prev_comm"], "next_prio": following["prev_prio"],
        "is_mended": True})


def mend(events):
    """Returns the events with the missing switches in and sched_stat_runtime out."""
    last_switch, started_ns, result = {}, {}, []
    for event in events:
        fields = event.fields
        if event.name == "sched_stat_runtime":
            started_ns.setdefault(fields["pid"], event.time_ns - fields["runtime"])
            continue
        if event.name == "sched_switch":
            tid, last = fields["prev_pid"], last_switch.get(event.cpu)
            began_ns = started_ns.pop(tid, 0)
            if last and last.fields["next_pid"] != tid:
                began_ns = min(max(began_ns, last.time_ns + 1), event.time_ns - 1)
                result.append(_switch(began_ns, event.cpu, last.fields, fields))
            last_switch[event.cpu] = event
        result.append(event)
    return sorted(result, key=lambda event: event.time_ns)
