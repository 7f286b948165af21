"""`record` makes a capture in each kernel's guest; `answer` replays the stored ones again.

Either writes a capture's answers only if they hold what was planted.
"""
import gzip
import json
import sys
import unittest

from harness import BUILD, boot, kernels

from . import stored

test = unittest.TestCase()


def record(kernel):
    # As the hosts of each kernel mostly are.
    layout = "v1" if kernel.btf or kernel.name == "5.10" else "v2"
    guest = boot(kernel, "hostname guest; . /scene.sh", cgroups=layout,
                 files={"/scene.sh": stored.FOLDER / "scene.sh"})
    live = guest.command("live")
    test.assertEqual((live.returncode, live.stderr, guest.stderr), (0, "", ""))
    capture = guest.files["capture"]
    (BUILD / "last.capture").write_bytes(capture)  # to look at, if a check fails
    loads = {name: json.loads(guest.text(name + ".report")) for name in stored.LOADS}
    test.assertEqual(stored.replay(capture, *stored.VIEWS[0]), live.stdout)
    stored.check_planted(test, capture, loads)
    capture_file, loads_file, answers_file = stored.files_of(kernel.name)
    capture_file.write_bytes(gzip.compress(capture, mtime=0))
    loads_file.write_text(json.dumps(loads) + "\n")
    answers_file.write_text(stored.answers_of(capture))
    print(f"{capture_file.name}: {capture_file.stat().st_size} bytes")


def answer(name):
    capture, loads = stored.read(name)
    stored.check_planted(test, capture, loads)
    stored.files_of(name)[2].write_text(stored.answers_of(capture))


if sys.argv[1:] == ["record"]:
    for each in kernels():
        record(each)
elif sys.argv[1:] == ["answer"]:
    for each in stored.names():
        answer(each)
else:
    sys.exit(__doc__)
