/* The encoding of an interval: a header with the host's figures, then an entry for each party. */
#pragma once

#include "model/builder.h"
#include "recording/schema.h"

/* The end is stored as a difference from `start_guess_ns` plus the duration. */
void interval_header_encode(struct encoder *out, const struct interval *header,
                            int64_t start_guess_ns);
void interval_header_decode(struct decoder *in, struct interval *header, int64_t start_guess_ns);
struct window interval_window(const struct interval *header);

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
    AMOUNT_INTERNAL_HANDOFF,
    AMOUNT_USED, /* party.run_ns, which exists with or without a row */
    AMOUNT_COUNT,
};

/* A party and its row. In `culprits`, `party` is the number in the file. */
struct party_entry {
    uint32_t number;
    bool has_row;
    /* Not stored; they earn more detail. Set for a victim or nearly one, and its chief culprits. */
    bool victim, blamed;
    unsigned blind_spots;
    uint32_t limiter; /* 0 for none */
    uint64_t amounts_ns[AMOUNT_COUNT];
    uint64_t longest_wait_ns;
    uint64_t longest_throttle_ns;
    char busiest[COMM_SIZE];
    uint64_t busiest_ns;
    const struct histogram *waits; /* NULL if it was not kept */
    struct culprit *culprits;      /* ranked, when it is to be encoded */
    size_t culprit_count;
};

uint64_t entry_external_ns(const struct party_entry *entry);
/* As row_behind_others_ns() and row_harm_ns(). */
uint64_t entry_behind_others_ns(const struct party_entry *entry);
uint64_t entry_harm_ns(const struct party_entry *entry);

/*
 * The most that a workload can lose and still be healthy. Readers spread healthy sums by this, so
 * it is part of the file format and must not follow changes to DEFAULT_THRESHOLDS.
 */
static inline uint64_t tolerable_ns(uint64_t run_ns, uint64_t duration_ns)
{
    return max_u64(duration_ns / 100, run_ns / 20);
}

struct stored_interval {
    struct interval header;      /* the host's figures alone */
    struct party_entry *entries; /* in order of their numbers */
    size_t count;
    struct culprit *culprits; /* what the entries point into */
    struct histogram *waits;
};

void stored_interval_free(struct stored_interval *stored);

/* How much of an entry is kept. Only the writer needs to know. */
struct detail {
    unsigned bits;           /* significant bits of the demand; 0 keeps every nanosecond */
    unsigned most_culprits;  /* how many culprits are named */
    unsigned least_permille; /* of the demand, for a culprit to be named */
    bool waits;
    bool every_busiest; /* else the busiest process is named only in `blamed` entries */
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

struct entry_writer {
    struct encoder *out;
    const uint8_t *kinds; /* enum party_kind by number */
    uint32_t last_number;
};

/* Entries go in order of their numbers. */
void entry_put(struct entry_writer *writer, const struct party_entry *entry,
               const struct detail *detail);
void entries_end(struct entry_writer *writer);

/* All zeroes to start with; free `entry.culprits` afterwards. */
struct entry_reader {
    struct party_entry entry;
    size_t culprit_capacity;
    struct histogram waits;
};

/* Fills `entry`. False after an interval's last entry, or if the decoder has failed. */
bool entry_next(struct entry_reader *reader, struct decoder *in);

/* Receives the contents of records of seconds, minutes and totals. */
struct visitor {
    struct builder *totals; /* takes the interval headers, unless NULL */
    void (*range)(struct visitor *visitor, struct window recorded);
    void (*entry)(struct visitor *visitor, const struct party_entry *entry);
    bool abridged; /* set once any record visited was not exact */
    struct entry_reader reader;
};
