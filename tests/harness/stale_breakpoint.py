"""Recognises a fault of QEMU's, the only one after which a guest is booted again.

When the kernel patches its own text, as it does to switch a tracepoint, QEMU can keep running a
breakpoint that another CPU has already removed. The kernel then either dies of it or, finding no
breakpoint in memory, retries the instruction for ever and prints nothing.
"""
import contextlib
import re
import socket
import subprocess

BOOT_ATTEMPTS = 6
LOOK_EVERY_SECONDS = 30
SAMPLES, ENOUGH_HITS, ENOUGH_SOUND = 200, 10, 8
INTERRUPT_FLAG = 0x200
BREAKPOINT_VECTOR, GATE_BYTES = 3, 16
PROMPT = b"(qemu) "


def killed(console):
    return bool(re.search(r"\bint3: 0000 \[#1\]", console))


class Monitor:
    """QEMU's command line. Once QEMU has ended, its answers are empty."""

    def __init__(self, channel):
        self.channel = channel
        self.ask(None)

    def ask(self, command):
        text = b""
        with contextlib.suppress(ConnectionError):
            if command:
                self.channel.sendall(f"{command}\n".encode())
            while not text.endswith(PROMPT) and (more := self.channel.recv(65536)):
                text += more
        return text.decode(errors="replace")


@contextlib.contextmanager
def monitored(command, **options):
    """Starts QEMU, gives its process and its monitor, and kills it afterwards."""
    ours, theirs = socket.socketpair()
    command = [*command, "-chardev", f"socket,id=monitor,fd={theirs.fileno()}", "-mon", "monitor"]
    with ours, theirs, subprocess.Popen(command, pass_fds=[theirs.fileno()], **options) as qemu:
        theirs.close()
        try:
            yield qemu, Monitor(ours)
        finally:
            qemu.kill()


def _handler(monitor):
    table = re.search(r"^IDT=\s*(\w{16})", monitor.ask("info registers"), re.M)
    gate = table and re.search(r": 0x(\w{16}) 0x(\w{16})", monitor.ask(
        f"x /2gx {int(table[1], 16) + BREAKPOINT_VECTOR * GATE_BYTES:#x}"))
    return gate and gate[2][8:] + gate[1][:4] + gate[1][12:]


def _takes_interrupts(registers):
    return all(int(flags, 16) & INTERRUPT_FLAG for flags in re.findall(r"RFL=(\w+)", registers))


def spins(monitor):
    """Whether CPUs keep being found on the first instruction of the breakpoint's handler."""
    handler, hits, sound = _handler(monitor), 0, 0
    for _ in range(SAMPLES if handler else 0):
        registers = monitor.ask("info registers -a")
        hits += f"RIP={handler}" in registers
        sound += _takes_interrupts(registers)
        # Asking disturbs the guest, so a sound one is soon left alone.
        if not hits and sound >= ENOUGH_SOUND:
            break
    return hits >= ENOUGH_HITS
