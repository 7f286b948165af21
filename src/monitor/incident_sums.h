/* Adds a workload's seconds up into an incident. Pure. */
#pragma once

#include "recording/incident.h"

/* With nothing in it yet. It starts where the interval does. */
struct incident *sums_begin(enum harm_kind kind, const struct interval *interval);
/* A copy that can be added to. incident_free() frees either. */
struct incident *sums_continue(const struct incident *incident);
/* `lost_ns` is the row's harm of the incident's kind. */
void sums_add(struct incident *sums, const struct interval *interval, const struct row *row,
              uint64_t lost_ns);
