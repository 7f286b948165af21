/* The report as one offline page: a timeline, a heat map and the incidents. */
#pragma once

#include "report/changes.h"

/* Reads the recordings once more for the timeline. `answer` and `changes` may be NULL. */
int report_page_save(const char *path, struct host_scan *scan, const struct fleet *fleet,
                     const char *answer, const struct changes *changes, struct error *error);
