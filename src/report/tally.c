#include "report/tally.h"

#include "base/index.h"
#include "base/memory.h"
#include "model/rollup.h"

#include <stdlib.h>
#include <string.h>

/* Past either, the sum so far goes into a roll-up, which folds the least parties away. */
#define MOST_LINES 8192
#define MOST_PAIRS (1u << 20)
/* A line is used again for the next host, or musl would unmap and map its pages each time. */
#define MOST_CELLS_REUSED 512

struct line {
    struct party party;
    struct row row;
    bool has_row;
    struct index blame;    /* (position + 1) << 1 | realtime, to nanoseconds */
    struct index limiters; /* position + 1, to nanoseconds */
};

struct tally {
    struct visitor visitor; /* first, so that the callbacks can find the tally */
    struct rollup *periods; /* of the host as a whole */
    struct rollup *earlier; /* NULL unless the lines have overflowed */
    bool has_period;
    struct stretches recorded;

    struct line **lines;
    size_t line_count, made_count, line_capacity, pair_count;
    struct index positions; /* an identity's key to its position + 1 */
    struct index processes; /* a party's process, to its time as the busiest */

    struct reader *reader;
    int64_t until_ms;
    uint32_t *by_number; /* position + 1, or 0 if this file has not yet mentioned it */
    size_t number_count;
};

static uint32_t enrol(struct tally *tally, uint32_t number)
{
    const struct identity *identity = reader_identity(tally->reader, number, tally->until_ms);
    struct index_cell *cell = index_put(&tally->positions, identity->key);

    if (!cell->number) {
        if (tally->line_count == tally->made_count)
            *APPEND(tally->lines, tally->made_count, tally->line_capacity) =
                allocate(1, sizeof(struct line));
        cell->number = ++tally->line_count;
    }

    struct party *party = &tally->lines[cell->number - 1]->party;
    identity_hold(identity);
    identity_release(party->identity);
    party->identity = identity;
    return (uint32_t)cell->number;
}

/* Its position + 1. */
static inline uint32_t place_of(struct tally *tally, uint32_t number)
{
    number = number < tally->number_count ? number : 0;
    if (!tally->by_number[number])
        tally->by_number[number] = enrol(tally, number);
    return tally->by_number[number];
}

static void add_period(struct visitor *visitor, const struct period *period)
{
    struct tally *tally = (struct tally *)visitor;
    struct interval bare = {.end_wall_ns = period->end_wall_ns,
                            .duration_ns = period->duration_ns,
                            .sample = period->sample,
                            .knowledge = period->knowledge,
                            .cpu_count = period->cpu_count,
                            .busy_ns = period->busy_ns,
                            .interrupted_ns = period->interrupted_ns,
                            .stolen_ns = period->stolen_ns};

    memcpy(bare.losses, period->losses, sizeof(bare.losses));
    rollup_add(tally->periods, &bare);
    tally->has_period = true;
}

static void add_stretch(struct visitor *visitor, struct window recorded)
{
    stretches_add(&((struct tally *)visitor)->recorded, recorded);
}

static void add_busiest(struct tally *tally, struct party *party, const struct entry *entry)
{
    uint64_t key = hash_string(party->identity->key, entry->busiest);
    uint64_t ns = index_put(&tally->processes, key)->number += entry->busiest_ns;

    if (ns >= party->busiest_ns) {
        memcpy(party->busiest, entry->busiest, COMM_SIZE);
        party->busiest_ns = ns;
    }
}

static void add_blame(struct tally *tally, struct line *line, const struct entry *entry)
{
    for (size_t i = 0; i < entry->culprit_count; i++) {
        const struct culprit *culprit = &entry->culprits[i];

        /* Rounding can leave nothing of a small one. */
        if (!culprit->ns)
            continue;

        uint64_t key = (uint64_t)place_of(tally, culprit->party) << 1 | culprit->realtime;
        struct index_cell *cell = index_find(&line->blame, key);
        if (!cell) {
            cell = index_put(&line->blame, key);
            tally->pair_count++;
        }
        cell->number += culprit->ns;
        line->row.external_ns += culprit->ns;
    }
}

static void add_entry(struct visitor *visitor, const struct entry *entry)
{
    struct tally *tally = (struct tally *)visitor;
    const uint64_t *ns = entry->amounts_ns;

    if (!entry->has_row && !ns[AMOUNT_USED] && !entry->busiest[0])
        return;

    uint32_t place = place_of(tally, entry->number);
    struct line *line = tally->lines[place - 1];
    struct row *row = &line->row;
    line->party.run_ns += ns[AMOUNT_USED];
    if (entry->busiest[0])
        add_busiest(tally, &line->party, entry);
    if (!entry->has_row)
        return;
    line->has_row = true;
    row->blind_spots |= entry->blind_spots;
    row->run_ns += ns[AMOUNT_RUN];
    row->internal_ns += ns[AMOUNT_INTERNAL];
    row->throttled_ns += ns[AMOUNT_THROTTLED];
    row->idle_wake_ns += ns[AMOUNT_IDLE_WAKE];
    row->interrupted_ns += ns[AMOUNT_INTERRUPTED];
    row->stolen_ns += ns[AMOUNT_STOLEN];
    row->pinned_ns += ns[AMOUNT_PINNED];
    row->unseen_ns += ns[AMOUNT_UNSEEN];
    row->unaccounted_ns += ns[AMOUNT_UNACCOUNTED];
    row->longest_wait_ns = max_u64(row->longest_wait_ns, entry->longest_wait_ns);
    row->longest_throttle_ns = max_u64(row->longest_throttle_ns, entry->longest_throttle_ns);
    row->waits_not_kept |= !entry->waits;
    if (!row->waits_not_kept)
        histogram_add(&row->waits, entry->waits);
    if (entry->limiter)
        index_put(&line->limiters, place_of(tally, entry->limiter))->number += ns[AMOUNT_THROTTLED];
    add_blame(tally, line, entry);
}

struct tally *tally_new(void)
{
    struct tally *tally = allocate(1, sizeof(*tally));

    tally->visitor =
        (struct visitor){.period = add_period, .stretch = add_stretch, .entry = add_entry};
    tally->periods = rollup_new(0);
    return tally;
}

static uint32_t chief_limiter(const struct index *limiters)
{
    const struct index_cell *chief = NULL;

    for (size_t i = 0; i < limiters->capacity; i++)
        if (limiters->cells[i].key && (!chief || limiters->cells[i].number > chief->number))
            chief = &limiters->cells[i];
    return chief ? (uint32_t)chief->key - 1 : NO_PARTY;
}

static void finish_row(struct row *row, const struct line *line, uint32_t position)
{
    *row = line->row;
    row->party = position;
    row->throttled_by = chief_limiter(&line->limiters);
    if (row->waits_not_kept)
        row->waits = (struct histogram){0};
    row->culprits = allocate(line->blame.count, sizeof(*row->culprits));
    for (size_t i = 0; i < line->blame.capacity; i++) {
        struct index_cell cell = line->blame.cells[i];

        if (cell.key)
            row->culprits[row->culprit_count++] =
                (struct culprit){(uint32_t)(cell.key >> 1) - 1, cell.key & 1, cell.number};
    }
    row_rank_culprits(row);
}

/* Turns the lines into an interval, and starts again from none. */
static struct interval *take_lines(struct tally *tally)
{
    struct interval *sum = rollup_take(tally->periods);

    sum->parties = reallocate(sum->parties, tally->line_count + 1, sizeof(*sum->parties));
    sum->rows = reallocate(sum->rows, tally->line_count + 1, sizeof(*sum->rows));
    for (uint32_t i = 0; i < tally->line_count; i++) {
        struct line *line = tally->lines[i];

        sum->parties[sum->party_count++] = line->party;
        if (line->has_row)
            finish_row(&sum->rows[sum->row_count++], line, i);
        if (line->blame.capacity > MOST_CELLS_REUSED)
            index_free(&line->blame);
        index_clear(&line->blame);
        index_free(&line->limiters);
        *line = (struct line){.blame = line->blame};
    }
    index_free(&tally->positions);
    index_free(&tally->processes);
    tally->line_count = tally->pair_count = 0;
    tally->has_period = false;
    return sum;
}

static void set_aside(struct tally *tally)
{
    struct interval *sum = take_lines(tally);

    if (!tally->earlier)
        tally->earlier = rollup_new((size_t)2 * MOST_LINES);
    rollup_add(tally->earlier, sum);
    interval_free(sum);
}

void tally_add(struct tally *tally, struct reader *reader, struct window window)
{
    if (tally->line_count > MOST_LINES || tally->pair_count > MOST_PAIRS)
        set_aside(tally);
    tally->reader = reader;
    tally->until_ms = window.until_ms;
    tally->number_count = max_u64(reader_party_count(reader), FIRST_NAMED_NUMBER);
    tally->by_number = allocate(tally->number_count, sizeof(*tally->by_number));
    reader_visit(reader, window, &tally->visitor);
    free(tally->by_number);
}

struct tally_sum tally_take(struct tally *tally, const char *host)
{
    struct tally_sum sum = {.exact = !tally->visitor.abridged};

    if (tally->has_period && tally->earlier)
        set_aside(tally);
    if (tally->earlier)
        sum.interval = rollup_take(tally->earlier);
    else if (tally->has_period)
        sum.interval = take_lines(tally);
    if (sum.interval)
        memcpy(sum.interval->host, host, strnlen(host, sizeof(sum.interval->host) - 1));
    for (size_t i = 0; sum.interval && i < sum.interval->party_count; i++)
        sum.exact &= sum.interval->parties[i].identity->key != KEY_OTHERS &&
                     sum.interval->parties[i].identity->key != KEY_SMALL_NEIGHBORS;
    stretches_tidy(&tally->recorded);
    sum.recorded = tally->recorded;
    tally->recorded = (struct stretches){0};
    tally->visitor.abridged = false;
    rollup_free(tally->earlier);
    tally->earlier = NULL;
    return sum;
}

void tally_free(struct tally *tally)
{
    for (size_t i = 0; i < tally->made_count; i++) {
        index_free(&tally->lines[i]->blame);
        free(tally->lines[i]);
    }
    rollup_free(tally->periods);
    free(tally->visitor.sheet.entry.culprits);
    free(tally->lines);
    free(tally);
}
