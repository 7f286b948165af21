/* A window over one host or thousands, summed up: standings, incidents, and what is missing. */
#pragma once

#include "report/inquiry.h"
#include "report/standings.h"

struct host_gap {
    const char *host;
    struct window window;
};

/* Start with the window, and `every_incident` if need be. */
struct survey {
    struct window window;
    bool every_incident; /* else memory is bounded, and the worst are kept */

    struct standings standings;
    size_t host_count;
    size_t silent_hosts;  /* with nothing in the window */
    size_t gapped_hosts;  /* with a part of it */
    size_t blinded_hosts; /* that could not see everything while they recorded */
    size_t victim_hosts;
    size_t hidden_incidents; /* on hosts whose average shows no victim */
    size_t hidden_victims;   /* in groups that were none */
    const char *first_host, *first_silent_host, *first_blinded_host;
    bool abridged;
    struct mishaps mishaps;

    struct host_gap *gaps; /* the longest first, once finished; not all of very many */
    size_t kept_gaps, gap_capacity, gap_count;
    uint64_t missing_ms;
    struct incident_list incidents; /* the worst first, once finished */
    size_t incident_count;
};

/* A pass's `visit`, whose context is the survey. It takes the account's incidents. */
bool survey_add(void *survey, struct host_window *account, const struct findings *findings);
void survey_finish(struct survey *survey);
void survey_free(struct survey *survey);

/* Sentences on what is missing or doubtful. The caller frees each, and the list. */
struct string_list survey_caveats(const struct survey *survey, size_t unreadable_files);
