/* When a live command answers: "-d TIME" and the operands "interval [count]". It reads no clock. */
#pragma once

#include "cli/options.h"

#include <stdbool.h>
#include <stdint.h>

struct interval_timer {
    uint64_t interval_ns;
    uint64_t duration_ns; /* 0: no end */
    unsigned count;       /* 0: no end */

    uint64_t deadline_ns, end_ns;
};

/* Takes "interval [count]" off the end of the operands. Returns as options_parse() does. */
int interval_timer_take(struct interval_timer *timer, const struct command *command,
                        struct string_list *operands);

void interval_timer_start(struct interval_timer *timer, uint64_t now_ns);
/* Ends an interval and sets the next deadline. False if that was the last. */
bool interval_timer_advance(struct interval_timer *timer, uint64_t now_ns);
