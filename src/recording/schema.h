/*
 * The records of `schedblame record`. docs/recording-format.md is the specification; no number here
 * may change its meaning.
 *
 * A file holds the same time at three levels: by the second, by the minute, and as a total. A
 * reader takes the largest intact records that fit its window. So long windows are fast and exact,
 * the seconds can be rounded, and one level covers for damage to another.
 */
#pragma once

#include "base/units.h"
#include "model/interval.h"
#include "recording/container.h"
#include "recording/incident.h"

#define RECORDING_VERSION 1
#define RECORDING_SUFFIX ".sbr"
#define CAPTURE_SUFFIX ".capture"

enum record_type {
    RECORD_ORIGIN = 1,
    RECORD_NAMES,
    RECORD_SECONDS,
    RECORD_MINUTE,
    RECORD_TOTAL,
    RECORD_INCIDENT,
    RECORD_NOTE,
};

/* The first number of a record of seconds, of a minute or of a total. */
enum {
    FLAG_ABRIDGED = 1 << 0, /* some figure is rounded, or some culprit not named */
};

enum note_kind {
    NOTE_CLOCK_STEP = 1, /* the amount is in milliseconds */
    NOTE_WRITES_FAILED,  /* the amount is the number of intervals not written */
};

struct recorder_note {
    unsigned kind;
    int64_t time_ms;
    int64_t amount;
};

#define MS_PER_S INT64_C(1000)
#define MINUTE_MS (60 * MS_PER_S)
#define HOUR_MS (60 * MINUTE_MS)
/* In the year 2248; any time up to it fits in 63 bits of nanoseconds. */
#define LAST_TIME_MS (INT64_C(1) << 43)
#define MOST_PARTIES (1u << 17)

/* A file numbers its parties. The first few are placeholders for culprits too small to list. */
enum {
    NUMBER_SMALL_NEIGHBORS = 1,
    NUMBER_SMALL_KERNEL,
    NUMBER_UNLISTED,
    FIRST_NAMED_NUMBER,
};

/* A placeholder's identity has this key plus its number, unless it has one in live intervals. */
#define KEY_PLACEHOLDERS 32

static inline bool is_placeholder(const struct identity *identity)
{
    return identity->key == KEY_SMALL_NEIGHBORS ||
           (identity->key >= KEY_PLACEHOLDERS &&
            identity->key < KEY_PLACEHOLDERS + FIRST_NAMED_NUMBER);
}

/* [since, until) in milliseconds since the Unix epoch. */
struct window {
    int64_t since_ms;
    int64_t until_ms;
};

static inline int64_t ms_of(int64_t ns)
{
    return ns / (int64_t)NS_PER_MS;
}

static inline int64_t ns_of(int64_t ms)
{
    return ms * (int64_t)NS_PER_MS;
}

static inline bool windows_overlap(struct window a, struct window b)
{
    return a.since_ms < b.until_ms && b.since_ms < a.until_ms;
}

static inline void window_widen(struct window *window, struct window more)
{
    window->since_ms = more.since_ms < window->since_ms ? more.since_ms : window->since_ms;
    window->until_ms = more.until_ms > window->until_ms ? more.until_ms : window->until_ms;
}

/* An interval belongs to the window that holds its middle, so jitter at its ends is harmless. */
static inline int64_t middle_ms(const struct interval *interval)
{
    return ms_of(interval->end_wall_ns - (int64_t)(interval->duration_ns / 2));
}

/* The header's time and span. For intervals and origins, this is a range of interval middles. */
static inline struct window record_window(const struct record *record)
{
    return (struct window){record->time_ms, record->time_ms + record->span_ms};
}

/* Whether the record's times are in range, so that arithmetic on them cannot overflow. */
static inline bool record_is_datable(const struct record *record)
{
    return record->time_ms >= 0 && record->time_ms < LAST_TIME_MS - record->span_ms;
}

/* Appends a record to the file, and empties the payload. */
void put_record(struct encoder *file, enum record_type type, struct window times,
                struct encoder *payload);

/* Where a file comes from. */
struct origin {
    char host[65];
    uint64_t machine; /* hashes of the machine's id and the boot's; 0 if not known */
    uint64_t boot;
    uint64_t run;            /* random, for each start of the recorder */
    uint64_t sequence;       /* of the file within the run */
    int64_t clock_offset_ms; /* the wall clock less the monotonic one */
};

void origin_encode(struct encoder *out, const struct origin *origin);
void origin_decode(struct decoder *in, struct origin *origin);

void identity_encode(struct encoder *out, const struct identity *identity);
/* NULL if malformed. The key is a hash of kind, name and path, so it survives a restart. */
const struct identity *identity_decode(struct decoder *in);
/* For a number below FIRST_NAMED_NUMBER; 0 gives the party whose name was lost to damage. */
const struct identity *placeholder_identity(uint32_t number);

/* Parties are stored as numbers, and times relative to the record's time. */
void incident_encode(struct encoder *out, const struct incident *incident,
                     uint32_t (*number_of)(void *context, const struct identity *identity),
                     void *context);
/* NULL if malformed. `identity_of` must return a borrowed identity for any number. */
struct incident *incident_decode(const struct record *record,
                                 const struct identity *(*identity_of)(void *context, uint64_t),
                                 void *context);

/* After ranges_merge() the windows are in order, and none touch. */
struct time_ranges {
    struct window *items;
    size_t count, capacity;
};

/* A shorter hole is jitter, not a gap. */
#define SHORTEST_GAP_MS 400

void ranges_add(struct time_ranges *ranges, struct window more);
void ranges_merge(struct time_ranges *ranges);
