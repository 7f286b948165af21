"""Runs a command with one system call or allocation failing, and notes what it left behind."""
import os
import pty
import re
import signal
import subprocess
import tempfile
import termios
import threading
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from harness import BINARY, BUILD, Process, Result

LIMIT_S = 120
# Each call that can fail for reasons outside the program, and how.
ERRORS = {
    "EMFILE": "open openat pipe2 socket socketpair epoll_create1 eventfd2 perf_event_open dup",
    "EIO": "read readv pread64 getdents64 ioctl readlink readlinkat",
    "ENOSPC": "write writev pwrite64 mkdir mkdirat renameat fsync fdatasync fchmod ftruncate",
    "EAGAIN": "clone fork",
    "ENOMEM": "bpf mmap mremap mprotect stat lstat fstat newfstatat statfs fstatfs access poll "
              "ppoll epoll_ctl prctl setitimer flock bind listen setsockopt sendto "
              "sched_setaffinity seccomp capset",
}
ERROR_OF = {call: error for error, calls in ERRORS.items() for call in calls.split()}


@dataclass(frozen=True)
class Fault:
    call: str  # or "malloc"
    number: int  # among one thread's calls of that name, from 1
    lasts: bool = False  # all later ones fail too

    @property
    def when(self):
        return f"{self.number}{'+' * self.lasts}"


@dataclass
class Outcome:
    result: Result
    trace: str
    directory: Path
    terminal_restored: bool

    def injected(self):
        return [line for line in self.trace.splitlines() if line.endswith("(INJECTED)")]

    def calls(self, name):
        """The most that one thread made."""
        threads = re.findall(rf"^(\d+) +{name}\(", self.trace, re.M)
        return max(Counter(threads).values(), default=0)

    def cgroups_left(self):
        made = re.findall(r'mkdir\("(/sys/fs/cgroup[^"]*)"', self.trace)
        return [path for path in made if os.path.exists(path)]


class Terminal:
    """A pseudo-terminal whose output is read as it comes."""

    def __init__(self):
        self._master, self.slave = pty.openpty()
        self._modes, self._shown = termios.tcgetattr(self.slave), bytearray()
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def _read(self):
        try:
            while True:
                self._shown += os.read(self._master, 65536)
        except OSError:
            os.close(self._master)

    def close(self):
        """What was shown, and whether the modes are as they were."""
        restored = termios.tcgetattr(self.slave) == self._modes
        os.close(self.slave)
        self._reader.join()
        return self._shown.decode(errors="replace"), restored


def _finish(process):
    """strace outlives every child of the command, so one left running is a timeout."""
    try:
        return process.wait(LIMIT_S)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        return process.wait()


def attempt(arguments, fault, scratch, on_terminal=False):
    """Runs in a new directory below `scratch`. With no fault, every call of ERRORS is traced."""
    directory = Path(tempfile.mkdtemp(dir=scratch))
    trace = directory.with_suffix(".trace")
    starves = fault and fault.call == "malloc"
    traced = ["mkdir"] if starves else ["mkdir", fault.call] if fault else ERROR_OF
    command = ["strace", "-fqqy", "--seccomp-bpf", "-o", trace,
               "--trace=" + ",".join(f"?{call}" for call in traced)]
    environment = {**os.environ, "TERM": "xterm", "TZ": "UTC"}
    if starves:
        environment["FAIL_ALLOCATION"] = fault.when
    elif fault:
        command.append(f"--inject={fault.call}:error={ERROR_OF[fault.call]}:when={fault.when}")
    command += [BUILD / "starved" if starves else BINARY, *arguments]
    terminal = Terminal() if on_terminal else None
    options = {"stdin": terminal.slave, "preexec_fn": lambda: os.dup2(0, 1)} if terminal else {}
    with Process(*command, cwd=directory, env=environment, start_new_session=True,
                 **options) as process:
        result, restored = _finish(process), True
    if terminal:
        result.stdout, restored = terminal.close()
    return Outcome(result, trace.read_text(errors="replace"), directory, restored)


def system_faults(trace):
    """The first and the last of each kind of call in a trace: by its name and its subject."""
    counts, kinds = Counter(), {}
    for thread, call, rest in re.findall(r"^(\d+) +(\w+)\((.*)", trace, re.M):
        counts[thread, call] += 1
        if call == "bpf":
            subject = re.match(r"\w+(, \{map_fd=\d+)?", rest)[0]
        elif call == "mmap":
            subject = "".join(re.findall(r"(?:PROT|MAP)_\w+", rest))
        else:
            subject = re.match(r'[^,]*(, "[^"]*")?' if call.endswith("at") else "[^,]*", rest)[0]
            subject = re.sub(r"0x\w+|\d+|(?<=/sys/fs/cgroup).*", "", subject)
        if "[eventfd]" not in subject:
            kinds.setdefault((call, subject), []).append(Fault(call, counts[thread, call]))
    return list(dict.fromkeys(fault for alike in kinds.values() for fault in (alike[0], alike[-1])))


def allocation_faults(said, count):
    """So many, spread from the first allocation to the last of a run that `said` its total."""
    total = int(re.search(r"(\d+) allocations", said)[1])
    numbers = {1 + (total - 1) * step // (count - 1) for step in range(count)}
    return [Fault("malloc", number) for number in sorted(numbers)]
