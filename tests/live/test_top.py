"""schedblame top in a real terminal: a shell with job control, inside tmux."""
import itertools
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

from harness import BINARY, Cgroups, Load, run

LIST = r"WORKLOAD +LOST"


class NoTerminalTest(unittest.TestCase):
    def test_it_says_what_to_run_instead(self):
        result = run("top")
        self.assertEqual((result.returncode, result.stdout), (1, ""))
        self.assertIn("needs a terminal; 'schedblame 1'", result.stderr)


@unittest.skipUnless(shutil.which("tmux"), "tmux is not installed")
class TopTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.cgroups = Cgroups(weight=10000)
        cls.addClassCleanup(cls.cgroups.close)
        for name, weight in (("victim", 100), ("hog\x1b[2J", 300)):
            load = Load(cgroup=cls.cgroups.create(name, weight=weight), cpus=0, seconds=120)
            cls.addClassCleanup(load.stop, signal.SIGKILL)

    def setUp(self):
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.socket = Path(directory.name, "tmux")
        self.tmux("-f", "/dev/null", "new-session", "-d", "-x", 80, "-y", 24,
                  "ulimit -c 0; exec env -u NO_COLOR -u ENV PS1='ready> ' sh -i")
        self.addCleanup(self.tmux, "kill-server")
        self.expect("ready>")
        self.marks = itertools.count()
        self.modes = self.terminal_modes()

    def tmux(self, *words):
        return subprocess.run(["tmux", "-S", self.socket, *map(str, words)], check=True, text=True,
                              stdout=subprocess.PIPE, env={**os.environ, "SHELL": "/bin/sh"}).stdout

    def keys(self, *keys):
        self.tmux("send-keys", *keys)

    def ask(self, what):
        return self.tmux("display-message", "-p", what).strip()

    def terminal_modes(self):
        """The shell edits no lines, so it repairs nothing that top leaves behind."""
        return (subprocess.check_output(["stty", "-g", "-F", self.ask("#{pane_tty}")]),
                self.ask("#{alternate_on} #{cursor_flag} #{wrap_flag}"))

    def expect(self, pattern):
        deadline = time.monotonic() + 20
        while not re.search(pattern, screen := self.tmux("capture-pane", "-p"), re.MULTILINE):
            if time.monotonic() > deadline:
                self.fail(f"no {pattern!r} on the screen:\n{screen}")
            time.sleep(0.03)
        return screen

    def start(self, environment=""):
        command = f"{environment} {BINARY} top --cgroup {self.cgroups.top.path} 200ms"
        self.keys(command, "Enter")
        self.expect(r"^> \S+/victim .* neighbors")
        shell = self.ask("#{pane_pid}")
        return int(Path(f"/proc/{shell}/task/{shell}/children").read_text())

    def expect_shell(self, status):
        self.expect("ready>")
        mark = next(self.marks)
        self.keys(f"echo status{mark}=$?", "Enter")
        self.expect(f"status{mark}={status}$")
        self.assertEqual(self.terminal_modes(), self.modes)

    def test_keys_and_resizing(self):
        self.start()
        screen = self.expect(r"^> \S+/victim +\d+ ms +\d+% +#+\.+ +[1-9]{2,} +neighbors$")
        self.assertIn(r"/hog\x1b[2J", screen)
        self.assertIn("q quit", screen.splitlines()[23])
        self.assertIn("\x1b[31m", self.tmux("capture-pane", "-p", "-e"))
        self.keys("Enter")
        self.expect(r"DELAYED BY.*\n +\S+/hog")
        self.keys("Escape")
        self.expect(LIST)
        self.keys("Down")
        self.expect(r"^> \S+/hog")
        self.keys("/", "vict", "Enter", "c")
        self.expect(r"filter: vict[\s\S]*CULPRIT.*\n> \S+/hog")
        self.keys("c", "s", "b", "p")
        self.expect("^PAUSED.*by: pod +sort: share")
        self.keys("p", "?")
        self.expect("flip between the victims")
        self.keys("?")
        self.tmux("resize-window", "-x", 140, "-y", 40)
        self.expect(r"\A(.*\n){3}.*LARGEST CAUSE\n(.*\n){35}.*q quit\n\Z")
        self.tmux("resize-window", "-x", 20, "-y", 3)
        self.expect(r"\A.*\n\d+ victims? of")
        self.tmux("resize-window", "-x", 80, "-y", 24)
        self.expect(r"\A(.*\n){3}.*VERDICT\n(.*\n){19}.*q quit\n\Z")
        self.keys("q")
        self.expect_shell(0)

    def test_ctrl_z_gives_the_terminal_back_and_fg_takes_it_again(self):
        self.start("NO_COLOR=1")
        self.assertNotIn("\x1b", self.tmux("capture-pane", "-p", "-e"))
        self.keys("C-z")
        self.expect_shell(128 + signal.SIGTSTP)
        self.keys("fg", "Enter")
        self.expect(LIST)
        self.keys("?")
        self.expect("flip between the victims")
        self.keys("C-c")
        self.expect_shell(0)

    def test_signals_leave_the_terminal_as_it_was(self):
        for number, status in ((signal.SIGTERM, 0), (signal.SIGQUIT, 131), (signal.SIGSEGV, 139)):
            with self.subTest(number):
                os.kill(self.start(), number)
                self.expect_shell(status)

    def test_it_ends_with_its_terminal(self):
        pid = self.start("trap '' HUP;")
        self.tmux("new-window", "sleep 60")
        self.tmux("kill-window", "-t", 0)
        deadline = time.monotonic() + 20
        while Path(f"/proc/{pid}/fd/1").is_symlink():
            if time.monotonic() > deadline:
                os.kill(pid, signal.SIGKILL)
                self.fail("top outlived its terminal")
            time.sleep(0.03)
