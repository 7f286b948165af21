/* A report's JSON objects, each a line. docs/report.md lists their keys. */
#pragma once

#include "output/json.h"
#include "report/changes.h"

/* The live command's "interval", with the window, its gaps and its incidents. */
void objects_print_host(FILE *out, const struct host_window *host, const struct findings *findings);
void objects_print_gap(FILE *out, const char *host, struct window gap);
void objects_print_fleet(FILE *out, const struct fleet *fleet, size_t unreadable_files);
void objects_print_changes(FILE *out, const struct changes *changes);

/* The array of "comparison", into an open object, cut to its first `most`. */
void objects_write_changes(struct json *json, const struct changes *changes, size_t most);
