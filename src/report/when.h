/* Times as people type and read them. A time with no zone is in the local one, as TZ has it. */
#pragma once

#include "output/format.h"
#include "recording/schema.h"

/* Makes that zone the local one: "UTC", or a name such as "Europe/Berlin". */
int zone_choose(const char *name, struct error *error);
/* Makes the zone of TZ the local one. */
void zone_from_environment(void);

struct time_context {
    int64_t now_ms;       /* what "-2h" and "yesterday" count from */
    struct window likely; /* a bare time of day is its last match in here, or the nearest */
    bool earliest;        /* take the first match instead */
};

struct moment {
    int64_t time_ms;
    int64_t grain_ms; /* the precision typed: a second, a minute, an hour or a day */
    bool relative;
    unsigned days_that_fit; /* for a time of day */
};

/* A time that could mean two instants, or none, is refused. */
int moment_parse(const char *text, const struct time_context *occasion, struct moment *moment,
                 struct error *error);

/* What was typed; NULL or 0 for what was not. */
struct window_request {
    const char *since, *until, *at;
    uint64_t duration_ns;
};

/* `extent` is the recorded time, and supplies any end that was left out. */
int window_resolve(const struct window_request *request, struct window extent, int64_t now_ms,
                   struct window *window, struct error *error);
/* "FROM..TO", a start, or how long before `window` to start: "-1d". */
int baseline_resolve(const char *text, struct window window, struct window extent, int64_t now_ms,
                     struct window *baseline, struct error *error);

/* "2026-03-10 03:02:11 CET" */
struct figure format_local(int64_t time_ms);
/* In strftime's terms. */
struct figure format_local_as(int64_t time_ms, const char *format);
bool local_times_match(int64_t a_ms, int64_t b_ms, const char *format);

struct window_text {
    char text[96];
};

/* "2026-03-10 03:02:00 to 03:03:00 CET" */
struct window_text format_window(struct window window);

static inline uint64_t window_ns(struct window window)
{
    return (uint64_t)ns_of(window.until_ms - window.since_ms);
}
