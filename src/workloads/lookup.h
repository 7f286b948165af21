/* One batch of lookups, in which no directory or ancestor is read twice. Any call may block. */
#pragma once

#include "base/index.h"
#include "workloads/cgroups.h"
#include "workloads/stores.h"

/* The filesystem areas where a read can hang: the host's sources, then these. */
enum {
    AREA_TENANT = SOURCE_COUNT, /* a container's filesystem, or a home directory */
    AREA_CGROUPS,
    AREA_COUNT,
};

/* Start with the first five set, and the rest zero. */
struct lookup {
    const struct cgroup_layout *layout;
    const char *root;
    bool reads_homes;
    /* Called before each area is touched; false skips it. */
    bool (*enter)(void *context, unsigned area);
    void *context;

    struct stores *host, *tenant;
    uint64_t tenant_key;
    struct index ancestors;
};

void lookup_finish(struct lookup *lookup);

/* Whether any file could add to what the path says. Pure. */
bool lookup_is_needed(const char *path);

struct names_result {
    const struct identity *identity; /* a new reference, with no levels */
    unsigned field_count;            /* how many fields the files gave */
    bool complete;                   /* no retry is needed */
};

struct names_result lookup_names(struct lookup *lookup, const struct identity *bare);

struct settings_result {
    struct cpu_settings *levels; /* the caller frees them */
    size_t count;
    bool complete; /* false if a cgroup on the path is not there */
};

struct settings_result lookup_settings(struct lookup *lookup, const char *path);
