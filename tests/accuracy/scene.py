"""What a scenario plants and what must be said of it, and the script that stages it."""
import random
import shlex
from dataclasses import dataclass

from harness import load_arguments

SECONDS = 1.2
BY_REFERENCE = "by reference"  # the label where the scheduler's policy decides, not the scenario
OTHERS = "others"  # everything that the scenario did not plant
SLICE = "system.slice"


@dataclass
class Label:
    verdict: str
    culprit: str = None
    reason: str = None
    limiter: str = None
    spender: str = None
    tail: bool = False  # compare single waits too
    check: object = None  # given the product's row, returns what is wrong with it, or nothing


@dataclass
class Limit:
    quota_ns: int
    period_ns: int


@dataclass
class Planted:
    name: str
    party: str
    early: bool
    spins: bool  # always runnable, in one cgroup
    forks: bool  # so its own account leaves some of its work out
    threads: int


def is_realtime(options):
    return bool({"fifo", "deadline_us"} & set(options))


class Scene:
    """Paths are relative to the scenario's own cgroup. A party is such a path, or a name."""

    def __init__(self, name, seed):
        self.name, self.random = name, random.Random(f"{name} {seed}")
        self.labels, self.limits, self.loads = {}, {}, []
        self.kinds = {}  # of the parties that are no workload
        self.realtime = set()
        self.folded = []  # workloads with cgroups below them
        self.arguments, self.copies = [], 1  # for the tracers
        self.guest_only = self.has_intervals = False
        self.needs_two_cpus = False  # on a larger machine, it cannot be planted or checked
        self.needs = "/"  # a file that a kernel has if it can stage this
        self.weight = 10_000
        self.setup, self.meanwhile, self.undo = [], [], []  # lines of shell
        self._groups, self._plantings = set(), []

    def vary(self, value):
        return round(value * self.random.uniform(0.85, 1.15))

    def hex(self, digits):
        return f"{self.random.getrandbits(4 * digits):0{digits}x}"

    def jitter(self):
        return self.random.randrange(1, 1 << 30)

    def group(self, path, weight=None, quota_ms=None, period_ms=100):
        """Returns its directory, as a word of shell."""
        quoted = shlex.quote(path)
        if path not in self._groups:
            self._groups.add(path)
            self.setup.append(f"cgroup $HERE/{quoted}")
        if weight:
            self.setup.append(f"set_weight $HERE/{quoted} {weight}")
        if quota_ms:
            self.limits[path] = Limit(quota_ms * 1_000_000, period_ms * 1_000_000)
            self.setup.append(f"limit {quoted} {quota_ms * 1000} {period_ms * 1000}")
        return f"$CG/$HERE/{quoted}"

    def fold(self, path):
        return next((top for top in self.folded if f"{path}/".startswith(top + "/")), path)

    def _plant(self, party, name, early=False, **options):
        if not early:
            options.setdefault("seconds", SECONDS)
        if is_realtime(options):
            self.realtime.add(party)
        spins = not {"run_us", "ping_pong", "churn", "move_us"} & set(options)
        forks = bool({"fork_storm", "churn"} & set(options))
        self.loads.append(Planted(name, party, early, spins, forks, options.get("threads", 1)))
        self._plantings.append(" ".join(["plant_early" if early else "plant", name,
                                         *load_arguments(**options)]))

    def load(self, path, weight=None, quota_ms=None, period_ms=100, **options):
        """A load in a CPU group. The options are those of `build/load`, and `early`."""
        directory = self.group(path, weight, quota_ms, period_ms)
        if is_realtime(options):
            self.setup.append(f"allow_realtime $HERE/{path}")
        self._plant(self.fold(path), f"load-{len(self.loads)}", cgroup=directory, **options)

    def process(self, name, **options):
        """A load in the root of every hierarchy."""
        self.kinds[name], self.weight = "host", 100
        self._plant(name, name, cgroup=["$CG", "$UNITS"], **options)

    def service(self, unit, **options):
        """A load in a systemd unit that has no CPU group of its own.

        It is in its slice's group if that has been made, as on cgroup v2, or else in the root's.
        """
        path = f"{SLICE}/{unit}"
        self.kinds[path] = "host"
        if SLICE not in self._groups:
            self.weight = 100
        self.setup.append(f"mkdir -p $UNITS/$HERE/{path}")
        shared = self.group(SLICE) if SLICE in self._groups else "$CG"
        self._plant(path, f"load-{len(self.loads)}", cgroup=[shared, f"$UNITS/$HERE/{path}"],
                    **options)
        return path

    def expect(self, party, verdict, culprit=None, **more):
        self.labels[party] = Label(verdict, culprit, **more)

    def every(self, seconds):
        self.has_intervals = True
        self.arguments.append(str(seconds))

    def tracers(self, objects):
        """The name of each tracer's output, and its object."""
        return {f"{name}-{copy}": name for name in objects for copy in range(self.copies)}

    def script(self, objects):
        lines = [f"begin {self.name} {self.weight}", *self.setup, *self._plantings]
        lines += [f"observe {output} --object {name} {' '.join(self.arguments)}"
                  for output, name in self.tracers(objects).items()]
        lines += ["release", *self.meanwhile, "await_loads",
                  "finish " + " ".join(map(shlex.quote, self.limits)), *self.undo]
        return "\n".join([f"if [ -e {self.needs} ]; then (", *lines, ")", f"clear_away {self.name}",
                          f"else echo {self.needs} >{self.name}.needs; fi\n"])
