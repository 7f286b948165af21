/* The ways of showing a window, and which of them a command line asks for. */
#pragma once

#include "report/host_scan.h"

enum report_view {
    VIEW_DEFAULT, /* text ranks a fleet; JSON and CSV go host by host */
    VIEW_HOSTS,
    VIEW_FLEET,
    VIEW_INCIDENTS,
    VIEW_STALLS,
    VIEW_PAIRS,
};

struct presentation {
    enum report_view view;
    bool json, csv, everything;
    const char *html_path;
    struct window window;
    struct window baseline; /* all zeroes for none */
    int64_t step_ms;        /* 0 for the window as a whole */
};

/* Whether hosts are added together, in which case --by defaults to workload. */
bool presentation_merges_hosts(const struct presentation *presentation, size_t host_count);

/* Prints to stdout. Fails if nothing was recorded in the window, or the selector matched nobody. */
int present(struct host_scan *scan, const struct presentation *presentation, struct error *error);
