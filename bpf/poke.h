/*
 * Running a program at will, which 4.18 has no call for. Userspace sets a timer that never starts,
 * and itimer_state fires in that thread with interrupts off. Nothing else on the host is told.
 */
#pragma once

#include <stdint.h>

/* The timer's interval in seconds is a token, which nobody else knows, above an argument. */
#define POKE_ARGUMENT_BITS 16
/* Any other argument is a CPU, for `why` to look at. */
#define POKE_SURVEY 0xffff

#ifdef OBJECT
#include "bpf/runtime.h"

#define POKED RAW_TRACEPOINT(itimer_state)

/* False for any other process's timer. Seconds come first in a timeval and in a timespec. */
INLINE bool take_poke(uint64_t *arguments, uint32_t *argument)
{
    uint64_t seconds = 0;

    read_kernel(&seconds, sizeof(seconds), (const void *)arguments[1]);
    *argument = seconds & ((1 << POKE_ARGUMENT_BITS) - 1);
    return seconds >> POKE_ARGUMENT_BITS == CONSTANT(poke_token);
}
#endif
