/* A sheet is what every party did in some period. This is its encoding, at a chosen detail. */
#pragma once

#include "recording/schema.h"

/* The end is stored as a difference from `start_guess_ns` plus the duration. */
void period_encode(struct encoder *out, const struct interval *period, int64_t start_guess_ns);
void period_decode(struct decoder *in, struct interval *period, int64_t start_guess_ns);
struct window period_window(const struct interval *period);

/* The figures of a party that add up over time. */
enum amount {
    AMOUNT_RUN,
    AMOUNT_INTERNAL,
    AMOUNT_THROTTLED,
    AMOUNT_IDLE_WAKE,
    AMOUNT_INTERRUPTED,
    AMOUNT_STOLEN,
    AMOUNT_PINNED,
    AMOUNT_UNSEEN,
    AMOUNT_UNACCOUNTED,
    AMOUNT_USED, /* what it ran as a party, with or without a row */
    AMOUNT_COUNT,
};

/* One party's line. In its culprits, `party` is a number of the file; they add up to `external`. */
struct entry {
    uint32_t number;
    bool has_row;
    /* Not stored. They say what is worth its bytes: a victim's line, and its chief culprits'. */
    bool troubled, accused;
    unsigned blind_spots;
    uint32_t limiter; /* 0 for none */
    uint64_t amounts_ns[AMOUNT_COUNT];
    uint64_t longest_wait_ns;
    uint64_t longest_throttle_ns;
    char busiest[COMM_SIZE];
    uint64_t busiest_ns;
    const struct histogram *waits; /* NULL if it was not kept */
    struct culprit *culprits;      /* largest first, when it is to be encoded */
    size_t culprit_count;
};

uint64_t entry_external_ns(const struct entry *entry);
/* As row_harm_ns(). */
uint64_t entry_harm_ns(const struct entry *entry);

/*
 * What a workload can lose in a period and be healthy. Readers spread calm figures by it, so it is
 * part of the format, and must not follow the verdict's thresholds if those are ever tuned.
 */
static inline uint64_t tolerable_ns(uint64_t run_ns, uint64_t duration_ns)
{
    return max_u64(duration_ns / 100, run_ns / 20);
}

struct sheet {
    struct interval period; /* the host's figures alone */
    struct entry *entries;  /* in order of their numbers */
    size_t count;
    struct culprit *culprits; /* what the entries point into */
    struct histogram *waits;
};

void sheet_free(struct sheet *sheet);

/* How much of an entry is kept. A choice of the writer's: readers need not know it. */
struct detail {
    unsigned bits;           /* of its demand that are significant; 0 keeps every nanosecond */
    unsigned most_culprits;  /* that are named */
    unsigned least_permille; /* of its demand, for a culprit to be named */
    bool waits;
    bool every_busiest; /* else only the accused have their busiest process named */
};

/* clang-format off */
#define EVERY_CULPRIT UINT32_MAX
#define FULL_DETAIL {.most_culprits = EVERY_CULPRIT, .waits = true, .every_busiest = true}
#define EXACT_TIMES {.most_culprits = EVERY_CULPRIT, .every_busiest = true}
#define NO_CULPRITS .least_permille = 1001
/* clang-format on */

static inline bool detail_abridges(const struct detail *detail)
{
    return detail->bits || detail->most_culprits != EVERY_CULPRIT;
}

struct sheet_writer {
    struct encoder *out;
    const uint8_t *kinds; /* enum party_kind by number */
    uint32_t last_number;
};

/* Entries go in order of their numbers. */
void sheet_put(struct sheet_writer *sheet, const struct entry *entry, const struct detail *detail);
void sheet_end(struct sheet_writer *sheet);

/* All zeroes to start with; free `entry.culprits` afterwards. */
struct sheet_reader {
    struct entry entry;
    size_t culprit_capacity;
    struct histogram waits;
};

/* Fills `entry`. False at the sheet's end, ready for another, or if the decoder has failed. */
bool sheet_next(struct sheet_reader *sheet, struct decoder *in);

/* Whoever reads records of seconds, minutes and totals. */
struct visitor {
    void (*period)(struct visitor *visitor, const struct interval *period);
    void (*stretch)(struct visitor *visitor, struct window recorded);
    void (*entry)(struct visitor *visitor, const struct entry *entry);
    bool abridged; /* set once anything that it was given is not exact */
    struct sheet_reader sheet;
};
