/* The report as one offline page: from a timeline to a workload's worst moment. */
#pragma once

#include "report/changes.h"

/* Reads the recordings once more for the timeline. `changes` may be NULL. */
int report_page_save(const char *path, struct host_scan *scan, const struct fleet *fleet,
                     const struct changes *changes, struct error *error);
