/*
 * A service that shares its CPU group has no cfs_rq of its own, so the collector sees only its
 * finished waits. When a query names such a service, `why`'s tracer follows its threads instead.
 */
#pragma once

#include "model/findings.h"
#include "trace/options.h"

#define FOLLOW_READ_EVERY_NS UINT64_C(100000000)

struct follow;

/*
 * NULL if the query names no such service, or the tracer does not start: the collector's rows then
 * stay, with their blind spots. The other calls take NULL. The arguments must outlive the result.
 */
struct follow *follow_open(const struct query *query, const struct trace_options *options);
void follow_close(struct follow *follow);

/* Empties the rings. */
void follow_read(struct follow *follow);
/*
 * Call it after each collector_cut(). It replaces the services' waits with those since the last
 * call, unless records were lost meanwhile. With a NULL `interval` it only starts afresh.
 */
void follow_fill(struct follow *follow, struct interval *interval);
