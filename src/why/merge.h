/* Puts the waits of followed services in place of those that the collector saw. Pure. */
#pragma once

#include "base/index.h"
#include "base/list.h"
#include "model/interval.h"

/*
 * `followed` is NULL if it cannot be trusted. `services` are cgroup paths. `keys` starts empty, and
 * carries the collector's keys from one call to the next, so that a party keeps one key whichever
 * tracer saw it.
 */
void merge_followed(struct interval *interval, const struct interval *followed,
                    const struct string_list *services, struct index *keys);
