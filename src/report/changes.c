#include "report/changes.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A change is notable from 2% of demand, if it is also at least a millisecond a second. */
#define NOTABLE_SHARE 0.02
#define NOTABLE_PER_SECOND 0.001

static double share_of(const struct party_sum *sum, uint64_t ns)
{
    uint64_t demand_ns = sum ? sum_demand_ns(sum) : 0;

    return demand_ns ? (double)ns / (double)demand_ns : 0;
}

static double growth(const struct change *change, uint64_t before_ns, uint64_t now_ns)
{
    return share_of(change->now, now_ns) - share_of(change->before, before_ns);
}

static void find_culprit(struct change *change, const struct ranking *before,
                         const struct ranking *now, double harm_growth)
{
    bool worse = harm_growth > 0;
    const struct ranking *side = worse ? now : before;
    const struct index *pairs = worse ? &change->now->blame : &change->before->blame;
    double furthest = fabs(harm_growth) / 3;

    INDEX_FOR_EACH (cell, pairs) {
        const struct party_sum *culprit = side->all.items[cell->key - 1];

        if (culprit->anonymous)
            continue;

        uint64_t now_ns =
            pair_ns(&change->now->blame, ranking_find(now, culprit->kind, culprit->name));
        uint64_t before_ns = pair_ns(change->before ? &change->before->blame : NULL,
                                     ranking_find(before, culprit->kind, culprit->name));
        double moved = growth(change, before_ns, now_ns) * (worse ? 1 : -1);
        if (moved > furthest) {
            furthest = moved;
            change->culprit = culprit;
            change->culprit_now_ns = now_ns;
            change->culprit_before_ns = before_ns;
        }
    }
}

/* Names the term that moved most; NULL if that was the external wait. */
static const char *other_cause(const struct change *change)
{
    const struct party_sum *now = change->now,
                           *before = change->before ? change->before : &(struct party_sum){0};
    double sign = change->excess_ns < 0 ? -1 : 1;
    double external = sign * growth(change, before->behind_others_ns, now->behind_others_ns);
    double internal = sign * growth(change, before->behind_itself_ns, now->behind_itself_ns);
    double throttled = sign * growth(change, before->throttled_ns, now->throttled_ns);
    double host =
        sign * growth(change, before->harm_ns, now->harm_ns) - external - internal - throttled;

    if (throttled >= external && throttled >= internal && throttled >= host)
        return "its limit";
    if (internal >= external && internal >= host)
        return "its own threads";
    return host >= external ? "interrupts or steal" : NULL;
}

const char *change_cause(const struct change *change)
{
    const char *cause = change->culprit ? change->culprit->name : other_cause(change);

    return cause ? cause : "no single culprit";
}

static int notable_first(const void *left, const void *right)
{
    const struct change *a = left, *b = right;

    if (a->notable != b->notable)
        return a->notable ? -1 : 1;
    if (a->excess_ns != b->excess_ns)
        return a->excess_ns > b->excess_ns ? -1 : 1;
    return strcmp(a->now->name, b->now->name);
}

static struct change change_of(const struct party_sum *sum, const struct changes *changes)
{
    const struct ranking *before = &changes->before->ranking, *now = &changes->now->ranking;
    const struct party_sum *earlier = ranking_find(before, sum->kind, sum->name);
    struct change change = {.now = sum,
                            .before = earlier && sum_demand_ns(earlier) ? earlier : NULL};
    double harm_growth = growth(&change, change.before ? earlier->harm_ns : 0, sum->harm_ns);
    double excess_ns = harm_growth * (double)sum_demand_ns(sum);
    double recorded_ns =
        (double)now->recorded_ns / (double)(changes->now->host_count - changes->now->silent_hosts);

    change.excess_ns = fabs(excess_ns) < 9e18 ? (int64_t)excess_ns : 0;
    /* A workload with no baseline is notable only if it is a victim. */
    change.notable = fabs(harm_growth) >= NOTABLE_SHARE &&
                     fabs(excess_ns) >= NOTABLE_PER_SECOND * recorded_ns &&
                     (change.before || sum->victim_hosts);
    if (change.notable && !other_cause(&change))
        find_culprit(&change, before, now, harm_growth);
    return change;
}

struct changes changes_between(const struct fleet *before, const struct fleet *now)
{
    const struct sum_list *all = &now->ranking.all;
    struct changes changes = {
        .now = now, .before = before, .items = allocate(all->count, sizeof(*changes.items))};

    for (size_t i = 0; i < all->count; i++) {
        if (sum_demand_ns(all->items[i])) {
            changes.items[changes.count] = change_of(all->items[i], &changes);
            changes.notable_count += changes.items[changes.count++].notable;
        }
    }
    qsort(changes.items, changes.count, sizeof(*changes.items), notable_first);
    return changes;
}
