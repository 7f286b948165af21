/* One stack of the summary. */
#pragma once

#include "offcpu/ranking.h"
#include "output/format.h"
#include "output/page.h"

#define IDLE_TITLE "waiting for work"

enum style state_style(enum offcpu_state state);
/* "1 thread", "240 threads" */
struct figure format_threads(const struct profile *profile, const struct thread_time *time);

void print_ranked_stack(const struct page *page, const struct profile *profile,
                        const struct ranked_stack *stack, uint64_t whole_ns);
