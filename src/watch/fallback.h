/*
 * Where BPF is refused: who waits and who is throttled, from /proc and cgroupfs alone. It needs no
 * privilege. Intervals lack KNOWS_CULPRITS, rows have BLIND_NO_TRACER, and waiting is charged to
 * the KEY_UNKNOWN party, since these files cannot tell a neighbour from a workload's own threads.
 */
#pragma once

#include "model/interval.h"
#include "trace/options.h"

struct fallback;

/* Reads the counters once. Only the options that say where names come from matter. */
struct fallback *fallback_open(const struct trace_options *options, struct error *error);
/* The interval since the last call. A thread that came and went between two is missed. */
struct interval *fallback_cut(struct fallback *fallback, uint64_t name_timeout_ns,
                              struct error *error);
void fallback_close(struct fallback *fallback);
