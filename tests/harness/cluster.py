"""A guest that is a Kubernetes cluster of one node: node.sh has the functions that start it."""
import io
import json
import shutil
import subprocess
import sys
import tarfile
import unittest
from hashlib import sha256
from pathlib import Path

from . import mirror
from .debian import boot_debian
from .paths import BUILD, ROOT

# Not its host name, which is "guest".
NODE = "node-1.cluster.test"
# Debian's Prometheus cannot discover pods.
CONDA_PACKAGES = ("kubernetes-node=1.34", "kubernetes-server=1.34", "kubernetes-client=1.34",
                  "etcd", "cni-plugins", "prometheus")
PROGRAMS = ("bin/etcd", "bin/kube-apiserver", "bin/kube-controller-manager", "bin/kube-scheduler",
            "bin/kubelet", "bin/kubectl", "lib/cni/ptp", "lib/cni/host-local", "lib/cni/loopback",
            "bin/prometheus")
DEBIAN_PACKAGES = ("systemd,dbus,busybox-static,util-linux,procps,curl,openssl,containerd,runc,"
                   "podman,docker-registry,bsdutils")


def _programs():
    directory = mirror.CACHE / "kubernetes" / sha256(str(CONDA_PACKAGES).encode()).hexdigest()[:8]
    with mirror.filling(directory.parent) as scratch:
        if not directory.exists():
            if not shutil.which("micromamba"):
                raise unittest.SkipTest("needs micromamba, to take Kubernetes from conda-forge")
            print(f"Downloading Kubernetes into {directory}", file=sys.stderr)
            subprocess.run(["micromamba", "create", "-qy", "-p", scratch / "all", "-c",
                            "conda-forge", *CONDA_PACKAGES], check=True, stdout=subprocess.DEVNULL)
            (scratch / "all").rename(directory)
    return {"/given/bin/" + Path(name).name: directory / name for name in PROGRAMS}


def objects_of(kustomization):
    """What it holds, by kind."""
    kubectl = _programs()["/given/bin/kubectl"]
    built = subprocess.check_output([kubectl, "kustomize", kustomization])
    lines = subprocess.check_output([kubectl, "annotate", "--local", "-f-", "unused-",
                                     r"-ojsonpath={@}{'\n'}"], input=built).splitlines()
    return {each["kind"]: each for each in map(json.loads, lines)}


def _tar(files):
    with io.BytesIO() as stream:
        with tarfile.open(fileobj=stream, mode="w") as archive:
            for name, content in files.items():
                member = tarfile.TarInfo(name)
                member.size, member.mode = len(content), 0o755
                archive.addfile(member, io.BytesIO(content))
        return stream.getvalue()


def _loads_image():
    """The image `loads:1`, as `docker save` writes one. It is every pod's pause container too."""
    layer = _tar({path.name: path.read_bytes()
                  for path in (BUILD / "load", BUILD / "tier", Path("/bin/busybox"))})
    config = {"os": "linux", "architecture": "amd64",
              "config": {"Cmd": ["/busybox", "sleep", "86400"]},
              "rootfs": {"type": "layers", "diff_ids": ["sha256:" + sha256(layer).hexdigest()]}}
    manifest = [{"Config": "config.json", "RepoTags": ["loads:1"], "Layers": ["layer.tar"]}]
    return _tar({"layer.tar": layer, "config.json": json.dumps(config).encode(),
                 "manifest.json": json.dumps(manifest).encode()})


def boot_cluster(kernel, script, files, cgroups, driver, is_container=False):
    """As boot_debian(). With `is_container` the node has namespaces of its own, as kind's has."""
    given = {"/given/node.sh": ROOT / "tests/harness/node.sh", "/given/veth.ko": kernel.veth,
             "/given/loads.tar": _loads_image(), **_programs()}
    start = f"export NODE={NODE} DRIVER={driver} IS_CONTAINER={is_container:d}; . /given/node.sh\n"
    return boot_debian(kernel, start + script, files | given, cgroups, packages=DEBIAN_PACKAGES,
                       memory_mib=6144, timeout=900)
