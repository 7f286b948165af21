"""The image, built by podman in a guest and run there."""
import unittest

from harness import ROOT, on_each_kernel
from harness.debian import boot_debian

from ..common import artifact

SCRIPT = """
set -e
rm -rf /var/lib/containers /run/containers
cat >/etc/containers/storage.conf <<END
[storage]
driver = "vfs"
runroot = "/run/containers/storage"
graphroot = "/var/lib/containers/storage"
END
capture build podman build --network none -f /given/Containerfile -t schedblame:0.1.0 /given/context
podman export "$(podman create --network none schedblame:0.1.0)" | tar t >contents
for name in victim hog; do
    podman run -d --name $name --network none --no-hosts -v /usr/local/bin/load:/load \\
        --entrypoint /load schedblame:0.1.0 --cpus 0 --seconds 120 >/dev/null
done
capture debug podman run --rm --privileged --network none -v /:/host:ro schedblame:0.1.0 \\
    --root /host --json -d 2s victim
"""


@on_each_kernel
class Container:
    @classmethod
    def setUpClass(cls):
        if cls.kernel.name not in ("5.10", "6.1"):
            raise unittest.SkipTest("one kernel for each cgroup version is enough")
        files = {"/given/context/schedblame": artifact("*-linux-x86_64"),
                 "/given/Containerfile": ROOT / "release/Containerfile"}
        cls.guest = boot_debian(cls.kernel, SCRIPT, files,
                                "v2" if cls.kernel.name == "6.1" else "v1")

    def test_the_image_holds_the_binary_alone(self):
        build = self.guest.command("build")
        self.assertEqual(build.returncode, 0, build)
        self.assertEqual(self.guest.text("contents").split(), ["schedblame"])

    def test_as_a_debug_container(self):
        victim, = self.guest.command("debug").json()[0]["workloads"]
        self.assertEqual((victim["name"], victim["culprits"][0]["name"]),
                         ("podman:victim", "podman:hog"))
