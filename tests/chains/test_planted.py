"""Chains that scenes.sh plants, recorded with each object and then replayed about their front."""
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

from harness import BINARY, BUILD, SHELL_LIBRARY, Cgroups, boot, on_kernels, require_root, run
from harness.kernels import OBJECTS

SCENES = Path(__file__).with_name("scenes.sh")
# At its own speed, an emulated CPU spends a tenth of its time on ticks.
SLOWDOWN = 6


def short(name):
    return re.sub(r"/(sbtest-[\d-]+|top)/", "", name)


class Planted:
    objects = OBJECTS
    harmless = {"healthy"}

    @classmethod
    def make_directory(cls):
        directory = tempfile.TemporaryDirectory()
        cls.addClassCleanup(directory.cleanup)
        cls.directory = Path(directory.name)

    def check(self, scene, name, judge):
        """Calls `judge` with the row and the first paragraph, for each object."""
        for each in self.objects:
            replay = "--replay", self.directory / f"{scene}.{each}", name
            text = run(*replay).stdout
            with self.subTest(object=each, name=name):
                (row,), = (interval["workloads"] for interval in run(*replay, "--json").json())
                try:
                    judge(row, short(" ".join(text.split("\n\n")[1].split())))
                except AssertionError as error:
                    error.add_note(text)
                    raise

    def check_limit(self, scene, chain, via=()):
        def judge(row, headline):
            far = row["blocked_on"][0]
            self.assertRegex(headline, rf"^{chain}/front waited [\d.]+ m?s for {chain}/back, "
                                       r"which was stopped by its own CPU limit \(0.03 CPUs\)\.")
            self.assertEqual((short(row["root_cause"]["name"]), row["root_cause"]["verdict"]),
                             (f"{chain}/back", "throttled"))
            self.assertEqual([*map(short, far["via"])], [f"{chain}/{each}" for each in via])
            # Once, however many threads waited for it.
            self.assertLessEqual(far["throttled_ns"], sum(row["wall"].values()))
            self.assertGreater(far["throttled_ns"], sum(row["wall"].values()) / 2)

        self.check(scene, f"{chain}/front", judge)

    def check_no_cause(self, scene, name, words="not a CPU queueing problem"):
        def judge(row, headline):
            self.assertEqual((row["verdict"], row["root_cause"]), ("healthy", None))
            self.assertRegex(headline, words)

        self.check(scene, name, judge)

    def test_each_kind_of_link_is_followed(self):
        for kind in "unix", "pipe", "futex", "sem", "flock":
            self.check_limit("links", kind)

    def test_loopback_is_followed_five_deep(self):
        self.check_limit("links", "tcp", via="1234")

    def test_veth_is_followed(self):
        if "veth/front" not in run("--replay", self.directory / "links.4.18", "--json").stdout:
            self.skipTest("this kernel has no veth built in")
        self.check_limit("links", "veth")

    def test_a_thread_pool_is_followed(self):
        self.check_limit("shapes", "pool", via=["middle"])

    def test_an_event_loop_is_followed_past_its_last_sleep(self):
        self.check_limit("shapes", "loop")

    def test_another_client_of_its_server_is_not_its_cause(self):
        self.check_no_cause("shapes", "shared/front")

    def test_a_neighbour_at_the_far_end_is_named(self):
        self.check("neighbour", "far/front", lambda row, headline: self.assertRegex(
            headline, r"^far/front waited .* for far/back, which .*waiting behind .* hog\."))

    def test_a_hog_that_talks_to_its_victim_is_named(self):
        self.check("talker", "talk/front", lambda row, headline: self.assertRegex(
            headline, r"^talk/front spent .* waiting behind others, mostly talker\."))

    def test_tiers_that_take_turns_on_one_cpu_accuse_nobody(self):
        def is_unharmed(row, _):
            for each in row, row["root_cause"] or row:
                if each.get("reason") != "stolen":  # a shared machine's hypervisor does steal
                    self.assertIn(each["verdict"], self.harmless)

        for tier in "front", "middle", "back":
            self.check("three", f"three/{tier}", is_unharmed)

        def judge(row, _):
            # The machine's own threads also run on that CPU, and are no hand-offs.
            behind_tiers = sum(each["ns"] for each in row["culprits"] if "/three/" in each["name"])
            self.assertGreater(row["handoff_ns"], 0.9 * behind_tiers)

        self.check("three", "three/middle", judge)

    def test_a_peer_that_lost_no_cpu_is_no_victim(self):
        self.check_no_cause("healthy", "asleep/front", "asleep/back, which was waiting for a timer")
        self.check_no_cause("healthy", "busy/front", "busy/back, which was busy with its own work")
        self.check_no_cause("healthy", "idle/front")


class OnThisMachine(Planted, unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        require_root()
        cls.make_directory()
        settings = {"TIER": BUILD / "tier", "SCHEDBLAME": BINARY, "OBJECTS": " ".join(cls.objects),
                    "WATCH": "1s"}
        with Cgroups() as cgroups:
            subprocess.run(["unshare", "--net", "--ipc", "sh", "-ec",
                            f". {SHELL_LIBRARY}; . {SCENES}"], cwd=cls.directory, check=True,
                           env=cgroups.environment() | settings, timeout=120)


@on_kernels()
class InAGuest(Planted):
    # RHEL's 1,000 emulated ticks a second still take 5% of the CPU, and its kernel counts them.
    harmless = {"healthy", "host"}

    @classmethod
    def setUpClass(cls):
        cls.make_directory()
        cls.objects = cls.kernel.objects
        guest = boot(cls.kernel, f"""
            set -e; mkdir /stage; cd /stage
            TOP=top TIER=tier SCHEDBLAME=schedblame OBJECTS='{" ".join(cls.objects)}' WATCH=1s
            . /scenes.sh
            cp *.[45].1? /out""",
                     cgroups="v1" if cls.kernel.name.startswith("el8") else "v2",
                     files={"/bin/tier": BUILD / "tier", "/scenes.sh": SCENES},
                     slowdown=SLOWDOWN, timeout=40)
        if guest.returncode:
            raise AssertionError(guest)
        for name, content in guest.files.items():
            (cls.directory / name).write_bytes(content)
