/* One-second intervals made by hand, as the recorder gets them from the collector. */
#pragma once

#include "base/units.h"
#include "model/interval.h"

#define SECONDS_EPOCH_NS (INT64_C(1773111600) * (int64_t)NS_PER_S) /* 2026-03-10 03:00 UTC */

/* The one that ends `number` seconds after SECONDS_EPOCH_NS, with nobody in it. */
struct interval *second_new(unsigned number);
/* Adds a party for a workload whose cgroup is "/" and its key. */
uint32_t second_add_party(struct interval *interval, uint64_t key, const char *name);
uint32_t second_add_identity(struct interval *interval, const struct identity *identity);
/* The row is valid until the next is added. */
struct row *second_add_row(struct interval *interval, uint32_t party, uint64_t run_ns);
void second_blame(struct row *row, uint32_t culprit, uint64_t ns);

/* "victim", with key 10, spent this many ms of it behind "hog", with key 11, and ran the rest. */
struct interval *second_of_contention(unsigned number, unsigned waited_ms);
