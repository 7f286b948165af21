/* A part of one cut, for an interval that does not end where the collector cut. Pure. */
#pragma once

#include "model/interval.h"

/*
 * The cut from `from_ns` to `to_ns` after its start, as a new interval with no timeline. The cut
 * must have one. Runs, blame, throttles and single waits are placed by their spans. A figure with
 * no span goes with the one that it is a part of, or else evenly. Adjoining slices add up exactly.
 */
struct interval *interval_slice(const struct interval *cut, uint64_t from_ns, uint64_t to_ns);
