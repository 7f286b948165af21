"""Runs cases against real services: on this machine, or in a guest that has cgroup v2."""
import contextlib
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from harness import BINARY, LOAD, SHELL_LIBRARY, Cgroups, boot

FOLDER = Path(__file__).resolve().parent
POSTGRES = Path("/usr/lib/postgresql/15/bin")
NOBODY = 65534
# An emulated CPU is so slow that a 100 us hand-off would take a hog's milliseconds.
SLOWDOWN = 12


@contextlib.contextmanager
def _prepared():
    """A directory on a real disk, with the services' files and an empty database."""
    with tempfile.TemporaryDirectory(prefix="schedblame-incidents-", dir="/var/tmp") as name:
        directory = Path(name)
        directory.chmod(0o755)
        for file in "api.js", "client.lua", "nginx.conf", "stage.sh":
            shutil.copy(FOLDER / file, directory)
        subprocess.run(["env", "CGO_ENABLED=0", "go", "build", "-o", directory / "app",
                        FOLDER / "app.go"], check=True)
        (directory / "db").mkdir()
        shutil.chown(directory / "db", NOBODY, NOBODY)
        subprocess.run([POSTGRES / "initdb", "--no-sync", "--no-locale", "--wal-segsize=1",
                        "-A", "trust", "-U", "postgres", "db"], cwd=directory, check=True,
                       user=NOBODY, group=NOBODY, env={"TZ": "GMT"}, stdout=subprocess.DEVNULL)
        yield directory


def _script(cases):
    return "set -e; . ./stage.sh; start_services\n" + "\n".join(case.script() for case in cases)


def on_host(cases, out, watch="2s", timeout=None):
    with _prepared() as directory, Cgroups() as cgroups:
        settings = {"OUT": out, "LOAD": LOAD, "SCHEDBLAME": BINARY, "WATCH": watch,
                    "POSTGRES": POSTGRES / "postgres", "BTF": ""}
        subprocess.run(["unshare", "--net", "--ipc", "sh", "-c",
                        f". {SHELL_LIBRARY}; {_script(cases)}"],
                       env=cgroups.environment() | settings, cwd=directory, check=True,
                       timeout=timeout or 60 + 15 * len(cases))


def _programs():
    """This machine's own, with their libraries and the files that they read as they start."""
    names = "nginx", "node", "redis-cli", "redis-server", "setpriv", "taskset", "wrk"
    files = {f"/usr/bin/{name}": Path(shutil.which(name)) for name in names}
    files[str(POSTGRES / "postgres")] = POSTGRES / "postgres"
    listing = subprocess.run(["ldd", *files.values()], check=True, text=True,
                             stdout=subprocess.PIPE).stdout
    read = [*map(Path, re.findall(r"(/\S+) \(0x", listing)), POSTGRES.parent / "lib/plpgsql.so"]
    for pattern in ("postgresql/15/timezonesets/*", "nodejs/acorn*/dist/*", "nodejs/undici/*",
                    "nodejs/cjs-module-lexer/**/*", "zoneinfo/GMT", "zoneinfo/UTC"):
        read += filter(Path.is_file, Path("/usr/share").glob(pattern))
    return files | {str(path): path for path in read}


def in_guest(kernel, cases, out, watch="1s"):
    with _prepared() as directory:
        archive = subprocess.run(["tar", "c", "-C", directory, "."], check=True,
                                 stdout=subprocess.PIPE).stdout
    accounts = {"/etc/passwd": f"root:x:0:0::/:\nnobody:x:{NOBODY}:{NOBODY}::/:\n",
                "/etc/group": f"root:x:0:\nnogroup:x:{NOBODY}:\n"}
    guest = boot(kernel, f"""
        mkdir /stage; cd /stage; tar xf /stage.tar; chmod 755 /; keep_text_unpatched
        PATH=/usr/bin:/bin TOP=top OUT=/out LOAD=load SCHEDBLAME=schedblame WATCH={watch}
        POSTGRES={POSTGRES}/postgres
        {_script(cases)}""", files=_programs() | accounts | {"/stage.tar": archive},
                 memory_mib=2048, timeout=30 + 8 * len(cases), slowdown=SLOWDOWN)
    for name, content in guest.files.items():
        (out / name).write_bytes(content)
    if guest.returncode:
        raise AssertionError(f"the {kernel.name} guest failed: {guest.stderr}")
