/* bpf(2) and perf_event_open(2), returning a result or a negative errno, and why they fail. */
#pragma once

#include "base/error.h"

#include <linux/bpf.h>
#include <linux/perf_event.h>

/* An initialiser need not zero a whole union, and bpf(2) fails if an unused byte is set. */
union bpf_attr *bpf_clear(union bpf_attr *attributes);
int bpf_call(enum bpf_cmd command, union bpf_attr *attributes);
int bpf_load_program(union bpf_attr *attributes);
/* Copies as much of a name as the kernel allows. */
void bpf_copy_name(char to[BPF_OBJ_NAME_LEN], const char *name);
/* Opens a software event that covers every task on one CPU. */
int perf_open_on_cpu(struct perf_event_attr *attributes, int cpu);

/* Raises RLIMIT_MEMLOCK, which BPF memory counts against before 5.11, and RLIMIT_NOFILE. */
void raise_limits(void);

enum request {
    REQUEST_BPF,
    REQUEST_BPF_MEMORY, /* a request that locks memory: a new map or program */
    REQUEST_PERF,
    REQUEST_PERF_MEMORY,
};

/* Fails with "cannot ACTION NAME", the likeliest cause of errno `code`, and its cure. */
int fail_request(struct error *error, enum request request, int code, const char *action,
                 const char *name);
int fail_lockdown(struct error *error);
