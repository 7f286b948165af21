/*
 * The records of `schedblame record`. docs/recording-format.md is the specification; no number
 * here can ever change its meaning.
 *
 * A file holds the same time three times over: second by second, by the minute, and as a whole. A
 * reader takes the largest sound pieces that fit its window. That makes long windows fast and
 * exact, lets the seconds be rounded, and lets each level stand in for damage to another.
 */
#pragma once

#include "base/units.h"
#include "model/interval.h"
#include "recording/container.h"
#include "recording/incident.h"

#define RECORDING_VERSION 1
#define RECORDING_SUFFIX ".sbr"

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
    NOTE_CLOCK_STEP = 1, /* by so many milliseconds */
    NOTE_WRITES_FAILED,  /* so many intervals lost their detail */
};

struct note {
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

/* A file numbers its parties. The first few stand for culprits that were too small to list. */
enum {
    NUMBER_SMALL_NEIGHBORS = 1,
    NUMBER_SMALL_KERNEL,
    NUMBER_UNLISTED,
    FIRST_NAMED_NUMBER,
};

/* Their identities' keys are this plus their numbers. */
#define KEY_STAND_INS 8

static inline bool is_stand_in(const struct identity *identity)
{
    return identity->key >= KEY_STAND_INS && identity->key < KEY_STAND_INS + FIRST_NAMED_NUMBER;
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

/* An interval is in the window that holds its middle, so jitter at its ends decides nothing. */
static inline int64_t middle_ms(int64_t end_wall_ns, uint64_t duration_ns)
{
    return ms_of(end_wall_ns - (int64_t)(duration_ns / 2));
}

/* The middles that a record of seconds, a minute or a total holds; or that a file may hold. */
static inline struct window record_window(const struct record *record)
{
    return (struct window){record->time_ms, record->time_ms + record->span_ms};
}

/* Whether its times are safe to compute with. */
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
/* NULL if it is malformed. Its key comes from its name and path, and so outlasts a restart. */
const struct identity *identity_decode(struct decoder *in);
/* For a number below FIRST_NAMED_NUMBER; 0 gives the party whose name was lost to damage. */
const struct identity *stand_in_identity(uint32_t number);

/* An incident refers to parties by their numbers, and to times from its record's. */
void incident_encode(struct encoder *out, const struct incident *incident,
                     uint32_t (*number_of)(void *context, const struct identity *identity),
                     void *context);
/* NULL if it is malformed. `identity_of` lends an identity for any number. */
struct incident *incident_decode(const struct record *record,
                                 const struct identity *(*identity_of)(void *context, uint64_t),
                                 void *context);

/* The times that were recorded. After stretches_tidy() they are in order, and none touch. */
struct stretches {
    struct window *items;
    size_t count, capacity;
};

/* A shorter hole is jitter, not a gap. */
#define SHORTEST_GAP_MS 400

void stretches_add(struct stretches *stretches, struct window more);
void stretches_tidy(struct stretches *stretches);
