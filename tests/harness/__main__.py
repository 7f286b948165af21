"""python3 -m tests.harness KERNEL 'SCRIPT': runs a script in a guest, by hand."""
import argparse
import sys
from pathlib import Path

from . import boot, kernels

known = {kernel.name: kernel for kernel in kernels() + kernels("aarch64")}
parser = argparse.ArgumentParser(prog="python3 -m tests.harness", description=__doc__)
parser.add_argument("kernel", choices=known)
parser.add_argument("script")
parser.add_argument("--cgroups", choices=("v1", "hybrid", "v2", "none"), default="v2")
parser.add_argument("--cpus", default="2", help="as for QEMU's -smp")
parser.add_argument("--append", default="", help="to the kernel's command line")
parser.add_argument("--file", type=Path, action="append", default=[], help="copied into /bin")
parser.add_argument("--out", type=Path, help="a directory for the files left in /out")
options = parser.parse_args()

guest = boot(known[options.kernel], options.script, options.cgroups,
             {f"/bin/{path.name}": path for path in options.file}, options.cpus,
             append=options.append)
for name, content in guest.files.items() if options.out else ():
    (options.out / name).parent.mkdir(parents=True, exist_ok=True)
    (options.out / name).write_bytes(content)
print(guest.stdout, end="")
print(guest.console + guest.stderr, end="", file=sys.stderr)
sys.exit(guest.returncode)
