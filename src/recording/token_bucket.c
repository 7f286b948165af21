#include "recording/token_bucket.h"

/* A smaller host is counted as 100 workloads. The base rate covers one victim in twenty. */
#define LEAST_WORKLOADS 100
#define WORKLOADS_PER_VICTIM 20

void tokens_earn(struct token_bucket *tokens, const struct stored_interval *stored)
{
    uint64_t workloads = 0, victims = 0;

    for (size_t i = 0; i < stored->count; i++) {
        workloads += stored->entries[i].has_row;
        victims += stored->entries[i].victim;
    }
    workloads = max_u64(workloads, LEAST_WORKLOADS);
    victims -= min_u64(victims, workloads / WORKLOADS_PER_VICTIM);
    tokens->bytes += (double)stored->header.duration_ns / (double)NS_PER_S *
                     ((double)workloads * tokens->base_bytes_per_s +
                      (double)victims * tokens->victim_bytes_per_s);
}

size_t tokens_available(const struct token_bucket *tokens, bool spare_only)
{
    double bytes = tokens->bytes - (spare_only ? tokens->most_bytes / 4 : 0);

    return bytes > 0 ? (size_t)bytes : 0;
}

void tokens_spend(struct token_bucket *tokens, size_t bytes)
{
    tokens->bytes -= (double)bytes;
    if (tokens->bytes < 0)
        tokens->bytes = 0;
    if (tokens->bytes > tokens->most_bytes)
        tokens->bytes = tokens->most_bytes;
}
