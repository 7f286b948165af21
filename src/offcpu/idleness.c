#include "offcpu/idleness.h"

#include "base/text.h"

/* A thread waits for work in its main loop, or in one function that the loop calls. */
#define LOOP_DEPTH 2

struct stack_shape {
    enum function_role wait; /* as the program sees it: the outermost after its own last frame */
    unsigned depth;          /* the program's own frames, from its main loop on */
    bool awaits_work, works, is_dispatched, has_task, hides_callers, has_user_frames,
        follows_python_name;
};

static void add_frame(struct stack_shape *shape, const struct profile_function *function)
{
    shape->has_user_frames |= function->kind != FUNCTION_KERNEL;
    shape->hides_callers |= function->kind == FUNCTION_LABEL;
    if (function->kind == FUNCTION_APPLICATION) {
        shape->depth++;
        shape->has_task |= shape->is_dispatched && !function->role;
        shape->wait = ROLE_NONE;
    }
    if (function->role == ROLE_AWAITS_WORK) {
        shape->awaits_work = true;
    } else if (function->role == ROLE_WORKS) {
        shape->works = true;
    } else if (function->role == ROLE_DISPATCHES) {
        shape->is_dispatched = true;
    } else if (function->role == ROLE_STARTS) {
        shape->depth = 0;
        shape->hides_callers = false;
    } else if (function->role == ROLE_HIDES_CALLERS) {
        shape->hides_callers |= !shape->follows_python_name;
    } else if (!shape->wait) {
        shape->wait = function->role;
    }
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

static bool is_idle(const struct stack_shape *shape)
{
    if (shape->awaits_work || shape->wait == ROLE_WAITS_FOR_EVENT)
        return true;
    if (!shape->has_user_frames)
        return shape->wait != ROLE_LOCKS && shape->wait != ROLE_READS;
    if (shape->is_dispatched || shape->hides_callers)
        return false;
    return (shape->wait == ROLE_WAITS_FOR_CONDITION && shape->depth <= LOOP_DEPTH) ||
           (shape->wait == ROLE_SLEEPS && shape->depth <= 1) ||
           (shape->wait == ROLE_READS && shape->depth == 1);
}

enum idleness idleness_of(const struct profile *profile, const struct profile_entry *entry)
{
    if (entry->state != STATE_INTERRUPTIBLE)
        return WAITS_DURING_WORK;

    struct stack_shape shape = shape_of(profile, &entry->thread);

    if (shape.works)
        return WAITS_DURING_WORK;
    if (is_idle(&shape))
        return WAITS_FOR_WORK;
    /* The hidden frames may be a pool's own, which fetch the next task. */
    if (shape.hides_callers && shape.wait == ROLE_WAITS_FOR_CONDITION && !shape.has_task)
        return WAITS_LIKELY_IDLE;

    bool never_woke = entry->durations.shortest_ns >= profile->window_ns;

    return never_woke && shape.wait != ROLE_LOCKS && !shape.is_dispatched ? WAITS_LIKELY_IDLE
                                                                          : WAITS_DURING_WORK;
}
