/* Every thread is started here, so that none keeps capabilities that it does not need. */
#pragma once

#include "base/error.h"

#include <pthread.h>
#include <stdbool.h>

int thread_start(pthread_t *thread, void *(*run)(void *), void *argument, struct error *error);

/* For work that may hang, and so is never joined. The thread takes no signals. */
bool thread_start_detached(void *(*run)(void *), void *argument);
/* The same for one call made in the caller's place, and so with the caller's capabilities. */
bool thread_start_for_call(void *(*run)(void *), void *argument);

/*
 * A tracer that is starved of CPU cannot report the contention. Where allowed, sets nice -20 for
 * this thread and those that it starts, unless the user has already set a nice value.
 */
void thread_raise_priority(void);
