"""What strace sees of each command, from its first call, against what `check --explain` says."""
import os
import pty
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

from harness import BINARY, ROOT, require_root, run

CAPTURE = ROOT / "tests/why/planted-6.12.why"
CALL = re.compile(r"(\w+)\((.*)\) += (.*)")
# Made before the filter exists, by the C library's start and by confinement itself.
PRELUDE = {"execve", "arch_prctl", "set_tid_address", "prctl", "capget", "capset", "seccomp"}
# All that a plain run may do, apart from the calls whose arguments are judged below.
HARMLESS = set("""
    access arch_prctl bpf brk capget capset clock_gettime clock_nanosleep close dup epoll_create1
    epoll_ctl eventfd2 exit exit_group faccessat fcntl fstat futex getdents64 geteuid getpid
    getrandom getrusage lseek lstat madvise mmap mprotect mremap munmap nanosleep newfstatat
    perf_event_open pipe2 poll ppoll pread64 read readlink readlinkat readv restart_syscall
    rt_sigaction rt_sigprocmask rt_sigreturn seccomp set_tid_address stat statfs uname""".split())
HARMLESS_IF = {
    "clone": "CLONE_THREAD",
    "open": "O_RDONLY(?!.*O_(CREAT|TRUNC))",
    "openat": "O_RDONLY(?!.*O_(CREAT|TRUNC))",
    "write": r"^(1<|\d+<(pipe:|anon_inode:\[eventfd))",
    "writev": "^[12]<",
    "ioctl": "TIOCGWINSZ|TCGETS|TCSETS|PERF_EVENT_IOC",
    "prctl": "PR_[GS]ET_NAME|PR_GET_SECCOMP|PR_CAPBSET_DROP|PR_SET_NO_NEW_PRIVS",
    "prlimit64": "^0,",
    "getpriority": "^PRIO_PROCESS, 0",
    "setpriority": "^PRIO_PROCESS, 0,",
    "setitimer": "^ITIMER_VIRTUAL",
    "kill": "SIGURG|, 0$",
    "tgkill": ", 0$",
}


class Run:
    """`calls` has the name, arguments and result of each, the first thread's first."""

    def __init__(self, *arguments):
        screen, device = pty.openpty()
        terminal = device if arguments[0] == "top" else subprocess.DEVNULL
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run(["strace", "-ffyqo", folder + "/log", BINARY, *map(str, arguments)],
                           stdin=terminal, stdout=terminal, stderr=subprocess.DEVNULL, check=True,
                           timeout=120, env={**os.environ, "TERM": "xterm"})
            logs = sorted((log.read_text() for log in Path(folder).iterdir()),
                          key=lambda text: not text.startswith("execve"))
        os.close(screen)
        os.close(device)
        self.calls = [match.groups() for log in logs for line in log.splitlines()
                      if (match := CALL.match(line))]

    def paths(self):
        """Each that it opened for more than a look, and whether to write."""
        for name, arguments, result in self.calls:
            if name in ("open", "openat") and "O_PATH" not in arguments:
                given = re.search(r'"(.*)"', arguments)[1]
                opened = re.match(r"\d+<(.*)>", result)
                if given.startswith("/") or opened:
                    yield given if given.startswith("/") else opened[1], "O_RDONLY" not in arguments

    def hooks(self):
        return {re.search(r'name="(\w+)"', arguments)[1] for name, arguments, _ in self.calls
                if name == "bpf" and arguments.startswith("BPF_RAW_TRACEPOINT_OPEN")}


class Explained(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        require_root()
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.folder = Path(folder.name)
        cls.policies = {each["command"]: each
                        for each in run("check", "--explain", "--json").json()}
        # Only this object names each hook to the kernel in a way that strace shows.
        brief = "--object", "4.18", "-d", "0.2"
        cls.with_flags = {
            "blame": Run("blame", *brief, "--record", cls.folder / "out.capture",
                         "--trace", cls.folder / "out.json"),
            "blame --replay": Run("blame", "--replay", cls.folder / "out.capture",
                                  "--trace", cls.folder / "out.json"),
            "record": Run("record", *brief, "--dir", cls.folder / "dir", "--listen", 0,
                          "--textfile", cls.folder / "out.prom"),
            "why": Run("why", "-p", os.getpid(), *brief, "--record", cls.folder / "out.why"),
            "offcpu": Run("offcpu", "-p", os.getpid(), *brief, "--state", "all", "--wakers",
                          "--html", cls.folder / "out.html"),
        }
        cls.plain = {
            "blame": Run("blame", *brief),
            "blame --replay": Run("blame", "--replay", cls.folder / "out.capture"),
            "top": Run("top", *brief),
            "record": Run("record", *brief),
            "report": Run("report", cls.folder / "dir"),
            "why": Run("why", "-p", os.getpid(), *brief),
            "why --replay": Run("why", "--replay", CAPTURE),
            "offcpu": Run("offcpu", "-p", os.getpid(), *brief),
            "check": Run("check", "--object", "4.18"),
            "check --explain": Run("check", "--explain"),
        }
        cls.runs = [*cls.plain.items(), *cls.with_flags.items()]

    def listed(self, command, key):
        return [item for grant in self.policies[command]["grants"] for item in grant[key]]

    def test_a_plain_run_opens_no_socket_starts_nothing_and_writes_or_changes_nothing(self):
        self.assertEqual(set(self.plain), set(self.policies))
        for command, traced in self.plain.items():
            self.assertEqual(traced.calls[0][0], "execve")
            self.assertIn(("exit_group", "0", "?"), traced.calls)
            others = [(name, arguments) for name, arguments, _ in traced.calls[1:]
                      if name not in HARMLESS
                      and not re.search(HARMLESS_IF.get(name, "(?!)"), arguments)]
            self.assertEqual(others, [], command)

    def test_every_call_is_listed(self):
        for command, traced in self.runs:
            names = [name for name, *_ in traced.calls]
            filtered = names.index("seccomp") + 1
            listed = {call["name"] for call in self.listed(command, "system_calls")}
            self.assertEqual(set(names[filtered:]) - listed, set(), command)
            self.assertEqual(set(names[:filtered]) - listed - PRELUDE, set(), command)

    def pattern_of(self, path):
        mounts = [line.split()[1] for line in Path("/proc/mounts").read_text().splitlines()
                  if line.split()[2] in ("cgroup", "cgroup2")]
        folder = re.escape(str(self.folder))
        words = {r"/\*": "(/.*)?", r"\*": ".*", "PID": r"\d+", "CGROUPS": f"({'|'.join(mounts)})",
                 "DIR": folder + "/dir",
                 "INPUT": f"({folder}/(dir|out.capture)|{re.escape(str(CAPTURE))})",
                 "OUTPUT": folder + r"/out\.\w+", "TEXTFILE": folder + r"/\.out\.prom\.new"}
        return re.sub("|".join(map(re.escape, words)), lambda word: words[word[0]], re.escape(path))

    def test_every_path_is_listed_and_none_is_written_that_is_listed_as_read(self):
        for command, traced in self.runs:
            rules = [(self.pattern_of(rule["path"]), rule["access"] == "write")
                     for rule in self.listed(command, "paths")]
            unlisted = {path for path, writes in traced.paths()
                        if not any(re.fullmatch(pattern, path) and may_write >= writes
                                   for pattern, may_write in rules)}
            self.assertEqual(unlisted, set(), command)
        for traced in self.with_flags.values():
            self.assertIn(True, [writes for _, writes in traced.paths()])

    def test_the_hooks_are_those_attached(self):
        for command, traced in {**self.plain, **self.with_flags}.items():
            hooks = [hook for hook in self.policies[command]["hooks"]
                     if hook["kind"] == "tracepoint"]
            self.assertLessEqual(traced.hooks(), {hook["name"] for hook in hooks}, command)
            unused = {hook["name"] for hook in hooks if not hook["when"]} - traced.hooks()
            if b"\0prev_irq_time\0" not in Path("/sys/kernel/btf/vmlinux").read_bytes():
                unused -= {"netif_rx", "softirq_entry", "softirq_exit"}
            if command == "why":
                unused -= {"itimer_state"}  # for nohz_full CPUs
            # That one follows chosen cgroups, and these runs chose a process.
            self.assertEqual(unused, {"cgroup_mkdir"} if command in ("why", "offcpu") else set())

    def test_the_text_says_all_that_the_json_does_in_80_columns(self):
        text = run("check", "--explain", "offcpu").stdout
        for line in text.splitlines():
            self.assertRegex(line, r"^[ -~]{0,80}$")
        words = {hook["name"] for hook in self.policies["offcpu"]["hooks"]}
        for key, field in (("capabilities", "name"), ("system_calls", "name"), ("paths", "path")):
            words |= {item[field] for item in self.listed("offcpu", key)}
        self.assertEqual(words - set(re.split(r"[\s,:]+", text)), set())
        self.assertNotIn("socket", text)

    def test_wrong_usage(self):
        for arguments in (["--explain", "nothing"], ["record"], ["--explain", "--self-test"]):
            result = run("check", *arguments)
            self.assertEqual((result.returncode, result.stdout, result.stderr.count("\n")),
                             (2, "", 1))
