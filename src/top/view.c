#include "top/view.h"

#include "top/keys.h"

#include <stdlib.h>
#include <string.h>

#define MARK_BITS 4
#define MARKS " _123456789?"
#define MARK_UNKNOWN 11

static uint64_t mark_of(const struct interval *interval, const struct row *row,
                        const struct thresholds *thresholds)
{
    struct verdict verdict = verdict_of(interval, row, thresholds);

    if (!verdict.victim)
        return verdict.kind == VERDICT_UNKNOWN ? MARK_UNKNOWN : 1;

    uint64_t tenths = (scale_u64(row_harm_ns(row), 20, row_demand_ns(row)) + 1) / 2;
    return 1 + max_u64(1, min_u64(tenths, 9));
}

static bool shift_sparkline(void *context, struct index_cell *cell)
{
    (void)context;
    cell->number <<= MARK_BITS;
    return cell->number;
}

static void extend_sparklines(struct top_view *view, const struct interval *measured)
{
    for (enum grouping by = 0; by < GROUPING_COUNT; by++) {
        struct interval *grouped = by == BY_CONTAINER ? NULL : interval_group(measured, by);
        const struct interval *interval = grouped ? grouped : measured;

        index_filter(&view->sparklines[by], shift_sparkline, NULL);
        for (size_t i = 0; i < interval->row_count; i++) {
            const struct row *row = &interval->rows[i];

            index_put(&view->sparklines[by], interval->parties[row->party].identity->key)->number |=
                mark_of(interval, row, &view->query->thresholds);
        }
        interval_free(grouped);
    }
}

char sparkline_mark(const struct top_view *view, const struct identity *identity,
                    unsigned steps_ago)
{
    const struct index_cell *cell = index_find(&view->sparklines[view->query->by], identity->key);
    uint64_t mark = cell ? cell->number >> steps_ago * MARK_BITS & ((1 << MARK_BITS) - 1) : 0;

    return MARKS[min_u64(mark, MARK_UNKNOWN)];
}

static uint64_t rank_of(const struct top_view *view, const struct top_entry *entry)
{
    const struct row *row = entry->finding ? entry->finding->row : NULL;

    if (view->order == ORDER_NAME)
        return 0;
    if (view->order == ORDER_CPUS)
        return view->findings->interval->parties[entry->party].run_ns;
    if (!row)
        return entry->ns;
    if (view->order == ORDER_LONGEST)
        return row_longest_ns(row);

    /* Victims come before all others: a large share of almost nothing is no harm. */
    uint64_t victim = (uint64_t)entry->finding->verdict.victim << 63;
    return victim | (view->order == ORDER_SHARE ? scale_u64(entry->ns, NS_PER_S, row_demand_ns(row))
                                                : entry->ns);
}

static int by_rank(const void *left, const void *right)
{
    const struct top_entry *a = left, *b = right;

    if (a->rank != b->rank)
        return a->rank > b->rank ? -1 : 1;

    int order = strcmp(a->identity->labels[LABEL_NAME], b->identity->labels[LABEL_NAME]);
    return order ? order
                 : (a->identity->key > b->identity->key) - (a->identity->key < b->identity->key);
}

static bool passes_filter(const struct top_view *view, const struct finding *finding)
{
    return name_matches(view->filter, finding->identity);
}

static void list_victims(struct top_view *view)
{
    for (size_t i = 0; i < view->findings->chosen_count; i++) {
        struct finding *finding = &view->findings->chosen[i];

        if (passes_filter(view, finding))
            view->entries[view->entry_count++] =
                (struct top_entry){.party = finding->row->party,
                                   .identity = finding->identity,
                                   .finding = finding,
                                   .ns = row_harm_ns(finding->row)};
    }
}

static void list_culprits(struct top_view *view)
{
    const struct interval *interval = view->findings->interval;
    size_t *last_victim = allocate(interval->party_count, sizeof(*last_victim));

    for (size_t i = 0; i < view->findings->chosen_count; i++) {
        const struct finding *finding = &view->findings->chosen[i];
        size_t count = passes_filter(view, finding) ? finding->row->culprit_count : 0;

        for (size_t j = 0; j < count; j++) {
            const struct culprit *culprit = &finding->row->culprits[j];

            if (!culprit_harm_ns(culprit))
                break;
            view->entries[culprit->party].ns += culprit_harm_ns(culprit);
            view->entries[culprit->party].delayed_count += last_victim[culprit->party] != i + 1;
            last_victim[culprit->party] = i + 1;
        }
    }
    for (uint32_t party = 0; party < interval->party_count; party++) {
        struct top_entry entry = view->entries[party];

        entry.party = party;
        entry.identity = interval->parties[party].identity;
        if (entry.ns)
            view->entries[view->entry_count++] = entry;
    }
    free(last_victim);
}

const struct top_entry *view_current(const struct top_view *view)
{
    for (size_t i = 0; i < view->entry_count; i++)
        if (!view->followed || view->entries[i].identity->key == view->followed->key)
            return &view->entries[i];
    return NULL;
}

static void rebuild(struct top_view *view)
{
    findings_free(view->findings);
    free(view->entries);
    view->findings = NULL;
    view->entries = NULL;
    view->entry_count = 0;
    if (!view->interval)
        return;
    view->findings = findings_new(view->interval, view->query);
    view->entries = allocate(view->findings->interval->party_count + 1, sizeof(*view->entries));
    if (view->culprits)
        list_culprits(view);
    else
        list_victims(view);
    for (size_t i = 0; i < view->entry_count; i++)
        view->entries[i].rank = rank_of(view, &view->entries[i]);
    qsort(view->entries, view->entry_count, sizeof(*view->entries), by_rank);

    const struct top_entry *current = view_current(view);
    view->cursor = current ? (size_t)(current - view->entries)
                           : min_u64(view->cursor, max_u64(view->entry_count, 1) - 1);
}

void view_update(struct top_view *view, struct interval *interval)
{
    if (view->paused && view->interval) {
        interval_free(interval);
        return;
    }

    struct interval *old = view->interval;
    extend_sparklines(view, interval);
    view->interval = interval;
    rebuild(view);
    interval_free(old);
}

static void follow(struct top_view *view, const struct identity *identity)
{
    const struct identity *old = view->followed;

    view->followed = identity ? identity_hold(identity) : NULL;
    identity_release(old);
}

void view_free(struct top_view *view)
{
    follow(view, NULL);
    findings_free(view->findings);
    interval_free(view->interval);
    free(view->entries);
    for (int by = 0; by < GROUPING_COUNT; by++)
        index_free(&view->sparklines[by]);
}

static void start_over(struct top_view *view)
{
    follow(view, NULL);
    view->pane = PANE_LIST;
    rebuild(view);
}

static void type_filter(struct top_view *view, int key)
{
    size_t length = strlen(view->filter);

    if (key == PRESS_ENTER || key == PRESS_ESCAPE)
        view->typing = false;
    if (key == PRESS_ESCAPE)
        view->filter[0] = '\0';
    else if (key == PRESS_BACKSPACE && length)
        view->filter[length - 1] = '\0';
    else if (key >= ' ' && key <= '~' && length + 1 < sizeof(view->filter))
        memcpy(view->filter + length, (char[]){(char)key, '\0'}, 2);
    start_over(view);
}

/* The line position after a movement key. The caller applies the upper bound. */
static size_t moved(const struct top_view *view, size_t position, int key)
{
    switch (key) {
    case PRESS_UP:
    case 'k':
        return position - (position > 0);
    case PRESS_DOWN:
    case 'j':
        return position + 1;
    case PRESS_PAGE_UP:
        return position - min_u64(position, view->page_lines);
    case PRESS_PAGE_DOWN:
        return position + view->page_lines;
    case PRESS_HOME:
    case 'g':
        return 0;
    case PRESS_END:
    case 'G':
        return UINT32_MAX;
    default:
        return position;
    }
}

static void move(struct top_view *view, int key)
{
    size_t cursor = moved(view, view->cursor, key);

    if (view->pane != PANE_LIST) {
        view->scroll = moved(view, view->scroll, key);
    } else if (view->entry_count && cursor != view->cursor) {
        view->cursor = min_u64(cursor, view->entry_count - 1);
        follow(view, view->cursor ? view->entries[view->cursor].identity : NULL);
    }
}

static void go_back(struct top_view *view)
{
    view->scroll = 0;
    if (view->pane == PANE_HELP) {
        view->pane = view->pane_before_help;
    } else if (view->pane == PANE_DETAIL) {
        view->pane = PANE_LIST;
    } else {
        view->filter[0] = '\0';
        start_over(view);
    }
}

static void open_or_close(struct top_view *view)
{
    if (view->pane != PANE_LIST) {
        go_back(view);
    } else if (view->entry_count) {
        follow(view, view->entries[view->cursor].identity);
        view->pane = PANE_DETAIL;
    }
}

static void toggle_help(struct top_view *view)
{
    if (view->pane == PANE_HELP) {
        go_back(view);
        return;
    }
    view->pane_before_help = view->pane;
    view->pane = PANE_HELP;
    view->scroll = 0;
}

/* Culprits have no share and no longest wait. */
static void next_order(struct top_view *view)
{
    view->order =
        view->culprits && view->order == ORDER_LOST ? ORDER_CPUS : (view->order + 1) % ORDER_COUNT;
}

bool view_press(struct top_view *view, int key)
{
    if (view->typing) {
        type_filter(view, key);
        return true;
    }
    switch (key) {
    case 'q':
        return false;
    case PRESS_ENTER:
    case PRESS_RIGHT:
        open_or_close(view);
        break;
    case PRESS_ESCAPE:
    case PRESS_LEFT:
    case PRESS_BACKSPACE:
        go_back(view);
        break;
    case '?':
    case 'h':
        toggle_help(view);
        break;
    case 'p':
    case ' ':
        view->paused = !view->paused;
        break;
    case '/':
        view->typing = true;
        start_over(view);
        break;
    case 's':
        next_order(view);
        start_over(view);
        break;
    case 'b':
        view->query->by = (view->query->by + 1) % GROUPING_COUNT;
        start_over(view);
        break;
    case 'c':
    case '\t':
        view->culprits = !view->culprits;
        view->order = ORDER_LOST;
        start_over(view);
        break;
    default:
        move(view, key);
    }
    return true;
}
