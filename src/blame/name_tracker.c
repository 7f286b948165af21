#include "blame/name_tracker.h"

#include "base/units.h"

#define RETRY_NS (50 * NS_PER_MS)
#define NEWCOMER_NS (2 * NS_PER_S)
#define LEAST_LOSS_NS (10 * NS_PER_MS)
#define CHANGED_PERCENT 10
#define MOST_RECHECKS 16

void name_tracker_close(struct name_tracker *tracker)
{
    while (tracker->newcomer_count)
        identity_release(tracker->newcomers[--tracker->newcomer_count].bare);
    index_free(&tracker->losses);
    names_close(tracker->names);
}

static void retry_newcomers(struct name_tracker *tracker, const struct matrix *matrix,
                            uint64_t now_ns)
{
    size_t kept = 0;

    for (size_t i = 0; i < tracker->newcomer_count; i++) {
        struct newcomer newcomer = tracker->newcomers[i];
        if (now_ns < newcomer.give_up_ns && builder_find(&matrix->builder, newcomer.bare->key)) {
            names_request(tracker->names, newcomer.bare);
            tracker->newcomers[kept++] = newcomer;
        } else {
            identity_release(newcomer.bare);
        }
    }
    tracker->newcomer_count = kept;
    tracker->retry_ns = kept ? now_ns + RETRY_NS : UINT64_MAX;
}

void name_tracker_follow(struct name_tracker *tracker, struct matrix *matrix, uint64_t now_ns)
{
    if (now_ns >= tracker->retry_ns)
        retry_newcomers(tracker, matrix, now_ns);
    for (size_t i = 0; i < matrix->appeared_count; i++) {
        const struct identity *bare = matrix->appeared[i];
        names_request(tracker->names, bare);
        if (bare->labels[LABEL_CONTAINER_ID] && tracker->newcomer_count < MAX_NEWCOMERS) {
            tracker->newcomers[tracker->newcomer_count++] =
                (struct newcomer){.bare = bare, .give_up_ns = now_ns + NEWCOMER_NS};
            tracker->retry_ns = min_u64(tracker->retry_ns, now_ns + RETRY_NS);
        } else {
            identity_release(bare);
        }
    }
    matrix->appeared_count = 0;
}

/* The percentage of its demand that it lost. Any throttling at all sets it far apart. */
static uint64_t loss_level(const struct row *row)
{
    return (row->throttled_ns ? 1000 : 0) +
           (row_lost_ns(row) < LEAST_LOSS_NS ? 0 : 100 * row_lost_ns(row) / row_demand_ns(row));
}

static void reread(const struct name_tracker *tracker, const struct interval *interval,
                   uint32_t party)
{
    if (party != NO_PARTY)
        names_reread_settings(tracker->names, interval->parties[party].identity->key);
}

void name_tracker_recheck(struct name_tracker *tracker, const struct interval *interval)
{
    struct index losses = {0};
    unsigned rechecks = 0;

    for (const struct row *row = interval->rows; row < interval->rows + interval->row_count;
         row++) {
        uint64_t key = interval->parties[row->party].identity->key;
        uint64_t now = loss_level(row), before = index_number(&tracker->losses, key);

        if (max_u64(now, before) - min_u64(now, before) > CHANGED_PERCENT) {
            if (rechecks++ < MOST_RECHECKS) {
                reread(tracker, interval, row->party);
                reread(tracker, interval, row->throttled_by);
                reread(tracker, interval, row->culprit_count ? row->culprits->party : NO_PARTY);
            } else {
                now = before; /* so that it has its turn at the next cut */
            }
        }
        if (now)
            index_put(&losses, key)->number = now;
    }
    index_free(&tracker->losses);
    tracker->losses = losses;
}

void name_tracker_finish(struct name_tracker *tracker, struct matrix *matrix,
                         struct interval *interval)
{
    for (size_t i = 0; i < interval->party_count; i++)
        names_complete(tracker->names, &interval->parties[i].identity);
    for (size_t i = 0; i < matrix->retired_count; i++)
        if (!builder_find(&matrix->builder, matrix->retired[i]))
            names_forget(tracker->names, matrix->retired[i]);
    matrix->retired_count = 0;
}
