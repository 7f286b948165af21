"""Who woke whom, as --trace has it on both objects, against what was planted."""
from collections import Counter

from harness import BUILD, boot, on_kernels
from timeline.events import Trace, waker_of

ROUNDS = 60
PLACES = {"together": "1 1", "apart": "0 1"}
INTERRUPT = "interrupt", None


@on_kernels("5.10")
class Wakers:
    @classmethod
    def setUpClass(cls):
        objects = " ".join(cls.kernel.objects)
        loads = "\n".join(f"capture {kind}-{place} wakers {kind} {ROUNDS} {cpus} {company}"
                          for kind, company in (("pipe", "spinner"), ("tcp", "spinner"),
                                                ("timer", "talker"))
                          for place, cpus in PLACES.items())
        cls.guest = boot(cls.kernel, f"""
            for object in {objects}; do
                start_watching $object --object $object --trace $object.json -d 60s
            done
            {loads}
            for object in {objects}; do
                stop_watching $object
            done
            echo 0 2>/dev/null >/proc/sys/net/core/bpf_jit_enable
            capture jit cat /proc/sys/net/core/bpf_jit_enable
            capture interpreted schedblame $BTF -d 0.1s""", files={"/bin/wakers": BUILD / "wakers"})

    def check(self, kind, expected_of, also=()):
        """Most of B's wakeups are as planted, and none of the rest is credited to a bystander."""
        for name in self.kernel.objects:
            self.assertEqual(self.guest.command(name).returncode, 0, self.guest.command(name))
            trace = Trace(self.guest.text(name + ".json"))
            for place in PLACES:
                with self.subTest(object=name, place=place):
                    load, = self.guest.command(f"{kind}-{place}").json()
                    expected, runs = expected_of(load), trace.runs(load["b"])
                    # While threads start and end, any of them may hand B the lock on their memory.
                    wakers = [waker_of(run) for run in runs]
                    first, last = wakers.index(expected), wakers[::-1].index(expected)
                    told = Counter(wakers[first:len(wakers) - last])
                    del told[None, None], told["task", load["main"]]
                    self.assertLessEqual(set(told), {expected, *also}, told)
                    self.assertGreater(told[expected], max(ROUNDS / 4, told.total() / 2), told)
                    sources = {source.thread for run in runs if waker_of(run) == expected
                               for source in run.sources}
                    self.assertEqual(sources, {expected[1]} - {None})

    def test_a_pipes_reader_is_woken_by_its_writer(self):
        self.check("pipe", lambda load: ("task", load["a"]))

    def test_loopback_is_credited_to_the_sender(self):
        # A kernel may leave a packet to ksoftirqd.
        self.check("tcp", lambda load: ("own softirq", load["a"]), also=[INTERRUPT])

    def test_the_tracer_loads_without_the_jit(self):
        """A call of a kernel function needs it."""
        if self.guest.command("jit").stdout != "0\n":
            self.skipTest("this kernel's JIT cannot be switched off")
        result = self.guest.command("interpreted")
        self.assertEqual((result.returncode, result.stderr), (0, ""))

    def test_a_timer_is_not_credited_to_the_thread_that_it_lands_on(self):
        self.check("timer", lambda load: INTERRUPT)
