#include "confine/policies.h"

#include <stddef.h>

extern const struct embedded embedded_selfcheck_418, embedded_blame_510, embedded_why_510,
    embedded_offcpu_510, embedded_pid_level_510;

/* clang-format off */
#define CLAUSES(...) (const struct policy_clause[]){__VA_ARGS__, {.grant = GRANT_COUNT}}
#define TRACERS(...) (const struct tracer_use[]){__VA_ARGS__, {0}}
#define NO_TRACERS (const struct tracer_use[]){{0}}
#define ALWAYS(name) {GRANT_##name, UNTIL_EXIT, NULL}
#define WHEN(name, when) {GRANT_##name, UNTIL_EXIT, when}
#define AT_START(name, when) {GRANT_##name, UNTIL_ATTACHED, when}

#define TRACING(processes_when)                                        \
    ALWAYS(BASE), AT_START(LOAD, NULL), ALWAYS(HOST), ALWAYS(TRACE),   \
    WHEN(NAMES, "unless --names=paths"), WHEN(HOMES, "with --names=homes"), \
    WHEN(PROCESSES, processes_when)
#define WATCHING                                                       \
    TRACING("with -p, -t or --root"), AT_START(PRIORITY, NULL),        \
    WHEN(PROCESS_NAMES, "with a NAME"), WHEN(FALLBACK, "where BPF is refused")
#define REPLAYING(create_when)                                         \
    ALWAYS(BASE), ALWAYS(REPLAY), WHEN(PROCESSES, "for a path below /proc"), \
    WHEN(CREATE, create_when)

#define LIVE_CHECK {&embedded_selfcheck_418, "for a moment at the start"}
#define PID_LEVEL {&embedded_pid_level_510, "for a moment, in a PID namespace"}
#define WATCHERS TRACERS({&embedded_blame_510, NULL}, LIVE_CHECK)

const struct policy policies[POLICY_COUNT] = {
    [POLICY_BLAME] = {
        "blame", CLAUSES(WATCHING, AT_START(CREATE, "with --record or --trace")), WATCHERS,
    },
    [POLICY_BLAME_REPLAY] = {"blame --replay", CLAUSES(REPLAYING("with --trace")), NO_TRACERS},
    [POLICY_TOP] = {"top", CLAUSES(WATCHING, ALWAYS(TERMINAL)), WATCHERS},
    [POLICY_RECORD] = {
        "record",
        CLAUSES(TRACING("with --root"), AT_START(PRIORITY, NULL),
                WHEN(STORE, "with --dir, --textfile or --config"),
                AT_START(BIND, "with --listen"),
                WHEN(SERVE, "with --listen or --config"),
                WHEN(WEBHOOK, "with --webhook, --alertmanager or --config"),
                WHEN(RESOLVE, "with a host name in their URLs, or --config"),
                WHEN(JOURNAL, "with --journal or --config"),
                WHEN(RELOAD, "with --config")),
        TRACERS({&embedded_blame_510, NULL}, LIVE_CHECK),
    },
    [POLICY_REPORT] = {"report", CLAUSES(REPLAYING("with --html")), NO_TRACERS},
    [POLICY_WHY] = {
        "why",
        CLAUSES(TRACING("with -p, -t or --root"), AT_START(PRIORITY, NULL),
                AT_START(CREATE, "with --html, --record or --trace")),
        TRACERS({&embedded_why_510, NULL}, PID_LEVEL, LIVE_CHECK),
    },
    [POLICY_WHY_REPLAY] = {"why --replay", CLAUSES(REPLAYING("with --html or --trace")), NO_TRACERS},
    [POLICY_OFFCPU] = {
        "offcpu",
        CLAUSES(TRACING("with -p, -t or --root"), {GRANT_PROC_STACKS, UNTIL_STACKS_READ, NULL},
                ALWAYS(STACKS), AT_START(CREATE, "with --html or --pprof")),
        TRACERS({&embedded_offcpu_510, NULL}, PID_LEVEL, LIVE_CHECK),
    },
    [POLICY_CHECK] = {
        "check",
        CLAUSES(TRACING("with --root"), WHEN(SELF_TEST, "with --self-test")),
        TRACERS({&embedded_blame_510, NULL}, LIVE_CHECK),
    },
    [POLICY_EXPLAIN] = {"check --explain", CLAUSES(ALWAYS(BASE)), NO_TRACERS},
};
/* clang-format on */

unsigned policy_grants(const struct policy *policy, unsigned asked)
{
    unsigned set = 0;

    for (const struct policy_clause *clause = policy->clauses; clause->grant != GRANT_COUNT;
         clause++)
        set |= (clause->when ? asked : ~0U) & 1U << clause->grant;
    return set;
}

unsigned policy_grants_until(const struct policy *policy, enum grant_lifetime lifetime)
{
    unsigned set = 0;

    for (const struct policy_clause *clause = policy->clauses; clause->grant != GRANT_COUNT;
         clause++)
        set |= (unsigned)(clause->lifetime == lifetime) << clause->grant;
    return set;
}
