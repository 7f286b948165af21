/* Turns signals into something to poll, so that a command can finish its answer first. */
#pragma once

#include "base/error.h"

#include <poll.h>
#include <stdbool.h>

/*
 * Catches SIGINT, SIGTERM and SIGHUP (unless nohup has it ignored), and ignores SIGPIPE. If the
 * command is stuck, another of the three a second or more later kills it.
 */
int signals_open(struct error *error);
/* Delivers this signal through signals_next() too. It no longer counts as a request to stop. */
void signals_catch(int number);
/* Sends the signal to this process. */
void signals_raise(int number);

/* Ready while signals_next() has something. */
struct pollfd signals_watch(void);
/* Ready once nobody reads stdout any more. */
struct pollfd closed_stdout_watch(void);

/* The oldest signal not yet taken, or 0. */
int signals_next(void);
/* Whether a signal has asked the command to end. Once true, it stays true. */
bool signals_stop_requested(void);
/* The latest signal that did, or 0. */
int signals_stop_number(void);
