#include "offcpu/idleness.h"

#include "base/memory.h"
#include "base/text.h"

#include <stdlib.h>

/* In frames of the program's own. A thread waits for work in its main loop or close below it. */
#define LOOP_DEPTH 2
#define EVENT_LOOP_DEPTH 3
#define DEEPEST_QUEUE 5

struct stack_shape {
    enum function_role wait; /* as the program sees it: the outermost after its own last frame */
    unsigned depth;          /* the program's own frames, from its main loop on */
    bool awaits_work, works, is_dispatched, has_task;
    bool hides_callers, has_user_frames, follows_python_name;
};

static void add_frame(struct stack_shape *shape, const struct profile_function *function)
{
    shape->has_user_frames |= function->kind != FUNCTION_KERNEL;
    shape->hides_callers |= function->kind == FUNCTION_LABEL;
    if (function->kind == FUNCTION_APPLICATION) {
        shape->depth++;
        shape->wait = ROLE_NONE;
        shape->has_task |= shape->is_dispatched && !function->role;
        shape->awaits_work &= function->role != ROLE_NONE;
    }
    switch (function->role) {
    case ROLE_AWAITS_WORK:
        shape->awaits_work = true;
        break;
    case ROLE_WORKS:
    case ROLE_STOPS:
        shape->works = true;
        break;
    case ROLE_DISPATCHES:
        shape->is_dispatched = true;
        shape->depth = 0;
        break;
    case ROLE_STARTS:
        shape->depth = 0;
        shape->hides_callers = false;
        break;
    case ROLE_HIDES_CALLERS:
        shape->hides_callers |= !shape->follows_python_name;
        break;
    default:
        shape->wait = shape->wait ?: function->role;
    }
    /* Python makes its queues and conditions of locks. */
    if (function->language == LANGUAGE_PYTHON && shape->wait == ROLE_LOCKS && shape->hides_callers)
        shape->wait = ROLE_WAITS_FOR_CONDITION;
    shape->follows_python_name = text_after(function->name, "py::");
}

static struct stack_shape shape_of(const struct profile *profile,
                                   const struct profile_thread *thread)
{
    struct stack_shape shape = {0};

    for (size_t i = 0; i < thread->depth; i++)
        add_frame(&shape, &profile->functions[thread->frames[i]]);
    /* Frame pointers end without a sign. A whole stack has a library at both ends. */
    if (profile->options.unwind == UNWIND_FP && shape.has_user_frames) {
        const struct profile_function *first = &profile->functions[thread->frames[0]];

        shape.hides_callers |=
            first->role != ROLE_STARTS && (first->kind != FUNCTION_RUNTIME || !shape.depth);
    }
    return shape;
}

static bool is_in_main_loop(const struct stack_shape *shape)
{
    if (!shape->has_user_frames)
        return shape->wait != ROLE_LOCKS && shape->wait != ROLE_READS;
    if (shape->hides_callers || !shape->wait || shape->wait == ROLE_LOCKS)
        return false;
    if (shape->wait == ROLE_WAITS_FOR_EVENT)
        return shape->depth <= EVENT_LOOP_DEPTH;
    if (shape->is_dispatched)
        return !shape->has_task && shape->wait == ROLE_WAITS_FOR_CONDITION;
    return shape->wait == ROLE_READS ? shape->depth == 1 : shape->depth <= LOOP_DEPTH;
}

static bool is_in_doubt(const struct stack_shape *shape, bool is_long)
{
    if (shape->wait == ROLE_WAITS_FOR_EVENT)
        return true;
    if (shape->has_task)
        return false;
    if (shape->wait == ROLE_WAITS_FOR_CONDITION)
        return is_long || shape->hides_callers || shape->depth <= DEEPEST_QUEUE;
    /* A pool's threads may queue for the lock of its empty queue. */
    if (shape->wait == ROLE_LOCKS)
        return is_long && !shape->is_dispatched && !shape->hides_callers && shape->depth <= 1;
    return !shape->is_dispatched &&
           (is_long || (shape->wait == ROLE_SLEEPS && shape->hides_callers));
}

/* `guess` is set to the kind of wait, if only the depth of the stack made it waiting for work. */
static enum idleness idleness_of(const struct profile *profile, const struct profile_entry *entry,
                                 enum function_role *guess)
{
    if (entry->state != STATE_INTERRUPTIBLE)
        return WAITS_DURING_WORK;

    struct stack_shape shape = shape_of(profile, &entry->thread);

    if (shape.works)
        return WAITS_DURING_WORK;
    if (shape.awaits_work)
        return WAITS_FOR_WORK;
    if (is_in_main_loop(&shape)) {
        *guess = shape.depth && !shape.is_dispatched ? shape.wait : ROLE_NONE;
        return WAITS_FOR_WORK;
    }
    return is_in_doubt(&shape, are_long(profile, &entry->durations)) ? WAITS_LIKELY_IDLE
                                                                     : WAITS_DURING_WORK;
}

/* A thread waits for work in one way. If two look like it, the work was inlined into its loop. */
void profile_find_idleness(struct profile *profile)
{
    enum function_role *guesses = allocate(profile->entry_count + 1, sizeof(*guesses));
    struct index ways_by_thread = {0};

    for (size_t i = 0; i < profile->entry_count; i++) {
        struct profile_entry *entry = &profile->entries[i];

        entry->idleness = idleness_of(profile, entry, &guesses[i]);
        if (!guesses[i])
            continue;
        INDEX_FOR_EACH (thread, &entry->threads)
            index_put(&ways_by_thread, thread->key)->number |= 1U << guesses[i];
    }
    for (size_t i = 0; i < profile->entry_count; i++) {
        if (!guesses[i])
            continue;
        INDEX_FOR_EACH (thread, &profile->entries[i].threads) {
            if (index_number(&ways_by_thread, thread->key) != 1U << guesses[i])
                profile->entries[i].idleness = WAITS_LIKELY_IDLE;
        }
    }
    index_free(&ways_by_thread);
    free(guesses);
}
