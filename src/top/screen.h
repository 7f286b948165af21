/*
 * Full-screen use of the terminal, which is restored however the process ends, short of SIGKILL.
 * Only sequences that every VT100 descendant knows are used.
 */
#pragma once

#include "base/error.h"

#include <stdbool.h>

/* Fails unless standard input and output are a terminal that can move its cursor. */
int screen_check(struct error *error);

/* Call it after signals_open(). */
int screen_open(struct error *error);
void screen_close(void);

/* Handles SIGTSTP, SIGCONT and SIGWINCH from signals_next(). Draw again afterwards. */
int screen_on_signal(int number, struct error *error);

unsigned screen_height(void);

/* Replaces what is shown. False, and nothing is drawn, while the terminal is behind. */
bool screen_draw(const char *lines);
