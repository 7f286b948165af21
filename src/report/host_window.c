#include "report/host_window.h"

#include "base/index.h"
#include "output/format.h"
#include "output/message.h"

#include <stdlib.h>
#include <string.h>

/* Intervals are chosen by their middles, so their ends may miss a window's by this much. */
#define EDGE_SLACK_MS MS_PER_S
#define MOST_EXISTING 1024

void incident_list_free(struct incident_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        incident_free(list->items[i]);
    free(list->items);
    *list = (struct incident_list){0};
}

void identity_list_free(struct identity_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        identity_release(list->items[i]);
    free(list->items);
    *list = (struct identity_list){0};
}

void host_window_free(struct host_window *host)
{
    interval_free(host->interval);
    free(host->gaps.items);
    incident_list_free(&host->incidents);
    identity_list_free(&host->existing);
    setting_changes_free(&host->changes);
}

void host_cursor_close(struct host_cursor *cursor)
{
    reader_close(cursor->reader);
    INDEX_FOR_EACH (cell, &cursor->finished)
        incident_free(cell->pointer);
    index_free(&cursor->finished);
}

/* Can fail: the recorder may have deleted the file since it was listed. */
static struct file_reader *open_file(struct host_cursor *cursor, struct listed_file *file)
{
    struct error error;

    if (cursor->open_file == file)
        return cursor->reader;
    reader_close(cursor->reader);
    cursor->open_file = file;
    cursor->reader = reader_open(file->path, cursor->thorough, &error);
    if (!cursor->reader && !file->warned)
        print_message("%s: %s", file->path, error.text);
    file->warned |= !cursor->reader;
    return cursor->reader;
}

static void note_damage(struct recording_faults *faults, struct listed_file *file,
                        const struct file_reader *reader)
{
    const struct reader_facts *facts = reader_facts(reader);

    if (!facts->damaged_places && !reader_has_shrunk(reader))
        return;
    faults->damaged_files++;
    faults->damaged_bytes += facts->damaged_bytes;
    if (file->warned)
        return;
    file->warned = true;
    if (reader_has_shrunk(reader))
        print_message("%s: it shrank while it was read, so a part is missing; run the report again",
                      file->path);
    else if (facts->torn && facts->damaged_places == 1)
        print_message("%s: the last record is torn; skipped %zu damaged byte%s and read the rest",
                      file->path, facts->damaged_bytes, plural(facts->damaged_bytes));
    else
        print_message("%s: corrupt in %zu place%s; skipped %zu damaged byte%s and read the rest",
                      file->path, facts->damaged_places, plural(facts->damaged_places),
                      facts->damaged_bytes, plural(facts->damaged_bytes));
}

static void read_notes(struct recording_faults *faults, struct file_reader *reader,
                       struct window window)
{
    const struct reader_facts *facts = reader_facts(reader);
    struct recorder_note note;

    if (!facts->finished && facts->middles.until_ms >= window.since_ms - EDGE_SLACK_MS &&
        facts->middles.until_ms <= window.until_ms)
        faults->unfinished_files++;
    for (size_t at = 0; reader_next_note(reader, &at, window.until_ms, &note);) {
        if (note.kind == NOTE_CLOCK_STEP && note.time_ms >= window.since_ms) {
            faults->clock_steps++;
            faults->last_step = note;
        } else if (note.kind == NOTE_WRITES_FAILED &&
                   note.time_ms + note.amount * MS_PER_S > window.since_ms) {
            faults->unwritten_intervals += (uint64_t)note.amount;
        }
    }
}

/* An incident is recorded when it opens, in each file that it lasts into, and when it ends. */
struct incident_search {
    struct host_window *host;
    const struct selector *selector;
    struct index positions; /* an incident's id to its position + 1 */
    const struct index *finished;
    size_t ongoing_count;
};

static void replace_incident(struct incident **slot, struct incident *later, struct window window)
{
    /* A capture from within the window says more about it. */
    if (ms_of(later->worst_wall_ns) >= window.until_ms && *(*slot)->capture)
        memcpy(later->capture, (*slot)->capture, CAPTURE_NAME_SIZE);
    incident_free(*slot);
    *slot = later;
}

static void read_incidents(struct incident_search *search, struct file_reader *reader,
                           bool only_known)
{
    struct host_window *host = search->host;
    struct incident *incident;

    for (size_t at = 0; (incident = reader_next_incident(reader, &at, host->window.until_ms));) {
        memcpy(incident->host, host->name, strnlen(host->name, sizeof(incident->host) - 1));

        const struct index_cell *known = index_find(&search->positions, incident_id(incident));
        if (known) {
            struct incident **slot = &host->incidents.items[known->number - 1];

            if (!only_known || !index_find(search->finished, incident_id(incident)))
                search->ongoing_count += incident->ongoing - (*slot)->ongoing;
            replace_incident(slot, incident, host->window);
        } else if (!only_known && selector_matches(search->selector, incident->victim) &&
                   reader_facts(reader)->middles.until_ms > host->window.since_ms) {
            LIST_ADD(&host->incidents, incident);
            index_put(&search->positions, incident_id(incident))->number = host->incidents.count;
            search->ongoing_count += incident->ongoing;
        } else {
            incident_free(incident);
        }
    }
}

int incident_order(const void *left, const void *right)
{
    const struct incident *a = *(struct incident *const *)left,
                          *b = *(struct incident *const *)right;

    if (a->start_wall_ns != b->start_wall_ns)
        return a->start_wall_ns < b->start_wall_ns ? -1 : 1;

    int order = strcmp(a->host, b->host);
    return order ? order : strcmp(a->victim->labels[LABEL_NAME], b->victim->labels[LABEL_NAME]);
}

/* Looks in later files for the end of open incidents, then drops those before the window. */
static void finish_incidents(struct host_cursor *cursor, struct incident_search *search,
                             struct listed_file *last)
{
    struct incident_list *list = &search->host->incidents;
    const struct listed_file *end = cursor->host->files + cursor->host->file_count;
    size_t kept = 0;

    for (size_t i = 0; i < list->count; i++)
        search->ongoing_count -=
            list->items[i]->ongoing && index_find(&cursor->finished, incident_id(list->items[i]));
    for (struct listed_file *file = last + 1; search->ongoing_count && file < end; file++)
        if (file->info.origin.boot == last->info.origin.boot && open_file(cursor, file))
            read_incidents(search, cursor->reader, true);
    for (size_t i = 0; i < list->count; i++) {
        struct index_cell *finished = index_put(&cursor->finished, incident_id(list->items[i]));

        if (finished->pointer)
            replace_incident(&list->items[i], incident_copy(finished->pointer),
                             search->host->window);
        else
            finished->pointer = incident_copy(list->items[i]);
        if (list->items[i]->ongoing ||
            ms_of(list->items[i]->end_wall_ns) > search->host->window.since_ms)
            list->items[kept++] = list->items[i];
        else
            incident_free(list->items[i]);
    }
    list->count = kept;
    if (kept)
        qsort(list->items, kept, sizeof(*list->items), incident_order);
    index_free(&search->positions);
}

static void read_existing(struct identity_list *existing, struct file_reader *reader,
                          const struct selector *selector, int64_t until_ms)
{
    for (uint32_t number = FIRST_NAMED_NUMBER;
         number < reader_party_count(reader) && existing->count < MOST_EXISTING; number++) {
        const struct identity *identity = reader_identity(reader, number, until_ms);
        bool listed = identity->kind > KIND_HOST || identity->key == KEY_SMALL_NEIGHBORS ||
                      !selector_matches(selector, identity);

        for (size_t i = 0; !listed && i < existing->count; i++)
            listed = existing->items[i]->key == identity->key;
        if (!listed)
            LIST_ADD(existing, identity_hold(identity));
    }
}

/* Two recorders with the same boot id and clock offset measured the same seconds. */
static bool saw_the_same(const struct origin *a, const struct origin *b)
{
    return a->run != b->run && a->boot == b->boot &&
           llabs(a->clock_offset_ms - b->clock_offset_ms) < SHORTEST_GAP_MS;
}

static void find_gaps(struct host_window *host, const struct time_ranges *recorded)
{
    int64_t from_ms = host->window.since_ms;
    uint64_t covered_ms = 0;

    for (size_t i = 0; i < recorded->count; i++) {
        struct window range = recorded->items[i];

        if (range.since_ms - from_ms >= (i ? SHORTEST_GAP_MS : EDGE_SLACK_MS))
            LIST_ADD(&host->gaps, ((struct window){from_ms, range.since_ms}));
        covered_ms += (uint64_t)(range.until_ms - range.since_ms);
        from_ms = range.until_ms;
    }
    if (!recorded->count || host->window.until_ms - from_ms >= EDGE_SLACK_MS)
        LIST_ADD(&host->gaps, ((struct window){from_ms, host->window.until_ms}));

    uint64_t counted_ms = host->interval ? host->interval->duration_ns / NS_PER_MS : 0;
    if (counted_ms > covered_ms + covered_ms / 1000 + EDGE_SLACK_MS)
        host->faults.repeated_ms = counted_ms - covered_ms;
}

/* A culprit's settings matter as much as its victim's. */
static void finish_changes(struct host_window *host)
{
    struct setting_changes *changes = &host->changes;

    setting_changes_finish(changes, host->name);
    if (host->interval)
        restore_tightest_limits(host->interval, changes);
    for (size_t i = 0; i < changes->count; i++) {
        for (size_t j = 0; !changes->items[i].matters && j < host->incidents.count; j++) {
            const struct incident *incident = host->incidents.items[j];

            changes->items[i].matters =
                incident->culprit_count &&
                cgroup_contains(changes->items[i].cgroup,
                                incident->culprits->identity->labels[LABEL_CGROUP]);
        }
    }
}

struct host_window host_window_read(struct host_cursor *cursor, struct window window,
                                    enum window_detail detail)
{
    struct listed_file *first = cursor->host->files, *end = first + cursor->host->file_count;
    struct host_window host = {.name = cursor->host->name, .window = window};
    struct incident_search search = {
        .host = &host, .selector = cursor->selector, .finished = &cursor->finished};
    struct listed_file *furthest = NULL;
    int64_t counted_until_ms = 0;

    for (struct listed_file *file = first; file < end; file++) {
        struct file_reader *reader =
            windows_overlap(file->info.times, window) ? open_file(cursor, file) : NULL;
        struct window part = window;

        if (!reader)
            continue;
        if (furthest && saw_the_same(&furthest->info.origin, &file->info.origin))
            part.since_ms = (int64_t)max_u64(part.since_ms, counted_until_ms);
        if (part.since_ms < part.until_ms)
            record_sum_add(cursor->sum, reader, part);
        read_notes(&host.faults, reader, window);
        if (detail >= WITH_INCIDENTS)
            read_incidents(&search, reader, false);
        if (detail >= WITH_CHANGES)
            setting_changes_read(&host.changes, reader, window, cursor->selector);
        if (!selector_is_empty(cursor->selector))
            read_existing(&host.existing, reader, cursor->selector, window.until_ms);
        note_damage(&host.faults, file, reader);
        if (reader_facts(reader)->middles.until_ms > counted_until_ms) {
            counted_until_ms = reader_facts(reader)->middles.until_ms;
            furthest = file;
        }
    }
    if (furthest)
        finish_incidents(cursor, &search, furthest);

    struct window_total total = record_sum_take(cursor->sum, host.name);
    host.interval = total.interval;
    host.exact = total.exact;
    finish_changes(&host);
    find_gaps(&host, &total.recorded);
    free(total.recorded.items);
    return host;
}
