"""The kernels that guests boot: Debian's, fetched once and cached, and those in $KERNELS."""
import lzma
import os
import re
import struct
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from . import mirror

CACHE = mirror.CACHE / "kernels"
DEBIAN = ("5.10", "6.1", "6.12")
OBJECTS = ("4.18", "5.10")
DECOMPRESSORS = {b"\xfd7zX": "xz", b"\x02\x21\x4c\x18": "lz4", b"\x28\xb5\x2f\xfd": "zstd",
                 b"\x1f\x8b": "gzip"}


@dataclass(frozen=True)
class Kernel:
    name: str
    directory: Path
    machine: str = "x86_64"

    def _file(self, suffix):
        if self.directory == CACHE:
            _fetch_debian(self.machine)
        return self.directory / (self.name + suffix)

    @property
    def image(self):
        return self._file(".vmlinuz")

    @property
    def veth(self):
        """The module that pods' networks need. Only Debian's kernels come with it."""
        return self._file(".veth.ko")

    @property
    def btf(self):
        """The file to pass as --btf, or None for a kernel that describes itself."""
        path = self.directory / (self.name + ".btf")
        return path if path.exists() else None

    @property
    def objects(self):
        """The BPF objects that it can load. The newer one needs the kernel's own BTF."""
        return OBJECTS[:1] if self.btf else OBJECTS

    @property
    def types(self):
        """Its raw BTF, for tests that read it; None if there is only the image."""
        path = self._file(".types")
        return path if path.exists() else self.btf


def selected(name):
    """ONLY_KERNELS=6.1,host narrows a run to those kernels."""
    only = os.environ.get("ONLY_KERNELS", "").replace(",", " ").split()
    return not only or name in only


def _debian(machine):
    """By series. Those of another processor are named like 6.1-arm64."""
    suffix = "" if machine == "x86_64" else "-" + mirror.ARCHITECTURES[machine]
    return {series: Kernel(series + suffix, CACHE, machine) for series in DEBIAN}


def kernels(machine="x86_64"):
    found = list(_debian(machine).values())
    if os.environ.get("KERNELS") and machine == "x86_64":
        directory = Path(os.environ["KERNELS"]).resolve()
        images = sorted(directory.glob("*.vmlinuz"))
        if not images:
            raise FileNotFoundError(f"KERNELS={directory} holds no NAME.vmlinuz")
        found += [Kernel(image.stem, directory) for image in images]
    return [kernel for kernel in found if selected(kernel.name)]


def _newest(packages, series):
    pattern = re.compile(rf"linux-image-{re.escape(series)}\.\d+(-\d+|\+deb12)-cloud-a..64")
    matches = [name for name in packages if pattern.fullmatch(name)]
    if not matches:
        raise RuntimeError(f"the Debian mirror has no cloud kernel {series}")
    return max(matches, key=lambda name: [int(number) for number in re.findall(r"\d+", name)])


def _decompress(image):
    """The vmlinux inside a bzImage (Documentation/arch/x86/boot.rst)."""
    offset, size = struct.unpack_from("<II", image, 0x248)
    start = (image[0x1F1] + 1) * 512 + offset
    payload = image[start:start + size]
    program = next(name for magic, name in DECOMPRESSORS.items() if payload.startswith(magic))
    if program != "gzip":
        payload = payload[:-4]  # the build appends the size
    return subprocess.run([program, "-dc"], input=payload, stdout=subprocess.PIPE,
                          check=True).stdout


def elf_section(elf, wanted):
    table, = struct.unpack_from("<Q", elf, 0x28)
    entry_size, count, names_index = struct.unpack_from("<HHH", elf, 0x3A)
    sections = [struct.unpack_from("<I20xQQ", elf, table + i * entry_size) for i in range(count)]
    for name, offset, size in sections:
        if elf.startswith(wanted + b"\0", sections[names_index][1] + name):
            return elf[offset:offset + size]
    raise KeyError(wanted)


def _install(debian, series, kernel):
    package = _newest(debian.names("linux-image-"), series)
    print(f"Downloading {package} into {CACHE} (not installed)", file=sys.stderr)
    debian.unpack(package, debian.directory / series)
    image = next((debian.directory / series).glob("boot/vmlinuz-*"))
    if kernel.machine == "x86_64":
        types = elf_section(_decompress(image.read_bytes()), b".BTF")
        (CACHE / f"{kernel.name}.types").write_bytes(types)
    image.rename(CACHE / f"{kernel.name}.vmlinuz")
    veth = next((debian.directory / series).rglob("veth.ko*"))
    module = lzma.decompress(veth.read_bytes()) if veth.suffix == ".xz" else veth.read_bytes()
    (CACHE / f"{kernel.name}.veth.ko").write_bytes(module)


def _missing(machine):
    return {series: kernel for series, kernel in _debian(machine).items()
            if not (CACHE / f"{kernel.name}.veth.ko").exists()}


def _fetch_debian(machine):
    if not _missing(machine):
        return
    with mirror.filling(CACHE) as scratch:
        if missing := _missing(machine):
            debian = mirror.Mirror(scratch, machine, ("bullseye", *mirror.DEBIAN_12))
            for series, kernel in missing.items():
                _install(debian, series, kernel)
