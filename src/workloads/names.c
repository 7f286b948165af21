/*
 * The caller only marks entries as due. One reader thread takes whatever is due as a batch, and
 * never holds the lock while it touches a file. A reader that stays too long in one place is left
 * behind and another takes over, passing over that place for that entry. If the first ever comes
 * back, its result still counts.
 */
#include "workloads/names.h"

#include "base/memory.h"
#include "base/units.h"
#include "confine/thread.h"
#include "os/clock.h"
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
/* With so many readers hung in one place, the mount is dead rather than a file. */
#define MAX_STUCK_PER_PLACE 8

/* A runtime makes a cgroup first, and sets its limits and writes some of its names just after. */
#define FIRST_RETRY_NS (20 * NS_PER_MS)
#define LAST_TIMED_RETRY_NS (10 * NS_PER_S)
#define SLOWEST_RETRY_NS (60 * NS_PER_S)
/* More than this at once were there before us, so their files are not about to change. */
#define NEWBORN_BATCH 64
/* Settings grow older with the number of workloads, which keeps the cost of refreshing fixed. */
#define SETTINGS_AGE_NS (5 * NS_PER_S)
#define SETTINGS_AGE_PER_ENTRY_NS (40 * NS_PER_MS)

/* Names or settings, for one entry. */
struct chore {
    uint64_t due_ns;   /* when the reader does it unasked */
    uint64_t stale_ns; /* from when asking makes it due */
    uint64_t delay_ns; /* 0 until it has been tried */
};

struct entry {
    const struct identity *bare, *best;
    struct chore naming, settings;
    unsigned facts;
    unsigned hung_places;
    bool settled;
    uint64_t last_asked;
};

struct reader {
    struct names *names;
    const struct identity *subject; /* the bare identity being read, or NULL */
    int own_stat;                   /* its /proc/thread-self/stat */
    unsigned place;
    uint64_t entered_ns; /* 0 unless it is in a place */
    bool is_left_behind; /* and counted in `stuck`, until it leaves the place */
};

struct names {
    struct cgroup_layout layout;
    char *root;
    enum name_sources sources;

    pthread_mutex_t lock; /* guards all below, and the readers */
    pthread_cond_t work, progress;
    struct index entries;
    size_t unsettled;
    uint64_t asks;
    struct reader *reader;
    unsigned stuck[PLACE_COUNT];
    unsigned users; /* the caller and every thread; the last one frees */
};

static struct entry *find_entry(const struct names *names, uint64_t key)
{
    const struct index_cell *cell = index_find(&names->entries, key);

    return cell ? cell->pointer : NULL;
}

/* NULL if it was forgotten while its files were read. */
static struct entry *entry_of(const struct names *names, const struct identity *bare)
{
    struct entry *entry = bare ? find_entry(names, bare->key) : NULL;

    return entry && entry->bare == bare ? entry : NULL;
}

static void settle(struct names *names, struct entry *entry)
{
    if (!entry->settled && !--names->unsettled)
        pthread_cond_broadcast(&names->progress);
    entry->settled = true;
}

static void free_entry(struct entry *entry)
{
    identity_release(entry->bare);
    identity_release(entry->best);
    free(entry);
}

static void remove_entry(struct names *names, struct entry *entry)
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
    for (size_t i = 0; i < names->entries.capacity; i++) {
        if (names->entries.cells[i].key)
            free_entry(names->entries.cells[i].pointer);
    }
    index_free(&names->entries);
    pthread_cond_destroy(&names->work);
    pthread_cond_destroy(&names->progress);
    pthread_mutex_destroy(&names->lock);
    free(names->root);
    free(names);
}

static void wait_until(struct names *names, pthread_cond_t *condition, uint64_t deadline_ns)
{
    struct timespec deadline = {(time_t)(deadline_ns / NS_PER_S), (long)(deadline_ns % NS_PER_S)};

    if (deadline_ns == NEVER)
        pthread_cond_wait(condition, &names->lock);
    else
        pthread_cond_timedwait(condition, &names->lock, &deadline);
}

static void replace_best(struct entry *entry, const struct identity *labelled,
                         const struct cpu_settings *levels, size_t level_count)
{
    struct identity draft = {
        .key = labelled->key, .kind = labelled->kind, .levels = levels, .level_count = level_count};
    const struct identity *old = entry->best;

    memcpy(draft.labels, labelled->labels, sizeof(draft.labels));
    entry->best = identity_new(&draft);
    identity_release(old);
}

static void leave_place(struct reader *reader)
{
    struct entry *entry = entry_of(reader->names, reader->subject);

    if (reader->is_left_behind) {
        reader->names->stuck[reader->place]--;
        if (entry)
            entry->hung_places &= ~(1U << reader->place);
    }
    reader->is_left_behind = false;
    reader->entered_ns = 0;
}

/* Called without the lock. */
static bool enter_place(void *context, unsigned place)
{
    struct reader *reader = context;
    struct names *names = reader->names;

    pthread_mutex_lock(&names->lock);
    leave_place(reader);
    const struct entry *entry = entry_of(names, reader->subject);
    bool allowed = entry && names->reader == reader && !(entry->hung_places & 1U << place) &&
                   names->stuck[place] < MAX_STUCK_PER_PLACE;
    if (allowed) {
        reader->place = place;
        reader->entered_ns = clock_monotonic_ns();
    }
    pthread_mutex_unlock(&names->lock);
    return allowed;
}

/* Times are rounded up, so that the retries of many entries fall into one batch. */
static void reschedule(struct chore *chore, uint64_t delay_ns, bool unasked)
{
    uint64_t step_ns = delay_ns / 4;

    chore->delay_ns = delay_ns;
    chore->stale_ns = ((clock_monotonic_ns() + delay_ns) / step_ns + 1) * step_ns;
    chore->due_ns = unasked ? chore->stale_ns : NEVER;
}

/* A retry finds less once the container is gone. */
static void keep_names(struct entry *entry, const struct name_reading *reading)
{
    if (reading->facts > entry->facts) {
        entry->facts = reading->facts;
        replace_best(entry, reading->identity, entry->best->levels, entry->best->level_count);
    }
}

static void plan_next_naming(struct entry *entry, bool complete, bool is_newborn)
{
    uint64_t first_ns = is_newborn ? FIRST_RETRY_NS : NS_PER_S;
    uint64_t delay_ns = min_u64(max_u64(3 * entry->naming.delay_ns, first_ns), SLOWEST_RETRY_NS);

    if (complete)
        entry->naming = (struct chore){NEVER, NEVER, delay_ns};
    else
        reschedule(&entry->naming, delay_ns, delay_ns <= LAST_TIMED_RETRY_NS);
}

static void keep_settings(const struct names *names, struct entry *entry,
                          const struct settings_reading *reading, bool is_newborn)
{
    const struct identity *best = entry->best;
    uint64_t oldest_ns = max_u64(SETTINGS_AGE_NS, names->entries.count * SETTINGS_AGE_PER_ENTRY_NS);
    uint64_t first_ns = is_newborn ? 2 * FIRST_RETRY_NS : oldest_ns;
    uint64_t delay_ns = entry->settings.delay_ns ? 10 * entry->settings.delay_ns : first_ns;
    size_t size = reading->count * sizeof(*reading->levels);
    bool is_first = best->level_count != reading->count;

    /* A cgroup that is gone keeps its last settings. */
    if (size &&
        (is_first || (reading->complete && memcmp(best->levels, reading->levels, size) != 0)))
        replace_best(entry, best, reading->levels, reading->count);
    reschedule(&entry->settings, min_u64(delay_ns, oldest_ns), delay_ns < NS_PER_S);
}

/* Called with the lock, which it drops around each reading. */
static void read_entry(struct reader *reader, struct lookup *lookup, uint64_t batch_ns,
                       bool is_newborn)
{
    struct names *names = reader->names;
    struct entry *entry = entry_of(names, reader->subject);

    if (entry && entry->settings.due_ns <= batch_ns) {
        pthread_mutex_unlock(&names->lock);
        struct settings_reading reading =
            lookup_settings(lookup, reader->subject->labels[LABEL_CGROUP]);
        pthread_mutex_lock(&names->lock);
        leave_place(reader);
        if ((entry = entry_of(names, reader->subject)))
            keep_settings(names, entry, &reading, is_newborn);
        free(reading.levels);
    }
    if (entry && entry->naming.due_ns <= batch_ns && names->reader == reader) {
        pthread_mutex_unlock(&names->lock);
        struct name_reading reading = lookup_names(lookup, reader->subject);
        pthread_mutex_lock(&names->lock);
        leave_place(reader);
        if ((entry = entry_of(names, reader->subject)))
            keep_names(entry, &reading);
        /* One that was left behind passed over the remaining places, so it is no judge. */
        if (entry && names->reader == reader)
            plan_next_naming(entry, reading.complete, is_newborn);
        identity_release(reading.identity);
    }
    if (entry && names->reader == reader)
        settle(names, entry);
}

/* Returns when the next batch is due, which is at once if there was one. */
static uint64_t read_batch(struct reader *reader)
{
    struct names *names = reader->names;
    struct lookup lookup = {.layout = &names->layout,
                            .root = names->root,
                            .reads_homes = names->sources == NAMES_HOMES,
                            .enter = enter_place,
                            .context = reader};
    struct workload_list due = {0};
    uint64_t now_ns = clock_monotonic_ns(), next_ns = NEVER;
    bool is_newborn = names->unsettled <= NEWBORN_BATCH;

    for (size_t i = 0; i < names->entries.capacity; i++) {
        const struct entry *entry = names->entries.cells[i].pointer;

        if (!names->entries.cells[i].key)
            continue;
        uint64_t due_ns = min_u64(entry->naming.due_ns, entry->settings.due_ns);
        next_ns = min_u64(next_ns, due_ns);
        if (due_ns <= now_ns)
            *APPEND(due.identities, due.count, due.capacity) = identity_hold(entry->bare);
    }
    if (!due.count)
        return next_ns;
    for (size_t i = 0; i < due.count && names->reader == reader; i++) {
        reader->subject = due.identities[i];
        read_entry(reader, &lookup, now_ns, is_newborn && names->unsettled <= NEWBORN_BATCH);
    }
    reader->subject = NULL;
    pthread_mutex_unlock(&names->lock);
    workloads_free(&due);
    lookup_finish(&lookup);
    pthread_mutex_lock(&names->lock);
    return 0;
}

static void *run_reader(void *argument)
{
    struct reader *reader = argument;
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
    struct reader *reader = names->reader;

    if (!reader || !reader->entered_ns || now_ns < reader->entered_ns + STUCK_AFTER_NS)
        return;
    /* On the hosts that this runs on, a slow reader is more often starved than hung. */
    if (thread_is_runnable(reader->own_stat)) {
        reader->entered_ns = now_ns;
        return;
    }
    struct entry *entry = entry_of(names, reader->subject);
    if (entry)
        entry->hung_places |= 1U << reader->place;
    names->stuck[reader->place]++;
    reader->is_left_behind = true;
    start_reader(names);
}

struct names *names_open(const struct cgroup_layout *layout, const char *root,
                         enum name_sources sources)
{
    struct names *names = allocate(1, sizeof(*names));
    pthread_condattr_t monotonic;

    names->layout = *layout;
    names->root = copy_string(root ? root : "/");
    names->sources = sources;
    names->users = 1;
    pthread_mutex_init(&names->lock, NULL);
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&names->work, &monotonic);
    pthread_cond_init(&names->progress, &monotonic);
    pthread_condattr_destroy(&monotonic);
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
    struct entry *entry = cell->pointer;

    if (entry->last_asked + MAX_ENTRIES / 2 > names->asks)
        return true;
    settle(names, entry);
    free_entry(entry);
    return false;
}

static struct entry *add_entry(struct names *names, const struct identity *bare)
{
    struct entry *entry = allocate(1, sizeof(*entry));

    if (names->entries.count == MAX_ENTRIES)
        index_filter(&names->entries, keep_if_recent, names);
    entry->bare = identity_hold(bare);
    entry->best = identity_hold(bare);
    entry->settings.due_ns = entry->naming.due_ns = NEVER;
    if (names->sources == NAMES_PATHS || !lookup_is_needed(bare->labels[LABEL_CGROUP]))
        entry->naming.stale_ns = NEVER;
    index_put(&names->entries, bare->key)->pointer = entry;
    names->unsettled++;
    return entry;
}

static bool make_due_if_stale(struct chore *chore, uint64_t now_ns)
{
    if (chore->due_ns != NEVER || chore->stale_ns > now_ns)
        return false;
    chore->due_ns = now_ns;
    return true;
}

const struct identity *names_describe(struct names *names, const struct identity *bare)
{
    const char *path = bare->labels[LABEL_CGROUP];

    if (!path)
        return identity_hold(bare);
    pthread_mutex_lock(&names->lock);
    uint64_t now_ns = clock_monotonic_ns();
    struct entry *entry = find_entry(names, bare->key);
    /* Cgroup v1 can rename a directory. */
    if (entry && entry->bare != bare &&
        (entry->bare->kind != bare->kind || strcmp(entry->bare->labels[LABEL_CGROUP], path) != 0)) {
        remove_entry(names, entry);
        entry = NULL;
    }
    if (!entry)
        entry = add_entry(names, bare);
    entry->last_asked = ++names->asks;

    bool has_work = make_due_if_stale(&entry->naming, now_ns);
    has_work |= make_due_if_stale(&entry->settings, now_ns);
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

void names_forget(struct names *names, uint64_t key)
{
    pthread_mutex_lock(&names->lock);
    struct entry *entry = find_entry(names, key);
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
