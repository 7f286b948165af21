#include "report/history.h"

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

void host_window_free(struct host_window *account)
{
    interval_free(account->interval);
    free(account->gaps.items);
    incident_list_free(&account->incidents);
    identity_list_free(&account->existing);
}

void history_close(struct history *history)
{
    reader_close(history->reader);
    history->reader = NULL;
    history->open_file = NULL;
}

/* The recorder may have deleted it since it was listed. */
static struct reader *open_file(struct history *history, struct listed_file *file)
{
    struct error error;

    if (history->open_file == file)
        return history->reader;
    history_close(history);
    history->open_file = file;
    history->reader = reader_open(file->path, history->thorough, &error);
    if (!history->reader && !file->complained)
        print_message("%s: %s", file->path, error.text);
    file->complained |= !history->reader;
    return history->reader;
}

static void note_damage(struct mishaps *mishaps, struct listed_file *file,
                        const struct reader_facts *facts)
{
    if (!facts->damaged_places)
        return;
    mishaps->damaged_files++;
    mishaps->damaged_bytes += facts->damaged_bytes;
    if (file->complained)
        return;
    file->complained = true;
    if (facts->torn && facts->damaged_places == 1)
        print_message("%s: the last record is torn; skipped %zu damaged byte%s and read the rest",
                      file->path, facts->damaged_bytes, plural(facts->damaged_bytes));
    else
        print_message("%s: corrupt in %zu place%s; skipped %zu damaged byte%s and read the rest",
                      file->path, facts->damaged_places, plural(facts->damaged_places),
                      facts->damaged_bytes, plural(facts->damaged_bytes));
}

static void read_notes(struct mishaps *mishaps, struct reader *reader, struct window window)
{
    const struct reader_facts *facts = reader_facts(reader);
    struct note note;

    if (!facts->finished && facts->middles.until_ms >= window.since_ms - EDGE_SLACK_MS &&
        facts->middles.until_ms <= window.until_ms)
        mishaps->unfinished_files++;
    for (size_t at = 0; reader_next_note(reader, &at, window.until_ms, &note);) {
        if (note.kind == NOTE_CLOCK_STEP && note.time_ms >= window.since_ms) {
            mishaps->clock_steps++;
            mishaps->last_step = note;
        } else if (note.kind == NOTE_WRITES_FAILED &&
                   note.time_ms + note.amount * MS_PER_S > window.since_ms) {
            mishaps->unwritten_intervals += (uint64_t)note.amount;
        }
    }
}

/* An incident is recorded when it opens, in each file that it lasts into, and when it ends. */
struct incident_search {
    struct host_window *account;
    const struct selector *selector;
    struct index positions; /* an incident's id to its position + 1 */
    size_t ongoing_count;
};

static void read_incidents(struct incident_search *search, struct reader *reader, bool only_known)
{
    struct host_window *account = search->account;
    struct incident *incident;

    for (size_t at = 0; (incident = reader_next_incident(reader, &at, account->window.until_ms));) {
        memcpy(incident->host, account->host, strnlen(account->host, sizeof(incident->host) - 1));

        const struct index_cell *known = index_find(&search->positions, incident_id(incident));
        if (known) {
            struct incident **slot = &account->incidents.items[known->number - 1];

            search->ongoing_count += incident->ongoing - (*slot)->ongoing;
            incident_free(*slot);
            *slot = incident;
        } else if (!only_known && selector_matches(search->selector, incident->victim) &&
                   reader_facts(reader)->middles.until_ms > account->window.since_ms) {
            LIST_ADD(&account->incidents, incident);
            index_put(&search->positions, incident_id(incident))->number = account->incidents.count;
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

/* Follows those still open into the files after `last`, then drops those that ended too early. */
static void finish_incidents(struct history *history, struct incident_search *search,
                             struct listed_file *last)
{
    struct incident_list *list = &search->account->incidents;
    const struct listed_file *end = history->host->files + history->host->file_count;
    size_t kept = 0;

    for (struct listed_file *file = last + 1; search->ongoing_count && file < end; file++)
        if (file->card.origin.run == last->card.origin.run && open_file(history, file))
            read_incidents(search, history->reader, true);
    for (size_t i = 0; i < list->count; i++) {
        if (list->items[i]->ongoing ||
            ms_of(list->items[i]->end_wall_ns) > search->account->window.since_ms)
            list->items[kept++] = list->items[i];
        else
            incident_free(list->items[i]);
    }
    list->count = kept;
    if (kept)
        qsort(list->items, kept, sizeof(*list->items), incident_order);
    index_free(&search->positions);
}

static void read_existing(struct identity_list *existing, struct reader *reader,
                          const struct selector *selector, int64_t until_ms)
{
    for (uint32_t number = FIRST_NAMED_NUMBER;
         number < reader_party_count(reader) && existing->count < MOST_EXISTING; number++) {
        const struct identity *identity = reader_identity(reader, number, until_ms);
        bool listed = identity->kind != KIND_WORKLOAD || identity->key == KEY_SMALL_NEIGHBORS ||
                      !selector_matches(selector, identity);

        for (size_t i = 0; !listed && i < existing->count; i++)
            listed = existing->items[i]->key == identity->key;
        if (!listed)
            LIST_ADD(existing, identity_hold(identity));
    }
}

/* Two recorders on one boot and one clock saw the same seconds. After a step, they are others. */
static bool saw_the_same(const struct origin *a, const struct origin *b)
{
    return a->run != b->run && a->boot == b->boot &&
           llabs(a->clock_offset_ms - b->clock_offset_ms) < SHORTEST_GAP_MS;
}

static void find_gaps(struct host_window *account, const struct stretches *recorded)
{
    int64_t from_ms = account->window.since_ms;
    uint64_t covered_ms = 0;

    for (size_t i = 0; i < recorded->count; i++) {
        struct window stretch = recorded->items[i];

        if (stretch.since_ms - from_ms >= (i ? SHORTEST_GAP_MS : EDGE_SLACK_MS))
            LIST_ADD(&account->gaps, ((struct window){from_ms, stretch.since_ms}));
        covered_ms += (uint64_t)(stretch.until_ms - stretch.since_ms);
        from_ms = stretch.until_ms;
    }
    if (!recorded->count || account->window.until_ms - from_ms >= EDGE_SLACK_MS)
        LIST_ADD(&account->gaps, ((struct window){from_ms, account->window.until_ms}));

    uint64_t counted_ms = account->interval ? account->interval->duration_ns / NS_PER_MS : 0;
    if (counted_ms > covered_ms + covered_ms / 1000 + EDGE_SLACK_MS)
        account->mishaps.repeated_ms = counted_ms - covered_ms;
}

struct host_window history_window(struct history *history, struct window window, bool with_incidents)
{
    struct host *host = history->host;
    struct host_window account = {.host = host->name, .window = window};
    struct incident_search search = {.account = &account, .selector = history->selector};
    struct listed_file *furthest = NULL;
    int64_t counted_until_ms = 0;

    for (struct listed_file *file = host->files; file < host->files + host->file_count; file++) {
        struct reader *reader =
            windows_overlap(file->card.times, window) ? open_file(history, file) : NULL;
        struct window part = window;

        if (!reader)
            continue;
        if (furthest && saw_the_same(&furthest->card.origin, &file->card.origin))
            part.since_ms = (int64_t)max_u64(part.since_ms, counted_until_ms);
        if (part.since_ms < part.until_ms)
            tally_add(history->tally, reader, part);
        read_notes(&account.mishaps, reader, window);
        if (with_incidents)
            read_incidents(&search, reader, false);
        if (!selector_is_empty(history->selector))
            read_existing(&account.existing, reader, history->selector, window.until_ms);
        note_damage(&account.mishaps, file, reader_facts(reader));
        if (reader_facts(reader)->middles.until_ms > counted_until_ms) {
            counted_until_ms = reader_facts(reader)->middles.until_ms;
            furthest = file;
        }
    }
    if (furthest)
        finish_incidents(history, &search, furthest);

    struct tally_sum sum = tally_take(history->tally, host->name);
    account.interval = sum.interval;
    account.exact = sum.exact;
    find_gaps(&account, &sum.recorded);
    free(sum.recorded.items);
    return account;
}
