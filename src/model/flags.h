/* The flags that fill a struct query. Beside each table is the type that it fills. */
#pragma once

#include "cli/options.h"

extern const struct flag process_flags[];   /* struct selector: -p, -t */
extern const struct flag selector_flags[];  /* the same: -n, --qos, --cgroup */
extern const struct flag grouping_flags[];  /* enum grouping: --by */
extern const struct flag threshold_flags[]; /* struct thresholds: --min-share and others */

value_parser parse_what_if; /* struct what_if */
