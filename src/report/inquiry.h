/* One question put to every host's recordings. Hosts are read one at a time, so memory stays flat.
 */
#pragma once

#include "model/findings.h"
#include "report/history.h"

struct inquiry {
    struct catalog *catalog;
    const struct query *query;
    /* The workloads met so far, if a selector has to be checked against them. */
    struct identity_list met;
    struct index met_names;
};

struct pass {
    struct window window;
    int64_t step_ms; /* 0 for the window as a whole; else each part that ends on a multiple of it */
    bool with_incidents;
    /* `findings` is NULL where nothing was recorded. It may take incidents. False ends the pass. */
    bool (*visit)(void *context, struct host_window *account, const struct findings *findings);
    void *context;
};

/* Returns how many visits had findings. */
size_t inquiry_run(struct inquiry *inquiry, const struct pass *pass);
/* Fails, naming the nearest, if the selector matched nobody on any host. */
int inquiry_check(const struct inquiry *inquiry, struct error *error);
void inquiry_free(struct inquiry *inquiry);

/* Whether the selector chose anything on this host. */
bool findings_say_anything(const struct findings *findings);
