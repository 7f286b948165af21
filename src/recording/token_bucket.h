/*
 * A token bucket of bytes that bounds a recording's size. Each interval adds tokens for its
 * workloads and victims, and each record gets the finest detail that the bucket can pay for.
 */
#pragma once

#include "recording/stored_interval.h"

struct token_bucket {
    double base_bytes_per_s;   /* for each workload */
    double victim_bytes_per_s; /* extra, for each victim past one workload in twenty */
    double most_bytes;         /* the bucket's capacity */
    double bytes;
};

/* With 100 workloads these come to 23 MB a day, or 375 MB with all of them victims. */
#define SECONDS_BUCKET ((struct token_bucket){2.25, 36, 256 << 10, 256 << 10})
#define MINUTES_BUCKET ((struct token_bucket){0.38, 7, 64 << 10, 64 << 10})

void tokens_earn(struct token_bucket *tokens, const struct stored_interval *stored);
/* With `spare_only`, a quarter of the capacity is kept back for the next burst of victims. */
size_t tokens_available(const struct token_bucket *tokens, bool spare_only);
void tokens_spend(struct token_bucket *tokens, size_t bytes);
