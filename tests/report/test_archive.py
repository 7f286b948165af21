"""report --tar, unpacked by a real tar."""
import subprocess

from harness import BINARY

from .common import THREE_O_CLOCK, InScratch, at, report, story


class Archive(InScratch):
    def unpack(self, *arguments):
        """The status of report, and the files that its archive holds."""
        made = subprocess.run([BINARY, "report", self.own / "made", "--tar", *arguments],
                              capture_output=True)
        (self.own / "copy").mkdir()
        subprocess.run(["tar", "x", "-C", self.own / "copy"], input=made.stdout, check=True)
        return made.returncode, [path for path in (self.own / "copy").rglob("*") if path.is_file()]

    def test_it_holds_the_windows_files_whole_and_private(self):
        for hour in range(3):
            story(self.own / "made", start=THREE_O_CLOCK + 3600 * hour, seconds=20, host="n1")
        status, (copy,) = self.unpack("--at", at(3605))
        self.assertEqual((status, copy.parent.name, copy.stat().st_mode & 0o777), (0, "n1", 0o600))
        self.assertEqual(copy.read_bytes(), sorted((self.own / "made").iterdir())[1].read_bytes())

    def test_a_hosts_name_leads_nowhere(self):
        story(self.own / "made", seconds=5, host="../../x")
        _, (copy,) = self.unpack()
        self.assertEqual(copy.parent, self.own / "copy/_._.._x")

    def test_an_unreadable_file_fails_it_but_costs_no_other(self):
        story(self.own / "made", seconds=5)
        (self.own / "made/other.sbr").write_text("no recording")
        status, copies = self.unpack()
        self.assertEqual((status, len(copies)), (1, 1))

    def test_a_filter_or_an_empty_window_is_refused(self):
        story(self.own, seconds=5)
        for status, words, *arguments in ((2, "whole files", "checkout"),
                                          (1, "nothing was recorded", "--at", at(-7200))):
            result = report(self.own, "--tar", *arguments)
            self.assertEqual((result.returncode, result.stdout), (status, ""))
            self.assertIn(words, result.stderr)

    def test_a_long_node_name_finds_the_host_that_was_cut_from_it(self):
        story(self.own, seconds=5, host="n" * 64)
        self.assertEqual(report(self.own, "--json", "--host", "n" * 70).json()[0]["host"], "n" * 64)
