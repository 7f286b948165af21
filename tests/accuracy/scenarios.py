"""The labelled set. Each label is planted by construction, and the seed varies the amounts.

A load spins unless it says otherwise. Most victims live on CPU 0, and the observers on CPU 1.
"""
from .scene import BY_REFERENCE, SECONDS, SLICE, Scene

SCENARIOS = {}
FAVORED = -10  # a nice value that keeps the machine's other work away, unless it has autogroups


def scenario(plant):
    SCENARIOS[plant.__name__] = plant
    return plant


def build(plant, seed):
    scene = Scene(plant.__name__, seed)
    plant(scene)
    return scene


def victim_and_hog(s, **hog):
    s.load("victim", cpus=0)
    s.load("hog", cpus=0, weight=s.vary(150), **hog)
    s.expect("victim", "neighbors", "hog")


# This one is first, while a guest's cgroup ids are still small.

@scenario
def same_id_in_two_hierarchies(s):
    s.guest_only = True
    s.group("hog")
    s.setup.append("twin_ids hog /tmp/second/twin")
    victim_and_hog(s)
    s.meanwhile += ["sleep 0.2", "rmdir /tmp/second/twin", "mkdir /tmp/second/impostor"]


# Neighbours.

@scenario
def small_hog_beside_a_big_one(s):
    def shows_entitlement(row):
        top = row["culprits"][0]
        return None if top["weight"] and top["run_ns"] else "the culprit has no weight or usage"

    s.load("victim", cpus=0)
    s.load("small", cpus=0, weight=s.vary(70))
    s.load("big", cpus=1, weight=400, threads=2)
    s.expect("victim", "neighbors", "small", tail=True, check=shows_entitlement)
    s.expect("small", "neighbors", "victim")
    s.expect("big", "self")


@scenario
def low_weight_and_no_limit(s):
    s.load("victim", cpus=0, weight=s.vary(20))
    s.load("hog", cpus=0, weight=200)
    s.expect("victim", "neighbors", "hog", tail=True,
             check=lambda row: row["limit_cpus"] is not None and "a limit is shown")


@scenario
def sleeper_behind_a_hog(s):
    s.load("victim", cpus=0, weight=20, run_us=s.vary(1500), sleep_us=2000, seed=s.jitter())
    s.load("hog", cpus=0)
    s.expect("victim", "neighbors", "hog", tail=True)


@scenario
def brief_waker_beside_a_hog(s):
    """Where the end-of-slice rule is furthest off."""
    s.load("victim", cpus=0, weight=1000, run_us=50, sleep_us=s.vary(10_000), seed=s.jitter())
    s.load("hog", cpus=0)
    s.expect("victim", BY_REFERENCE)


@scenario
def three_culprits_four_two_one(s):
    def in_proportion(row):
        times = [culprit["ns"] for culprit in row["culprits"][:3]]
        if len(times) < 3 or not all(1.5 < a / b < 2.7 for a, b in zip(times, times[1:])):
            return f"the culprits' times are {times}"

    names = s.random.sample(["ash", "birch", "cedar"], 3)
    s.load("victim", cpus=0)
    for name, weight in zip(names, (400, 200, 100)):
        s.load(name, cpus=0, weight=weight)
    s.expect("victim", "neighbors", names[0], check=in_proportion)


@scenario
def a_culprit_on_each_cpu(s):
    for cpu in 0, 1:
        s.load(f"victim{cpu}", cpus=cpu)
        s.load(f"hog{cpu}", cpus=cpu, weight=s.vary(200))
        s.expect(f"victim{cpu}", "neighbors", f"hog{cpu}")


@scenario
def twelve_on_one_cpu(s):
    heavy = s.random.randrange(12)
    for i in range(12):
        s.load(f"tenant{i}", cpus=0, weight=600 if i == heavy else 100)
        if i != heavy:
            s.expect(f"tenant{i}", "neighbors", f"tenant{heavy}")


@scenario
def unpinned_crowd(s):
    s.load("victim", cpus="0,1")
    s.load("crowd", cpus="0,1", weight=600, threads=s.random.randint(6, 8))
    for i in range(3):
        s.load(f"bystander{i}", cpus="0,1", weight=40, run_us=500, sleep_us=s.vary(9000),
               seed=s.jitter())
    s.expect("victim", "neighbors", "crowd")


@scenario
def unpinned_crowd_of_sleepers(s):
    s.load("victim", cpus="0,1", weight=25, run_us=3000, sleep_us=1000, seed=s.jitter())
    s.load("crowd", cpus="0,1", weight=400, threads=8, run_us=s.vary(3000), sleep_us=5000,
           seed=s.jitter())
    s.load("bystander", cpus="0,1", threads=2, run_us=500, sleep_us=8000, seed=s.jitter())
    s.expect("victim", "neighbors", "crowd")


@scenario
def ping_pong_behind_a_hog(s):
    s.load("victim", cpus=0, weight=50, ping_pong=True, run_us=s.vary(600))
    s.load("hog", cpus=0, weight=200)
    s.expect("victim", "neighbors", "hog")


@scenario
def pinned_while_a_cpu_idles(s):
    victim_and_hog(s)
    s.expect("victim", "neighbors", "hog", reason="pinned")


@scenario
def fork_storm(s):
    s.load("victim", cpus=0)
    s.load("storm", cpus=0, weight=200, fork_storm=True, run_us=s.vary(1500), seed=s.jitter())
    s.expect("victim", "neighbors", "storm")


# A workload's own threads, and mixed causes.

@scenario
def own_threads(s):
    s.load("victim", cpus=0, threads=s.random.randint(2, 4))
    s.load("big", cpus=1)
    s.expect("victim", "self", tail=True)


@scenario
def mostly_own_threads(s):
    s.load("victim", cpus=0, threads=3, weight=s.vary(400))
    s.load("hog", cpus=0)
    s.expect("victim", "self", "hog")


@scenario
def mixed_mostly_limit(s):
    s.load("victim", cpus=0, threads=2, quota_ms=s.vary(20))
    s.load("hog", cpus=0)
    s.expect("victim", "throttled", "hog", limiter="victim")


@scenario
def mixed_mostly_neighbor(s):
    s.load("victim", cpus=0, threads=2, quota_ms=36, period_ms=200)
    s.load("hog", cpus=0, weight=s.vary(300))
    s.expect("victim", "neighbors", "hog")


# Limits.

@scenario
def own_quota(s):
    s.load("victim", cpus=0, quota_ms=s.vary(30))
    s.expect("victim", "throttled", limiter="victim", tail=True)


@scenario
def own_quota_beside_a_hog(s):
    s.load("victim", cpus=0, weight=200, quota_ms=s.vary(22))
    s.load("hog", cpus=0)
    s.expect("victim", "throttled", limiter="victim")


@scenario
def quota_on_the_parent(s):
    s.group("pod", weight=200, quota_ms=s.vary(22))
    s.load("pod/victim", cpus=0)
    s.load("hog", cpus=0)
    s.expect("pod/victim", "throttled", limiter="pod")


@scenario
def quota_on_the_grandparent(s):
    s.group("tenant", weight=200, quota_ms=s.vary(22))
    s.load("tenant/pod/victim", cpus=0)
    s.load("hog", cpus=0)
    s.expect("tenant/pod/victim", "throttled", limiter="tenant")


@scenario
def sibling_spends_the_quota(s):
    s.group("pod", weight=400, quota_ms=s.vary(24))
    s.load("pod/victim", cpus=0, weight=30)
    s.load("pod/sibling", cpus=0)
    s.load("hog", cpus=0)
    s.expect("pod/victim", "throttled", limiter="pod", spender="pod/sibling")


@scenario
def sibling_spends_it_on_another_cpu(s):
    s.group("pod", weight=200, quota_ms=s.vary(40))
    s.load("pod/victim", cpus=0)
    s.load("pod/sibling", cpus=1)
    s.load("hog", cpus=0)
    s.expect("pod/victim", "throttled", limiter="pod", spender="pod/sibling")


@scenario
def bursts_far_below_the_limit(s):
    """Eight threads use a fifth of their quota on average, all at once."""
    s.load("victim", cpus="0,1", quota_ms=40, threads=8, run_us=s.vary(8000), period_us=800_000,
           seconds=1.5)
    s.expect("victim", BY_REFERENCE, limiter="victim",
             check=lambda row: not (row["throttled_ns"] and row["longest_stall_ns"]) and "no stall")


@scenario
def quota_never_reached(s):
    s.load("victim", cpus=0, quota_ms=80)
    s.load("hog", cpus=0, weight=s.vary(200))
    s.expect("victim", "neighbors", "hog")


@scenario
def culprit_with_a_quota(s):
    s.load("victim", cpus=0)
    s.load("hog", cpus=0, weight=400, quota_ms=s.vary(30))
    s.expect("victim", "neighbors", "hog")
    s.expect("hog", "throttled", limiter="hog")


@scenario
def long_stall_over_short_intervals(s):
    """Throttled from before the attach, for several intervals at a time."""
    s.load("victim", cpus=0, weight=400, quota_ms=s.vary(40), period_ms=1000, early=True)
    s.load("hog", cpus=0, early=True)
    s.every(0.3)
    s.meanwhile.append(f"sleep {SECONDS}")
    s.expect("victim", "throttled", limiter="victim")


# Every culprit has a name.

@scenario
def real_time_task(s):
    s.load("victim", cpus=0)
    s.load("audio", cpus=0, fifo=10, run_us=s.vary(3000), period_us=10_000)
    s.expect("victim", "neighbors", "audio", reason="realtime", tail=True)
    s.expect("audio", "healthy")


@scenario
def deadline_task(s):
    """It cannot be pinned, so the victim is on both CPUs."""
    s.guest_only = s.needs_two_cpus = True
    s.load("victim", cpus=0)
    s.load("victim", cpus=1)
    s.load("control", deadline_us=4500, run_us=s.vary(3200), period_us=10_000)
    s.expect("victim", "neighbors", "control", reason="realtime")
    s.expect("control", BY_REFERENCE)  # under emulation it sometimes overruns its runtime


@scenario
def deadline_task_over_its_budget(s):
    """Its own runtime stops it, and those who run meanwhile are not to blame."""
    s.guest_only = s.needs_two_cpus = True
    s.load("victim", cpus=0)
    s.load("victim", cpus=1)
    s.load("control", deadline_us=s.vary(3500), run_us=20_000, period_us=10_000)
    s.expect("victim", "neighbors", "control", reason="realtime")
    s.expect("control", "throttled", reason="realtime")


@scenario
def service_without_a_cpu_group(s):
    s.load("victim", cpus=0)
    s.service("idle.service", cpus=1, run_us=1000, sleep_us=4000)
    backup = s.service("backup.service", cpus=0, threads=2)
    s.expect("victim", "neighbors", backup)
    s.expect(backup, BY_REFERENCE)


@scenario
def process_in_the_root_group(s):
    s.load("victim", cpus=0)
    s.process("stray", cpus=0, threads=2)
    s.process("innocent", cpus=1)
    s.expect("victim", "neighbors", "stray")
    s.expect("stray", BY_REFERENCE)


@scenario
def process_in_an_autogroup(s):
    s.guest_only = True
    s.setup.append("echo 1 >/proc/sys/kernel/sched_autogroup_enabled")
    s.load("victim", cpus=0)
    s.process("terminal", cpus=0, setsid=True)
    s.process("innocent", cpus=1, setsid=True)
    s.expect("victim", "neighbors", "terminal")
    s.expect("terminal", "neighbors", "victim")


@scenario
def kernel_thread(s):
    s.guest_only, s.weight, s.kinds["ksmd"] = True, 100, "kernel"
    s.needs = "/sys/kernel/mm/ksm"
    s.setup += ["taskset -p 1 $(pidof ksmd) >/dev/null", "echo 1 >/sys/kernel/mm/ksm/run",
                "echo 0 >/sys/kernel/mm/ksm/sleep_millisecs"]
    s.undo.append("echo 0 >/sys/kernel/mm/ksm/run")
    s.load("victim", cpus=0)
    s.load("memory", cpus=1, mergeable_mib=4, run_us=1, sleep_us=2_000_000)
    s.expect("victim", "host", "ksmd", reason="kernel")


@scenario
def kernel_workers(s):
    """Each write makes a worker run on every CPU. The writer itself is on the other one."""
    s.guest_only, s.weight, s.kinds["kworker"] = True, 100, "kernel"
    s.needs_two_cpus = True  # on eight, the reference strays too far from run_delay
    s.load("victim", cpus=0)
    s.meanwhile += ["(while :; do echo 1 >/proc/sys/vm/stat_refresh; done) &", "writer=$!",
                    f"sleep {SECONDS - 0.1:.1f}", "kill $writer"]
    s.expect("victim", "host", "kworker")


@scenario
def interrupts(s):
    """`host` where the kernel accounts for their time; elsewhere neither cleared nor accused."""
    s.guest_only = True
    s.load("victim", cpus=0, interrupt_us=s.vary(100))
    s.load("innocent", cpus=1)
    s.expect("victim", "host", reason="irq")


@scenario
def short_life_and_reused_id(s):
    # Over a longer run, an emulator's ticks would take more from it than the job does.
    s.load("victim", cpus=0, seconds=0.7)
    s.group("jobs/template")
    s.group("later/template")
    s.load("runtime0", cpus=0, churn=s.group("jobs"), run_us=150_000, count=1,
           delay=s.vary(200) / 1000)
    s.load("runtime1", cpus=1, churn=s.group("later"), run_us=15_000)
    s.expect("victim", "neighbors", "jobs/churn-0")


@scenario
def same_path_made_again(s):
    def totals_stay_apart(row):
        used_ns = row["culprits"][0]["run_ns"]
        return used_ns > 250e6 and f"the culprit ran {used_ns} ns, its successor's time included"

    s.load("victim", cpus=0)
    s.group("jobs/template")
    s.load("runtime0", cpus=0, churn=s.group("jobs"), run_us=150_000, count=1, seconds=0.5)
    s.load("runtime1", cpus=1, churn=s.group("jobs"), run_us=300_000, count=1, delay=0.75,
           seconds=0.45)
    s.expect("victim", "neighbors", "jobs/churn-0", check=totals_stay_apart)


# Victims that have no CPU group of their own.

@scenario
def two_plain_processes(s):
    s.process("left", cpus=0, nice=FAVORED)
    s.process("right", cpus=0, nice=FAVORED)
    s.expect("left", "neighbors", "right", tail=True)
    s.expect("right", "neighbors", "left")


@scenario
def service_behind_a_service(s):
    victim = s.service("db.service", cpus=0, nice=FAVORED, run_us=s.vary(4000), sleep_us=1000,
                       seed=s.jitter())
    s.expect(victim, "neighbors", s.service("backup.service", cpus=0, nice=FAVORED - 5), tail=True)


@scenario
def service_behind_a_cpu_group(s):
    victim = s.service("db.service", cpus=0, nice=FAVORED)
    s.load("hog", cpus=0, weight=s.vary(200))
    s.weight = 2000
    s.expect(victim, "neighbors", "hog", check=lambda row: (
        (row["weight"], row["fair_share_cpus"]) != (None, None) and "a weight or share is shown"))


@scenario
def service_threads_wait_as_one(s):
    """Three on one CPU and one on the other make two units of waiting, not four."""
    victim = s.service("db.service", cpus=0, nice=FAVORED, threads=3)
    s.service("db.service", cpus=1, nice=FAVORED)
    s.expect(victim, "neighbors", s.service("backup.service", cpus=0, nice=FAVORED - 9))
    s.service("cron.service", cpus=1, nice=FAVORED + 3)


@scenario
def service_behind_its_own_threads(s):
    s.expect(s.service("db.service", cpus=0, nice=FAVORED, threads=s.random.randint(2, 4)), "self",
             tail=True)


@scenario
def service_migrating_between_two_hogs(s):
    victim = s.service("db.service", cpus="0,1", nice=FAVORED, hop_us=s.vary(10_000),
                       seed=s.jitter())
    s.service("light.service", cpus=1, nice=FAVORED + 4)
    s.expect(victim, "neighbors", s.service("heavy.service", cpus=0, nice=FAVORED - 7))


@scenario
def service_that_never_runs(s):
    victim = s.service("db.service", cpus=0, nice=19, early=True)
    s.expect(victim, "neighbors", s.service("backup.service", cpus=0, nice=-20, early=True))
    s.meanwhile.append(f"sleep {SECONDS}")


@scenario
def services_under_their_slices_quota(s):
    s.group(SLICE, weight=400, quota_ms=s.vary(24))
    victim, spender = s.service("db.service", cpus=0, nice=5), s.service("backup.service", cpus=0)
    s.load("hog", cpus=0)
    s.expect(victim, "throttled", limiter=SLICE, spender=spender)
    s.expect(spender, "throttled", limiter=SLICE)


@scenario
def service_at_ease(s):
    s.expect(s.service("db.service", cpus=0, nice=-20, seconds=0.5), "healthy")


@scenario
def process_at_ease(s):
    s.process("editor", cpus=0, nice=-20, seconds=0.5, run_us=s.vary(1000), sleep_us=3000,
              seed=s.jitter())
    s.expect("editor", "healthy")


# Real-time victims. On this machine they keep, together, to under half of a CPU.

@scenario
def real_time_behind_a_higher_one(s):
    s.process("audio", cpus=0, fifo=10, run_us=300, sleep_us=2500, seed=s.jitter())
    s.process("control", cpus=0, fifo=20, run_us=s.vary(2800), sleep_us=6500, seed=s.jitter())
    s.load("bystander", cpus=0)
    s.expect("audio", "neighbors", "control", reason="realtime", tail=True)
    s.expect("control", "healthy")


@scenario
def real_time_and_ordinary_threads(s):
    s.load("victim", cpus=0)
    s.load("victim", cpus=0, fifo=10, run_us=s.vary(2000), period_us=10_000)
    s.load("hog", cpus=0, weight=300)
    s.expect("victim", "neighbors", "hog")


@scenario
def real_time_over_its_groups_budget(s):
    """The hog runs while it is stopped, and is not to blame."""
    s.needs = "$CG/cpu.rt_runtime_us"
    s.load("audio", cpus=0, fifo=10, run_us=4500, period_us=10_000)
    s.setup += [f"echo {s.vary(12_000)} >{s.group('audio')}/cpu.rt_runtime_us",
                f"echo 100000 >{s.group('audio')}/cpu.rt_period_us"]
    s.load("hog", cpus=0)
    s.expect("audio", "throttled", reason="realtime")


@scenario
def real_time_spinner(s):
    """sched_rt_runtime_us or the fair server takes 50 ms a second: just what makes a victim."""
    s.guest_only = True
    s.load("starved", cpus=0, seconds=1.4)
    s.process("spinner", cpus=0, fifo=10, delay=0.05, seconds=1.3)
    s.expect("spinner", BY_REFERENCE)
    s.expect("starved", "neighbors", "spinner", reason="realtime")


# One row for each workload.

@scenario
def container_with_a_child_cgroup(s):
    s.folded = [f"machine.slice/libpod-{s.hex(64)}.scope" for _ in range(2)]
    for container in s.folded:
        s.load(container + "/container", cpus=0)
    s.expect(s.folded[0], "neighbors", s.folded[1])


@scenario
def virtual_cpus_of_one_machine(s):
    machine = "machine/qemu-2-edge.libvirt-qemu"
    s.folded = [machine]
    s.load(machine + "/vcpu0", cpus=0)
    s.load(machine + "/vcpu1", cpus=0)
    s.load(machine + "/emulator", cpus=0, run_us=200, sleep_us=s.vary(20_000))
    s.expect(machine, "self")


# No stale or missing wait.

@scenario
def migrating_between_two_hogs(s):
    s.load("victim", cpus="0,1", hop_us=s.vary(10_000), seed=s.jitter())
    s.load("heavy", cpus=0, weight=500)
    s.load("light", cpus=1, weight=40)
    s.expect("victim", "neighbors", "heavy")


@scenario
def migrating_away_from_a_hog(s):
    s.load("victim", cpus="0,1", hop_us=s.vary(10_000), seed=s.jitter())
    s.load("hog", cpus=0, weight=300)
    s.expect("victim", "neighbors", "hog")


@scenario
def moving_between_cgroups(s):
    s.load("here", cpus=0, move_us=s.vary(60_000), move_to=s.group("there"), seed=s.jitter())
    s.load("hog", cpus=0)
    s.expect("here", "neighbors", "hog")
    s.expect("there", "neighbors", "hog")


def move_out_a_waiter(s, weight, **waiter):
    s.load("here", cpus=0, weight=weight, **waiter)
    s.meanwhile += [f"sleep {s.vary(400) / 1000}", f"read -r pid <{s.group('here')}/cgroup.procs",
                    f"echo $pid >{s.group('there', weight=weight)}/cgroup.procs"]
    s.expect("here", "neighbors", "hog")
    s.expect("there", "neighbors", "hog")


@scenario
def moved_out_while_waiting(s):
    move_out_a_waiter(s, 20)
    s.load("hog", cpus=0)


@scenario
def moved_to_and_fro_while_waiting(s):
    """It can get the CPU after a move and before the move's tracepoint."""
    s.load("here", cpus=0, weight=20)
    s.load("hog", cpus=0)
    here, there = s.group("here"), s.group("there", weight=100)
    s.meanwhile += [f"read -r pid <{here}/cgroup.procs"]
    for group in [there, here] * 8:
        s.meanwhile += [f"sleep {s.vary(35) / 1000}", f"echo $pid >{group}/cgroup.procs"]
    s.expect("here", "neighbors", "hog")
    s.expect("there", "neighbors", "hog")


@scenario
def moved_behind_a_sleeping_leader(s):
    """The kernel reports the move of a whole process by its first thread alone."""
    move_out_a_waiter(s, 1, idle_leader=True, threads=3)
    s.load("hog", cpus=0, weight=1000)


@scenario
def moved_behind_a_hundred_sleepers(s):
    """More threads than one hook can look at."""
    move_out_a_waiter(s, 1, idle_leader=True, idle_threads=100)
    s.load("hog", cpus=0, weight=1000, delay=0.05)


@scenario
def moved_out_of_a_starved_crowd(s):
    """More groups wait than one hook can read again."""
    move_out_a_waiter(s, 1)
    for i in range(8):
        s.load(f"bystander{i}", cpus=0, weight=1)
    s.load("hog", cpus=0, weight=1000)


@scenario
def exit_before_the_hog(s):
    s.load("victim", cpus=0, seconds=s.vary(400) / 1000)
    s.load("hog", cpus=0)
    s.load("latecomer", cpus=0, delay=0.7, seconds=0.5)
    s.expect("victim", "neighbors", "hog")


@scenario
def sleeping_in_debt(s):
    """It sleeps just after running past its share, so EEVDF leaves it queued."""
    s.load("victim", cpus=0, weight=10, run_us=s.vary(2500), sleep_us=40_000, seed=s.jitter())
    s.load("hog", cpus=0, threads=2)
    s.expect("victim", BY_REFERENCE)


@scenario
def cpu_hotplug(s):
    s.guest_only = True
    s.load("victim", cpus="0,1", seconds=1.6)
    s.load("hog", cpus="0,1", seconds=1.6)
    switch = "/sys/devices/system/cpu/cpu1/online"
    s.meanwhile += ["sleep 0.2", f"echo 0 >{switch}", f"sleep {s.vary(600) / 1000}",
                    f"echo 1 >{switch}"]
    s.expect("victim", "neighbors", "hog")


@scenario
def wait_older_than_the_attach(s):
    s.load("victim", cpus=0, weight=1, early=True)
    s.load("hog", cpus=0, weight=10_000, early=True)
    s.meanwhile.append(f"sleep {SECONDS}")
    s.expect("victim", "neighbors", "hog")


@scenario
def starved_while_others_come_and_go(s):
    wait_older_than_the_attach(s)
    s.group("jobs/template")
    s.load("runtime", cpus=1, churn=s.group("jobs"), run_us=2000, sleep_us=s.vary(10_000))


# Nobody is guilty.

@scenario
def quiet_host(s):
    s.load("sleeper", cpus=0, run_us=1, sleep_us=2_000_000)
    s.expect("sleeper", "healthy")


@scenario
def waking_on_an_idle_cpu(s):
    s.load("sleeper", cpus=0, run_us=s.vary(1000), sleep_us=3000, seed=s.jitter())
    s.load("big", cpus=1)
    s.expect("sleeper", "healthy")


@scenario
def busy_on_separate_cpus(s):
    s.load("left", cpus=0)
    s.load("right", cpus=1, weight=10_000)
    s.expect("left", "healthy")


@scenario
def taking_turns(s):
    s.load("first", cpus=0, seconds=0.5)
    s.load("second", cpus=0, delay=0.6, seconds=s.vary(500) / 1000)
    s.expect("first", "healthy")
    s.expect("second", "healthy")


@scenario
def starting_as_a_neighbor_ends(s):
    """They overlap for 10 ms, at the end of a slice of 300."""
    s.load("worker", cpus=0, delay=0.3, seconds=0.9)
    s.load("batch", cpus=0, seconds=0.31)
    s.expect("worker", "healthy")


@scenario
def nearly_idle_with_a_high_ratio(s):
    s.load("pod", cpus=0, quota_ms=20, threads=2, run_us=s.vary(400), period_us=800_000,
           seconds=1.5)
    s.expect("pod", "healthy")
