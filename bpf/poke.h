/*
 * Runs a BPF program on demand, which 4.18 has no call for. Userspace calls setitimer() for a timer
 * that never starts, and the itimer_state tracepoint fires in that thread with interrupts off. No
 * other process is affected.
 */
#pragma once

#include <stdint.h>

/* it_interval.tv_sec holds a random token that identifies us, and an argument in its low bits. */
#define POKE_ARGUMENT_BITS 16
/* Asks for a scan of the runqueues. Any other argument is a CPU for `why` to read. */
#define POKE_RQ_SCAN 0xffff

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
