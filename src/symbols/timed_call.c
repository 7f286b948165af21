#include "symbols/timed_call.h"

#include "base/memory.h"
#include "base/units.h"
#include "confine/thread.h"
#include "os/clock.h"
#include "os/condition.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* Halved for each call given up, so that many of them cost little more than two. */
#define FIRST_PERIOD_NS (250 * NS_PER_MS)
#define LEAST_PERIOD_NS (50 * NS_PER_MS)
#define LONGEST_CALL_NS (5 * NS_PER_S)

struct timed_call {
    uint64_t key;
    void (*run)(void *job);
    pthread_mutex_t lock;
    pthread_cond_t finished;
    bool has_begun;
    atomic_bool is_finished;
    clockid_t cpu_clock;
    max_align_t job[];
};

static void *run_call(void *argument)
{
    struct timed_call *call = argument;

    pthread_mutex_lock(&call->lock);
    call->has_begun = pthread_getcpuclockid(pthread_self(), &call->cpu_clock) == 0;
    pthread_mutex_unlock(&call->lock);
    call->run(call->job);
    pthread_mutex_lock(&call->lock);
    call->is_finished = true;
    pthread_cond_signal(&call->finished);
    pthread_mutex_unlock(&call->lock);
    return NULL;
}

static struct timed_call *new_call(uint64_t key, void (*run)(void *), const void *job, size_t size)
{
    struct timed_call *call = allocate(1, sizeof(*call) + size);

    call->key = key;
    call->run = run;
    memcpy(call->job, job, size);
    pthread_mutex_init(&call->lock, NULL);
    condition_init(&call->finished);
    return call;
}

/* Reading from a slow disk uses some CPU time in each period, and a hang uses none. */
static bool await_call(struct timed_call *call, uint64_t period_ns)
{
    uint64_t waited_ns = 0;
    struct timespec before = {0}, after = {0};
    bool is_stuck = false;

    pthread_mutex_lock(&call->lock);
    while (!call->is_finished && !is_stuck && (waited_ns += period_ns) <= LONGEST_CALL_NS) {
        uint64_t end_ns = clock_monotonic_ns() + period_ns;

        while (!call->is_finished && condition_wait_until(&call->finished, &call->lock, end_ns))
            continue;
        before = after;
        is_stuck = call->has_begun && !call->is_finished &&
                   clock_gettime(call->cpu_clock, &after) == 0 && before.tv_sec == after.tv_sec &&
                   before.tv_nsec == after.tv_nsec;
    }

    bool is_finished = call->is_finished;

    pthread_mutex_unlock(&call->lock);
    return is_finished;
}

/* A call that ended late frees its place. Its result is not used, and is lost. */
static bool may_call(struct timed_calls *calls, uint64_t key)
{
    bool is_stuck = false;

    for (size_t i = calls->stuck_count; i-- > 0;) {
        if (calls->stuck[i]->is_finished && await_call(calls->stuck[i], 0)) {
            free(calls->stuck[i]);
            calls->stuck[i] = calls->stuck[--calls->stuck_count];
        } else {
            is_stuck |= calls->stuck[i]->key == key;
        }
    }
    return !is_stuck && calls->stuck_count < STUCK_CALLS_MAX;
}

bool timed_call(struct timed_calls *calls, uint64_t key, void (*run)(void *job), void *job,
                size_t size)
{
    if (!may_call(calls, key))
        return false;

    struct timed_call *call = new_call(key, run, job, size);

    /* At the limit on tasks, an answer is worth the risk of a hang. */
    if (!thread_start_for_call(run_call, call))
        run_call(call);
    if (!await_call(call,
                    max_u64(FIRST_PERIOD_NS >> min_u64(calls->given_up, 8), LEAST_PERIOD_NS))) {
        calls->stuck[calls->stuck_count++] = call;
        calls->given_up++;
        return false;
    }
    memcpy(job, call->job, size);
    free(call);
    return true;
}
