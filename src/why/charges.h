/*
 * Adds up threads' waits as an interval counts them: one unit for each CPU, however many of a
 * workload's threads queue there. Pure.
 */
#pragma once

#include "model/builder.h"
#include "why/cgroup_names.h"
#include "why/reducer.h"

/* Set `names`, and leave the rest zero. */
struct charges {
    const struct cgroup_names *names;

    struct builder builder;
    struct charge *items;
    size_t count, capacity;
    struct index charged_until; /* by victim and CPU; kept for the next cut */
};

/* Callbacks for why_reducer_options, with a `struct charges` as their context. */
void charges_take_phase(void *context, const struct episode *episode, const struct phase *phase,
                        const struct why_snapshot *snap);
void charges_take_episode(void *context, const struct episode *episode);

/* What has been taken since the last cut. It has only parties, rows and LOSS_NS. */
struct interval *charges_cut(struct charges *charges);
/* Whether a cut is complete enough for a verdict, given the reducer's health at its two ends. */
bool charges_are_whole(const struct interval *cut, const struct why_health *before,
                       const struct why_health *after);
void charges_free(struct charges *charges);
