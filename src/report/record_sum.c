#include "report/record_sum.h"

#include "base/memory.h"
#include "base/text.h"
#include "model/rollup.h"

#include <stdlib.h>

/* Past this many, the smallest parties are folded into "others". */
#define MAX_PARTIES 16384

struct record_sum {
    struct visitor visitor; /* first, so that the callbacks can cast it to the record_sum */
    struct rollup *rollup;
    struct time_ranges recorded;
    struct row row; /* kept between entries, since clearing its histogram each time is slow */

    struct file_reader *reader;
    int64_t until_ms;
    struct account **by_number; /* NULL until this file mentions the party */
    size_t number_count;
};

static inline struct account *account_of(struct record_sum *sum, uint32_t number)
{
    number = number < sum->number_count ? number : 0;
    if (!sum->by_number[number])
        sum->by_number[number] = builder_party(&sum->rollup->builder,
                                               reader_identity(sum->reader, number, sum->until_ms));
    return sum->by_number[number];
}

static void add_range(struct visitor *visitor, struct window recorded)
{
    ranges_add(&((struct record_sum *)visitor)->recorded, recorded);
}

static const struct row *figures_of(struct row *row, const struct party_entry *entry)
{
    const uint64_t *ns = entry->amounts_ns;

    row->blind_spots = entry->blind_spots;
    row->run_ns = ns[AMOUNT_RUN];
    row->internal_ns = ns[AMOUNT_INTERNAL];
    row->internal_handoff_ns = ns[AMOUNT_INTERNAL_HANDOFF];
    row->throttled_ns = ns[AMOUNT_THROTTLED];
    row->idle_wake_ns = ns[AMOUNT_IDLE_WAKE];
    row->interrupted_ns = ns[AMOUNT_INTERRUPTED];
    row->stolen_ns = ns[AMOUNT_STOLEN];
    row->pinned_ns = ns[AMOUNT_PINNED];
    row->unseen_ns = ns[AMOUNT_UNSEEN];
    row->unaccounted_ns = ns[AMOUNT_UNACCOUNTED];
    row->longest_wait_ns = entry->longest_wait_ns;
    row->longest_throttle_ns = entry->longest_throttle_ns;
    row->waits_not_kept = !entry->waits;
    if (entry->waits)
        row->waits = *entry->waits;
    return row;
}

static void add_entry(struct visitor *visitor, const struct party_entry *entry)
{
    struct record_sum *sum = (struct record_sum *)visitor;

    if (!entry->has_row && !entry->amounts_ns[AMOUNT_USED] && !entry->busiest[0])
        return;

    struct account *account = account_of(sum, entry->number);
    account->run_ns += entry->amounts_ns[AMOUNT_USED];
    if (entry->busiest[0])
        account_add_process(account, entry->busiest, entry->busiest_ns);
    if (!entry->has_row)
        return;
    account_add_figures(account, figures_of(&sum->row, entry));
    if (entry->limiter)
        account_add_limiter(account, account_of(sum, entry->limiter), sum->row.throttled_ns);
    for (size_t i = 0; i < entry->culprit_count; i++) {
        const struct culprit *culprit = &entry->culprits[i];

        /* A small culprit may have been rounded to 0. */
        if (culprit->ns)
            account_add_culprit(account, account_of(sum, culprit->party), culprit);
    }
}

struct record_sum *record_sum_new(void)
{
    struct record_sum *sum = allocate(1, sizeof(*sum));

    sum->rollup = rollup_new(MAX_PARTIES);
    sum->visitor =
        (struct visitor){.totals = &sum->rollup->builder, .range = add_range, .entry = add_entry};
    return sum;
}

void record_sum_add(struct record_sum *sum, struct file_reader *reader, struct window window)
{
    sum->reader = reader;
    sum->until_ms = window.until_ms;
    sum->number_count = max_u64(reader_party_count(reader), FIRST_NAMED_NUMBER);
    sum->by_number = allocate(sum->number_count, sizeof(*sum->by_number));
    reader_visit(reader, window, &sum->visitor);
    free(sum->by_number);
    rollup_trim(sum->rollup);
}

struct window_total record_sum_take(struct record_sum *sum, const char *host)
{
    struct window_total result = {.exact = !sum->visitor.abridged};

    if (sum->rollup->builder.has_totals) {
        result.interval = rollup_take(sum->rollup);
        text_copy(result.interval->host, sizeof(result.interval->host), host);
    }
    for (size_t i = 0; result.interval && i < result.interval->party_count; i++)
        result.exact &= result.interval->parties[i].identity->key != KEY_OTHERS &&
                        result.interval->parties[i].identity->key != KEY_SMALL_NEIGHBORS;
    ranges_merge(&sum->recorded);
    result.recorded = sum->recorded;
    sum->recorded = (struct time_ranges){0};
    sum->visitor.abridged = false;
    return result;
}

void record_sum_free(struct record_sum *sum)
{
    rollup_free(sum->rollup);
    free(sum->visitor.reader.entry.culprits);
    free(sum);
}
