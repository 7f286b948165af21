"""A process that cannot be looked into. Run it in a mount namespace of its own.

    hung.py DIRECTORY mount     its program is on a mount that has stopped answering
    hung.py DIRECTORY lock      its memory map is locked, by a read from that mount

Prints the process's id once that is so. Ending this one ends the mount, and the process.
"""
import ctypes
import mmap
import os
import select
import signal
import struct
import sys
import threading
import time
from pathlib import Path

LOOKUP, GETATTR, OPEN, READ, INIT = 1, 3, 14, 15, 26
WITHOUT_REPLY = (2, 42)
ENOSYS, PR_SET_PDEATHSIG, DIRECT_IO = 38, 1, 1
PROGRAM = Path("/bin/sleep").read_bytes()
libc = ctypes.CDLL(None, use_errno=True)
libc.mmap.restype = ctypes.c_void_p


def attributes(node):
    return struct.pack("<6Q10I", node, len(PROGRAM), *[0] * 7, 0o40755 if node == 1 else 0o100755,
                       1, *[0] * 5)


def answer(fuse):
    """Every name in the mount is the program."""
    request = os.read(fuse, 1 << 17)
    operation, unique, node = struct.unpack_from("<4xIQQ", request)
    offset, size = struct.unpack_from("<48xQI", request) if operation == READ else (0, 0)
    reply = {INIT: struct.pack("<2I12xI", 7, 12, 4096),
             OPEN: struct.pack("<8xI4x", DIRECT_IO),
             LOOKUP: struct.pack("<Q32x", 2) + attributes(2), GETATTR: bytes(16) + attributes(node),
             READ: PROGRAM[offset:offset + size]}.get(operation)
    if operation not in WITHOUT_REPLY:
        os.write(fuse, struct.pack("<IiQ", 16 + len(reply or b""), -ENOSYS * (reply is None),
                                   unique) + (reply or b""))


def lock_memory_map(path):
    """A read of /proc/self/mem waits for the mount. Either it holds the map's lock meanwhile, or
    mmap() does, which drops the file's pages and so waits for the one being read."""
    file = os.open(path, os.O_RDONLY)
    page = mmap.mmap(file, 4096, mmap.MAP_PRIVATE)
    address = ctypes.addressof(ctypes.c_char.from_buffer(page))
    memory = os.open("/proc/self/mem", os.O_RDONLY)

    def lock(*_):
        read = memory, ctypes.create_string_buffer(1), 1, ctypes.c_long(address)
        threading.Thread(target=libc.pread, args=read).start()
        while True:
            libc.munmap(ctypes.c_void_p(libc.mmap(None, 4096, mmap.PROT_READ, mmap.MAP_PRIVATE,
                                                  file, ctypes.c_long(0))), 4096)
    signal.signal(signal.SIGUSR1, lock)
    time.sleep(100)


def main(directory, mode):
    fuse = os.open("/dev/fuse", os.O_RDWR)
    if libc.mount(b"hung", directory.encode(), b"fuse", 0,
                  b"fd=%d,rootmode=40000,user_id=0,group_id=0" % fuse):
        raise OSError(ctypes.get_errno(), "mount")
    if not (child := os.fork()):
        os.close(fuse)
        libc.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        if mode == "lock":
            lock_memory_map(f"{directory}/app")
        os.execv(f"{directory}/app", ["app", "100"])
    stack = Path(f"/proc/{child}/stack")
    while "nanosleep" not in stack.read_text():
        while select.select([fuse], [], [], 0.2)[0]:
            answer(fuse)
    if mode == "lock":
        os.kill(child, signal.SIGUSR1)
        while "\nState:\tD" not in Path(f"/proc/{child}/status").read_text():
            time.sleep(0.02)
    print(child, flush=True)
    time.sleep(100)


main(*sys.argv[1:])
