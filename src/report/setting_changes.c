#include "report/setting_changes.h"

#include "model/entitlement.h"
#include "output/format.h"
#include "output/page.h"

#include <math.h>
#include <stdlib.h>

/* A recording of an earlier release has no flags, so those of the kernel's abilities may differ. */
static bool are_alike(const struct cpu_settings *a, const struct cpu_settings *b)
{
    return a->weight == b->weight && a->quota_us == b->quota_us && a->burst_us == b->burst_us &&
           (a->period_us == b->period_us || !a->quota_us) &&
           !((a->flags ^ b->flags) & SETTING_IDLE);
}

static void compare(struct setting_changes *changes, const struct identity *before,
                    const struct description *after, const struct selector *selector)
{
    const struct identity *now = after->identity;
    const char *path = now->labels[LABEL_CGROUP];

    if (!path || before->level_count != now->level_count)
        return;
    for (size_t level = 0, end = 0; level < now->level_count && path[end]; level++) {
        const struct cpu_settings *old = &before->levels[level], *new = &now->levels[level];

        end += 1 + strcspn(path + end + 1, "/");
        if (are_alike(old, new) || !settings_are_a_groups(old) || !settings_are_a_groups(new))
            continue;

        char *cgroup = format_string("%.*s", (int)end, path);
        LIST_ADD(changes,
                 ((struct setting_change){NULL, after->since_ms - MS_PER_S / 2, cgroup,
                                          copy_string(path[end] ? cgroup : now->labels[LABEL_NAME]),
                                          level, *old, *new, selector_matches(selector, now)}));
    }
}

void setting_changes_read(struct setting_changes *changes, const struct file_reader *reader,
                          struct window window, const struct selector *selector)
{
    for (uint32_t number = FIRST_NAMED_NUMBER; number < reader_party_count(reader); number++) {
        const struct description *latest = reader_descriptions(reader, number);

        if (!latest || !latest->identity->level_count)
            continue;

        struct index_cell *last = index_put(&changes->latest, latest->identity->key);
        for (const struct description *at = latest; at; at = at->earlier) {
            const struct identity *before = at->earlier ? at->earlier->identity : last->pointer;

            if ((at->earlier || last->pointer) && at->since_ms >= window.since_ms &&
                at->since_ms < window.until_ms)
                compare(changes, before, at, selector);
        }
        identity_release(last->pointer);
        last->pointer = (void *)identity_hold(latest->identity);
    }
}

static int earliest_first(const void *left, const void *right)
{
    const struct setting_change *a = left, *b = right;

    return a->time_ms != b->time_ms ? (a->time_ms > b->time_ms) - (a->time_ms < b->time_ms)
                                    : strcmp(a->cgroup, b->cgroup);
}

static void free_change(struct setting_change *change)
{
    free(change->cgroup);
    free(change->name);
}

void setting_changes_keep_latest(struct setting_changes *changes, size_t most)
{
    size_t dropped = changes->count - min_u64(changes->count, most);

    if (!changes->count)
        return;
    qsort(changes->items, changes->count, sizeof(*changes->items), earliest_first);
    for (size_t i = 0; i < dropped; i++)
        free_change(&changes->items[i]);
    changes->count -= dropped;
    memmove(changes->items, changes->items + dropped, changes->count * sizeof(*changes->items));
}

void setting_changes_finish(struct setting_changes *changes, const char *host)
{
    struct index by_cgroup = {0};
    size_t kept = 0;

    INDEX_FOR_EACH (cell, &changes->latest)
        identity_release(cell->pointer);
    index_free(&changes->latest);
    setting_changes_keep_latest(changes, SIZE_MAX);
    for (size_t i = 0; i < changes->count; i++) {
        struct setting_change *next = &changes->items[i];
        struct index_cell *cell = index_put(&by_cgroup, hash_string(0, next->cgroup));
        struct setting_change *last = cell->pointer;

        if (last && are_alike(&last->after, &next->after)) {
            last->matters |= next->matters;
            free_change(next);
        } else {
            next->host = host;
            changes->items[kept] = *next;
            cell->pointer = &changes->items[kept++];
        }
    }
    changes->count = kept;
    index_free(&by_cgroup);
}

void setting_changes_free(struct setting_changes *changes)
{
    while (changes->count)
        free_change(&changes->items[--changes->count]);
    free(changes->items);
}

static void restore_limit(struct party *party, const struct setting_change *change)
{
    const struct identity *now = party->identity;
    double cpus = settings_limit_cpus(&change->before);

    if (cpus <= 0 || change->level >= now->level_count ||
        !cgroup_contains(change->cgroup, now->labels[LABEL_CGROUP]))
        return;

    double cpus_now = settings_limit_cpus(&now->levels[change->level]);
    if (cpus_now > 0 && cpus_now <= cpus)
        return;

    size_t size = now->level_count * sizeof(*now->levels);
    struct cpu_settings *levels = memcpy(allocate(1, size), now->levels, size);

    levels[change->level].quota_us = change->before.quota_us;
    levels[change->level].period_us = change->before.period_us;
    party->identity = identity_with_levels(now, levels, now->level_count);
    identity_release(now);
    free(levels);
}

void restore_tightest_limits(struct interval *interval, const struct setting_changes *changes)
{
    for (const struct row *row = interval->rows; row < interval->rows + interval->row_count;
         row++) {
        /* A limit that held only briefly must not excuse the neighbours for the whole window. */
        if (row->throttled_by == NO_PARTY || row->throttled_ns < row_behind_others_ns(row))
            continue;
        for (size_t i = 0; i < changes->count; i++) {
            restore_limit(&interval->parties[row->party], &changes->items[i]);
            restore_limit(&interval->parties[row->throttled_by], &changes->items[i]);
        }
    }
}

static void say_change(FILE *out, const char *what, const char *before, const char *after)
{
    if (strcmp(before, after) != 0)
        fprintf(out, ", %s %s -> %s", what, before, after);
}

static struct figure limit_figure(const struct cpu_settings *settings)
{
    return format_limit(settings_limit_cpus(settings));
}

static struct figure weight_figure(const struct cpu_settings *settings)
{
    struct figure figure = {"idle"};

    if (!(settings->flags & SETTING_IDLE))
        snprintf(figure.text, sizeof(figure.text), "%u", settings->weight);
    return figure;
}

char *setting_change_words(const struct setting_change *change)
{
    const struct cpu_settings *a = &change->before, *b = &change->after;
    struct memstream text;
    FILE *out = memstream_begin(&text);

    say_change(out, "limit in CPUs", limit_figure(a).text, limit_figure(b).text);
    if (a->quota_us && b->quota_us)
        say_change(out, "period", format_duration(a->period_us * NS_PER_US).text,
                   format_duration(b->period_us * NS_PER_US).text);
    say_change(out, "burst", format_duration(a->burst_us * NS_PER_US).text,
               format_duration(b->burst_us * NS_PER_US).text);
    say_change(out, "weight", weight_figure(a).text, weight_figure(b).text);

    char *words =
        copy_string(*memstream_end(&text) ? text.bytes + strlen(", ") : "a slight change");
    free(text.bytes);
    return words;
}

static void write_settings(struct json *json, const char *key, const struct cpu_settings *settings)
{
    json_begin_object(json, key);
    json_double(json, "limit_cpus", settings->quota_us ? settings_limit_cpus(settings) : NAN);
    json_uint(json, "period_ns", settings->period_us * NS_PER_US);
    json_uint(json, "burst_ns", settings->burst_us * NS_PER_US);
    json_uint(json, "weight", settings->weight);
    json_bool(json, "idle", settings->flags & SETTING_IDLE);
    json_end_object(json);
}

void setting_change_write_members(struct json *json, const struct setting_change *change)
{
    json_time(json, "time", ns_of(change->time_ms));
    json_string(json, "name", change->name);
    json_string(json, "cgroup", change->cgroup);
    write_settings(json, "before", &change->before);
    write_settings(json, "after", &change->after);
}
