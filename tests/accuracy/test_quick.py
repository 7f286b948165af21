"""A part of the labelled set on each kernel; with FULL=1, all of it."""
import unittest

from harness import FULL, on_kernels, selected

from .evidence import Spoiled
from .runs import objects_of
from .scenarios import SCENARIOS, build
from .trials import trial

# Between them they reach each part of the tracer, on the kernels where that part differs.
QUICK = {
    "host": ["small_hog_beside_a_big_one", "sleeper_behind_a_hog", "own_threads",
             "quota_on_the_grandparent", "sibling_spends_the_quota", "real_time_task",
             "process_in_the_root_group", "short_life_and_reused_id", "migrating_between_two_hogs",
             "moving_between_cgroups", "moved_behind_a_hundred_sleepers",
             "starved_while_others_come_and_go", "taking_turns", "two_plain_processes",
             "services_under_their_slices_quota", "real_time_behind_a_higher_one"],
    "5.10": ["sibling_spends_the_quota", "service_threads_wait_as_one", "kernel_thread"],
    "6.12": ["own_quota_beside_a_hog", "sleeper_behind_a_hog", "cpu_hotplug",
             "real_time_behind_a_higher_one"],
}


class LabelledSet:
    kernel = None

    def test_labelled_set(self):
        place = self.kernel.name if self.kernel else "host"
        names = SCENARIOS if FULL else QUICK.get(place, QUICK["5.10"])
        outcomes = trial(place, self.kernel, [build(SCENARIOS[name], seed=1) for name in names])
        for name, outcome in outcomes.items():
            with self.subTest(name):
                self.assertNotIsInstance(outcome, Spoiled, "it could not be planted and scored")
                self.assertEqual([f"{source} {fault}" for source in objects_of(self.kernel)
                                  for fault in outcome[source].faults], [])


@unittest.skipUnless(selected("host"), "ONLY_KERNELS leaves this machine out")
class Host(LabelledSet, unittest.TestCase):
    pass


@on_kernels("5.10", "6.12")
class Guest(LabelledSet):
    pass
