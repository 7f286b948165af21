/* The summary's view of a profile: each stack once, whoever waited in it, worst first. Pure. */
#pragma once

#include "offcpu/profile.h"

struct ranked_stack {
    const struct profile_entry **entries; /* largest first */
    size_t entry_count, entry_room;
    const char *verb, *place; /* "waits", in "flush_log" */
    bool is_below;            /* the place only calls the function that waits, which has no name */
    bool is_stopped;
    struct thread_time time;
    struct durations durations;
    uint64_t unfinished, weight_ns;
    enum idleness idleness; /* the least idle of its entries' */
};

struct ranked_function {
    const struct profile_function *function;
    struct thread_time time;
    uint64_t state_ns[STATES];
};

struct stack_ranking {
    struct ranked_stack *stacks;
    size_t stack_count;
    struct ranked_function *functions;
    size_t function_count;
    struct thread_time states[STATES], likely_idle, idle; /* these do not overlap */
    struct thread_time worst_place; /* of all stacks with the first one's threads, verb and place */
    bool has_idle_stacks;
    uint64_t whole_ns; /* what shares are of: the time during work, or all with idle stacks */
};

/* Waiting for work is left out, unless `with_idle`. */
struct stack_ranking rank_stacks(const struct profile *profile, bool with_idle);
void ranked_stack_add_to(struct thread_time *time, const struct ranked_stack *stack);
void stack_ranking_free(struct stack_ranking *ranking);
