#include "cli/interval_timer.h"

#include "base/units.h"

#include <string.h>

#define SHORTEST_INTERVAL_NS (10 * NS_PER_MS)
/* A larger number is taken as the start of a container's id, such as 482913 or 37d. */
#define LONGEST_BARE_INTERVAL_NS (3600 * NS_PER_S)

static bool is_interval(const char *text, uint64_t *ns)
{
    struct error error;

    return parse_duration_or_zero(text, ns, &error) == 0 &&
           (*ns <= LONGEST_BARE_INTERVAL_NS || text[strspn(text, "0123456789d")]);
}

int interval_timer_take(struct interval_timer *timer, const struct command *command,
                        struct string_list *operands)
{
    const char **words = operands->items;
    struct error error;
    uint64_t ns = 0;
    size_t at = 0;

    for (; at < operands->count && !is_interval(words[at], &ns); at++)
        if (!*words[at])
            return usage_error(command, "a NAME cannot be empty");
    if (at == operands->count)
        return OPTIONS_PARSED;
    if (ns < SHORTEST_INTERVAL_NS)
        return usage_error(command, "the interval must be 10ms or more, not '%.200s'", words[at]);
    if (at + 1 < operands->count && parse_count(words[at + 1], &timer->count, &error) < 0)
        return usage_error(command, "after the interval comes a count, %s, not '%.200s'",
                           error.text, words[at + 1]);
    if (at + 2 < operands->count)
        return usage_error(command, "unexpected argument '%.200s' after the count", words[at + 2]);
    timer->interval_ns = ns;
    operands->count = at;
    return OPTIONS_PARSED;
}

void interval_timer_start(struct interval_timer *timer, uint64_t now_ns)
{
    timer->end_ns = timer->duration_ns ? now_ns + timer->duration_ns : UINT64_MAX;
    timer->deadline_ns = min_u64(now_ns + timer->interval_ns, timer->end_ns);
}

bool interval_timer_advance(struct interval_timer *timer, uint64_t now_ns)
{
    uint64_t next_ns = timer->deadline_ns + timer->interval_ns;

    if (now_ns >= timer->end_ns || (timer->count && --timer->count == 0))
        return false;
    /* If the process was stopped, restart from now rather than catch up with empty intervals. */
    if (next_ns < now_ns + timer->interval_ns / 2)
        next_ns = now_ns + timer->interval_ns;
    timer->deadline_ns = min_u64(next_ns, timer->end_ns);
    return true;
}
