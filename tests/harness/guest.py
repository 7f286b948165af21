"""QEMU guests that hold busybox, schedblame, the test load and nothing else unless asked."""
import contextlib
import io
import os
import platform
import re
import shutil
import signal
import struct
import subprocess
import sys
import tarfile
import tempfile
import time
import unittest
from pathlib import Path, PurePosixPath

from . import stale_breakpoint
from .cgroups import Cgroups, in_cgroup
from .kernels import DEBIAN, kernels
from .mirror import sysroot
from .paths import FULL, ROOT, SHELL_LIBRARY, build_for
from .programs import Result

OUTBOX_MIB = 256
BOOT_SECONDS = 120
POLL_SECONDS = 0.2
# An emulated CPU stalls whenever the host is busy, which must not disqualify the guest's clock.
COMMAND_LINE = ("quiet panic=-1 oops=panic no_timer_check tsc=reliable "
                "mitigations=off cryptomgr.notests nowatchdog i8042.nokbd i8042.noaux")
# The board, and its serial console. QEMU's own pointer authentication is far faster than Arm's.
# Without cx16: QEMU 7.2 can corrupt the flags after a cmpxchg16b, and the guest then crashes.
BOARDS = {"x86_64": (["-cpu", "Nehalem,-cx16"], "ttyS0"),
          "aarch64": (["-machine", "virt", "-cpu", "max,pauth-impdef=on,sve=off"], "ttyAMA0")}
KERNEL_COMPLAINT = re.compile(r"BUG:|Oops|Kernel panic")
HOST_REQUEST = re.compile(r"ask_host: (\w+ [\d.]+);")


class Guest(Result):
    """What a script left: its status and output, `files` from /out, and the kernel's `console`."""

    def __init__(self, kernel, files, console):
        self.kernel, self.files, self.console = kernel, files, console
        super().__init__(int(files[".status"]), self.text(".stdout"), self.text(".stderr"))

    def text(self, name):
        if name not in self.files:
            raise AssertionError(f"the {self.kernel.name} guest left no {name}: {self}")
        return self.files[name].decode(errors="backslashreplace")

    def command(self, name):
        """The Result of the script's `capture NAME COMMAND...`."""
        return Result(int(self.text(name + ".status")), self.text(name + ".stdout"),
                      self.text(name + ".stderr"))


def _cpio(files):
    """An archive in the "newc" format, which is what the kernel unpacks."""
    directories = {str(parent) for name in files for parent in PurePosixPath(name).parents}
    entries = [(name, 0o40755, b"") for name in sorted(directories - {"/"})]
    entries += [(name, 0o100755, content) for name, content in files.items()]
    archive = bytearray()
    for inode, (name, mode, content) in enumerate(entries + [("TRAILER!!!", 0, b"")], 1):
        path = name.lstrip("/").encode() + b"\0"
        fields = (inode, mode, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(path), 0)
        for part in (b"070701" + b"%08x" * 13 % fields + path, content):
            archive += part + bytes(-len(part) % 4)
    return archive


def _initramfs(kernel, script, files):
    system = Path("/") if kernel.machine == platform.machine() else sysroot(kernel.machine)
    contents = {"/init": ROOT / "tests/harness/init.sh", "/bin/busybox": system / "bin/busybox",
                "/library.sh": SHELL_LIBRARY}
    for program in ("schedblame", "load", "outbox"):
        contents["/bin/" + program] = build_for(kernel.machine) / program
    if kernel.btf:
        contents["/kernel.btf"] = kernel.btf
    btf = "--btf /kernel.btf" if kernel.btf else ""
    contents["/script"] = f". /library.sh; export BTF='{btf}'\n{script}\n"
    contents.update(files or {})
    return _cpio({name: content.read_bytes() if isinstance(content, Path)
                  else content.encode() if isinstance(content, str) else content
                  for name, content in contents.items()})


def _unpack(outbox):
    with open(outbox, "rb") as file:
        size, = struct.unpack("<Q", file.read(8))
        if not size:
            return None
        with tarfile.open(fileobj=io.BytesIO(file.read(size))) as archive:
            return {member.name.removeprefix("./"): archive.extractfile(member).read()
                    for member in archive if member.isfile()}


@contextlib.contextmanager
def favoured(command):
    """A weighty cgroup keeps the machine's other work from stalling the guest's CPUs."""
    if os.geteuid() != 0:
        yield command
        return
    with Cgroups() as cgroups:
        yield in_cgroup(cgroups.create("qemu"), *command)


def _obey(qemu, monitor, request):
    """What a script's `ask_host` can ask for."""
    what, seconds = request.split()
    if what == "stun":  # the guest's clocks go on, as in a snapshot or a live migration
        qemu.send_signal(signal.SIGSTOP)
        time.sleep(float(seconds))
        qemu.send_signal(signal.SIGCONT)
    elif what == "pause":
        monitor.ask("stop")
        time.sleep(float(seconds))
        monitor.ask("cont")
    elif what == "wake":
        deadline = time.monotonic() + BOOT_SECONDS
        while "suspended" not in monitor.ask("info status") and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
        time.sleep(float(seconds))
        monitor.ask("system_wakeup")


def _emulate(command, timeout, console):
    """False if the emulator got stuck by its own fault. After a timeout, see the console."""
    looked = began = time.monotonic()
    obeyed = 0
    console.write_bytes(b"")
    with (favoured(command) as wrapped,
          stale_breakpoint.monitored(wrapped, stdin=subprocess.DEVNULL) as (qemu, monitor)):
        while qemu.poll() is None and time.monotonic() < began + timeout:
            time.sleep(POLL_SECONDS)
            for request in HOST_REQUEST.findall(console.read_text(errors="replace"))[obeyed:]:
                _obey(qemu, monitor, request)
                obeyed += 1
            if time.monotonic() > looked + stale_breakpoint.LOOK_EVERY_SECONDS:
                if stale_breakpoint.spins(monitor):
                    return False
                looked = time.monotonic()
        if qemu.returncode:
            raise subprocess.CalledProcessError(qemu.returncode, command)
    return True


def qemu_command(kernel, initramfs, append="", cpus=2, memory_mib=1024):
    """A machine with no devices: the caller adds -serial for its console."""
    program, (board, console) = "qemu-system-" + kernel.machine, BOARDS[kernel.machine]
    if not shutil.which(program):
        raise unittest.SkipTest(f"{program} is not installed")
    if not build_for(kernel.machine).exists():
        raise unittest.SkipTest(f"the guest is {kernel.machine}: `make cross` builds for it")
    return [program, "-accel", "tcg,thread=multi", *board, "-smp", str(cpus),
            "-m", str(memory_mib), "-nodefaults", "-display", "none", "-no-reboot",
            "-kernel", kernel.image, "-initrd", initramfs,
            "-append", f"console={console} {COMMAND_LINE} {append}"]


def boot(kernel, script, cgroups="v2", files=None, cpus=2, memory_mib=1024, timeout=180,
         append="", unstable_tsc=False, slowdown=1):
    """Runs a shell script in /out of a new guest, and returns a Guest.

    The script has library.sh, and $BTF to pass to schedblame. `cgroups` is v1, hybrid, v2 or
    none. `files` maps guest paths to a Path, text or bytes. `cpus` is QEMU's -smp. `append`
    adds to the kernel's command line. With a `slowdown`, the guest's clocks run so much slower,
    and its CPUs seem as much faster.
    """
    with tempfile.TemporaryDirectory(prefix="schedblame-guest-") as name:
        initramfs, outbox, console = (Path(name, file) for file in ("initrd", "outbox", "console"))
        settings = f"cgroups={cgroups} limit={int(timeout)} {append}"
        command = qemu_command(kernel, initramfs, settings, cpus, memory_mib)
        if unstable_tsc:  # the kernel trusts no TSCs of this make to agree, unless told to
            command = [str(word).replace(" tsc=reliable", "").replace("Nehalem", "max")
                       for word in command]
        if slowdown != 1:
            command = ["env", "LD_PRELOAD=/usr/$LIB/faketime/libfaketimeMT.so.1",
                       f"FAKETIME=+0 x{1 / slowdown}", *command]
        initramfs.write_bytes(_initramfs(kernel, script, files))
        command += [
            "-serial", f"file:{console}",
            "-object", f"memory-backend-file,id=out,mem-path={outbox},size={OUTBOX_MIB}M,share=on",
            "-device", "ivshmem-plain,memdev=out,addr=0x10"]
        for _ in range(stale_breakpoint.BOOT_ATTEMPTS):
            outbox.unlink(missing_ok=True)
            was_sound = _emulate(command, timeout * slowdown + BOOT_SECONDS, console)
            log, returned = console.read_text(errors="replace"), _unpack(outbox)
            if was_sound and not stale_breakpoint.killed(log):
                break
            print(f"QEMU ran a stale breakpoint in the {kernel.name} guest", file=sys.stderr)
    if not returned or KERNEL_COMPLAINT.search(log):
        raise AssertionError(f"the {kernel.name} guest hung or crashed:\n{log[-4000:]}")
    return Guest(kernel, returned, log)


def on_each_kernel(checks, machine="x86_64", leaving_out=()):
    """Class decorator: makes a TestCase of these checks for each kernel, as `self.kernel`.

    Boot once in setUpClass, and let each test judge a part of what came back.
    """
    for kernel in kernels(machine):
        if kernel.name in leaving_out:
            continue
        name = checks.__name__ + "_" + re.sub(r"\W", "_", kernel.name)
        case = type(name, (checks, unittest.TestCase),
                    {"kernel": kernel, "__module__": checks.__module__})
        setattr(sys.modules[checks.__module__], name, case)
    # Without a kernel, the class itself must not be run.
    return None if issubclass(checks, unittest.TestCase) else checks


def on_kernels(*series):
    """The same for a long test: of Debian's kernels it takes only these, unless FULL=1."""
    others = () if FULL else set(DEBIAN) - set(series)
    return lambda checks: on_each_kernel(checks, leaving_out=others)
