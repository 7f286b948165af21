/* The changes of limits and weights that a host's recordings hold. */
#pragma once

#include "base/index.h"
#include "model/select.h"
#include "output/json.h"
#include "recording/reader.h"

struct setting_change {
    const char *host; /* borrowed */
    int64_t time_ms;  /* the start of the first second that was known to have it */
    char *cgroup, *name;
    size_t level; /* of that cgroup, as in an identity */
    struct cpu_settings before, after;
    bool matters; /* to the workloads that were asked about */
};

struct setting_changes {
    struct setting_change *items;
    size_t count, capacity;
    struct index latest; /* while reading: each party's identity at the end of the last file */
};

/* Adds those in the window. Give it a host's files in order of time. */
void setting_changes_read(struct setting_changes *changes, const struct file_reader *reader,
                          struct window window, const struct selector *selector);
/* Sorts them by time, and leaves one of each: an ancestor's change shows in all below it. */
void setting_changes_finish(struct setting_changes *changes, const char *host);
/* Sorts those of any hosts by time, and drops the earliest. */
void setting_changes_keep_latest(struct setting_changes *changes, size_t most);
void setting_changes_free(struct setting_changes *changes);

/* A limit that was lifted in the window is the one that explains its throttling, so show that. */
void restore_tightest_limits(struct interval *interval, const struct setting_changes *changes);

/* "limit none -> 0.5 CPUs, weight 100 -> 10". The caller frees it. */
char *setting_change_words(const struct setting_change *change);
void setting_change_write_members(struct json *json, const struct setting_change *change);
