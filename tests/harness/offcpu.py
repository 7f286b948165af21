"""Judges offcpu's profiles of tests/offcpu/planted.c, for the live and the guest tests alike."""
import json

from .cgroups import in_cgroup
from .paths import BUILD, ROOT
from .programs import Process

SCENE = ROOT / "tests/offcpu/scene.sh"
PLANTED, PLANTED_FP = BUILD / "planted", BUILD / "planted-fp"
BLOCKED = ("interruptible", "uninterruptible")
DELAYED = ("runqueue", "preempted")
STATES = BLOCKED + DELAYED + ("oncpu",)


def inside(cgroup, command, **options):
    return Process(*in_cgroup(cgroup, *command), **options)


def time_ns(profile, function=None, states=STATES, thread=None):
    return sum(stack["total_ns"] for stack in stacks_of(profile, function, states, thread))


def count_of(profile, function=None, states=STATES, thread=None):
    return sum(stack["count"] for stack in stacks_of(profile, function, states, thread))


def stacks_of(profile, function=None, states=STATES, thread=None):
    return [stack for stack in profile["stacks"] if stack["state"] in states
            and thread in (None, stack["comm"]) and function in [None] + stack["user"]]


def accounts(text):
    """What the planted program printed, by thread and function."""
    return {(row["thread"], row["function"]): row for row in map(json.loads, text.splitlines())}


class PlantedChecks:
    """Needs `runs`, a list of (title, profile, accounts), made with --state all --wakers."""

    def near(self, actual_ns, expected_ns, what):
        self.assertGreater(expected_ns, 50e6, f"too little was planted: {what}")
        self.assertAlmostEqual(actual_ns / expected_ns, 1, delta=0.05,
                               msg=f"{what}: {actual_ns} ns, not {expected_ns}")

    def check(self, thread, function, states, delayed):
        """Its time in `states` is what the kernel calls its run delay, or else all the rest."""
        for title, profile, truth in self.runs:
            account = truth[thread, function]
            expected = account["delay_ns"] if delayed else account["wall_ns"] - account["delay_ns"]
            self.near(time_ns(profile, function, states, thread), expected,
                      f"{title}: {function} {states}")

    def test_sleeps_that_differ_only_in_their_caller(self):
        self.check("sleeper", "planted_short_sleep", ["interruptible"], False)
        self.check("sleeper", "planted_long_sleep", ["interruptible"], False)

    def test_lock_wait(self):
        self.check("locker", "planted_lock_wait", ["interruptible"], False)

    def test_pipe_read(self):
        self.check("reader", "planted_pipe_read", ["interruptible"], False)

    def test_uninterruptible_sleep(self):
        self.check("vforker", "planted_uninterruptible", ["uninterruptible"], False)

    def test_spinning(self):
        self.check("spinner", "planted_spin", ["oncpu"], False)

    def test_preemption(self):
        self.check("spinner", "planted_spin", ["preempted"], True)

    def test_run_queue(self):
        # Other work can preempt it anywhere, and it then waits long, so all of the thread counts.
        for title, profile, truth in self.runs:
            account = truth["late", "planted_late_wakeup"]
            self.near(time_ns(profile, "planted_late_wakeup", ["runqueue"])
                      + time_ns(profile, states=["preempted"], thread="late"),
                      account["thread_delay_ns"], f"{title}: late")
            self.assertLessEqual(count_of(profile, "planted_late_wakeup", ["preempted"]),
                                 account["preemptions"], title)

    def test_a_thread_started_later(self):
        self.check("newcomer", "planted_release", ["interruptible"], False)

    def test_states_add_up_to_the_wall_time(self):
        for title, profile, _ in self.runs:
            for thread in ("sleeper", "locker", "reader", "spinner", "rival", "late", "forever"):
                self.near(time_ns(profile, thread=thread), profile["interval_ns"],
                          f"{title}: {thread}")

    def test_a_wait_that_outlasts_the_window_has_its_stack(self):
        for title, profile, _ in self.runs:
            stack, = stacks_of(profile, "planted_forever", thread="forever")
            self.assertEqual((stack["total_ns"], stack["count"], stack["unfinished"]),
                             (profile["interval_ns"], 1, 1), title)
            self.assertIn("do_futex", stack["kernel"], title)

    def test_kernel_stacks_are_named_and_free_of_the_tracer(self):
        for title, profile, _ in self.runs:
            kernel = " ".join(stacks_of(profile, "planted_pipe_read", BLOCKED)[0]["kernel"])
            self.assertRegex(kernel, r"vfs_read .*pipe_read .*schedule$", title)

    def test_histogram(self):
        for title, profile, truth in self.runs:
            stacks = stacks_of(profile, "planted_long_sleep", BLOCKED)
            self.assertEqual(sum(stack["count"] for stack in stacks),
                             truth["sleeper", "planted_long_sleep"]["calls"], title)
            fullest = max(stacks[0]["histogram"], key=lambda bucket: bucket["count"])
            self.assertEqual(fullest["from_ns"], 2**25, title)
            self.assertTrue(2**25 <= stacks[0]["mode_ns"] <= 2**26, title)

    def test_a_thread_that_wakes_another_is_named_with_its_stack(self):
        for title, profile, _ in self.runs:
            for function in ("planted_pipe_read", "planted_lock_wait"):
                stacks = stacks_of(profile, function, ["runqueue"])
                waker = max(stacks, key=lambda stack: stack["count"])["waker"]
                self.assertEqual((waker["kind"], waker["comm"]), ("thread", "newcomer"), title)
                self.assertIn("planted_release", waker["user"], title)

    def test_a_timer_that_lands_on_a_hog_is_an_interrupt(self):
        for title, profile, _ in self.runs:
            wakers = [stack["waker"] for function in ("planted_late_wakeup", "planted_long_sleep")
                      for stack in stacks_of(profile, function, BLOCKED + ("runqueue",))
                      if stack["waker"]]
            self.assertGreater(len(wakers), 3)
            for waker in wakers:
                self.assertEqual((waker["kind"], waker["pid"], waker["user"]),
                                 ("interrupt", None, []), title)
