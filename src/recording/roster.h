/* The parties of the file being written: their numbers, and which names it still lacks. */
#pragma once

#include "base/index.h"
#include "recording/sheet.h"

struct roster_member {
    const struct identity *identity;
    int64_t since_ms;       /* from when it has been described so */
    unsigned copies;        /* of that description in the file */
    bool troubled, accused; /* in any second of this minute */
};

/* All zeroes is an empty one. */
struct roster {
    struct roster_member *members; /* by number; the stand-ins' are blank */
    uint8_t *kinds;                /* by number */
    size_t count, member_capacity, kind_capacity;
    struct index numbers; /* by key */
};

void roster_free(struct roster *roster);

/* Its number. An identity that is new to the file is noted as of `now_ms`. */
uint32_t roster_number(struct roster *roster, const struct identity *identity, int64_t now_ms);
/* Notes the names and limits that have changed. */
void roster_update(struct roster *roster, const struct interval *interval, int64_t now_ms);

/*
 * Appends a record of the names that have fewer copies in the file than that, if any have.
 * Everything else depends on the names, so each is written twice, some way apart.
 */
void roster_put_names(const struct roster *roster, unsigned copies, int64_t now_ms,
                      struct encoder *file);
/* Call it once that record is in the file. */
void roster_names_written(struct roster *roster, unsigned copies);

/* The interval in the file's numbers. It borrows nothing. */
struct sheet roster_sheet(struct roster *roster, const struct interval *interval, bool with_waits);
