/* Writes events as a capture, and reads them back. Pure; see docs/capture-format.md. */
#pragma once

#include "blame/event.h"
#include "recording/container.h"

#define EVENT_FILE_VERSION 1
#define EVENT_FILE_MAX_GIB 64
/* A writer that has named more parties than this tells the reader to forget them. */
#define EVENT_FILE_NAMES_KEPT 16384

/* All zeroes is a new one. The caller writes out `file`, and sets its size to 0. */
struct event_writer {
    struct encoder file;
    struct encoder events, fields;
    uint64_t record_count;
    struct index named; /* the identities that the reader holds, by key */
};

/* `file` grows by whole records. BLAME_INTERVAL and BLAME_END each end one. */
void event_writer_put(struct event_writer *writer, const struct blame_event *event);
void event_writer_free(struct event_writer *writer);

/* The same in two steps, for a caller that keeps events a while, and names the parties itself. */
void event_encode_fields(struct encoder *fields, struct blame_event event);
void event_writer_put_fields(struct event_writer *writer, enum blame_event_kind kind,
                             const void *fields, size_t size);

union stored_record {
    struct thread_record thread;
    struct cgroup_record cgroup;
};

struct event_reader {
    struct container container;
    struct decoder events;
    uint64_t record_count;
    size_t record_offset;
    uint32_t cpu_count; /* 0 before BLAME_SHAPE */
    bool is_cut_short;
    struct index named;

    /* What the last event points to. */
    union batch batch;
    struct rq_scan scan;
    union stored_record record;
    char text[CGROUP_NAME_SIZE];
    const struct identity *identity;
};

/* Errors read well after "FILE: ". Close the reader even if this fails. */
int event_reader_open(struct event_reader *reader, const void *bytes, size_t size,
                      struct error *error);
void event_reader_close(struct event_reader *reader);

/*
 * Returns 1 with an event that is safe to apply, 0 at the end, and -1 at damage. Nothing after
 * damage is read: without a lost record's names and cuts, the rest could accuse the wrong party.
 * BLAME_INTERVAL comes with no interval: cut it, and then call event_reader_name().
 */
int event_reader_next(struct event_reader *reader, struct blame_event *event, struct error *error);
/* For an event that makes no sense where it stands. Returns -1. */
int event_reader_fail(const struct event_reader *reader, struct error *error);
/* Gives the parties the identities that the live run knew. */
void event_reader_name(const struct event_reader *reader, struct interval *interval);
