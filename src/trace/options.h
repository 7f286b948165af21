/* How to trace this host. One value goes from the command line to every tracer, unchanged. */
#pragma once

#include "cli/options.h"
#include "confine/confine.h"
#include "model/select.h"
#include "workloads/names.h"

enum object_choice {
    OBJECT_PROBED,
    OBJECT_4_18,
    OBJECT_5_10,
};

/* All zeroes gives the defaults. */
struct trace_options {
    const char *btf_path; /* NULL: the kernel's own, else one embedded for this release */
    enum object_choice object;
    const char *root; /* the host's filesystem; NULL for "/" */
    enum name_mode names;
    bool debug;

    double sample;       /* 0 means 1 */
    unsigned buffer_kib; /* for each CPU; 0 chooses by the number of CPUs */
    unsigned max_groups; /* that want one CPU at once; 0 means MAX_GROUPS */
    unsigned max_pairs;  /* of victim and culprit in an interval; 0 means 524,288 */
};

/* Both fill a struct trace_options. */
extern const struct flag host_flags[];      /* --root, --names, --btf, --object, --debug */
extern const struct flag collector_flags[]; /* --sample, --buffer, --max-groups */

/*
 * A tracing command's first step: turns --debug on, and confines the process to `asked` and what
 * these options need. `selector` may be NULL.
 */
void trace_start(const struct trace_options *options, const struct selector *selector,
                 enum policy_id policy, unsigned asked);

/* Finds the host's cgroups, which names_layout() then gives. NULL on failure. */
struct names *trace_open_names(const struct trace_options *options, struct error *error);
