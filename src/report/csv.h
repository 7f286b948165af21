/* A report's tables as CSV. Times are in UTC, and an unknown figure is an empty field. */
#pragma once

#include "report/changes.h"
#include "report/views.h"

/* One heading, then the rows of each host in turn. */
void csv_print_heading(FILE *out, enum report_view view);
void csv_print_rows(FILE *out, enum report_view view, const struct host_window *host,
                    const struct findings *findings);

void csv_print_fleet(FILE *out, const struct fleet *fleet);
void csv_print_changes(FILE *out, const struct changes *changes);
