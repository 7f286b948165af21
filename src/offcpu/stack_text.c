#include "offcpu/stack_text.h"

#include "base/memory.h"
#include "base/units.h"
#include "offcpu/durations.h"
#include "output/escape.h"
#include "output/table.h"

#include <stdlib.h>
#include <string.h>

#define BAR_COLUMNS 32
#define FRAME_INDENT 4
#define WAKERS_SHOWN 3

enum style state_style(enum offcpu_state state)
{
    return (const enum style[]){STYLE_CYAN, STYLE_MAGENTA, STYLE_YELLOW, STYLE_RED,
                                STYLE_GREEN}[state];
}

struct figure format_threads(const struct profile *profile, const struct thread_time *time)
{
    uint64_t count = count_threads(profile, &time->threads, time->ns);
    struct figure figure;

    snprintf(figure.text, sizeof(figure.text), "%.16s thread%s", format_count(count).text,
             plural(count));
    return figure;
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

static void print_durations(const struct page *page, const struct profile *profile,
                            const struct ranked_stack *stack)
{
    const struct durations *durations = &stack->durations;
    uint64_t count = durations_waits(durations);

    if (stack->entries[0]->state == STATE_ONCPU) {
        page_paragraph(page, FRAME_INDENT, STYLE_PLAIN, "%s sample%s", format_count(count).text,
                       plural(count));
    } else if (durations->shortest_ns >= profile->window_ns) {
        page_paragraph(page, FRAME_INDENT, STYLE_PLAIN,
                       "%s wait%s, from before the start to the end", format_count(count).text,
                       plural(count));
    } else if (count == 1) {
        page_paragraph(page, FRAME_INDENT, STYLE_PLAIN, "1 wait%s",
                       stack->unfinished ? ", still going on at the end" : "");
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

/* "nginx (pid 7 and 3 more) in web" */
static char *describe_thread(const char *name, const struct profile_thread *thread,
                             size_t processes)
{
    const char *workload = workload_label(thread, LABEL_NAME);
    char ids[64] = "";

    if (processes > 1)
        snprintf(ids, sizeof(ids), " (pid %u and %zu more)", thread->pid, processes - 1);
    else if (thread->pid)
        snprintf(ids, sizeof(ids), thread->tid ? " (pid %u, tid %u)" : " (pid %u)", thread->pid,
                 thread->tid);
    return format_string("%s%s%s%s", name, ids, workload ? " in " : "", workload ? workload : "");
}

static uint64_t waker_key(const struct profile_entry *entry)
{
    return hash_frames(mix(entry->waker.pid, entry->waker.tid), &entry->waker);
}

static void print_wakers(const struct page *page, const struct profile *profile,
                         const struct ranked_stack *stack)
{
    struct index ns_by_waker = {0};

    for (size_t i = 0; i < stack->entry_count; i++) {
        if (waker_name(stack->entries[i]))
            index_put(&ns_by_waker, waker_key(stack->entries[i]))->number +=
                stack->entries[i]->durations.total_ns;
    }
    for (uint64_t key, shown = 0; shown < WAKERS_SHOWN && (key = index_largest(&ns_by_waker));
         shown++) {
        const struct profile_entry **entry = stack->entries;

        while (!waker_name(*entry) || waker_key(*entry) != key)
            entry++;

        char *waker = describe_thread(waker_name(*entry), &(*entry)->waker, 1);

        page_paragraph(page, FRAME_INDENT, state_style((*entry)->state), "%s woken by %s",
                       format_share(index_number(&ns_by_waker, key), stack->time.ns).text, waker);
        print_frames(page, profile, &(*entry)->waker);
        index_remove(&ns_by_waker, key);
        free(waker);
    }
    if (ns_by_waker.count)
        page_paragraph(page, FRAME_INDENT, STYLE_DIM, "and %zu more waker%s", ns_by_waker.count,
                       plural(ns_by_waker.count));
    index_free(&ns_by_waker);
}

void print_ranked_stack(const struct page *page, const struct profile *profile,
                        const struct stack_ranking *ranking, size_t position)
{
    const struct ranked_stack *stack = &ranking->stacks[position];
    bool has_share = stack->idleness == WAITS_DURING_WORK || ranking->has_idle_stacks;
    const struct profile_entry *first = stack->entries[0];
    struct index pids = {0};

    for (size_t i = 0; i < stack->entry_count; i++)
        index_put(&pids, stack->entries[i]->thread.pid + UINT64_C(1));

    char *who = describe_thread(first->thread.comm, &first->thread, pids.count);

    putc('\n', page->out);
    page_paragraph(page, 2, state_style(first->state), "%s in %s, %s%s%s: %s",
                   format_duration(stack->time.ns).text, format_threads(profile, &stack->time).text,
                   has_share ? format_share(stack->time.ns, ranking->whole_ns).text : "",
                   has_share ? ", " : "",
                   stack->idleness == WAITS_FOR_WORK      ? IDLE_TITLE
                   : stack->idleness == WAITS_LIKELY_IDLE ? LIKELY_IDLE_TITLE
                                                          : state_title(first->state),
                   who);
    print_frames(page, profile, &first->thread);
    print_wakers(page, profile, stack);
    print_durations(page, profile, stack);
    index_free(&pids);
    free(who);
}
