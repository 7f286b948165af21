#include "monitor/series.h"

#include "base/memory.h"
#include "base/units.h"

#include <stdlib.h>
#include <string.h>

#define DECAY_NS (30 * NS_PER_S)
/* Each replacement is one more series for Prometheus to store, so they are limited. */
#define REPLACEMENTS_PER_INTERVAL 32
#define LEAST_TO_REPLACE_NS (10 * NS_PER_MS)
/* A steady series' recent_ns is about 30 times its rate, so replacing it takes 4 times the rate. */
#define NEW_SERIES_BOOST 8

static void remove_series(struct series_table *table, struct series *series)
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
        NEW_SERIES_BOOST * activity_ns <= table->least_active_ns)
        return false;

    size_t least_active = 0;
    for (size_t i = 1; i < table->count; i++)
        if (table->all[i]->recent_ns < table->all[least_active]->recent_ns)
            least_active = i;
    table->least_active_ns = table->all[least_active]->recent_ns;
    if (NEW_SERIES_BOOST * activity_ns <= table->least_active_ns)
        return false;
    table->replacements_left--;
    remove_series(table, table->all[least_active]);
    table->count--;
    memmove(&table->all[least_active], &table->all[least_active + 1],
            (table->count - least_active) * sizeof(*table->all));
    return true;
}

static struct series *add_series(struct series_table *table, uint64_t key)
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
        series = add_series(table, key);
        activity_ns *= NEW_SERIES_BOOST;
    }
    series->recent_ns += activity_ns;
    if (notable)
        series->idle_ns = 0;
    return series;
}

void series_age(struct series_table *table, uint64_t elapsed_ns)
{
    double decay = (double)DECAY_NS / (double)(DECAY_NS + elapsed_ns);
    size_t kept = 0;

    for (size_t i = 0; i < table->count; i++) {
        struct series *series = table->all[i];
        series->recent_ns = (uint64_t)((double)series->recent_ns * decay);
        if (series->idle_ns >= table->limits.expiry_ns || kept == table->limits.most) {
            remove_series(table, series);
            continue;
        }
        series->idle_ns += elapsed_ns;
        table->all[kept++] = series;
    }
    table->count = kept;
    table->replacements_left = REPLACEMENTS_PER_INTERVAL;
    table->least_active_ns = 0;
}

void series_free(struct series_table *table)
{
    for (size_t i = 0; i < table->count; i++)
        remove_series(table, table->all[i]);
    free(table->all);
    index_free(&table->by_key);
    *table = (struct series_table){0};
}
