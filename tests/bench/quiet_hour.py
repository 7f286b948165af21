#!/usr/bin/env python3
"""quiet_hour.py [MINUTES]: the incidents that `record` opens among healthy, real services.

They are those of tests/incidents, on both CPUs. Their traffic rises or falls each minute.
"""
import collections
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from harness import run  # noqa: E402
from harness.monitoring import Recorder, span  # noqa: E402
from incidents import stage  # noqa: E402

MINUTES = int(sys.argv[1]) if len(sys.argv) > 1 else 60
CONNECTIONS = (2, 2, 3, 3, 2, 4, 3, 2, 1, 2)


class Minute:
    def __init__(self, number):
        self.connections = CONNECTIONS[number % len(CONNECTIONS)]

    def script(self):
        return ("[ -e $OUT/started ] || touch $OUT/started; "
                f"scene minute 3 {self.connections} 10 "
                "/cache /cache /db/query /mesh/cache /work; measure client")


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with Recorder("--dir", folder / "recordings", "--json") as recorder:
            stage.on_host([Minute(number) for number in range(MINUTES)], folder, watch="59.8s",
                          timeout=120 + 65 * MINUTES)
            lines = recorder.stop().json()
        started = (folder / "started").stat().st_mtime
        whole, = run("report", folder / "recordings", "--json").json()
        stored = sum(path.stat().st_size for path in (folder / "recordings").iterdir())
    incidents = [line for line in lines if not line["ongoing"]]
    steady = [each for each in incidents if span(each)[0] > started]
    print(f"{whole['interval_ns'] / 6e10:.0f} minutes, {stored / 1e6:.1f} MB, {whole['host']}")
    print(f"{len(incidents) - len(steady)} incidents while the services were built and started, "
          f"and {len(steady)} after: {dict(collections.Counter(e['rule'] for e in steady))}")
    for each in steady:
        print(*(each[key] for key in ("start", "name", "cause", "rule", "unusual")),
              f"lost {each['lost_ns'] / 1e6:.0f} ms in {each['duration_ns'] / 1e9:.0f} s",
              f"longest {each['longest_wait_ns'] / 1e6:.0f} ms", each["baseline"],
              *(f"{one['name']}={one['ns'] / 1e6:.0f}" for one in each["culprits"][:3]))


if __name__ == "__main__":
    main()
