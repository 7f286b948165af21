/* The steps of the report's page, each ranked as a report on that time alone would be. */
#pragma once

#include "output/json.h"
#include "report/fleet.h"

struct page_step {
    struct window window;
    struct ranking ranking;
};

struct page_timeline {
    const struct fleet *fleet;
    int64_t step_ms;
    struct page_step *steps;
    size_t count;
};

/* Reads the recordings again. */
void page_timeline_read(struct page_timeline *timeline, struct host_scan *scan,
                        const struct fleet *fleet);
void page_timeline_free(struct page_timeline *timeline);
/* The members `step_ms`, `steps` and the `names` that these refer to. */
void page_timeline_write(struct json *json, const struct page_timeline *timeline);
