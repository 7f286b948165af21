"""What `make release` left in build/dist."""
import hashlib
import json
import tarfile
import tempfile
import unittest
from pathlib import Path

from harness import BINARY

from ..common import DIST, artifact, output

MACHINES = {"x86_64": ("amd64", "X86-64"), "aarch64": ("arm64", "AArch64")}
# Of all that rpm 4.14.2's lib/rpmds.c provides, these are what a plain package may ask for.
RPM_4_14 = {"/bin/sh", "rpmlib(CompressedFileNames)", "rpmlib(FileDigests)",
            "rpmlib(PayloadFilesHavePrefix)", "rpmlib(PayloadIsXz)"}


def sha256(content):
    return hashlib.sha256(content).hexdigest()


class Artifacts(unittest.TestCase):
    def test_the_sums_cover_every_file(self):
        checked = output("sha256sum", "--check", "--strict", "SHA256SUMS", cwd=DIST)
        self.assertEqual({line.removesuffix(": OK") for line in checked.splitlines()},
                         {path.name for path in DIST.iterdir()} - {"SHA256SUMS"})
        self.assertEqual(len(checked.splitlines()), 4 * len(MACHINES) + 1)

    def test_the_binaries_are_static_and_small(self):
        self.assertEqual(artifact("*-linux-x86_64").read_bytes(), BINARY.read_bytes())
        for machine, (_, name) in MACHINES.items():
            binary = artifact("*-linux-" + machine)
            headers = output("llvm-readelf", "--file-header", "--program-headers", binary)
            self.assertRegex(headers, f"Machine: .*{name}")
            self.assertNotRegex(headers, "INTERP|DYNAMIC|RWE")
            self.assertLess(binary.stat().st_size, 1.25 * 2**20)

    def test_each_package_holds_its_processors_binary(self):
        for machine, (architecture, _) in MACHINES.items():
            expected = sha256(artifact("*-linux-" + machine).read_bytes())
            name = artifact("*-linux-" + machine).name
            with tarfile.open(DIST / f"{name}.tar.gz") as archive:
                self.assertEqual(sha256(archive.extractfile(name + "/bin/schedblame").read()),
                                 expected)
            unpack = 'dpkg-deb --fsys-tarfile "$0" | tar -xO ./usr/bin/schedblame | sha256sum'
            self.assertIn(expected, output("sh", "-c", unpack, artifact(f"*_{architecture}.deb")))
            self.assertRegex(output("rpm", "-qp", "--dump", artifact(f"*.{machine}.rpm")),
                             rf"/usr/bin/schedblame \d+ \d+ {expected} 0100755 root root")

    def test_the_tarball_leaves_existing_directories_as_they_are(self):
        prefix = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (prefix / "elsewhere").mkdir()
        (prefix / "bin").symlink_to("elsewhere")
        (prefix / "share").mkdir(mode=0o700)
        output("tar", "-xf", artifact("*x86_64.tar.gz"), "--strip-components=1", "-C", prefix)
        self.assertTrue((prefix / "elsewhere/schedblame").is_file())
        self.assertEqual((prefix / "share").stat().st_mode & 0o777, 0o700)

    def test_the_rpm_asks_for_nothing_that_rhel_8_lacks(self):
        for machine in MACHINES:
            required = output("rpm", "-qp", "--requires", artifact(f"*.{machine}.rpm"))
            self.assertEqual({line.split()[0] for line in required.splitlines()}, RPM_4_14)

    def test_the_bill_of_materials(self):
        bill = json.loads(artifact("*.cdx.json").read_text())
        parts = {part["bom-ref"]: part for part in bill["components"]}
        contents = {entry["ref"]: entry["dependsOn"] for entry in bill["dependencies"]}
        for machine, (architecture, _) in MACHINES.items():
            binary = artifact("*-linux-" + machine)
            self.assertIn(binary.name, contents["schedblame"])
            self.assertEqual(parts[binary.name]["hashes"][0]["content"],
                             sha256(binary.read_bytes()))
            purls = " ".join(parts[ref].get("purl", "") for ref in contents[binary.name])
            self.assertRegex(purls, rf"pkg:deb/debian/musl-dev@1\.\S+\?arch={architecture}")
