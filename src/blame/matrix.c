#include "blame/matrix.h"

#include "base/memory.h"
#include "base/units.h"

#include <stdlib.h>

#define DEFAULT_MAX_PAIRS (1 << 19)

void matrix_open(struct matrix *matrix, size_t max_pairs, uint32_t cpu_count)
{
    struct builder *builder = &matrix->builder;

    *matrix = (struct matrix){.builder = {.max_pairs = max_pairs ? max_pairs : DEFAULT_MAX_PAIRS,
                                          .extra_bytes = sizeof(struct live_account) + cpu_count},
                              .cpu_count = cpu_count};
    matrix->unknown = account_hold(builder_special(builder, KEY_UNKNOWN));
    live_of(matrix->unknown)->serial = ++matrix->serials;
    matrix->interrupts = account_hold(builder_special(builder, KEY_INTERRUPTS));
    matrix->hypervisor = account_hold(builder_special(builder, KEY_HYPERVISOR));
    matrix->forced_idle = account_hold(builder_special(builder, KEY_FORCED_IDLE));
    account_hold(builder_special(builder, KEY_SMALL_NEIGHBORS));
}

static void empty_live_account(struct live_account *live)
{
    index_free(&live->threads);
    index_free(&live->limits);
    live->recent_ns = live->idle_within_reach_ns = live->recent_tid = live->is_pinned = 0;
}

void matrix_free(struct matrix *matrix)
{
    for (size_t i = 0; i < matrix->builder.count; i++)
        empty_live_account(live_of(matrix->builder.accounts[i]));
    builder_free(&matrix->builder);
    for (size_t i = 0; i < matrix->appeared_count; i++)
        identity_release(matrix->appeared[i]);
    free(matrix->appeared);
    free(matrix->retired);
    free(matrix->timeline ? matrix->timeline->spans : NULL);
    free(matrix->timeline);
}

struct account *matrix_put(struct matrix *matrix, struct account *account,
                           const struct identity *identity)
{
    if (account) {
        account_rename(account, identity);
    } else {
        account = builder_add(&matrix->builder, identity);
        live_of(account)->serial = ++matrix->serials;
    }
    live_of(account)->can_be_victim = identity->kind != KIND_KERNEL;
    if (identity->labels[LABEL_CGROUP])
        *APPEND(matrix->appeared, matrix->appeared_count, matrix->appeared_capacity) =
            identity_hold(identity);
    return account;
}

void account_set_recent(struct account *account, uint32_t tid)
{
    struct live_account *live = live_of(account);

    if (live->recent_tid && live->recent_ns)
        index_put(&live->threads, live->recent_tid)->number += live->recent_ns;
    live->recent_tid = tid;
    live->recent_ns = 0;
}

static void finish_row(const struct matrix *matrix, struct account *account)
{
    const struct live_account *live = live_of(account);
    struct row *row = &account->row;
    uint64_t waited_ns = row->internal_ns;

    row->run_ns = account->run_ns;
    account->has_row = live->can_be_victim &&
                       (row_demand_ns(row) || account->culprits.count || row->idle_wake_ns ||
                        row->unseen_ns || row->blind_spots & BLIND_CAPACITY);
    if (!live->is_pinned || matrix->idle_ns <= live->idle_within_reach_ns)
        return;
    INDEX_FOR_EACH (cell, &account->culprits)
        waited_ns += cell->number;
    row->pinned_ns = min_u64(waited_ns, matrix->idle_ns - live->idle_within_reach_ns);
}

struct interval *matrix_cut(struct matrix *matrix)
{
    /* Oldest first, as they were charged. */
    for (unsigned i = 0; i < PENDING_BLAMES; i++) {
        struct pending_blame *blame = &matrix->pending[matrix->pending_count++ % PENDING_BLAMES];

        if (blame->victim)
            account_blame(blame->victim, blame->culprit, blame->ns);
        blame->victim = NULL;
    }
    for (size_t i = 0; i < matrix->builder.count; i++) {
        struct account *account = matrix->builder.accounts[i];

        finish_row(matrix, account);
        empty_live_account(live_of(account));
        for (uint8_t *use = live_of(account)->cpu_uses, *end = use + matrix->cpu_count; use < end;
             use++)
            *use = *use & USE_RAN ? USE_RAN_BEFORE : 0;
        if (!account->references && account->identity->labels[LABEL_CGROUP])
            *APPEND(matrix->retired, matrix->retired_count, matrix->retired_capacity) =
                account->identity->key;
    }
    matrix->builder.totals.sample = 1;
    matrix->idle_ns = 0;
    return builder_finish(&matrix->builder);
}
