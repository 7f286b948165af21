/* Turns signals into something to poll, so that a command can finish its answer first. */
#pragma once

#include "base/error.h"

#include <poll.h>
#include <stdbool.h>

/*
 * Catches SIGINT, SIGTERM and SIGHUP, unless nohup silenced it, and makes a closed pipe a write
 * error. If the command is stuck, the same signal a second or more later kills it.
 */
int signals_open(struct error *error);
/* Makes one more signal arrive through signals_next(), which then never means stop. */
void signals_catch(int number);
/* Sends it to this process. */
void signals_raise(int number);

/* Ready while signals_next() has something. */
struct pollfd signals_watch(void);
/* Ready once nobody reads stdout any more. */
struct pollfd closed_stdout_watch(void);

/* The oldest signal not yet taken, or 0. */
int signals_next(void);
/* Whether a signal has asked the command to end. It stays so. */
bool signals_stop_requested(void);
