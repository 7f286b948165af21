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

static int create(pthread_t *thread, const pthread_attr_t *attributes, struct thread_call call)
{
    struct thread_call *copy = memcpy(allocate(1, sizeof(call)), &call, sizeof(call));
    int cause = pthread_create(thread, attributes, run_confined, copy);

    if (cause)
        free(copy);
    return cause;
}

int thread_start(pthread_t *thread, void *(*run)(void *), void *argument, struct error *error)
{
    int cause = create(thread, NULL, (struct thread_call){run, argument});

    if (cause)
        return fail(error, ERROR_FAILED, "cannot start a thread: %s; raise the limit on tasks",
                    strerror(cause));
    return 0;
}

bool thread_start_detached(void *(*run)(void *), void *argument)
{
    pthread_attr_t attributes;
    pthread_t thread;
    sigset_t all, before;

    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = !create(&thread, &attributes, (struct thread_call){run, argument});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return started;
}

void thread_raise_priority(void)
{
    if (getpriority(PRIO_PROCESS, 0) == 0)
        setpriority(PRIO_PROCESS, 0, PRIO_MIN);
}
