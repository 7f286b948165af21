/* The parties of the file being written: their numbers, and which names are still unwritten. */
#pragma once

#include "base/index.h"
#include "recording/stored_interval.h"

struct named_party {
    const struct identity *identity;
    int64_t since_ms;    /* when this identity took effect */
    unsigned copies;     /* of this identity in the file */
    bool victim, blamed; /* as in party_entry, for any second of this minute */
};

/* All zeroes is an empty table. */
struct name_table {
    struct named_party *parties; /* by number; placeholders have no identity */
    uint8_t *kinds;              /* by number */
    size_t count, party_capacity, kind_capacity;
    struct index numbers; /* by key */
    /* Unwritten identities whose CPU settings have changed since. */
    struct superseded_name {
        uint32_t number;
        struct named_party party;
    } * superseded;
    size_t superseded_count, superseded_capacity;
};

void name_table_free(struct name_table *names);

/* Adds the identity, as of `now_ms`, if it is new to the file. */
uint32_t party_number(struct name_table *names, const struct identity *identity, int64_t now_ms);
/* Marks the parties whose names or limits have changed, to be written again. */
void name_table_update(struct name_table *names, const struct interval *interval, int64_t now_ms);

/*
 * Appends a record of the names written fewer than `copies` times, if there are any. All other
 * records depend on the names, so each name is written twice, some way apart.
 */
void name_table_put(const struct name_table *names, unsigned copies, int64_t now_ms,
                    struct encoder *file);
/* Call this once the record from name_table_put() is in the file. */
void name_table_written(struct name_table *names, unsigned copies);

/* A copy of the interval that refers to parties by their numbers in the file. */
struct stored_interval interval_to_stored(struct name_table *names, const struct interval *interval,
                                          bool with_waits);
