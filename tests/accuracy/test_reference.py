"""The reference, on traces short enough to work out on paper."""
import unittest

from . import reference
from .ftrace import Event
from .mend import mend

MS = 1_000_000
PARTIES = {1: "victim", 2: "hog", 3: "victim"}
RUNNABLE, ASLEEP = 0, 1


def switch(time_ms, previous, state, following, cpu=0, priorities=(120, 120)):
    return Event(time_ms * MS, cpu, "sched_switch", {
        "prev_pid": previous, "prev_comm": "", "prev_prio": priorities[0], "prev_state": state,
        "next_pid": following, "next_comm": "", "next_prio": priorities[1]})


def event(time_ms, name, **fields):
    return Event(time_ms * MS, 0, name, fields)


def wake(time_ms, tid, flags=0):
    return event(time_ms, "sched_wakeup", pid=tid, target_cpu=0, common_flags=flags)


def replay(*events):
    return reference.Replay(events, (1, 2), lambda task: PARTIES[task.tid])


def with_a_quota_of_20_ms(run_ms):
    trace = replay(event(0, "cgroup_attach_task", pid=1, dst_root=1, dst_path="/pod/victim"),
                   event(0, "print", common_pid=9, buf="limit pod"),
                   event(0, "hrtimer_start", common_pid=9, hrtimer=7),
                   switch(0, 0, RUNNABLE, 1), switch(run_ms, 1, RUNNABLE, 2),
                   event(100, "hrtimer_expire_entry", hrtimer=7), switch(104, 2, RUNNABLE, 1))
    reference.mark_throttling(trace.spans, "/pod", 20 * MS, trace.refills["pod"], False)
    return reference.accounts(trace, 0, 104 * MS)["victim"]


class ReferenceTest(unittest.TestCase):
    def test_a_wait_starts_at_the_wakeup_but_for_the_papers_rule(self):
        trace = replay(switch(0, 0, RUNNABLE, 2), wake(97, 1), switch(100, 2, RUNNABLE, 1),
                       switch(101, 1, ASLEEP, 2))
        self.assertEqual(reference.accounts(trace, 0, 101 * MS)["victim"].culprits, {"hog": 3 * MS})
        self.assertEqual(reference.accounts(trace, 0, 101 * MS, True)["victim"].culprits,
                         {"hog": 100 * MS})

    def test_two_waiting_threads_count_once(self):
        trace = replay(switch(0, 2, ASLEEP, 0), wake(1, 1), wake(1, 2), wake(1, 3),
                       switch(2, 0, RUNNABLE, 2), switch(12, 2, ASLEEP, 1),
                       switch(17, 1, ASLEEP, 3), switch(20, 3, ASLEEP, 0))
        victim = reference.accounts(trace, 0, 20 * MS)["victim"]
        self.assertEqual((victim.run_ns, victim.internal_ns, victim.idle_wake_ns, victim.culprits),
                         (8 * MS, 5 * MS, 0, {"hog": 11 * MS}))

    def test_a_wakeup_that_preempts_has_no_wait(self):
        trace = replay(switch(0, 0, RUNNABLE, 2), wake(5, 1, reference.NEED_RESCHED),
                       switch(5.2, 2, RUNNABLE, 1), switch(8, 1, ASLEEP, 2))
        victim = reference.accounts(trace, 0, 8 * MS)["victim"]
        self.assertEqual((victim.run_ns, victim.external_ns), (3 * MS, 0))

    def test_a_wait_that_ends_at_a_missing_switch_is_dated_by_its_run_and_marked(self):
        trace = replay(*mend([switch(0, 1, RUNNABLE, 2),
                              event(8, "sched_stat_runtime", pid=1, runtime=3 * MS),
                              switch(9, 1, RUNNABLE, 2), switch(13, 2, ASLEEP, 1)]))
        victim = reference.accounts(trace, 0, 13 * MS)["victim"]
        self.assertEqual((victim.longest_wait_ns, victim.longest_unmended_ns), (5 * MS, 4 * MS))
        self.assertEqual((len(victim.waits), victim.mended_waits), (2, 1))

    def test_a_wait_follows_a_migration(self):
        trace = replay(switch(0, 0, RUNNABLE, 2), switch(0, 0, RUNNABLE, 3, cpu=1), wake(1, 1),
                       event(5, "sched_migrate_task", pid=1, dest_cpu=1),
                       switch(11, 3, ASLEEP, 1, cpu=1))
        victim = reference.accounts(trace, 0, 11 * MS)["victim"]
        self.assertEqual((victim.culprits, victim.internal_ns), ({"hog": 4 * MS}, 6 * MS))

    def test_a_spent_quota_is_not_the_neighbors_fault(self):
        victim = with_a_quota_of_20_ms(run_ms=20)
        self.assertEqual((victim.throttled_ns, victim.culprits), (80 * MS, {"hog": 4 * MS}))

    def test_on_one_cpu_no_quota_is_stranded(self):
        victim = with_a_quota_of_20_ms(run_ms=14)
        self.assertEqual((victim.throttled_ns, victim.culprits), (0, {"hog": 90 * MS}))

    def test_a_real_time_task_waits_behind_a_higher_one_and_is_stopped_for_a_lesser(self):
        trace = replay(switch(0, 0, RUNNABLE, 1, priorities=(120, 50)),
                       switch(2, 1, RUNNABLE, 2, priorities=(50, 10)),
                       switch(5, 2, ASLEEP, 1, priorities=(10, 50)),
                       switch(6, 1, RUNNABLE, 0, priorities=(50, 120)),
                       switch(26, 0, RUNNABLE, 1, priorities=(120, 50)))
        victim = reference.accounts(trace, 0, 26 * MS)["victim"]
        self.assertEqual((victim.throttled_ns, victim.culprits), (20 * MS, {"hog": 3 * MS}))
