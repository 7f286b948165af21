/*
 * The caller only marks entries as due. One reader thread takes whatever is due as a batch, and
 * never holds the lock while it touches a file. A reader that hangs in one area (see lookup.h) is
 * abandoned, and a new one skips that area for that entry. If the first returns, its result counts.
 */
#include "workloads/names.h"

#include "base/memory.h"
#include "base/units.h"
#include "confine/thread.h"
#include "os/clock.h"
#include "os/condition.h"
#include "os/thread_times.h"
#include "workloads/lookup.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NEVER UINT64_MAX
#define MAX_ENTRIES 16384

#define STUCK_AFTER_NS (100 * NS_PER_MS)
/* With this many readers hung in one area, the whole mount is taken for dead. */
#define MAX_STUCK_PER_AREA 8

/* A runtime makes a cgroup first, and sets its limits and writes some of its names just after. */
#define FIRST_RETRY_NS (20 * NS_PER_MS)
#define LAST_TIMED_RETRY_NS (10 * NS_PER_S)
#define SLOWEST_RETRY_NS (60 * NS_PER_S)
/* The kubelet names a container once it has started, which under a low limit takes many seconds. */
#define YOUNG_RETRY_NS (2 * NS_PER_S)
/* More unread cgroups than this predate the run, so their files are not about to change. */
#define MAX_NEW_CGROUPS 64
/* Settings grow older with the number of workloads, which keeps the cost of refreshing fixed. */
#define SETTINGS_AGE_NS (5 * NS_PER_S)
#define SETTINGS_AGE_PER_ENTRY_NS (40 * NS_PER_MS)

/* When to read one entry's names, or its CPU settings. */
struct read_schedule {
    uint64_t due_ns;   /* when the reader thread next reads them */
    uint64_t stale_ns; /* from then on, names_describe() makes them due */
    uint64_t delay_ns; /* 0 until it has been tried */
};

struct name_entry {
    const struct identity *bare, *best;
    struct read_schedule next_names, next_settings;
    unsigned field_count;
    unsigned hung_areas;
    bool settled;
    uint64_t last_asked, added_ns;
};

struct name_reader {
    struct names *names;
    const struct identity *bare; /* the bare identity being read, or NULL */
    int own_stat;                /* its /proc/thread-self/stat */
    unsigned area;
    uint64_t entered_ns; /* 0 unless it is in an area */
    bool is_abandoned;   /* and counted in `stuck`, until it leaves the area */
};

struct names {
    struct cgroup_layout layout;
    char *root;
    enum name_mode sources;

    pthread_mutex_t lock; /* guards all below, and the readers */
    pthread_cond_t work, progress;
    struct index entries;
    struct index scheduled; /* the keys of those that may be due, so that a batch costs little */
    size_t unsettled;
    uint64_t asks;
    struct name_reader *reader;
    unsigned stuck[AREA_COUNT];
    unsigned users; /* the caller and every thread; the last one frees */
};

static struct name_entry *find_entry(const struct names *names, uint64_t key)
{
    return index_pointer(&names->entries, key);
}

/* NULL if the entry was forgotten while its files were read. */
static struct name_entry *entry_of(const struct names *names, const struct identity *bare)
{
    struct name_entry *entry = bare ? find_entry(names, bare->key) : NULL;

    return entry && entry->bare == bare ? entry : NULL;
}

static void settle(struct names *names, struct name_entry *entry)
{
    if (!entry->settled && !--names->unsettled)
        pthread_cond_broadcast(&names->progress);
    entry->settled = true;
}

static void free_entry(struct name_entry *entry)
{
    identity_release(entry->bare);
    identity_release(entry->best);
    free(entry);
}

static void remove_entry(struct names *names, struct name_entry *entry)
{
    settle(names, entry);
    index_remove(&names->entries, entry->bare->key);
    free_entry(entry);
}

static void unlock_and_leave(struct names *names)
{
    bool is_last = !--names->users;

    pthread_mutex_unlock(&names->lock);
    if (!is_last)
        return;
    INDEX_FOR_EACH (cell, &names->entries)
        free_entry(cell->pointer);
    index_free(&names->entries);
    index_free(&names->scheduled);
    pthread_cond_destroy(&names->work);
    pthread_cond_destroy(&names->progress);
    pthread_mutex_destroy(&names->lock);
    free(names->root);
    free(names);
}

static void wait_until(struct names *names, pthread_cond_t *condition, uint64_t deadline_ns)
{
    if (deadline_ns == NEVER)
        pthread_cond_wait(condition, &names->lock);
    else
        condition_wait_until(condition, &names->lock, deadline_ns);
}

static void replace_best(struct name_entry *entry, const struct identity *labelled,
                         const struct cpu_settings *levels, size_t level_count)
{
    const struct identity *old = entry->best;

    entry->best = identity_with_levels(labelled, levels, level_count);
    identity_release(old);
}

static void leave_area(struct name_reader *reader)
{
    struct name_entry *entry = entry_of(reader->names, reader->bare);

    if (reader->is_abandoned) {
        reader->names->stuck[reader->area]--;
        if (entry)
            entry->hung_areas &= ~(1U << reader->area);
    }
    reader->is_abandoned = false;
    reader->entered_ns = 0;
}

/* Called without the lock. */
static bool enter_area(void *context, unsigned area)
{
    struct name_reader *reader = context;
    struct names *names = reader->names;

    pthread_mutex_lock(&names->lock);
    leave_area(reader);
    const struct name_entry *entry = entry_of(names, reader->bare);
    bool allowed = entry && names->reader == reader && !(entry->hung_areas & 1U << area) &&
                   names->stuck[area] < MAX_STUCK_PER_AREA;
    if (allowed) {
        reader->area = area;
        reader->entered_ns = clock_monotonic_ns();
    }
    pthread_mutex_unlock(&names->lock);
    return allowed;
}

/* Times are rounded up, so that the retries of many entries fall into one batch. */
static void reschedule(struct read_schedule *schedule, uint64_t delay_ns, bool is_timed)
{
    uint64_t step_ns = delay_ns / 4;

    schedule->delay_ns = delay_ns;
    schedule->stale_ns = ((clock_monotonic_ns() + delay_ns) / step_ns + 1) * step_ns;
    schedule->due_ns = is_timed ? schedule->stale_ns : NEVER;
}

/* Keeps the fuller result: a retry finds less once the container is gone. */
static void keep_names(struct name_entry *entry, const struct names_result *result)
{
    if (result->field_count > entry->field_count) {
        entry->field_count = result->field_count;
        replace_best(entry, result->identity, entry->best->levels, entry->best->level_count);
    }
}

static void reschedule_names(struct name_entry *entry, bool complete, bool is_new)
{
    uint64_t first_ns = is_new ? FIRST_RETRY_NS : NS_PER_S;
    uint64_t age_ns = clock_monotonic_ns() - entry->added_ns;
    uint64_t most_ns = min_u64(max_u64(age_ns / 4, YOUNG_RETRY_NS), SLOWEST_RETRY_NS);
    uint64_t delay_ns = min_u64(max_u64(3 * entry->next_names.delay_ns, first_ns), most_ns);

    if (complete)
        entry->next_names = (struct read_schedule){NEVER, NEVER, delay_ns};
    else
        reschedule(&entry->next_names, delay_ns, age_ns <= LAST_TIMED_RETRY_NS);
}

static void keep_settings(const struct names *names, struct name_entry *entry,
                          const struct settings_result *result, bool is_new)
{
    const struct identity *best = entry->best;
    uint64_t oldest_ns = max_u64(SETTINGS_AGE_NS, names->entries.count * SETTINGS_AGE_PER_ENTRY_NS);
    uint64_t first_ns = is_new ? 2 * FIRST_RETRY_NS : oldest_ns;
    uint64_t delay_ns =
        entry->next_settings.delay_ns ? 10 * entry->next_settings.delay_ns : first_ns;
    size_t size = result->count * sizeof(*result->levels);
    bool is_first = best->level_count != result->count;

    /* A cgroup that is gone keeps its last settings. */
    if (size && (is_first || (result->complete && memcmp(best->levels, result->levels, size) != 0)))
        replace_best(entry, best, result->levels, result->count);
    reschedule(&entry->next_settings, min_u64(delay_ns, oldest_ns),
               result->complete && delay_ns < NS_PER_S);
}

/* Called with the lock, which it drops around each lookup. */
static void read_entry(struct name_reader *reader, struct lookup *lookup, uint64_t batch_ns,
                       bool is_new)
{
    struct names *names = reader->names;
    struct name_entry *entry = entry_of(names, reader->bare);

    if (entry && entry->next_settings.due_ns <= batch_ns) {
        pthread_mutex_unlock(&names->lock);
        struct settings_result result = lookup_settings(lookup, reader->bare->labels[LABEL_CGROUP]);
        pthread_mutex_lock(&names->lock);
        leave_area(reader);
        if ((entry = entry_of(names, reader->bare)))
            keep_settings(names, entry, &result, is_new);
        free(result.levels);
    }
    if (entry && entry->next_names.due_ns <= batch_ns && names->reader == reader) {
        pthread_mutex_unlock(&names->lock);
        struct names_result result = lookup_names(lookup, reader->bare);
        pthread_mutex_lock(&names->lock);
        leave_area(reader);
        if ((entry = entry_of(names, reader->bare)))
            keep_names(entry, &result);
        /* An abandoned reader skipped the remaining areas, so its `complete` means nothing. */
        if (entry && names->reader == reader)
            reschedule_names(entry, result.complete, is_new);
        identity_release(result.identity);
    }
    if (entry && names->reader == reader)
        settle(names, entry);
    else if (entry)
        index_put(&names->scheduled, entry->bare->key);
}

static uint64_t due_ns_of(const struct name_entry *entry)
{
    return entry ? min_u64(entry->next_names.due_ns, entry->next_settings.due_ns) : NEVER;
}

static bool keep_if_due(void *names, struct index_cell *cell)
{
    return due_ns_of(find_entry(names, cell->key)) != NEVER;
}

/* Returns when the next batch is due, which is at once if there was one. */
static uint64_t read_batch(struct name_reader *reader)
{
    struct names *names = reader->names;
    struct lookup lookup = {.layout = &names->layout,
                            .root = names->root,
                            .reads_homes = names->sources == NAMES_HOMES,
                            .enter = enter_area,
                            .context = reader};
    struct workload_list due = {0};
    uint64_t now_ns = clock_monotonic_ns(), next_ns = NEVER;
    bool is_new = names->unsettled <= MAX_NEW_CGROUPS;

    index_filter(&names->scheduled, keep_if_due, names);
    INDEX_FOR_EACH (cell, &names->scheduled) {
        const struct name_entry *entry = find_entry(names, cell->key);
        uint64_t due_ns = due_ns_of(entry);

        next_ns = min_u64(next_ns, due_ns);
        if (due_ns <= now_ns)
            *APPEND(due.identities, due.count, due.capacity) = identity_hold(entry->bare);
    }
    if (!due.count)
        return next_ns;
    for (size_t i = 0; i < due.count && names->reader == reader; i++) {
        reader->bare = due.identities[i];
        read_entry(reader, &lookup, now_ns, is_new && names->unsettled <= MAX_NEW_CGROUPS);
    }
    reader->bare = NULL;
    pthread_mutex_unlock(&names->lock);
    workloads_free(&due);
    lookup_finish(&lookup);
    pthread_mutex_lock(&names->lock);
    return 0;
}

static void *run_reader(void *argument)
{
    struct name_reader *reader = argument;
    struct names *names = reader->names;

    reader->own_stat = open("/proc/thread-self/stat", O_RDONLY | O_CLOEXEC);
    pthread_mutex_lock(&names->lock);
    while (names->reader == reader) {
        uint64_t next_ns = read_batch(reader);

        if (next_ns)
            wait_until(names, &names->work, next_ns);
    }
    if (reader->own_stat >= 0)
        close(reader->own_stat);
    free(reader);
    unlock_and_leave(names);
    return NULL;
}

/* If no thread can be had, workloads keep the names that their paths give. */
static void start_reader(struct names *names)
{
    names->reader = allocate(1, sizeof(*names->reader));
    names->reader->names = names;
    if (thread_start_detached(run_reader, names->reader)) {
        names->users++;
    } else {
        free(names->reader);
        names->reader = NULL;
    }
}

static void replace_stuck_reader(struct names *names, uint64_t now_ns)
{
    struct name_reader *reader = names->reader;

    if (!reader || !reader->entered_ns || now_ns < reader->entered_ns + STUCK_AFTER_NS)
        return;
    /* On a contended host, a slow reader is more often waiting for a CPU than hung. */
    if (thread_is_runnable(reader->own_stat)) {
        reader->entered_ns = now_ns;
        return;
    }
    struct name_entry *entry = entry_of(names, reader->bare);
    if (entry)
        entry->hung_areas |= 1U << reader->area;
    names->stuck[reader->area]++;
    reader->is_abandoned = true;
    start_reader(names);
}

struct names *names_open(const struct cgroup_layout *layout, const char *root,
                         enum name_mode sources)
{
    struct names *names = allocate(1, sizeof(*names));
    static const char *const modes[] = {
        [NAMES_AUTO] = "cgroup paths and the host's runtimes' files, which is the default",
        [NAMES_PATHS] = "cgroup paths alone, as --names asked",
        [NAMES_HOMES] = "cgroup paths and runtimes' files, rootless ones too, as --names asked",
    };

    print_debug("names: from %s; the host is at %s", modes[sources], root ? root : "/");
    names->layout = *layout;
    names->root = copy_string(root ? root : "/");
    names->sources = sources;
    names->users = 1;
    pthread_mutex_init(&names->lock, NULL);
    condition_init(&names->work);
    condition_init(&names->progress);
    return names;
}

const struct cgroup_layout *names_layout(const struct names *names)
{
    return &names->layout;
}

void names_close(struct names *names)
{
    if (!names)
        return;
    pthread_mutex_lock(&names->lock);
    names->reader = NULL;
    pthread_cond_broadcast(&names->work);
    unlock_and_leave(names);
}

static bool keep_if_recent(void *context, struct index_cell *cell)
{
    struct names *names = context;
    struct name_entry *entry = cell->pointer;

    if (entry->last_asked + MAX_ENTRIES / 2 > names->asks)
        return true;
    settle(names, entry);
    free_entry(entry);
    return false;
}

static struct name_entry *add_entry(struct names *names, const struct identity *bare)
{
    struct name_entry *entry = allocate(1, sizeof(*entry));

    if (names->entries.count == MAX_ENTRIES)
        index_filter(&names->entries, keep_if_recent, names);
    entry->bare = identity_hold(bare);
    entry->best = identity_hold(bare);
    entry->added_ns = clock_monotonic_ns();
    entry->next_settings.due_ns = entry->next_names.due_ns = NEVER;
    if (names->sources == NAMES_PATHS || !lookup_is_needed(bare->labels[LABEL_CGROUP]))
        entry->next_names.stale_ns = NEVER;
    index_put(&names->entries, bare->key)->pointer = entry;
    names->unsettled++;
    return entry;
}

static bool make_due_if_stale(struct read_schedule *schedule, uint64_t now_ns)
{
    if (schedule->due_ns != NEVER || schedule->stale_ns > now_ns)
        return false;
    schedule->due_ns = now_ns;
    return true;
}

const struct identity *names_describe(struct names *names, const struct identity *bare)
{
    const char *path = bare->labels[LABEL_CGROUP];

    if (!path)
        return identity_hold(bare);
    pthread_mutex_lock(&names->lock);
    uint64_t now_ns = clock_monotonic_ns();
    struct name_entry *entry = find_entry(names, bare->key);
    /* Cgroup v1 can rename a directory. */
    if (entry && entry->bare != bare &&
        (entry->bare->kind != bare->kind || strcmp(entry->bare->labels[LABEL_CGROUP], path) != 0)) {
        remove_entry(names, entry);
        entry = NULL;
    }
    if (!entry)
        entry = add_entry(names, bare);
    entry->last_asked = ++names->asks;

    bool has_work = make_due_if_stale(&entry->next_names, now_ns);
    has_work |= make_due_if_stale(&entry->next_settings, now_ns);
    if (has_work)
        index_put(&names->scheduled, bare->key);
    if (has_work && !names->reader)
        start_reader(names);
    else if (has_work)
        pthread_cond_signal(&names->work);
    replace_stuck_reader(names, now_ns);

    const struct identity *best = identity_hold(entry->best);
    pthread_mutex_unlock(&names->lock);
    return best;
}

void names_request(struct names *names, const struct identity *bare)
{
    identity_release(names_describe(names, bare));
}

void names_complete(struct names *names, const struct identity **bare)
{
    const struct identity *full = names_describe(names, *bare);

    identity_release(*bare);
    *bare = full;
}

void names_reread_settings(struct names *names, uint64_t key)
{
    pthread_mutex_lock(&names->lock);
    struct name_entry *entry = find_entry(names, key);
    if (entry && names->reader && entry->settled && entry->next_settings.due_ns == NEVER) {
        entry->next_settings.due_ns = 0;
        entry->settled = false;
        names->unsettled++;
        index_put(&names->scheduled, key);
        pthread_cond_signal(&names->work);
    }
    pthread_mutex_unlock(&names->lock);
}

void names_forget(struct names *names, uint64_t key)
{
    pthread_mutex_lock(&names->lock);
    struct name_entry *entry = find_entry(names, key);
    if (entry)
        remove_entry(names, entry);
    pthread_mutex_unlock(&names->lock);
}

void names_settle(struct names *names, uint64_t timeout_ns)
{
    pthread_mutex_lock(&names->lock);
    uint64_t now_ns = clock_monotonic_ns();
    uint64_t deadline_ns = now_ns + min_u64(timeout_ns, NEVER / 2);

    for (; names->unsettled && names->reader && now_ns < deadline_ns;
         now_ns = clock_monotonic_ns()) {
        replace_stuck_reader(names, now_ns);
        wait_until(names, &names->progress, min_u64(deadline_ns, now_ns + STUCK_AFTER_NS / 2));
    }
    pthread_mutex_unlock(&names->lock);
}
