/* Sums of waits with their log2 histogram, as the tracer keeps them. Pure. */
#pragma once

#include "bpf/offcpu.h"

uint64_t bucket_start_ns(unsigned bucket);

/* Adds `weight` waits of `ns` each. */
void durations_count(struct durations *durations, uint64_t ns, uint64_t weight);
/* Adds `more`, with its total and its counts multiplied by their factors. */
void durations_add(struct durations *sum, const struct durations *more, double time_factor,
                   double count_factor);

uint64_t durations_waits(const struct durations *durations);
/* These are estimates within one bucket, and never outside the shortest and the longest wait. */
uint64_t durations_mode_ns(const struct durations *durations);
uint64_t durations_percentile_ns(const struct durations *durations, unsigned percent);
