#include "confine/thread.h"

#include "base/memory.h"
#include "confine/confine.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#define STACK_SIZE (256 << 10)

struct thread_call {
    void *(*run)(void *);
    void *argument;
};

static void *run_confined(void *argument)
{
    const struct thread_call call = *(struct thread_call *)argument;

    confine_worker();
    free(argument);
    return call.run(call.argument);
}

static struct thread_call *new_thread_call(void *(*run)(void *), void *argument)
{
    struct thread_call *call = allocate(1, sizeof(*call));

    *call = (struct thread_call){run, argument};
    return call;
}

int thread_start(pthread_t *thread, void *(*run)(void *), void *argument, struct error *error)
{
    struct thread_call *call = new_thread_call(run, argument);
    int cause = pthread_create(thread, NULL, run_confined, call);

    if (!cause)
        return 0;
    free(call);
    return fail(error, ERROR_FAILED, "cannot start a thread: %s; raise the limit on tasks",
                strerror(cause));
}

bool thread_start_for_call(void *(*run)(void *), void *argument)
{
    pthread_attr_t attributes;
    pthread_t thread;
    sigset_t all, before;

    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    sigfillset(&all);
    sigdelset(&all, SIGSYS); /* it reports a forbidden call */
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = !pthread_create(&thread, &attributes, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return started;
}

bool thread_start_detached(void *(*run)(void *), void *argument)
{
    struct thread_call *call = new_thread_call(run, argument);
    bool started = thread_start_for_call(run_confined, call);

    if (!started)
        free(call);
    return started;
}

void thread_raise_priority(void)
{
    if (getpriority(PRIO_PROCESS, 0) == 0)
        setpriority(PRIO_PROCESS, 0, PRIO_MIN);
}
