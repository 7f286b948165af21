#include "why/charges.h"

#include "base/memory.h"
#include "base/units.h"
#include "workloads/classify.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NEGLIGIBLE_NS (10 * NS_PER_MS)

/* A stretch of one thread's wait. Those of its siblings may overlap it. */
struct charge {
    uint64_t start_ns, end_ns;
    uint32_t row, cpu;
    uint32_t party; /* who ran, or whose limit it was; NO_PARTY for neither */
    enum cause cause;
    bool realtime;
};

static struct interval *open_interval(struct charges *charges)
{
    if (!charges->interval)
        charges->interval = allocate(1, sizeof(struct interval));
    return charges->interval;
}

/* `model` lends its labels; without one, the party has only a name. */
static uint32_t find_party(struct charges *charges, uint64_t key, enum party_kind kind,
                           const struct identity *model, const char *name)
{
    struct interval *interval = open_interval(charges);
    struct index_cell *cell = index_put(&charges->parties, key);

    if (!cell->number) {
        struct identity draft = {.key = key, .kind = kind, .labels[LABEL_NAME] = name};

        if (model) {
            memcpy(draft.labels, model->labels, sizeof(draft.labels));
            draft.levels = kind == KIND_WORKLOAD ? model->levels : NULL;
            draft.level_count = kind == KIND_WORKLOAD ? model->level_count : 0;
        }
        *APPEND(interval->parties, interval->party_count, charges->party_capacity) =
            (struct party){.identity = identity_new(&draft)};
        cell->number = interval->party_count;
    }
    return (uint32_t)cell->number - 1;
}

static uint32_t occupant_party(struct charges *charges, const struct occupant *occupant)
{
    struct who who = legend_who(charges->legend, occupant);
    char name[WHY_NAME_SIZE];

    if (occupant->kind == OCCUPANT_IDLE)
        return NO_PARTY;
    if (occupant->kind == OCCUPANT_INTERRUPT && occupant->interrupt.kind == WHY_PAUSE)
        return find_party(charges, KEY_HYPERVISOR, KIND_IRQ, NULL, "hypervisor");
    if (occupant->kind == OCCUPANT_INTERRUPT)
        return find_party(charges, KEY_INTERRUPTS, KIND_IRQ, NULL, "interrupts");
    if (occupant->kind == OCCUPANT_UNKNOWN)
        return find_party(charges, KEY_UNKNOWN, KIND_UNKNOWN, NULL, "unknown");
    if (who.workload)
        return find_party(charges, hash_string(who.kind, who.cgroup), who.kind, who.workload, NULL);
    /* "kworker/3:1" is one party with those of every other CPU. */
    snprintf(name, sizeof(name), "%.*s", (int)strcspn(who.name, who.kind == KIND_KERNEL ? "/" : ""),
             who.name);
    return find_party(charges, hash_string(~(uint64_t)who.kind, name), who.kind, NULL, name);
}

static uint32_t limit_party(struct charges *charges, const struct why_look *look)
{
    if (!look || !(look->flags & LOOK_FOUND))
        return NO_PARTY;

    char *path = legend_queue(charges->legend, look->group, look->level, look->depth);
    uint64_t key = hash_string(KIND_WORKLOAD, path);
    const struct index_cell *known = index_find(&charges->parties, key);
    uint32_t party = known ? (uint32_t)known->number - 1 : NO_PARTY;

    if (!known && *path == '/') {
        const struct identity *model = identity_from_path(key, KIND_WORKLOAD, path);

        party = find_party(charges, key, KIND_WORKLOAD, model, NULL);
        identity_release(model);
    }
    free(path);
    return party;
}

static uint32_t victim_row(struct charges *charges, const struct why_task *thread)
{
    uint32_t party = occupant_party(charges, &(struct occupant){OCCUPANT_TASK, .task = *thread});
    struct interval *interval = charges->interval;
    struct index_cell *cell = index_put(&charges->rows, party + 1);

    if (!cell->number) {
        *APPEND(interval->rows, interval->row_count, charges->row_capacity) =
            (struct row){.party = party, .throttled_by = NO_PARTY};
        cell->number = interval->row_count;
    }
    return (uint32_t)cell->number - 1;
}

void charges_take_phase(void *context, const struct episode *episode, const struct phase *phase,
                        const struct why_look *look)
{
    struct charges *charges = context;
    struct charge charge = {phase->start_ns, phase->end_ns, .cpu = phase->cpu};

    /* After a gap, the thread may not even have been waiting. */
    if (episode->tainted) {
        open_interval(charges)->losses[LOSS_NS] += phase->end_ns - phase->start_ns;
        return;
    }
    charge.row = victim_row(charges, &episode->thread);
    charge.cause = rule_cause(phase->rule);
    charge.party = charge.cause == CAUSE_THROTTLED ? limit_party(charges, look)
                                                   : occupant_party(charges, &phase->ran);
    charge.realtime = phase->ran.kind == OCCUPANT_TASK && runs_as_realtime(&phase->ran.task);
    *APPEND(charges->items, charges->count, charges->capacity) = charge;

    struct row *row = &charges->interval->rows[charge.row];
    row->longest_wait_ns = max_u64(row->longest_wait_ns, phase->end_ns - episode->wake_ns);
    row->longest_throttle_ns =
        max_u64(row->longest_throttle_ns, episode->causes_ns[CAUSE_THROTTLED]);
}

void charges_take_episode(void *context, const struct episode *episode)
{
    struct charges *charges = context;

    if (!episode->thread.host_pid)
        return;
    uint32_t row = victim_row(charges, &episode->thread);
    charges->interval->rows[row].waits.counts[histogram_bucket(episode_total_ns(episode))]++;
}

static int by_place_and_time(const void *a, const void *b)
{
    const struct charge *first = a, *second = b;

    if (first->row != second->row)
        return first->row < second->row ? -1 : 1;
    if (first->cpu != second->cpu)
        return first->cpu < second->cpu ? -1 : 1;
    return (first->start_ns > second->start_ns) - (first->start_ns < second->start_ns);
}

static void blame(struct row *row, const struct charge *charge, uint64_t ns)
{
    size_t at = 0;

    while (at < row->culprit_count && (row->culprits[at].party != charge->party ||
                                       row->culprits[at].realtime != charge->realtime))
        at++;
    if (at == row->culprit_count) {
        row->culprits = reallocate(row->culprits, ++row->culprit_count, sizeof(struct culprit));
        row->culprits[at] = (struct culprit){charge->party, charge->realtime, 0};
    }
    row->culprits[at].ns += ns;
    row->external_ns += ns;
}

static void charge_row(struct row *row, const struct charge *charge, uint64_t ns)
{
    if (charge->cause == CAUSE_THROTTLED) {
        row->throttled_ns += ns;
        if (charge->party != NO_PARTY)
            row->throttled_by = charge->party;
    } else if (charge->party == NO_PARTY) {
        row->idle_wake_ns += ns;
    } else if (charge->party == row->party) {
        row->internal_ns += ns;
    } else {
        blame(row, charge, ns);
    }
}

struct interval *charges_cut(struct charges *charges)
{
    struct interval *interval = open_interval(charges);
    struct index earlier = charges->charged_until;

    charges->charged_until = (struct index){0};
    if (charges->count > 1)
        qsort(charges->items, charges->count, sizeof(struct charge), by_place_and_time);
    for (size_t i = 0; i < charges->count; i++) {
        const struct charge *charge = &charges->items[i];
        struct row *row = &interval->rows[charge->row];
        uint64_t key = hash_bytes(interval->parties[row->party].identity->key, &charge->cpu,
                                  sizeof(charge->cpu));
        const struct index_cell *before = index_find(&earlier, key);
        uint64_t *until_ns = &index_put(&charges->charged_until, key)->number;
        uint64_t start_ns =
            max_u64(charge->start_ns, max_u64(*until_ns, before ? before->number : 0));

        if (charge->end_ns > start_ns)
            charge_row(row, charge, charge->end_ns - start_ns);
        *until_ns = max_u64(charge->end_ns, start_ns);
    }
    for (size_t i = 0; i < interval->row_count; i++)
        row_rank_culprits(&interval->rows[i]);
    index_free(&earlier);
    index_clear(&charges->parties);
    index_clear(&charges->rows);
    charges->interval = NULL;
    charges->count = charges->party_capacity = charges->row_capacity = 0;
    return interval;
}

bool charges_are_whole(const struct interval *cut, const struct why_health *before,
                       const struct why_health *after)
{
    uint64_t charged_ns = 0;

    for (size_t i = 0; i < cut->row_count; i++)
        charged_ns +=
            cut->rows[i].internal_ns + cut->rows[i].external_ns + cut->rows[i].throttled_ns;
    /* A busy service always has a few waits from before the start. They must not be the most. */
    return after->lost_records == before->lost_records && cut->losses[LOSS_NS] < NS_PER_MS &&
           after->earlier_ns - before->earlier_ns <= max_u64(charged_ns, NEGLIGIBLE_NS);
}

void charges_free(struct charges *charges)
{
    if (charges->interval)
        interval_free(charges->interval);
    index_free(&charges->parties);
    index_free(&charges->rows);
    index_free(&charges->charged_until);
    free(charges->items);
}
