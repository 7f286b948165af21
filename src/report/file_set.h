/* The recording files under some paths, without duplicates, sorted by host and then time. */
#pragma once

#include "base/index.h"
#include "base/list.h"
#include "recording/reader.h"

struct listed_file {
    char *path;
    struct file_info info;
    int64_t last_recorded_ms; /* 0 until it is needed */
    bool warned;              /* damage is reported once per file */
};

struct host_files {
    char name[65]; /* with "#2" and so on, if several machines have this host name */
    struct listed_file *files;
    size_t file_count;
    struct index shared_names; /* hashes of those that several of its cgroups were seen to have */
};

struct file_set {
    struct listed_file *files;
    size_t file_count, file_capacity;
    struct host_files *hosts; /* by name */
    size_t host_count, host_capacity;
    size_t unreadable_count; /* already reported on stderr */
};

/* Searches directories recursively. If `hosts` has patterns, only matching hosts are kept. */
int file_set_load(struct file_set *set, const struct string_list *paths,
                  const struct string_list *hosts, struct error *error);
void file_set_free(struct file_set *set);

/* By its `name`; NULL if there is none. */
struct host_files *file_set_host(const struct file_set *set, const char *name);
/* The path of a capture that one of its incidents names, which the caller frees; or NULL. */
char *host_find_capture(const struct host_files *host, const char *name);

/* From the start of the first interval to the end of the last. */
struct window file_set_extent(const struct file_set *set);
/* The size of the files that may hold something of the window. */
uint64_t file_set_bytes(const struct file_set *set, struct window window);
