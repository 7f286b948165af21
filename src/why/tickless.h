/* Does the tick's work for nohz_full CPUs, from ours: see tick_from_afar in bpf/why.bpf.c. */
#pragma once

#include "loader/loader.h"
#include "os/cpus.h"

/* Lists those CPUs, and finds the threads already queued there. Call it after probes_attach(). */
int tickless_start(struct cpu_list *tickless, struct object *object, struct error *error);
/* Triggers a WHY_TICK record for each that has waiters and has reported nothing lately. */
void tickless_poll(const struct cpu_list *tickless);
