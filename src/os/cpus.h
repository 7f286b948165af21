/* Which CPUs exist. Their numbers can have gaps, and any of them can be offline. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

#define CPU_LIST_MAX 8192

struct cpu_list {
    int limit; /* one more than the highest */
    int count;
    bool has[CPU_LIST_MAX];
};

/* Takes the kernel's form, such as "0-3,8,10-11\n". An empty list is an error. */
bool cpus_parse(const char *text, struct cpu_list *list);
/* `which` is "online", "possible", "isolated" or "nohz_full". After a failure the list is empty. */
int cpus_read(const char *which, struct cpu_list *list, struct error *error);
/* One more than the highest CPU number that this machine can ever have. */
int cpus_possible(struct error *error);
/* 1 if sysfs cannot be read. */
int cpus_online_count(void);
/* A number that changes whenever the CPU comes online; 0 if sysfs cannot be read. */
uint64_t cpu_incarnation(int cpu);
