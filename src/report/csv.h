/* A report's tables for a spreadsheet. Times are in UTC, and a figure that is not known is empty.
 */
#pragma once

#include "report/changes.h"

enum csv_table {
    CSV_WORKLOADS,
    CSV_PAIRS,
    CSV_INCIDENTS,
};

/* These come a host at a time, under one heading. */
void csv_print_heading(FILE *out, enum csv_table table);
void csv_print_rows(FILE *out, enum csv_table table, const struct host_window *account,
                    const struct findings *findings);

void csv_print_fleet(FILE *out, const struct survey *survey);
void csv_print_changes(FILE *out, const struct changes *changes);
