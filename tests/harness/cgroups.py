"""Cgroups of a test's own on this machine, removed however the test ends."""
import itertools
import os
import subprocess
import unittest
from pathlib import Path

from .paths import ROOT, SHELL_LIBRARY

_serial = itertools.count()


def require_root():
    if os.geteuid() != 0:
        raise unittest.SkipTest("needs root")


def _mounts():
    for line in Path("/proc/self/mounts").read_text().splitlines():
        _, directory, kind, options = line.split()[:4]
        yield Path(directory), kind, options.split(",")


def cpu_hierarchy():
    for directory, kind, options in _mounts():
        if kind == "cgroup2":
            options = (directory / "cgroup.controllers").read_text().split()
        if kind in ("cgroup", "cgroup2") and "cpu" in options:
            return directory
    raise unittest.SkipTest("the cpu controller is not mounted")


def unit_hierarchy():
    """Where systemd would keep its units."""
    named = [directory for directory, _, options in _mounts() if "name=systemd" in options]
    unified = [directory for directory, kind, _ in _mounts() if kind == "cgroup2"]
    if not named + unified:
        raise unittest.SkipTest("no hierarchy for systemd units is mounted")
    return (named + unified)[0]


def in_cgroup(cgroup, *command):
    """A command that joins the cgroup, and then executes `command`."""
    return ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', str(cgroup), *map(str, command)]


class Cgroup:
    """`directory` is where it is mounted; `path` is what schedblame prints as "cgroup"."""

    def __init__(self, hierarchy, directory):
        self.directory = directory
        self.path = "/" + str(directory.relative_to(hierarchy))

    def __fspath__(self):
        return str(self.directory)

    __str__ = __fspath__

    def stat(self):
        """cpu.stat, with throttled_ns on both cgroup versions."""
        lines = (self.directory / "cpu.stat").read_text().splitlines()
        stat = {key: int(value) for key, value in map(str.split, lines)}
        stat["throttled_ns"] = stat.get("throttled_time", stat.get("throttled_usec", 0) * 1000)
        return stat


class Cgroups:
    """A private subtree, as a context manager. Closing it kills whatever is still inside.

    Its weight is ten times the default, so that the machine's other work takes little of a
    CPU on which a test has planted load.
    """

    def __init__(self, weight=1000):
        require_root()
        name = f"sbtest-{os.getpid()}-{next(_serial)}"
        self._cpu, self._units = cpu_hierarchy(), unit_hierarchy()
        self.top = Cgroup(self._cpu, self._cpu / name)
        self.unit_top = Cgroup(self._units, self._units / name)
        self._janitor = subprocess.Popen(
            ["sh", ROOT / "tests/harness/janitor.sh", self.top, self.unit_top],
            stdin=subprocess.PIPE, start_new_session=True)
        self._shell("cgroup", "")
        self._shell("set_weight", "", weight)

    def _shell(self, function, path, *arguments):
        relative = Path(self.top.directory.name, path)
        subprocess.run(["sh", "-ec", '. "$0"; "$@"', SHELL_LIBRARY, function, relative,
                        *map(str, arguments)], env=self.environment(), check=True)

    def environment(self):
        """For a script that uses library.sh and makes its cgroups below $TOP."""
        return os.environ | {"CG": str(self._cpu), "UNITS": str(self._units),
                             "TOP": self.top.directory.name}

    def create(self, path, weight=None, quota_us=None, period_us=100_000, realtime=False):
        """A CPU group, with its parents. The default weight is 100."""
        self._shell("cgroup", path)
        if weight:
            self._shell("set_weight", path, weight)
        if quota_us:
            self._shell("set_quota", path, quota_us, period_us)
        if realtime:
            self._shell("allow_realtime", path)
        return Cgroup(self._cpu, self.top.directory / path)

    def limit(self, cgroup, quota_us, period_us=100_000):
        """Sets its quota, or with None lifts it."""
        unlimited = "max" if (cgroup.directory / "cpu.max").exists() else -1
        self._shell("set_quota", cgroup.directory.relative_to(self.top.directory),
                    quota_us or unlimited, period_us)

    def share_realtime(self, *children):
        """Lets each of four or fewer run in real time, for 400 ms in 4 s."""
        self._shell("allow_realtime", "")
        for child in children:
            if (child.directory / "cpu.rt_runtime_us").exists():
                (child.directory / "cpu.rt_period_us").write_text("4000000")
                (child.directory / "cpu.rt_runtime_us").write_text("400000")

    def unit(self, path):
        """A cgroup such as "system.slice/db.service" that is no CPU group of its own."""
        (self.unit_top.directory / path).mkdir(parents=True)
        return Cgroup(self._units, self.unit_top.directory / path)

    def close(self):
        self._janitor.stdin.close()
        if self._janitor.wait():
            raise RuntimeError(f"{self.top} was left behind")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
