/* Every form that a profile is shown in. */
#pragma once

#include "offcpu/profile.h"
#include "output/page.h"

/* The states, the application's functions and the `top` worst stacks, for a terminal. */
void profile_print_summary(const struct page *page, const struct profile *profile, unsigned top,
                           bool with_idle);
/* "thread;outer;inner MICROSECONDS" */
void profile_print_folded(FILE *out, const struct profile *profile);
/* One line. */
void profile_print_json(FILE *out, const struct profile *profile);
/* A flame graph, on a page that loads nothing. */
void profile_print_html(FILE *out, const struct profile *profile);
/* pprof's profile.proto, in gzip's wrapping. */
void profile_print_pprof(FILE *out, const struct profile *profile);
