#include "base/memory.h"
#include "base/units.h"
#include "offcpu/durations.h"
#include "offcpu/outputs.h"
#include "output/escape.h"
#include "output/format.h"
#include "output/table.h"

#include <stdlib.h>
#include <string.h>

#define BAR_COLUMNS 32
#define FRAME_INDENT 4

static const enum style state_styles[STATES] = {STYLE_CYAN, STYLE_MAGENTA, STYLE_YELLOW, STYLE_RED,
                                                STYLE_GREEN};

static bool shows(const struct profile *profile, unsigned state)
{
    return profile->options.states & STATE_BIT(state);
}

static void print_states(const struct page *page, const struct profile *profile)
{
    static const struct column columns[] = {
        {NULL, COLUMN_WORD, 0}, {NULL, COLUMN_FIGURE, 0}, {NULL, COLUMN_FIGURE, 0}};
    struct table *table = table_new(columns, COUNT_OF(columns));

    for (unsigned state = 0; state < STATES; state++) {
        if (!shows(profile, state))
            continue;
        table_text(table, state_title(state));
        table_style(table, state_styles[state]);
        table_text(table, format_duration(profile->state_ns[state]).text);
        table_text(table, format_share(profile->state_ns[state], profile->total_ns).text);
    }
    table_print(table, page, 2);
}

static int most_own_time_first(const void *left, const void *right)
{
    const struct profile_function *const *a = left, *const *b = right;
    uint64_t a_ns = sum_of_states((*a)->own_ns), b_ns = sum_of_states((*b)->own_ns);

    return a_ns != b_ns ? (a_ns < b_ns) - (a_ns > b_ns) : strcmp((*a)->name, (*b)->name);
}

static void add_function(struct table *table, const struct profile *profile,
                         const struct profile_function *function)
{
    static const unsigned order[] = {STATE_ONCPU, STATE_INTERRUPTIBLE, STATE_UNINTERRUPTIBLE,
                                     STATE_RUNQUEUE, STATE_PREEMPTED};
    uint64_t own_ns = sum_of_states(function->own_ns);

    table_text(table, function->name);
    table_text(table, format_duration(own_ns).text);
    for (size_t i = 0; i < COUNT_OF(order); i++)
        table_text(table, profile->state_ns[order[i]]
                              ? format_share(function->own_ns[order[i]], own_ns).text
                              : "");
}

static void print_functions(const struct page *page, const struct profile *profile, unsigned top)
{
    static const struct column columns[] = {
        {"FUNCTION", COLUMN_NAME, 0},    {"TIME", COLUMN_FIGURE, 0},
        {"ON CPU", COLUMN_FIGURE, 0},    {"BLOCKED", COLUMN_FIGURE, 0},
        {"UNINTR", COLUMN_FIGURE, 0},    {"RUNQUEUE", COLUMN_FIGURE, 0},
        {"PREEMPTED", COLUMN_FIGURE, 0},
    };
    const struct profile_function **ranked = allocate(profile->function_count + 1, sizeof(*ranked));
    size_t count = 0;

    for (size_t i = 0; i < profile->function_count; i++) {
        if (sum_of_states(profile->functions[i].own_ns))
            ranked[count++] = &profile->functions[i];
    }
    qsort(ranked, count, sizeof(*ranked), most_own_time_first);
    if (count) {
        struct table *table = table_new(columns, COUNT_OF(columns));

        for (size_t i = 0; i < min_u64(count, 2 * (uint64_t)top); i++)
            add_function(table, profile, ranked[i]);
        putc('\n', page->out);
        table_print(table, page, 2);
    }
    free(ranked);
}

/* Outermost first, and as many to a line as fit. Kernel frames start a new line. */
static void print_frames(const struct page *page, const struct profile *profile,
                         const struct profile_thread *thread)
{
    size_t column = 0, room = max_u64(page->width, 20) - FRAME_INDENT - 2;
    bool was_kernel = false;

    for (size_t i = 0; i < thread->depth; i++) {
        const struct profile_function *function = &profile->functions[thread->frames[i]];
        bool is_kernel = function->kind == FUNCTION_KERNEL;
        char *name = terminal_text(function->name);

        if (column && (is_kernel != was_kernel || column + 1 + strlen(name) > room)) {
            putc('\n', page->out);
            column = 0;
        }
        fprintf(page->out, "%*s", column ? 1 : FRAME_INDENT, "");
        column += column != 0;
        page_style(page, is_kernel                                ? STYLE_DIM
                         : function->kind == FUNCTION_APPLICATION ? STYLE_BOLD
                                                                  : STYLE_PLAIN);
        column += write_shortened(page->out, name, room);
        page_style(page, STYLE_PLAIN);
        if (i + 1 < thread->depth)
            column += (size_t)fprintf(page->out, " >");
        was_kernel = is_kernel;
        free(name);
    }
    if (column)
        putc('\n', page->out);
}

static void print_histogram(const struct page *page, const struct durations *durations)
{
    static const struct column columns[] = {{NULL, COLUMN_FIGURE, 0},
                                            {NULL, COLUMN_WORD, 0},
                                            {NULL, COLUMN_FIGURE, 0},
                                            {NULL, COLUMN_FIGURE, 0},
                                            {NULL, COLUMN_NAME, 0}};
    struct table *table = table_new(columns, COUNT_OF(columns));
    char bar[BAR_COLUMNS];
    uint64_t fullest = 0;

    memset(bar, '#', sizeof(bar));
    for (unsigned i = 0; i < DURATION_BUCKETS; i++)
        fullest = max_u64(fullest, durations->counts[i]);
    for (unsigned i = 0; i < DURATION_BUCKETS; i++) {
        if (!durations->counts[i])
            continue;
        table_text(table, format_duration(bucket_start_ns(i)).text);
        table_text(table, "to");
        table_text(table, i + 1 < DURATION_BUCKETS ? format_duration(bucket_start_ns(i + 1)).text
                                                   : "more");
        table_text(table, format_count(durations->counts[i]).text);
        table_cell(table, "%.*s",
                   (int)max_u64(1, scale_u64(durations->counts[i], BAR_COLUMNS, fullest)), bar);
    }
    table_print(table, page, FRAME_INDENT + 2);
}

static void print_durations(const struct page *page, const struct profile_entry *entry)
{
    const struct durations *durations = &entry->durations;
    uint64_t count = durations_waits(durations);

    if (entry->state == STATE_ONCPU) {
        page_paragraph(page, FRAME_INDENT, STYLE_PLAIN, "%s sample%s", format_count(count).text,
                       plural(count));
    } else if (count == 1) {
        page_paragraph(page, FRAME_INDENT, STYLE_PLAIN, "1 wait%s",
                       entry->unfinished ? ", still going on at the end" : "");
    } else {
        page_paragraph(page, FRAME_INDENT, STYLE_PLAIN,
                       "%s waits: mode %s, median %s, p99 %s, longest %s", format_count(count).text,
                       format_duration(durations_mode_ns(durations)).text,
                       format_duration(durations_percentile_ns(durations, 50)).text,
                       format_duration(durations_percentile_ns(durations, 99)).text,
                       format_duration(durations->longest_ns).text);
        print_histogram(page, durations);
    }
}

static struct figure ids_of(const struct profile_thread *thread)
{
    struct figure ids = {""};

    if (thread->pid)
        snprintf(ids.text, sizeof(ids.text), thread->tid ? " (pid %u, tid %u)" : " (pid %u)",
                 thread->pid, thread->tid);
    return ids;
}

static void print_entry(const struct page *page, const struct profile *profile,
                        const struct profile_entry *entry)
{
    putc('\n', page->out);
    page_paragraph(page, 2, state_styles[entry->state], "%s, %s, %s: %s%s%s%s",
                   format_duration(entry->durations.total_ns).text,
                   format_share(entry->durations.total_ns, profile->total_ns).text,
                   state_title(entry->state), entry->thread.comm, ids_of(&entry->thread).text,
                   entry->workload ? " in " : "",
                   entry->workload ? entry->workload->labels[LABEL_NAME] : "");
    print_frames(page, profile, &entry->thread);
    if (waker_name(entry)) {
        page_paragraph(page, FRAME_INDENT, state_styles[entry->state], "woken by %s%s",
                       waker_name(entry), ids_of(&entry->waker).text);
        print_frames(page, profile, &entry->waker);
    }
    print_durations(page, entry);
}

static void print_rest(const struct page *page, const struct profile *profile, size_t shown)
{
    size_t count = profile->entry_count - shown;
    uint64_t ns = 0;

    for (size_t i = shown; i < profile->entry_count; i++)
        ns += profile->entries[i].durations.total_ns;
    putc('\n', page->out);
    if (count)
        page_paragraph(page, 0, STYLE_PLAIN,
                       "Not shown: %zu more stack%s, %s. See --top or --html.", count,
                       plural(count), format_duration(ns).text);
    for (size_t i = 0; i < profile->note_count; i++)
        page_paragraph(page, 0, STYLE_YELLOW, "%s", profile->notes[i]);
    if (!profile->note_count)
        page_paragraph(page, 0, STYLE_PLAIN, "Nothing lost.");
}

void profile_print_summary(const struct page *page, const struct profile *profile, unsigned top)
{
    size_t shown = min_u64(top, profile->entry_count);

    page_paragraph(page, 0, STYLE_DIM, "%s  %s  %s  %s", profile->host,
                   format_time(profile->end_wall_ns).text, format_duration(profile->window_ns).text,
                   profile->subject);
    putc('\n', page->out);
    print_states(page, profile);
    if (profile->options.states != ALL_STATES)
        page_paragraph(page, 2, STYLE_DIM, "Other states are not counted: see --state all.");
    print_functions(page, profile, top);
    for (size_t i = 0; i < shown; i++)
        print_entry(page, profile, &profile->entries[i]);
    print_rest(page, profile, shown);
}
