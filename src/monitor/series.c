#include "monitor/series.h"

#include "base/memory.h"
#include "base/units.h"

#include <stdlib.h>
#include <string.h>

#define FADE_NS (30 * NS_PER_S)
/* Each replacement is one more series for Prometheus to store, so they are few, and for cause. */
#define REPLACEMENTS_PER_INTERVAL 32
#define LEAST_TO_REPLACE_NS (10 * NS_PER_MS)
/* Steady activity weighs some 30 times its rate, so a newcomer must be four times as active. */
#define NEWCOMER_WEIGHT 8

static void forget(struct series_table *table, struct series *series)
{
    index_remove(&table->by_key, series->key);
    if (series->identity)
        identity_release(series->identity);
    free(series->labels);
    free(series);
}

static bool make_room(struct series_table *table, uint64_t activity_ns)
{
    if (table->count < table->limits.most)
        return true;
    if (!table->count || !table->replacements_left || activity_ns < LEAST_TO_REPLACE_NS ||
        NEWCOMER_WEIGHT * activity_ns <= table->lightest_ns)
        return false;

    size_t lightest = 0;
    for (size_t i = 1; i < table->count; i++)
        if (table->all[i]->weight_ns < table->all[lightest]->weight_ns)
            lightest = i;
    table->lightest_ns = table->all[lightest]->weight_ns;
    if (NEWCOMER_WEIGHT * activity_ns <= table->lightest_ns)
        return false;
    table->replacements_left--;
    forget(table, table->all[lightest]);
    table->count--;
    memmove(&table->all[lightest], &table->all[lightest + 1],
            (table->count - lightest) * sizeof(*table->all));
    return true;
}

static struct series *admit(struct series_table *table, uint64_t key)
{
    struct series *series = allocate(1, sizeof(*series));

    series->key = key;
    index_put(&table->by_key, key)->pointer = series;
    *APPEND(table->all, table->count, table->capacity) = series;
    return series;
}

struct series *series_touch(struct series_table *table, uint64_t key, uint64_t activity_ns,
                            bool notable)
{
    struct index_cell *cell = index_find(&table->by_key, key);
    struct series *series = cell ? cell->pointer : NULL;

    if (!series) {
        if (!notable || !make_room(table, activity_ns))
            return NULL;
        series = admit(table, key);
        activity_ns *= NEWCOMER_WEIGHT;
    }
    series->weight_ns += activity_ns;
    if (notable)
        series->idle_ns = 0;
    return series;
}

void series_age(struct series_table *table, uint64_t elapsed_ns)
{
    double fade = (double)FADE_NS / (double)(FADE_NS + elapsed_ns);
    size_t kept = 0;

    for (size_t i = 0; i < table->count; i++) {
        struct series *series = table->all[i];
        series->weight_ns = (uint64_t)((double)series->weight_ns * fade);
        if (series->idle_ns >= table->limits.expiry_ns || kept == table->limits.most) {
            forget(table, series);
            continue;
        }
        series->idle_ns += elapsed_ns;
        table->all[kept++] = series;
    }
    table->count = kept;
    table->replacements_left = REPLACEMENTS_PER_INTERVAL;
    table->lightest_ns = 0;
}

void series_free(struct series_table *table)
{
    for (size_t i = 0; i < table->count; i++)
        forget(table, table->all[i]);
    free(table->all);
    index_free(&table->by_key);
    *table = (struct series_table){0};
}
