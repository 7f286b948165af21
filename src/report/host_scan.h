/* Runs a query over every host's recordings, one host at a time so that memory stays flat. */
#pragma once

#include "model/findings.h"
#include "report/host_window.h"

struct host_scan {
    struct file_set *set;
    const struct query *query;
    bool is_for_people; /* who see no cgroup beside a name */
    /* The workloads seen so far, for host_scan_check(). */
    struct identity_list seen;
    struct index seen_names;
};

struct scan_pass {
    struct window window;
    int64_t step_ms; /* splits the window at multiples of this; 0 does not split it */
    enum window_detail detail;
    /* `findings` is NULL if nothing was recorded. May take the incidents. False ends the pass. */
    bool (*visit)(void *context, struct host_window *host, const struct findings *findings);
    void *context;
    const struct host_files *only; /* NULL for every host */
};

/* Returns how many visits had findings. */
size_t host_scan_run(struct host_scan *scan, const struct scan_pass *pass);
/* Fails, naming the nearest, if the selector matched nobody on any host. */
int host_scan_check(const struct host_scan *scan, struct error *error);
void host_scan_free(struct host_scan *scan);

/* Whether the selector chose anything on this host. */
bool findings_say_anything(const struct findings *findings);
