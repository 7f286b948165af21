#include "report/tally.h"

#include "base/memory.h"
#include "base/text.h"
#include "model/rollup.h"

#include <stdlib.h>

/* Past this many, the least parties are folded away. */
#define MAX_PARTIES 16384

struct tally {
    struct visitor visitor; /* first, so that the callbacks can find the tally */
    struct rollup *sum;
    struct stretches recorded;
    struct row row; /* kept between entries, since clearing its histogram each time is slow */

    struct reader *reader;
    int64_t until_ms;
    struct account **by_number; /* NULL if this file has not yet mentioned it */
    size_t number_count;
};

static inline struct account *account_of(struct tally *tally, uint32_t number)
{
    number = number < tally->number_count ? number : 0;
    if (!tally->by_number[number])
        tally->by_number[number] = builder_party(
            &tally->sum->builder, reader_identity(tally->reader, number, tally->until_ms));
    return tally->by_number[number];
}

static void add_period(struct visitor *visitor, const struct interval *period)
{
    builder_add_totals(&((struct tally *)visitor)->sum->builder, period);
}

static void add_stretch(struct visitor *visitor, struct window recorded)
{
    stretches_add(&((struct tally *)visitor)->recorded, recorded);
}

static const struct row *figures_of(struct row *row, const struct entry *entry)
{
    const uint64_t *ns = entry->amounts_ns;

    row->blind_spots = entry->blind_spots;
    row->run_ns = ns[AMOUNT_RUN];
    row->internal_ns = ns[AMOUNT_INTERNAL];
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

static void add_entry(struct visitor *visitor, const struct entry *entry)
{
    struct tally *tally = (struct tally *)visitor;

    if (!entry->has_row && !entry->amounts_ns[AMOUNT_USED] && !entry->busiest[0])
        return;

    struct account *account = account_of(tally, entry->number);
    account->run_ns += entry->amounts_ns[AMOUNT_USED];
    if (entry->busiest[0])
        account_add_process(account, entry->busiest, entry->busiest_ns);
    if (!entry->has_row)
        return;
    account_add_figures(account, figures_of(&tally->row, entry));
    if (entry->limiter)
        account_add_limiter(account, account_of(tally, entry->limiter), tally->row.throttled_ns);
    for (size_t i = 0; i < entry->culprit_count; i++) {
        const struct culprit *culprit = &entry->culprits[i];

        /* Rounding can leave nothing of a small one. */
        if (culprit->ns)
            account_blame(account, culprit_of(account_of(tally, culprit->party), culprit->realtime),
                          culprit->ns);
    }
}

struct tally *tally_new(void)
{
    struct tally *tally = allocate(1, sizeof(*tally));

    tally->visitor =
        (struct visitor){.period = add_period, .stretch = add_stretch, .entry = add_entry};
    tally->sum = rollup_new(MAX_PARTIES);
    return tally;
}

void tally_add(struct tally *tally, struct reader *reader, struct window window)
{
    tally->reader = reader;
    tally->until_ms = window.until_ms;
    tally->number_count = max_u64(reader_party_count(reader), FIRST_NAMED_NUMBER);
    tally->by_number = allocate(tally->number_count, sizeof(*tally->by_number));
    reader_visit(reader, window, &tally->visitor);
    free(tally->by_number);
    rollup_trim(tally->sum);
}

struct tally_sum tally_take(struct tally *tally, const char *host)
{
    struct tally_sum sum = {.exact = !tally->visitor.abridged};

    if (tally->sum->builder.has_totals) {
        sum.interval = rollup_take(tally->sum);
        text_copy(sum.interval->host, sizeof(sum.interval->host), host);
    }
    for (size_t i = 0; sum.interval && i < sum.interval->party_count; i++)
        sum.exact &= sum.interval->parties[i].identity->key != KEY_OTHERS &&
                     sum.interval->parties[i].identity->key != KEY_SMALL_NEIGHBORS;
    stretches_tidy(&tally->recorded);
    sum.recorded = tally->recorded;
    tally->recorded = (struct stretches){0};
    tally->visitor.abridged = false;
    return sum;
}

void tally_free(struct tally *tally)
{
    rollup_free(tally->sum);
    free(tally->visitor.sheet.entry.culprits);
    free(tally);
}
