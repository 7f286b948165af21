#include "why/charges.h"

#include "base/memory.h"
#include "base/units.h"
#include "workloads/classify.h"
#include "workloads/resolver.h"

#include <stdlib.h>
#include <string.h>

#define NEGLIGIBLE_NS (10 * NS_PER_MS)

/* Part of one thread's wait. It may overlap those of the workload's other threads. */
struct charge {
    uint64_t start_ns, end_ns;
    struct account *victim;
    struct account *other; /* who ran, or whose limit it was; NULL for neither */
    uint32_t cpu;
    enum cause cause;
    bool realtime;
};

/* Takes over the reference. */
static struct account *account_of(struct charges *charges, const struct identity *identity)
{
    struct account *account = builder_find(&charges->builder, identity->key);

    if (!account)
        return builder_add(&charges->builder, identity);
    identity_release(identity);
    return account;
}

static struct account *exec_account(struct charges *charges, const struct exec_context *exec)
{
    struct builder *builder = &charges->builder;
    struct exec_owner who = exec_owner(charges->names, exec);

    if (exec->kind == EXEC_IDLE)
        return NULL;
    if (exec->kind == EXEC_INTERRUPT)
        return builder_special(builder,
                               exec->interrupt.kind == WHY_PAUSE ? KEY_HYPERVISOR : KEY_INTERRUPTS);
    if (exec->kind == EXEC_UNKNOWN)
        return builder_special(builder, KEY_UNKNOWN);
    if (!who.workload)
        return account_of(charges,
                          resolve_task(&(struct task_place){
                              .process = who.name, .is_kernel_thread = who.kind == KIND_KERNEL}));

    /* A capture's identities are all KIND_WORKLOAD, even those of units with no CPU group. */
    struct identity draft = {
        cgroup_key(who.kind, who.cgroup), who.kind, .levels = who.workload->levels,
        .level_count = who.kind == KIND_WORKLOAD ? who.workload->level_count : 0};
    struct account *account = builder_find(builder, draft.key);

    memcpy(draft.labels, who.workload->labels, sizeof(draft.labels));
    return account ? account : builder_add(builder, identity_new(&draft));
}

static struct account *limit_account(struct charges *charges, const struct why_snapshot *snap)
{
    if (!snap || !(snap->flags & SNAP_FOUND))
        return NULL;

    char *path = cfs_rq_path(charges->names, snap->group, snap->level, snap->depth);
    uint64_t key = cgroup_key(KIND_WORKLOAD, path);
    struct account *account = builder_find(&charges->builder, key);

    if (!account && *path == '/')
        account = builder_add(&charges->builder, identity_from_path(key, KIND_WORKLOAD, path));
    free(path);
    return account;
}

static struct account *victim_account(struct charges *charges, const struct why_task *thread)
{
    struct account *victim =
        exec_account(charges, &(struct exec_context){EXEC_TASK, .task = *thread});

    victim->has_row = true;
    return victim;
}

void charges_take_phase(void *context, const struct episode *episode, const struct phase *phase,
                        const struct why_snapshot *snap)
{
    struct charges *charges = context;
    struct charge charge = {phase->start_ns, phase->end_ns, .cpu = phase->cpu};

    /* After lost records, the thread may not even have been waiting. */
    if (episode->tainted) {
        charges->builder.totals.losses[LOSS_NS] += phase->end_ns - phase->start_ns;
        return;
    }
    charge.victim = victim_account(charges, &episode->thread);
    charge.cause = rule_cause(phase->rule);
    charge.other = charge.cause == CAUSE_THROTTLED ? limit_account(charges, snap)
                                                   : exec_account(charges, &phase->ran);
    charge.realtime = phase->ran.kind == EXEC_TASK && runs_as_realtime(&phase->ran.task);
    *APPEND(charges->items, charges->count, charges->capacity) = charge;

    struct row *row = &charge.victim->row;
    row->longest_wait_ns = max_u64(row->longest_wait_ns, phase->end_ns - episode->wake_ns);
    row->longest_throttle_ns =
        max_u64(row->longest_throttle_ns, episode->causes_ns[CAUSE_THROTTLED]);
}

void charges_take_episode(void *context, const struct episode *episode)
{
    struct charges *charges = context;

    if (episode->thread.host_pid)
        victim_account(charges, &episode->thread)
            ->row.waits.counts[histogram_bucket(episode_total_ns(episode))]++;
}

static int by_victim_cpu_and_time(const void *a, const void *b)
{
    const struct charge *first = a, *second = b;

    if (first->victim != second->victim)
        return first->victim->number < second->victim->number ? -1 : 1;
    if (first->cpu != second->cpu)
        return first->cpu < second->cpu ? -1 : 1;
    return (first->start_ns > second->start_ns) - (first->start_ns < second->start_ns);
}

static void add_charge(const struct charge *charge, uint64_t ns)
{
    struct account *victim = charge->victim, *other = charge->other;

    if (charge->cause != CAUSE_THROTTLED) {
        account_charge(victim, other ? culprit_of(other, charge->realtime) : CULPRIT_IDLE, ns);
        return;
    }
    victim->row.throttled_ns += ns;
    if (other)
        account_add_limiter(victim, other, ns);
}

struct interval *charges_cut(struct charges *charges)
{
    struct index earlier = charges->charged_until;

    charges->charged_until = (struct index){0};
    if (charges->count > 1)
        qsort(charges->items, charges->count, sizeof(struct charge), by_victim_cpu_and_time);
    for (size_t i = 0; i < charges->count; i++) {
        const struct charge *charge = &charges->items[i];
        uint64_t key = hash_bytes(charge->victim->identity->key, &charge->cpu, sizeof(charge->cpu));
        const struct index_cell *before = index_find(&earlier, key);
        uint64_t *until_ns = &index_put(&charges->charged_until, key)->number;
        uint64_t start_ns =
            max_u64(charge->start_ns, max_u64(*until_ns, before ? before->number : 0));

        if (charge->end_ns > start_ns)
            add_charge(charge, charge->end_ns - start_ns);
        *until_ns = max_u64(charge->end_ns, start_ns);
    }
    index_free(&earlier);
    charges->count = 0;
    return builder_finish(&charges->builder);
}

bool charges_are_whole(const struct interval *cut, const struct why_health *before,
                       const struct why_health *after)
{
    uint64_t charged_ns = 0;

    for (size_t i = 0; i < cut->row_count; i++)
        charged_ns += row_lost_ns(&cut->rows[i]);
    /* A few waits always predate tracing. Distrust the cut only if they outweigh the rest. */
    return after->lost_records == before->lost_records && cut->losses[LOSS_NS] < NS_PER_MS &&
           after->earlier_ns - before->earlier_ns <= max_u64(charged_ns, NEGLIGIBLE_NS);
}

void charges_free(struct charges *charges)
{
    builder_free(&charges->builder);
    index_free(&charges->charged_until);
    free(charges->items);
}
