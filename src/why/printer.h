/* Turns a capture's events into its output, the same way whether they are live or replayed. */
#pragma once

#include "output/page.h"
#include "why/proof.h"
#include "why/trace.h"

#define NO_MINIMUM UINT64_MAX

struct why_print_options {
    bool json, explain, summary_only;
    uint64_t min_ns; /* or NO_MINIMUM */
};

/* Set the first three members, and leave the rest zero. */
struct why_printer {
    struct why_print_options options;
    struct page page;
    struct why_trace *trace; /* or NULL */

    struct capture_info info;
    struct why_reducer *reducer;
    struct totals second;
    bool has_titles;
    /* The longest of each main cause, so that the HTML page also shows rare causes. */
    struct episode examples[CAUSE_COUNT];
};

/* A why_listener, whose context is the printer. */
void why_printer_on_event(void *context, const struct why_event *event);
/* After EVENT_END. */
void why_printer_write_html(const struct why_printer *printer, FILE *out);
void why_printer_free(struct why_printer *printer);
