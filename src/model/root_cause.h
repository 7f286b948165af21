/* Judges the workloads that a finding was blocked on, and chooses its root cause. Pure. */
#pragma once

#include "model/chain.h"
#include "model/findings.h"

#define MOST_VIA 16

struct peer {
    /* It is a victim only if it is one both in the whole interval and while it was awaited. */
    struct finding finding;
    struct row row; /* the finding's: its time while it was awaited */
    const struct chain_member *member;
    const struct identity *via[MOST_VIA]; /* those between, from the subject on */
    size_t via_count;
};

struct blocked_on {
    const struct chain *chain;
    const struct chain_member *subject;
    struct peer *peers; /* largest loss first */
    size_t count;
};

/* Sets finding->blocked_on, if the interval has chains. The findings own it. */
void finding_follow(const struct findings *findings, struct finding *finding);
void blocked_on_free(struct blocked_on *blocked_on);

/* The finding itself or a peer's, or NULL: 0 for the root cause, 1 for the next, and so on. */
const struct finding *finding_cause(const struct finding *finding, size_t rank);

/* The next after the root cause, if it is the finding itself or cost enough to matter. */
const struct finding *finding_second_cause(const struct finding *finding);

/* Whether it ended the interval in a sleep so long that the rest says little. */
static inline bool finding_is_stuck(const struct finding *finding)
{
    const struct chain *chain = finding->blocked_on ? finding->blocked_on->chain : NULL;

    return chain &&
           chain->unended_ns > (chain->running_ns + chain->waiting_ns + chain->blocked_ns) / 2;
}

/* Of a cause that is not the finding itself. */
static inline const struct peer *peer_of(const struct finding *cause)
{
    return (const struct peer *)cause;
}
