/* One recording, opened for questions. Damage is passed over and counted; nothing here trusts it.
 */
#pragma once

#include "os/output_files.h"
#include "recording/sheet.h"

/* What tells a file from others. It is at the front, so thousands can be listed quickly. */
struct file_card {
    struct origin origin;
    struct window times; /* no interval of the file has its middle outside */
    uint64_t size;
};

/* Errors here read well after "FILE: ". */
int file_card_read(struct file_card *card, const char *path, struct error *error);

struct reader;

/* Unless it is `thorough`, only the records that are used have their CRCs checked. */
struct reader *reader_open(const char *path, bool thorough, struct error *error);
void reader_close(struct reader *reader);

struct reader_facts {
    struct window middles; /* of its first and last interval; empty if it has none */
    size_t damaged_places, damaged_bytes;
    bool torn;     /* the last record is cut short */
    bool finished; /* the recorder closed it */
};

const struct reader_facts *reader_facts(const struct reader *reader);

/* Visits, once each, the intervals whose middles are in the window, in the largest sums that fit.
 */
void reader_visit(struct reader *reader, struct window window, struct visitor *visitor);

/* One more than the highest number that has a name. */
uint32_t reader_party_count(const struct reader *reader);
/* Lends the party's last description from before that time. Never NULL. */
const struct identity *reader_identity(struct reader *reader, uint64_t number, int64_t until_ms);

/* Start with *at = 0. Each gives the next that begins before that time; the caller frees incidents.
 */
struct incident *reader_next_incident(struct reader *reader, size_t *at, int64_t until_ms);
bool reader_next_note(struct reader *reader, size_t *at, int64_t until_ms, struct note *note);
