#include "why/totals.h"

#include "base/memory.h"
#include "base/units.h"

#include <stdlib.h>
#include <string.h>

static uint64_t runner_key(const struct exec_context *exec, const struct cgroup_names *names)
{
    if (exec->kind != EXEC_TASK)
        return exec_key(exec);

    struct exec_owner who = exec_owner(names, exec);
    return hash_string(who.cgroup ? hash_string(0, who.cgroup) : 0, exec->task.process);
}

static void keep_if_slow(struct totals *totals, const struct episode *episode)
{
    size_t at = totals->slowest_count;

    while (at && episode_total_ns(&totals->slowest[at - 1]) < episode_total_ns(episode))
        at--;
    if (at == totals->slowest_limit)
        return;
    if (!totals->slowest)
        totals->slowest = allocate(totals->slowest_limit, sizeof(struct episode));
    if (totals->slowest_count == totals->slowest_limit)
        episode_free(&totals->slowest[--totals->slowest_count]);
    memmove(&totals->slowest[at + 1], &totals->slowest[at],
            (totals->slowest_count++ - at) * sizeof(struct episode));
    totals->slowest[at] = (struct episode){0};
    episode_copy(&totals->slowest[at], episode);
}

void totals_add(struct totals *totals, const struct episode *episode,
                const struct cgroup_names *names)
{
    uint64_t total_ns = episode_total_ns(episode);
    uint32_t *bucket = &totals->lengths.counts[histogram_bucket(total_ns)];

    totals->count++;
    totals->total_ns += total_ns;
    totals->longest_ns = max_u64(totals->longest_ns, total_ns);
    totals->unfinished_count += episode->unfinished;
    *bucket += *bucket < UINT32_MAX;
    keep_if_slow(totals, episode);
    if (episode->tainted) {
        totals->tainted_count++;
        totals->tainted_ns += total_ns;
        return;
    }
    totals->led_count[main_cause(episode->causes_ns)]++;
    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        totals->causes_ns[cause] += episode->causes_ns[cause];
    if (episode->causes_ns[CAUSE_THROTTLED] > totals->limit_ns) {
        totals->limit_ns = episode->causes_ns[CAUSE_THROTTLED];
        totals->limit = episode->proofs[CAUSE_THROTTLED].snap;
    }
    for (size_t i = 0; i < episode->runners.count; i++) {
        const struct runner *runner = &episode->runners.items[i];

        runners_add(&totals->runners, runner_key(&runner->who, names), runner);
    }
}

void totals_free(struct totals *totals)
{
    for (size_t i = 0; i < totals->slowest_count; i++)
        episode_free(&totals->slowest[i]);
    free(totals->slowest);
    runners_free(&totals->runners);
    *totals = (struct totals){.slowest_limit = totals->slowest_limit};
}
