#pragma once

#include <stddef.h>

/*
 * As qsort(), but stable, and fast for an array that is made of a few sorted runs, as the logs of
 * several CPUs are. musl's qsort() takes some ten times as long for those.
 */
void sort_runs(void *items, size_t count, size_t size, int (*compare)(const void *, const void *));
