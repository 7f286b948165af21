"""Who ran while who waited, rebuilt from a full scheduler trace by following every task.

The product reads the kernel's own counters and queues. This only counts events, and has no code in
common with it.
"""
import bisect
from collections import Counter, defaultdict, namedtuple
from dataclasses import dataclass, field

CLONE_THREAD = 0x10000
PREEMPTED = 0x100
NEED_RESCHED = 0x04  # among an event's flags
LONGEST_SWITCH_DELAY_NS = 1_000_000
FIRST_FAIR_PRIORITY = 100
# A CPU draws quota 5 ms at a time, which it may leave unspent while another runs out.
QUOTA_SLICE_NS = 5_000_000
# An idle CPU keeps 1 ms, and the trace times a run a little otherwise than the kernel does.
QUOTA_ERROR_NS = 2_000_000
# A kernel that throttles by task lets each one run until it would return to user mode.
PARKING_RUN_NS = 300_000

Who = namedtuple("Who", "party cgroup realtime passed_over")
Wait = namedtuple("Wait", "start_ns end_ns tid party is_mended")


@dataclass
class Task:
    tid: int
    process: int
    comm: str = ""
    cgroup: str = None  # these two are known once the task, or its parent, has been moved
    unit: str = None
    priority: int = FIRST_FAIR_PRIORITY
    passed_over: bool = False  # it is real-time, and the scheduler last picked a lesser task
    cpu: int = None  # on which it is runnable
    queued_ns: int = None


@dataclass
class Span:
    """A time in which nothing changed on one CPU."""
    start_ns: int
    end_ns: int
    runner: Who  # None while idle
    waiters: frozenset
    ends_slice: bool
    limiters: tuple = ()  # the cgroups whose quota had run out


@dataclass
class Account:
    run_ns: int = 0
    internal_ns: int = 0
    throttled_ns: int = 0
    idle_wake_ns: int = 0
    culprits: Counter = field(default_factory=Counter)
    waits: list = field(default_factory=list)
    mended_waits: int = 0
    longest_wait_ns: int = 0
    longest_unmended_ns: int = 0  # of the waits whose end is in the trace
    longest_stall_ns: int = 0

    @property
    def external_ns(self):
        return sum(self.culprits.values())


def is_below(cgroup, top):
    return cgroup is not None and (cgroup + "/").startswith(top + "/")


class Replay:
    """Turns events into spans for each CPU, waits, and the times at which quotas were refilled.

    `party_of(task)` names a task. `hierarchies` gives the ids of the cpu and the unit hierarchy.
    `times_idle_exit` is for old kernels, which update the scheduler's clock as a CPU leaves idle.
    """

    def __init__(self, events, hierarchies, party_of, times_idle_exit=False):
        self.spans, self.waits, self.refills = defaultdict(list), [], defaultdict(list)
        self._hierarchies, self._party_of = hierarchies, party_of
        self._tasks, self._running, self._queued = {}, {}, defaultdict(dict)
        self._since, self._timers, self._limits_being_set = {}, {}, {}
        self._about_to_switch, self.switch_delays = set(), []
        self._times_idle_exit = times_idle_exit
        # Early 4.18 kernels report a runnable task as 1. The idle task is always runnable.
        self._runnable_state = next((fields["prev_state"] for _, _, name, fields in events
                                     if name == "sched_switch" and fields["prev_pid"] == 0
                                     and fields["prev_state"] != PREEMPTED), 0)
        for event in events:
            self._now_ns = event.time_ns
            getattr(self, "_on_" + event.name)(event.cpu, **event.fields)
        for cpu in self._running:
            self._close(cpu, ends_slice=True)
            for task in self._queued[cpu].values():
                self._end_wait(task)

    def _task(self, tid):
        return self._tasks.get(tid) or self._tasks.setdefault(tid, Task(tid, tid))

    def _is_idle(self, cpu):
        return cpu in self._running and not self._running[cpu]

    def _who(self, task):
        return Who(self._party_of(task), task.cgroup, task.priority < FIRST_FAIR_PRIORITY,
                   task.passed_over)

    def _close(self, cpu, ends_slice=False):
        if cpu in self._running:
            runner = self._running[cpu]
            self.spans[cpu].append(Span(
                self._since[cpu], self._now_ns, runner and self._who(runner),
                frozenset(map(self._who, self._queued[cpu].values())), ends_slice))
        self._since[cpu] = self._now_ns

    def _enqueue(self, task, cpu):
        task.cpu, task.queued_ns = cpu, self._now_ns
        self._queued[cpu][task.tid] = task

    def _end_wait(self, task, is_mended=False):
        self.waits.append(Wait(task.queued_ns, self._now_ns, task.tid, self._party_of(task),
                               is_mended))
        task.queued_ns, task.passed_over = None, False

    def _on_sched_switch(self, cpu, prev_pid, prev_comm, prev_state, next_pid, next_comm, next_prio,
                         prev_prio, is_mended=False, **_):
        runnable = prev_state in (self._runnable_state, PREEMPTED)
        # The scheduler's clock, and so run_delay, stands still from a wakeup that preempts until
        # its switch (rq_clock_skip_update). That time is the woken task's.
        if cpu in self._about_to_switch:
            self._about_to_switch.remove(cpu)
            delay_ns = self._now_ns - self._since[cpu]
            if (runnable and delay_ns < LONGEST_SWITCH_DELAY_NS if prev_pid
                    else not self._times_idle_exit):
                self.switch_delays.append(delay_ns)
                self._now_ns -= delay_ns
        previous = self._task(prev_pid) if prev_pid else None
        if previous:
            previous.comm, previous.priority = prev_comm, prev_prio
        self._close(cpu, ends_slice=True)
        if previous:
            # A CPU's first runner is unknown until now, and a wakeup may have seemed to queue it.
            self._queued[cpu].pop(prev_pid, None)
            previous.cpu = previous.queued_ns = None
            if runnable:
                self._enqueue(previous, cpu)
        task = self._running[cpu] = self._task(next_pid) if next_pid else None
        if task:
            if task.queued_ns is not None:
                del self._queued[task.cpu][task.tid]
                self._end_wait(task, is_mended)
            task.cpu, task.comm, task.priority = cpu, next_comm, next_prio
        # Only a budget that has run out makes the scheduler do that.
        for waiter in self._queued[cpu].values():
            waiter.passed_over = waiter.priority < min(next_prio, FIRST_FAIR_PRIORITY)

    def _on_sched_wakeup(self, cpu, common_flags, pid, target_cpu, **_):
        task = self._task(pid)
        if task.cpu is None and pid:
            self._close(target_cpu)
            self._enqueue(task, target_cpu)
            # Whether it preempts on another CPU shows only if a switch follows before a tick.
            if self._is_idle(target_cpu) or cpu != target_cpu or common_flags & NEED_RESCHED:
                self._about_to_switch.add(target_cpu)

    _on_sched_wakeup_new = _on_sched_wakeup

    def _on_sched_migrate_task(self, _cpu, pid, dest_cpu, **_):
        task = self._task(pid)
        if task.queued_ns is not None:
            self._close(task.cpu)
            self._close(dest_cpu)
            self._queued[dest_cpu][pid] = self._queued[task.cpu].pop(pid)
            # Only a task whose budget is back is pushed or pulled.
            task.cpu, task.passed_over = dest_cpu, False
            if self._is_idle(dest_cpu) or task.priority < FIRST_FAIR_PRIORITY:
                self._about_to_switch.add(dest_cpu)

    def _on_task_newtask(self, _cpu, common_pid, pid, comm, clone_flags, **_):
        parent = self._task(common_pid)
        self._tasks[pid] = Task(pid, parent.process if clone_flags & CLONE_THREAD else pid, comm,
                                parent.cgroup, parent.unit)

    def _on_cgroup_attach_task(self, _cpu, pid, dst_root, dst_path, **_):
        process = self._task(pid).process
        for task in [task for task in self._tasks.values() if task.process == process]:
            if task.cpu is not None:
                self._close(task.cpu)
            if dst_root == self._hierarchies[0]:
                task.cgroup = dst_path
            if dst_root == self._hierarchies[1]:
                task.unit = dst_path

    def _on_print(self, _cpu, common_pid, buf, **_):
        self._limits_being_set[common_pid] = buf.split()[1]

    def _on_hrtimer_start(self, _cpu, common_pid, hrtimer, **_):
        if common_pid in self._limits_being_set:
            self._timers[hrtimer] = self._limits_being_set.pop(common_pid)

    def _on_hrtimer_expire_entry(self, cpu, hrtimer, **_):
        if runner := self._running.get(cpu):
            self._about_to_switch.discard(cpu)  # the scheduler picked the same task again
            # A deadline task that is woken without a budget causes no switch to show that.
            for waiter in self._queued[cpu].values():
                waiter.passed_over |= (waiter.priority < 0 <= runner.priority and
                                       self._now_ns - waiter.queued_ns > LONGEST_SWITCH_DELAY_NS)
        if hrtimer in self._timers:
            self.refills[self._timers[hrtimer]].append(self._now_ns)
            for each in self._running:
                self._close(each)


def _within(spans, start_ns, end_ns):
    first = bisect.bisect_right(spans, start_ns, key=lambda span: span.end_ns)
    return spans[first:bisect.bisect_left(spans, end_ns, key=lambda span: span.start_ns)]


def mark_throttling(spans_by_cpu, cgroup, quota_ns, refills, by_task):
    """No event reports a throttle, so it is deduced, and the result is checked against cpu.stat.

    In a period whose quota was spent, the group is throttled on each CPU from its last run there.
    """
    def own_ns(span):
        runs = span.runner and not span.runner.realtime and is_below(span.runner.cgroup, cgroup)
        return span.end_ns - span.start_ns if runs else 0

    debt_ns = 0
    for start_ns, end_ns in zip([0] + refills, refills + [float("inf")]):
        period = [_within(spans, start_ns, end_ns) for spans in spans_by_cpu.values()]
        runs_ns = [sum(map(own_ns, spans)) for spans in period]
        used_ns = debt_ns + sum(runs_ns)
        debt_ns = max(0, used_ns - quota_ns)
        stranded_ns = QUOTA_SLICE_NS if sum(map(bool, runs_ns)) > 1 else 0
        if used_ns < quota_ns - stranded_ns - QUOTA_ERROR_NS:
            continue
        for spans in period:
            slice_ns = 0
            for span in reversed(spans):
                slice_ns = own_ns(span) + (0 if span.ends_slice else slice_ns)
                if slice_ns > (PARKING_RUN_NS if by_task else 0):
                    break
                span.limiters += (cgroup,)


def _split(span):
    """The parties that wait for the CPU, and those that only their limits hold back."""
    waiting, throttled = set(), set()
    for who in span.waiters:
        held = who.passed_over if who.realtime else any(is_below(who.cgroup, limiter)
                                                        for limiter in span.limiters)
        (throttled if held else waiting).add(who.party)
    return waiting, throttled - waiting - {span.runner and span.runner.party}


def _waiting_at_slice_ends(spans):
    waiting, ends = set(), []
    for span in reversed(spans):
        if span.ends_slice:
            waiting = _split(span)[0]
        ends.append(waiting)
    return reversed(ends)


def accounts(replay, start_ns, end_ns, end_of_slice=False):
    """Each party's Account of a window.

    With `end_of_slice`, the paper's rule: whoever waits as a slice ends has waited for all of it.
    """
    result = defaultdict(Account)
    for spans in replay.spans.values():
        spans, stalls = _within(spans, start_ns, end_ns), {}
        for span, waiting_at_end in zip(spans, _waiting_at_slice_ends(spans)):
            ns = min(span.end_ns, end_ns) - max(span.start_ns, start_ns)
            waiting, throttled = _split(span)
            if span.runner:
                result[span.runner.party].run_ns += ns
            for party in waiting_at_end if end_of_slice else waiting:
                if not span.runner:
                    result[party].idle_wake_ns += ns
                elif span.runner.party == party:
                    result[party].internal_ns += ns
                else:
                    result[party].culprits[span.runner.party] += ns
            stalls = {party: stalls.get(party, 0) + ns for party in throttled}
            for party, stall_ns in stalls.items():
                result[party].throttled_ns += ns
                result[party].longest_stall_ns = max(result[party].longest_stall_ns, stall_ns)
    for wait in replay.waits:
        if wait.end_ns > start_ns and wait.start_ns < end_ns:
            account, ns = result[wait.party], min(wait.end_ns, end_ns) - wait.start_ns
            account.longest_wait_ns = max(account.longest_wait_ns, ns)
            if not wait.is_mended:
                account.longest_unmended_ns = max(account.longest_unmended_ns, ns)
            if wait.end_ns <= end_ns:
                account.waits.append(wait.end_ns - wait.start_ns)
                account.mended_waits += wait.is_mended
    return result


def _stalls(replay, cgroup):
    return [span for spans in replay.spans.values() for span in spans if cgroup in span.limiters
            and any(is_below(who.cgroup, cgroup) for who in span.waiters)]


def throttled_ns(replay, cgroup):
    """What the cgroup's cpu.stat should say."""
    return sum(span.end_ns - span.start_ns for span in _stalls(replay, cgroup))


def throttled_periods(replay, cgroup, refills):
    """What cpu.stat should give as nr_throttled."""
    return len({span.end_ns for span in _stalls(replay, cgroup)} & set(refills))
