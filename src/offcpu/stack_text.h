/* One stack of the summary. */
#pragma once

#include "offcpu/ranking.h"
#include "output/format.h"
#include "output/page.h"

#define IDLE_TITLE "waiting for work"
#define LIKELY_IDLE_TITLE "perhaps waiting for work"

enum style state_style(enum offcpu_state state);
/* "1 thread", "240 threads" */
struct figure format_threads(const struct profile *profile, const struct thread_time *time);

void print_ranked_stack(const struct page *page, const struct profile *profile,
                        const struct stack_ranking *ranking, size_t position);
