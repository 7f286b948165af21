/* All that is known of one workload, as the default answer and top show it. */
#pragma once

#include "model/findings.h"
#include "output/page.h"

enum style verdict_style(enum verdict_kind kind);

/* Verdict, terms and culprits. Lists show `most` entries and sum the rest; 0: the verdict only. */
void detail_print(const struct page *page, const struct findings *findings,
                  const struct finding *finding, size_t most);

/* The reverse view: who waited while this party ran. It starts with an empty line. */
void detail_print_delayed(const struct page *page, const struct findings *findings, uint32_t party,
                          size_t most);

/* A party that may have no row: what it used, and whom it delayed. */
void detail_print_runner(const struct page *page, const struct findings *findings, uint32_t party,
                         size_t most);

/* "node-17  2026-03-10 03:02:11 UTC  5.0 s  16 CPUs, 91% busy, 0% stolen". The caller frees it. */
char *interval_heading(const struct interval *interval);

/* How many of `count` entries to list. Summing up a single one would save nothing. */
static inline size_t listed_count(size_t count, size_t most)
{
    return count - 1 <= most || !count ? count : most;
}
