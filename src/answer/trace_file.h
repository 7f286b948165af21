/* --trace FILE: the timelines of cuts as Trace Event JSON, written as they come. */
#pragma once

#include "model/findings.h"

#include <stdio.h>

enum trace_pace {
    /* A thread writes. A cut that it has no room for is left out, marked, and reported. */
    TRACE_LIVE,
    /* The caller writes, and waits for the disk. No thread is started. */
    TRACE_REPLAYED,
};

struct trace_file;

/* Creates or empties the file, as output_file_open() does. The path must outlive the result. */
struct trace_file *trace_file_open(const char *path, enum trace_pace pace, struct error *error);
/* The same for a stream, which it takes over. */
struct trace_file *trace_file_start(FILE *out, const char *path, enum trace_pace pace,
                                    struct error *error);

/*
 * Give it each cut in order; one without a timeline is ignored. It copies what it needs, but for
 * the query's -p and -t, which must stay as they are until the file is closed.
 */
void trace_file_add(struct trace_file *file, const struct interval *cut, const struct query *query);

/* Waits until all is written. Fails if a write did, or a cut was left out. NULL is allowed. */
int trace_file_close(struct trace_file *file, struct error *error);
