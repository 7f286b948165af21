/* One window summed over one host or thousands: the ranking, incidents, and what is missing. */
#pragma once

#include "report/host_scan.h"
#include "report/ranking.h"

struct host_gap {
    const char *host;
    struct window window;
};

/* Start with the window, and `every_incident` if need be. */
struct fleet {
    struct window window;
    bool every_incident; /* else memory is bounded, and the worst are kept */

    struct ranking ranking;
    size_t host_count;
    size_t silent_hosts;  /* with nothing in the window */
    size_t gapped_hosts;  /* with only part of the window */
    size_t blinded_hosts; /* that had no tracer, lost records or left workloads out */
    size_t victim_hosts;
    size_t hidden_incidents; /* on hosts whose average shows no victim */
    size_t hidden_victims;   /* rolled up into groups that are not victims */
    const char *first_host, *first_silent_host, *first_blinded_host;
    bool abridged;
    struct recording_faults faults;

    struct host_gap *gaps; /* the longest first once finished; bounded in number */
    size_t kept_gaps, gap_capacity, gap_count;
    uint64_t missing_ms;
    struct incident_list incidents; /* the worst first, once finished */
    size_t incident_count;
    struct setting_changes changes; /* that matter; the latest, in order once finished */
    size_t change_count;
};

/* A scan_pass's `visit`, with the fleet as its context. Takes the host's incidents. */
bool fleet_add(void *fleet, struct host_window *host, const struct findings *findings);
void fleet_finish(struct fleet *fleet);
void fleet_free(struct fleet *fleet);

/* Sentences on what is missing or doubtful. The caller frees each, and the list. */
struct string_list fleet_caveats(const struct fleet *fleet, size_t unreadable_files);
