/* Intervals drawn by hand: 5 s on 4 CPUs, with everything known. Times are milliseconds. */
#pragma once

#include "model/findings.h"

#define MS(count) ((uint64_t)((count) * (double)NS_PER_MS))

struct interval *sketch_new(void);

/* A workload whose cgroup is /NAME, with this weight and no limit. Returns its party. */
uint32_t sketch_workload(struct interval *interval, const char *name, uint32_t weight);
/* NAMESPACE/POD/NAME at /kubepods/podPOD/NAME. Its workload is the pod's name up to a dash. */
uint32_t sketch_container(struct interval *interval, const char *namespace, const char *pod,
                          const char *name);
/* The cgroup of a pod, with a limit. */
uint32_t sketch_pod_limit(struct interval *interval, const char *pod, double cpus);
/* A unit with no CPU group of its own: in system.slice's, or with a weight of 0 in the root's. */
uint32_t sketch_unit(struct interval *interval, const char *name, uint32_t slice_weight);
/* Someone without a cgroup. A key of 0 is made from the name. */
uint32_t sketch_other(struct interval *interval, const char *name, enum party_kind kind,
                      uint64_t key);

/* The row stays where it is until the interval is freed. */
struct row *sketch_row(struct interval *interval, uint32_t party, double run_ms);
void sketch_blame(struct row *row, uint32_t culprit, double ms);

/* NULL if there is none. */
const struct row *sketch_find(const struct interval *interval, const char *name);

/* A seeded crowd of containers, kernel threads and blind rows, in which the terms add up. */
struct interval *sketch_crowd(uint64_t *seed, unsigned workloads);
