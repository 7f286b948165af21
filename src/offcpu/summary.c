#include "base/memory.h"
#include "base/units.h"
#include "offcpu/outputs.h"
#include "offcpu/stack_text.h"
#include "output/table.h"

#define SLIGHT_PART 100

static void print_conclusion(const struct page *page, const struct profile *profile,
                             const struct stack_ranking *ranking)
{
    const struct ranked_stack *worst = &ranking->stacks[0];
    const struct thread_time *time = &ranking->worst_place;
    const char *caveat =
        "An event loop looks the same while it waits for another service to reply.";
    bool is_slight = profile->total_ns - profile->idle_ns <
                     min_u64(profile->window_ns, profile->idle_ns) / SLIGHT_PART;
    char extent[48];

    if (time->ns > profile->window_ns)
        snprintf(extent, sizeof(extent), "on average %.1f at once",
                 (double)time->ns / (double)profile->window_ns);
    else
        snprintf(extent, sizeof(extent), "%.8s of the window",
                 format_share(time->ns, profile->window_ns).text);
    if (profile->idle_ns == profile->total_ns) {
        page_paragraph(page, 0, STYLE_BOLD, "Every wait looks like waiting for work. %s", caveat);
    } else {
        if (is_slight)
            page_paragraph(page, 0, STYLE_BOLD, "Nearly every wait looks like waiting for work. %s",
                           caveat);
        page_paragraph(page, 0, is_slight ? STYLE_PLAIN : STYLE_BOLD,
                       "%s %s most %s %s: %s in %s, %s.%s", worst->entries[0]->thread.comm,
                       worst->verb, worst->is_below ? "below" : "in", worst->place,
                       format_duration(time->ns).text, format_threads(profile, time).text, extent,
                       worst->is_stopped ? " It is stopped, by a signal, a debugger or the freezer."
                       : worst->idleness == WAITS_DURING_WORK ? ""
                       : worst->idleness == WAITS_FOR_WORK    ? " That is waiting for work."
                                                              : " That may be waiting for work.");
    }
    putc('\n', page->out);
}

static void add_state(struct table *table, const struct profile *profile, const char *title,
                      enum style style, const struct thread_time *time, uint64_t whole_ns)
{
    table_text(table, title);
    table_style(table, style);
    table_text(table, format_duration(time->ns).text);
    table_cell(table, "%s%s", time->ns ? "in " : "",
               time->ns ? format_threads(profile, time).text : "");
    table_text(table, whole_ns ? format_share(time->ns, whole_ns).text : "");
}

static void print_states(const struct page *page, const struct profile *profile,
                         const struct stack_ranking *ranking)
{
    static const struct column columns[] = {{NULL, COLUMN_WORD, 0},
                                            {NULL, COLUMN_FIGURE, 0},
                                            {NULL, COLUMN_WORD, 0},
                                            {NULL, COLUMN_FIGURE, 0}};
    struct table *table = table_new(columns, COUNT_OF(columns));
    uint64_t whole_for_idle_ns = ranking->has_idle_stacks ? ranking->whole_ns : 0;

    for (unsigned state = 0; state < STATES; state++) {
        if (profile->options.states & STATE_BIT(state))
            add_state(table, profile, state_title(state), state_style(state),
                      &ranking->states[state], ranking->whole_ns);
    }
    if (ranking->likely_idle.ns)
        add_state(table, profile, LIKELY_IDLE_TITLE, STYLE_DIM, &ranking->likely_idle,
                  whole_for_idle_ns);
    if (ranking->idle.ns)
        add_state(table, profile, IDLE_TITLE, STYLE_DIM, &ranking->idle, whole_for_idle_ns);
    table_print(table, page, 2);
    if (profile->options.states != ALL_STATES)
        page_paragraph(page, 2, STYLE_DIM, "Other states are not counted: see --state all.");
}

static void print_functions(const struct page *page, const struct profile *profile,
                            const struct stack_ranking *ranking, unsigned top)
{
    static const struct column columns[] = {
        {"FUNCTION", COLUMN_NAME, 0},   {"THREADS", COLUMN_FIGURE, 0},
        {"TIME", COLUMN_FIGURE, 0},     {"ON CPU", COLUMN_FIGURE, 0},
        {"BLOCKED", COLUMN_FIGURE, 0},  {"UNINTR", COLUMN_FIGURE, 0},
        {"RUNQUEUE", COLUMN_FIGURE, 0}, {"PREEMPTED", COLUMN_FIGURE, 0},
    };
    static const unsigned order[] = {STATE_ONCPU, STATE_INTERRUPTIBLE, STATE_UNINTERRUPTIBLE,
                                     STATE_RUNQUEUE, STATE_PREEMPTED};

    if (!ranking->function_count)
        return;

    struct table *table = table_new(columns, COUNT_OF(columns));

    for (size_t i = 0; i < min_u64(ranking->function_count, 2 * (uint64_t)top); i++) {
        const struct ranked_function *ranked = &ranking->functions[i];
        uint64_t ns = ranked->time.ns;

        table_text(table, ranked->function->name);
        table_text(table, format_count(count_threads(profile, &ranked->time.threads, ns)).text);
        table_text(table, format_duration(ns).text);
        for (size_t j = 0; j < COUNT_OF(order); j++)
            table_text(table, profile->state_ns[order[j]]
                                  ? format_share(ranked->state_ns[order[j]], ns).text
                                  : "");
    }
    putc('\n', page->out);
    table_print(table, page, 2);
}

static void print_rest(const struct page *page, const struct profile *profile,
                       const struct stack_ranking *ranking, size_t shown)
{
    size_t count = ranking->stack_count - shown;
    struct thread_time rest = {0};

    for (size_t i = shown; i < ranking->stack_count; i++)
        ranked_stack_add_to(&rest, &ranking->stacks[i]);
    putc('\n', page->out);
    if (count)
        page_paragraph(page, 0, STYLE_PLAIN,
                       "Not shown: %zu more stack%s, %s in %s. See --top or --html.", count,
                       plural(count), format_duration(rest.ns).text,
                       format_threads(profile, &rest).text);
    if (ranking->idle.ns && !ranking->has_idle_stacks)
        page_paragraph(page, 0, STYLE_PLAIN, "For the stacks that wait for work, see --idle.");
    for (size_t i = 0; i < profile->note_count; i++)
        page_paragraph(page, 0, STYLE_YELLOW, "%s", profile->notes[i]);
    if (!profile->note_count)
        page_paragraph(page, 0, STYLE_PLAIN, "Nothing lost.");
    index_free(&rest.threads);
}

void profile_print_summary(const struct page *page, const struct profile *profile, unsigned top,
                           bool with_idle)
{
    with_idle |= profile->idle_ns == profile->total_ns;

    struct stack_ranking ranking = rank_stacks(profile, with_idle);
    size_t shown = min_u64(top, ranking.stack_count);

    page_paragraph(page, 0, STYLE_DIM, "%s  %s  %s  %s", profile->host,
                   format_time(profile->end_wall_ns).text, format_duration(profile->window_ns).text,
                   profile->subject);
    putc('\n', page->out);
    if (ranking.stack_count)
        print_conclusion(page, profile, &ranking);
    print_states(page, profile, &ranking);
    print_functions(page, profile, &ranking, top);
    for (size_t i = 0; i < shown; i++)
        print_ranked_stack(page, profile, &ranking, i);
    print_rest(page, profile, &ranking, shown);
    stack_ranking_free(&ranking);
}
