"""Stages scenarios on this machine or in a guest, and keeps what they leave under build/."""
import os
import shutil
import subprocess
import unittest
from pathlib import Path

from harness import BINARY, BUILD, LOAD, SHELL_LIBRARY, Cgroups, boot, kernels, selected
from harness.kernels import OBJECTS

STAGE = Path(__file__).with_name("stage.sh")
DRAIN = BUILD / "drain"
RESULTS = BUILD / "accuracy"
SECONDS_A_SCENE = 30
# Every attach risks QEMU's stale breakpoint, after which the whole boot is repeated.
SCENES_A_BOOT = 8
LARGE = "x8"  # after a kernel's name: its guest with eight CPUs


def layout(kernel):
    """Between them the guests have every cgroup layout, and each its distribution's usual one."""
    return {"5.10": "hybrid", "6.1": "v2", "6.12": "v2"}.get(kernel.name, "v1")


def places():
    """Where scenarios can run, by name. None is this machine."""
    guests = {kernel.name + size: kernel for size in ("", LARGE) for kernel in kernels()}
    return ({"host": None} if selected("host") else {}) | guests


def usual_places():
    return [place for place in places() if not place.endswith(LARGE) or place == "6.12" + LARGE]


def can_stage(place, scene):
    if place == "host":
        return not scene.guest_only
    return not (place.endswith(LARGE) and scene.needs_two_cpus)


def objects_of(kernel, wanted=None):
    return [name for name in (kernel.objects if kernel else OBJECTS) if name in (wanted or OBJECTS)]


def _on_host(script, directory, timeout):
    if not {0, 1} <= os.sched_getaffinity(0):
        raise unittest.SkipTest("needs CPUs 0 and 1")
    if "tracefs" not in Path("/proc/filesystems").read_text():
        raise unittest.SkipTest("this kernel has no ftrace for the reference")
    with Cgroups() as cgroups:
        top = cgroups.top.directory.name
        (directory / "top").write_text(top)
        (directory / "script").write_text(f'. "{SHELL_LIBRARY}"; . "{STAGE}"\n{script}')
        settings = {"LOAD": str(LOAD), "SCHEDBLAME": str(BINARY), "DRAIN": str(DRAIN), "BTF": "",
                    "TRACE": f"/sys/kernel/tracing/instances/{top}"}
        # The mount is private, and the instance disturbs no other user of ftrace.
        subprocess.run(["unshare", "--mount", "sh", "-c", f"""
            [ -d "${{TRACE%/*}}" ] || mount -t tracefs tracefs /sys/kernel/tracing
            mkdir "$TRACE" || exit
            trap 'rmdir "$TRACE"' EXIT
            trap 'exit 1' INT TERM HUP
            timeout --foreground {timeout} sh script"""], cwd=directory, check=True,
                       env=cgroups.environment() | settings)


def _in_guest(kernel, script, directory, timeout):
    guest = boot(kernel, f"""
        TOP=test LOAD=load SCHEDBLAME=schedblame DRAIN=drain TRACE=/sys/kernel/tracing
        mount -t tracefs tracefs $TRACE
        printf %s $TOP >top
        . /stage.sh
        {script}""", layout(kernel), {"/stage.sh": STAGE, "/bin/drain": DRAIN}, timeout=timeout,
                 cpus=8 if directory.name.endswith(LARGE) else 2)
    for name, content in (guest.files | {"console": guest.console.encode()}).items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_bytes(content)


def _stage_together(directory, kernel, scenes, objects):
    directory.mkdir(parents=True, exist_ok=True)
    for scene in scenes:
        shutil.rmtree(directory / scene.name, ignore_errors=True)
        (directory / f"{scene.name}.needs").unlink(missing_ok=True)
    # Only mend.py needs that event, and only here; a guest is slow enough without it.
    script = f"prepare_trace {'' if kernel else 'sched/sched_stat_runtime'}\n"
    script += "".join(scene.script(objects) for scene in scenes)
    timeout = SECONDS_A_SCENE * (len(scenes) + 1)
    if kernel:
        _in_guest(kernel, script, directory, timeout)
    else:
        _on_host(script, directory, timeout)


def stage(place, kernel, scenes, objects):
    """Runs the scenes. Each leaves a directory of results under RESULTS/place."""
    step = SCENES_A_BOOT if kernel else len(scenes)
    for first in range(0, len(scenes), step):
        _stage_together(RESULTS / place, kernel, scenes[first:first + step], objects)
