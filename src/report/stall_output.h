/* Captured stalls, for a person and as JSON. */
#pragma once

#include "output/json.h"
#include "output/page.h"
#include "report/fleet.h"
#include "report/stall.h"

/* `report --stalls`: the fleet's worst, or with `everything` all, in order of time. */
void stalls_print(const struct page *page, const struct host_scan *scan, const struct fleet *fleet,
                  bool everything);
void stalls_print_json(FILE *out, const struct host_scan *scan, const struct fleet *fleet);

/* Who stalled, for how long, and behind whom. The caller frees it. */
char *stall_sentence(const struct stall *stall);
/* "indexer (4321)", or "" for no thread. */
struct figure thread_words(const struct timeline_thread *thread);
