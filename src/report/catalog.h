/* The recordings under some paths: each once, by host and in order of time. */
#pragma once

#include "base/list.h"
#include "recording/reader.h"

struct listed_file {
    char *path;
    struct file_card card;
    bool complained; /* about its damage, which is said once */
};

struct host {
    char name[65]; /* with a number, if several machines go by it */
    struct listed_file *files;
    size_t file_count;
};

struct catalog {
    struct listed_file *files;
    size_t file_count, file_capacity;
    struct host *hosts; /* by name */
    size_t host_count, host_capacity;
    size_t unreadable_count; /* each has had its line on stderr */
};

/* Searches directories and those below them. If `hosts` has patterns, only those that match are
 * kept. */
int catalog_build(struct catalog *catalog, const struct string_list *paths,
                  const struct string_list *hosts, struct error *error);
void catalog_free(struct catalog *catalog);

/* From the start of the first interval to the end of the last. */
struct window catalog_extent(const struct catalog *catalog);
/* The size of the files that may hold something of the window. */
uint64_t catalog_bytes(const struct catalog *catalog, struct window window);
