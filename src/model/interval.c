#include "model/interval.h"

#include "base/memory.h"
#include "model/chain.h"

#include <stdlib.h>

void interval_free(struct interval *interval)
{
    if (!interval)
        return;
    for (size_t i = 0; i < interval->party_count; i++)
        identity_release(interval->parties[i].identity);
    for (size_t i = 0; i < interval->row_count; i++)
        free(interval->rows[i].culprits);
    free(interval->parties);
    free(interval->rows);
    if (interval->timeline) {
        free(interval->timeline->spans);
        free(interval->timeline->threads);
        free(interval->timeline);
    }
    chains_free(interval->chains);
    free(interval);
}

size_t interval_bytes(const struct interval *interval)
{
    size_t bytes = interval->party_count * sizeof(struct party);

    for (size_t i = 0; i < interval->row_count; i++)
        bytes += sizeof(struct row) + interval->rows[i].culprit_count * sizeof(struct culprit);
    return bytes;
}

const char *loss_name(enum loss loss)
{
    static const char *const names[LOSS_COUNT] = {
        [LOSS_RECORDS] = "lost_records",        [LOSS_NS] = "lost_ns",
        [LOSS_MALFORMED] = "malformed_records", [LOSS_ARRIVALS] = "late_arrivals",
        [LOSS_IDENTITIES] = "unnamed_runners",  [LOSS_HOOK_RUNS] = "skipped_hook_runs",
        [LOSS_UNPLACED_NS] = "unplaced_ns",
    };

    return names[loss];
}

static bool ranks_before(const struct culprit *a, const struct culprit *b)
{
    if (culprit_harm_ns(a) != culprit_harm_ns(b))
        return culprit_harm_ns(a) > culprit_harm_ns(b);
    if (a->ns != b->ns)
        return a->ns > b->ns;
    return a->party != b->party ? a->party < b->party : a->realtime < b->realtime;
}

/* A Shell sort: it runs for every row of every interval, and musl's qsort() is several times
 * slower. */
void row_rank_culprits(struct row *row)
{
    static const size_t gaps[] = {8929, 3905, 1750, 701, 301, 132, 57, 23, 10, 4, 1};
    struct culprit *culprits = row->culprits;

    for (const size_t *gap = gaps; gap < gaps + COUNT_OF(gaps); gap++) {
        for (size_t i = *gap; i < row->culprit_count; i++) {
            struct culprit moving = culprits[i];
            size_t at = i;

            for (; at >= *gap && ranks_before(&moving, &culprits[at - *gap]); at -= *gap)
                culprits[at] = culprits[at - *gap];
            culprits[at] = moving;
        }
    }
}
