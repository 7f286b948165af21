#!/usr/bin/env python3
"""recorder.py [SECONDS]: the CPU and memory of `schedblame record` with every output on."""
import contextlib
import re
import signal
import socket
import sys
import tempfile
import threading
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from bench.measure import cpu_ns, memory_bytes  # noqa: E402
from harness import BINARY, BUILD, Cgroups, Load, Process  # noqa: E402
from harness.monitoring import Page, Receiver, get, said, served_port, until  # noqa: E402

SECONDS = int(sys.argv[1]) if len(sys.argv) > 1 else 30
SCRAPE_SECONDS = 15
SPINNERS = 1400


def drain(journal):
    with contextlib.suppress(OSError):
        while journal.recv(1 << 16):
            pass


@contextlib.contextmanager
def every_output(*command):
    with tempfile.TemporaryDirectory() as root, Receiver() as hook, \
            socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as journal:
        Path(root, "run/systemd/journal").mkdir(parents=True)
        journal.bind(f"{root}/run/systemd/journal/socket")
        threading.Thread(target=drain, args=(journal,), daemon=True).start()
        with Process(*command, "--root", root, "--dir", f"{root}/recordings", "--listen", 0,
                     "--textfile", f"{root}/schedblame.prom", "--webhook", hook.url, "--journal",
                     "--json") as process:
            yield process


def memory_mib(pid):
    held = memory_bytes(pid)
    return held["process"] / 2**20, (held["maps"] + held["rings"]) / 2**20


def scrape_for(process, seconds):
    """Gives the last page, and the most memory seen at any second."""
    start, memory = time.monotonic(), (0, 0)
    for second in range(seconds):
        time.sleep(max(0, start + second + 0.5 - time.monotonic()))
        if second % SCRAPE_SECONDS == 0:
            page = get(served_port(process), "/metrics")
        memory = max(memory, memory_mib(process.pid))
    return page, memory


def print_row(name, used_ns, page, memory, ending=""):
    print(f"| {name} | {used_ns / SECONDS / 1e7:.3f}% | {memory[0]:.1f} MiB | {memory[1]:.1f} MiB "
          f"| {len(Page(page).samples)} | {ending} |", flush=True)


@contextlib.contextmanager
def live_recorder():
    with every_output(BINARY, "record") as process:
        until(lambda: "schedblame_host_cpus" in get(served_port(process), "/metrics"), "a second")
        yield process


def live(name):
    with live_recorder() as process:
        before_ns = cpu_ns(process.pid)
        page, memory = scrape_for(process, SECONDS)
        time.sleep(0.5)
        used_ns, signalled = cpu_ns(process.pid) - before_ns, time.monotonic()
        process.stop(signal.SIGTERM)
        print_row(name, used_ns, page, memory, f"{time.monotonic() - signalled:.1f} s")


def fed(workloads, culprits):
    with every_output(BUILD / "recorder-feed", workloads, culprits, SECONDS) as process:
        until(lambda: "measuring" in said(process), "full baselines", timeout=600)
        page, memory = scrape_for(process, SECONDS)
        used_ns = int(re.search(r"cpu_ns (\d+)", process.wait().stderr)[1])
        print_row(f"fed: {workloads} workloads, each behind {culprits}", used_ns, page, memory)


def churn(seconds=10, rounds=5):
    """Memory follows the recording's ten-second blocks, so a round must not be shorter."""
    print("\n| cgroups made, run in and removed | most resident | series |\n|---|---|---|")
    made = 0
    with Cgroups() as cgroups, live_recorder() as process:
        for _ in range(rounds):
            with Load(churn=cgroups.top, threads=4, run_us=50, seconds=seconds) as load:
                page, memory = scrape_for(process, seconds)
                made += load.report()["loops"]
            print(f"| {made} | {memory[0]:.1f} MiB | {len(Page(page).samples)} |", flush=True)


def main():
    print("| host | of one core | most resident | BPF maps | series | ends after SIGTERM |")
    print("|---|---|---|---|---|---|")
    live("live: quiet")
    with Cgroups() as cgroups:
        for number in range(84):
            cgroups.create(str(number))
        with Load(spread=cgroups.top, count=84, run_us=200, sleep_us=20_000, seed=1,
                  seconds=min(600, SECONDS + 20)) as load:
            live("live: 84 workloads")
            load.stop(15)
    with Cgroups() as cgroups:
        for number in range(SPINNERS):
            cgroups.create(str(number))
        with Load(spread=cgroups.top, count=SPINNERS, seconds=min(600, SECONDS + 20)):
            live(f"live: {SPINNERS} spinning workloads")
    fed(84, 83)
    fed(1024, 30)
    churn()


if __name__ == "__main__":
    main()
