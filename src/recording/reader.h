/* Reads one recording file. Its bytes are untrusted; damage is skipped and counted. */
#pragma once

#include "os/mapped_file.h"
#include "recording/stored_interval.h"

/* Comes from the front of a file alone, so that thousands of files can be listed quickly. */
struct file_info {
    struct origin origin;
    struct window times; /* no interval of the file has its middle outside */
    uint64_t size;
};

/* Errors here read well after "FILE: ". */
int file_info_read(struct file_info *info, const char *path, struct error *error);

struct file_reader;

/* Without `thorough`, a record's CRC is checked only when the record is used. */
struct file_reader *reader_open(const char *path, bool thorough, struct error *error);
void reader_close(struct file_reader *reader);

struct reader_facts {
    struct window middles; /* of its first and last interval; empty if it has none */
    size_t damaged_places, damaged_bytes;
    bool torn;     /* the last record is cut short */
    bool finished; /* the recorder closed it */
};

const struct reader_facts *reader_facts(const struct file_reader *reader);
bool reader_has_shrunk(const struct file_reader *reader);

/* Visits each interval whose middle is in the window once, using the largest sums that fit. */
void reader_visit(struct file_reader *reader, struct window window, struct visitor *visitor);

/* One more than the highest number that has a name. */
uint32_t reader_party_count(const struct file_reader *reader);

struct description {
    const struct identity *identity;
    int64_t since_ms;
    struct description *earlier;
};

/* The party's latest, which leads to the others; NULL if it has none. Borrowed. */
const struct description *reader_descriptions(const struct file_reader *reader, uint32_t number);
/* The party's last identity from before `until_ms`. Borrowed, and never NULL. */
const struct identity *reader_identity(struct file_reader *reader, uint64_t number,
                                       int64_t until_ms);

/* Iterators over records that begin before `until_ms`. Start with *at = 0; free each incident. */
struct incident *reader_next_incident(struct file_reader *reader, size_t *at, int64_t until_ms);
bool reader_next_note(struct file_reader *reader, size_t *at, int64_t until_ms,
                      struct recorder_note *note);
