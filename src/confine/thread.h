/* Every thread starts here, so that none runs with the privileges of the first. */
#pragma once

#include "base/error.h"

#include <pthread.h>
#include <stdbool.h>

int thread_start(pthread_t *thread, void *(*run)(void *), void *argument, struct error *error);

/* For work that may hang, and so is never joined. The thread takes no signals. */
bool thread_start_detached(void *(*run)(void *), void *argument);

/*
 * A tracer that starves in the crowd cannot report it. Where allowed, takes the lowest nice value
 * for this thread and those that it starts, unless someone has chosen another.
 */
void thread_claim_priority(void);
