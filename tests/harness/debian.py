"""Guests that run Debian 12 under its own systemd, for packages, the unit and containers."""
import hashlib
import os
import subprocess
import sys
from pathlib import Path

from . import mirror
from .cgroups import require_root
from .guest import boot
from .paths import ROOT

PACKAGES = "systemd,dbus,busybox-static,podman,crun,catatonit,rpm,util-linux,procps"


def _root_archive(packages):
    name = hashlib.sha256(packages.encode()).hexdigest()[:8]
    archive = mirror.CACHE / "debian" / f"{name}.tar"
    with mirror.filling(archive.parent) as scratch:
        if not archive.exists():
            require_root()
            print(f"Making a Debian system in {archive}", file=sys.stderr)
            subprocess.run(["unshare", "--mount", "mmdebstrap", "--quiet", "--variant=essential",
                            "--include=" + packages, "bookworm", scratch / "root.tar",
                            *mirror.sources("x86_64", mirror.DEBIAN_12)], check=True)
            (scratch / "root.tar").rename(archive)
    return archive


def boot_debian(kernel, script, files, cgroups, cpus=2, packages=PACKAGES, memory_mib=2048,
                timeout=600):
    """As boot(), with the script as a service. `files` must be below /given.

    $OVERLAY names a tar archive to unpack over the system, such as another systemd.
    """
    system = {"/init": ROOT / "tests/harness/debian_init.sh", "/root.tar": _root_archive(packages)}
    if os.environ.get("OVERLAY"):
        system["/overlay.tar"] = Path(os.environ["OVERLAY"])
    legacy = "systemd.unified_cgroup_hierarchy=0 systemd.legacy_systemd_cgroup_controller=1"
    return boot(kernel, script, files=files | system, cpus=cpus, memory_mib=memory_mib,
                timeout=timeout,
                append="systemd.unit=script.service " + (legacy if cgroups == "v1" else ""))
