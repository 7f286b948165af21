/* Does the tick's work for nohz_full CPUs, from ours: see tick_from_afar in bpf/why.bpf.c. */
#pragma once

#include "loader/loader.h"
#include "os/cpus.h"

/* Lists those CPUs, and finds who already waits on them. The other probes must be attached. */
int tickless_start(struct cpu_list *tickless, struct object *object, struct error *error);
/* Has the runner and the waiters reported on each that has gone silent. */
void tickless_look(const struct cpu_list *tickless);
