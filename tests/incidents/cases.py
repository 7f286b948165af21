"""What is planted, and what the answer about the front must say. stage.sh has the verbs.

    client -> front (nginx) -> app (Go) -> cache (Redis)
                            -> sidecar (nginx) -> app
                            -> api (Node) -> db (PostgreSQL)
"""
from dataclasses import dataclass

FRONT, APP, SIDECAR, API = "web/front", "shop/pod/app", "shop/pod/sidecar", "shop/api"
CACHE, DB, BATCH, HOG = "data/cache", "data/db", "cron/batch", "jobs/hog"
CPU_0, CPU_1, ANY_CPU = 1, 2, 3


@dataclass(frozen=True)
class Cause:
    """`loser` lost the CPU, or any service if that is None. `named` is the limit or the hog."""
    loser: str | None
    verdict: str
    named: str


@dataclass(frozen=True)
class Case:
    name: str
    paths: str
    plant: str = ""
    causes: tuple = ()
    company: str = ""  # is there when all is well too
    apart: str = ""  # these services have CPU 1, and the others CPU 0
    cpus: int = ANY_CPU  # else all have these
    connections: int = 4
    pause_ms: int = 10
    ending: str = ""  # where CPU is not the cause: what the answer must say instead
    needs_disk: bool = False

    def script(self):
        cpus = CPU_0 if self.apart else self.cpus
        steps = [f"scene {self.name} {cpus} {self.connections} {self.pause_ms} {self.paths}",
                 f"pin {cpus} $SERVICES", f"pin {CPU_1} {self.apart}", self.company,
                 self.causes and "measure healthy", self.plant, "observe",
                 self.causes and "obey; measure cured", "clear_scene"]
        return "; ".join(filter(None, steps))


def hog(weight=2000):
    return f"weigh jobs {weight}; spin {HOG} 1 2"


def behind_hog(name, paths, service, plant=hog()):
    return Case(name, paths, plant, (Cause(service, "neighbors", HOG),), apart=service)


def limited(name, paths, service, quota_us, limiter=None, **placement):
    return Case(name, paths, f"limit {limiter or service} {quota_us}",
                (Cause(service, "throttled", limiter or service),),
                **(placement or {"apart": service}))


HOLD_ROW = f"background {BATCH} taskset {CPU_1} node api.js hold; sleep 1"
HOLD_FILE = f"background {BATCH} taskset {CPU_1} ./app hold"

INCIDENTS = [
    behind_hog("front_behind_a_neighbour", "/cache", FRONT),
    behind_hog("app_behind_a_neighbour", "/work", APP),
    behind_hog("api_behind_a_neighbour", "/db/query", API),
    behind_hog("cache_behind_a_neighbour", "/cache", CACHE),
    behind_hog("db_behind_a_neighbour", "/db/query", DB),
    Case("all_behind_a_neighbour", "/cache", f"weigh jobs 2000; spin {HOG} 0,1 4",
         (Cause(None, "neighbors", HOG),)),
    behind_hog("weight_of_the_fronts_parent", "/cache", FRONT, "weigh web 1; " + hog(100)),
    behind_hog("weight_of_the_caches_parent", "/cache", CACHE, "weigh data 2; " + hog(100)),
    limited("limit_on_the_front", "/cache", FRONT, 1000),
    limited("limit_on_the_app", "/work", APP, 10_000),
    limited("limit_on_the_api", "/db/query", API, 3000),
    limited("limit_on_the_cache", "/cache", CACHE, 2000),
    limited("limit_on_the_db", "/db/query", DB, 5000),
    limited("limit_on_the_sidecar", "/mesh/cache", SIDECAR, 1000),
    limited("limit_on_the_cache_on_one_cpu", "/cache", CACHE, 2000, cpus=CPU_0),
    limited("limit_on_the_db_unpinned", "/db/query", DB, 5000, cpus=ANY_CPU),
    limited("limit_on_the_fronts_parent", "/cache", FRONT, 1000, "web"),
    limited("limit_on_the_dbs_parent", "/db/query", DB, 5000, "data"),
    Case("limit_on_the_db_behind_a_busy_front", "/db/query" + " /cache" * 30, f"limit {DB} 1000",
         (Cause(DB, "throttled", DB),), connections=32),
    Case("pods_limit_spent_by_its_logger", "/work", "limit shop/pod 40000; spin shop/pod/logs 0 1",
         (Cause(APP, "throttled", "shop/pod"),), apart=APP),
    Case("too_many_threads", "/threads", f"pin {CPU_1} {APP}", (Cause(APP, "self", APP),),
         connections=2),
    limited("too_many_threads_for_its_limit", "/threads", APP, 50_000, cpus=ANY_CPU, connections=1),
    Case("row_lock_holder_at_its_limit", "/db/lock", f"limit {BATCH} 5000",
         (Cause(BATCH, "throttled", BATCH),), HOLD_ROW, cpus=CPU_0),
    Case("row_lock_holder_behind_a_neighbour", "/db/lock", hog(),
         (Cause(BATCH, "neighbors", HOG),), HOLD_ROW, cpus=CPU_0),
    Case("file_lock_holder_at_its_limit", "/flock", f"limit {BATCH} 3000",
         (Cause(BATCH, "throttled", BATCH),), HOLD_FILE, cpus=CPU_0),
    Case("two_limits", "/cache /db/query", f"limit {CACHE} 1000; limit {DB} 2000",
         (Cause(CACHE, "throttled", CACHE), Cause(DB, "throttled", DB)), connections=16),
    Case("a_limit_and_a_neighbour", "/work /db/query", f"limit {DB} 2000; {hog()}",
         (Cause(DB, "throttled", DB), Cause(APP, "neighbors", HOG)), apart=APP, connections=8),
]

HIGH = {"connections": 8, "pause_ms": 4}
OTHERS = [
    Case("low_load_on_one_cpu", "/cache", cpus=CPU_0),
    Case("low_load_unpinned", "/cache"),
    Case("high_load_on_one_cpu", "/cache", cpus=CPU_0, **HIGH),
    Case("high_load_unpinned", "/cache", **HIGH),
    Case("database_on_one_cpu", "/db/query", cpus=CPU_0),
    Case("database_unpinned", "/db/query"),
    Case("sidecar_on_one_cpu", "/mesh/cache", cpus=CPU_0),
    Case("hog_on_another_cpu", "/cache", hog(), cpus=CPU_0),
    Case("slow_disk", "/disk", connections=1, pause_ms=0, ending="a disk", needs_disk=True),
    Case("sleeping_backend", "/sleep", connections=1, pause_ms=2, ending="a timer"),
    Case("slow_query", "/db/slow", apart=DB, connections=1, pause_ms=2, ending="its own work"),
    Case("slow_query_unpinned", "/db/slow", connections=1, pause_ms=2, ending="its own work"),
]
