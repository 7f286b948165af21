/* Which grants each command has, on what condition, and for how long. */
#pragma once

#include "base/embed.h"
#include "confine/grants.h"

enum grant_lifetime {
    UNTIL_EXIT,
    UNTIL_ATTACHED,
    UNTIL_STACKS_READ,
};

struct policy_clause {
    enum grant_id grant;
    enum grant_lifetime lifetime;
    const char *when; /* NULL: in every run */
};

/* A BPF object that the command may load. Its section names are the hooks that it can attach to. */
struct tracer_use {
    const struct embedded *object;
    const char *when;
};

struct policy {
    const char *command;
    const struct policy_clause *clauses; /* ends with GRANT_COUNT */
    const struct tracer_use *tracers;    /* ends with {0} */
};

enum policy_id {
    POLICY_BLAME,
    POLICY_BLAME_REPLAY,
    POLICY_TOP,
    POLICY_RECORD,
    POLICY_REPORT,
    POLICY_WHY,
    POLICY_WHY_REPLAY,
    POLICY_OFFCPU,
    POLICY_CHECK,
    POLICY_EXPLAIN,
    POLICY_COUNT
};

extern const struct policy policies[POLICY_COUNT];

/* The grants that a run starts with. Those in `asked` that the policy does not list are ignored. */
unsigned policy_grants(const struct policy *policy, unsigned asked);
unsigned policy_grants_until(const struct policy *policy, enum grant_lifetime lifetime);
