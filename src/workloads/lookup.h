/* One batch of readings, in which no directory or ancestor is read twice. It blocks freely. */
#pragma once

#include "base/index.h"
#include "workloads/cgroups.h"
#include "workloads/stores.h"

/* The places where a reading can hang: the host's sources, then these. */
enum {
    PLACE_TENANT = SOURCE_COUNT, /* a container's filesystem, or a home directory */
    PLACE_CGROUPS,
    PLACE_COUNT,
};

/* Start with the first five set, and the rest zero. */
struct lookup {
    const struct cgroup_layout *layout;
    const char *root;
    bool reads_homes;
    /* Called before each place is touched; false passes it over. */
    bool (*enter)(void *context, unsigned place);
    void *context;

    struct stores *host, *tenant;
    uint64_t tenant_key;
    struct index ancestors;
};

void lookup_finish(struct lookup *lookup);

/* Whether any file could add to what the path says. Pure. */
bool lookup_is_needed(const char *path);

struct name_reading {
    const struct identity *identity; /* a new reference, with no levels */
    unsigned facts;                  /* how many fields the files gave */
    bool complete;                   /* there is nothing more to wait for */
};

struct name_reading lookup_names(struct lookup *lookup, const struct identity *bare);

struct settings_reading {
    struct cpu_settings *levels; /* the caller frees them */
    size_t count;
    bool complete; /* false if a cgroup on the path is not there */
};

struct settings_reading lookup_settings(struct lookup *lookup, const char *path);
