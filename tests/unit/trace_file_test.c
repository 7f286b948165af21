#include "answer/trace_file.h"

#include "check.h"
#include "sketch.h"
#include "workloads/json_scan.h"

#include <semaphore.h>
#include <stdlib.h>

#define ORIGIN_NS (1000 * NS_PER_S)
#define US(count) (ORIGIN_NS + (uint64_t)(count)*NS_PER_US)
#define MOST_SPANS 32

/* The parties of every cut, and a thread of each. */
enum {
    WEB,
    BATCH,
    KWORKER
};
enum {
    WEB_TID = 11,
    WEB_OTHER_TID,
    BATCH_TID = 21,
    KWORKER_TID = 31
};

static char *text;
static size_t text_size;
static sem_t disk_is_ready;
static struct error error;

static struct interval *cut_new(unsigned from_us, unsigned to_us)
{
    static const struct timeline_thread threads[] = {
        {WEB_TID, 10, "worker", "nginx"},
        {WEB_OTHER_TID, 10, "\"}\n\xff", "nginx"},
        {BATCH_TID, 20, "cc1", "cc1"},
        {KWORKER_TID, KWORKER_TID, "kworker/0:1", "kworker/0:1"},
    };
    struct interval *cut = sketch_new();

    sketch_workload(cut, "web", 100);
    sketch_workload(cut, "batch", 100);
    sketch_other(cut, "kworker", KIND_KERNEL, 0);
    cut->timeline = allocate(1, sizeof(*cut->timeline));
    *cut->timeline =
        (struct timeline){US(from_us), US(to_us), allocate(MOST_SPANS, sizeof(struct span)),
                          .threads = memcpy(allocate(1, sizeof(threads)), threads, sizeof(threads)),
                          .thread_count = COUNT_OF(threads)};
    return cut;
}

static struct span *add(struct interval *cut, enum span_kind kind, unsigned cpu, uint32_t tid,
                        unsigned from_us, unsigned to_us)
{
    struct span *span = &cut->timeline->spans[cut->timeline->span_count++];

    *span = (struct span){US(from_us), US(to_us),  .party = tid ? tid / 10 - 1 : NO_PARTY,
                          .tid = tid,  .cpu = cpu, .kind = kind};
    return span;
}

static void add_wakeup(struct interval *cut, unsigned cpu, uint32_t tid, unsigned us,
                       enum span_waker kind, uint32_t waker)
{
    struct span *span = add(cut, SPAN_WAKEUP, cpu, tid, us, us);

    span->waker = kind;
    span->other = waker;
}

static ssize_t write_when_ready(void *is_ready, const char *bytes, size_t size)
{
    sem_wait(is_ready);
    sem_post(is_ready);
    text = reallocate(text, text_size + size + 1, 1);
    memcpy(text + text_size, bytes, size);
    text[text_size += size] = '\0';
    return (ssize_t)size;
}

static struct trace_file *open_on_text(bool is_ready)
{
    FILE *out =
        fopencookie(&disk_is_ready, "w", (cookie_io_functions_t){.write = write_when_ready});

    text_size = 0;
    sem_init(&disk_is_ready, 0, is_ready);
    return trace_file_start(out, "t.json", TRACE_LIVE, &error);
}

static void ignore(void *context, const struct json_item *item)
{
}

/* Frees the cuts, which end with NULL. In `text`, quotes are then apostrophes. */
static void draw(const struct selector *selector, struct interval **cuts)
{
    struct query query = {.selector = selector ? *selector : (struct selector){0}};
    struct trace_file *file = open_on_text(true);

    for (; *cuts; cuts++) {
        trace_file_add(file, *cuts, &query);
        interval_free(*cuts);
    }
    CHECK_EQUAL(trace_file_close(file, &error), 0);
    CHECK(json_scan(text, text_size, ignore, NULL));
    for (char *quote = text; (quote = strchr(quote, '"'));)
        *quote = '\'';
}

#define DRAW(selector, ...) draw(selector, (struct interval *[]){__VA_ARGS__, NULL})

static size_t count_of(const char *part)
{
    size_t count = 0;

    for (const char *at = text; (at = strstr(at, part)); at++)
        count++;
    return count;
}

TEST(a_wait_is_split_among_its_causes_and_named_by_the_largest)
{
    struct interval *cut = cut_new(0, 1000);

    add(cut, SPAN_RUN, 0, WEB_TID, 200, 210);
    add(cut, SPAN_WAIT, 0, WEB_TID, 10, 200);
    add(cut, SPAN_RUN, 0, WEB_OTHER_TID, 15, 30);
    add(cut, SPAN_RUN, 0, BATCH_TID, 30, 200);
    add(cut, SPAN_RUN, 1, KWORKER_TID, 0, 500);
    add(cut, SPAN_THROTTLE, 0, 0, 100, 160)->party = WEB;
    add(cut, SPAN_THROTTLE, 1, 0, 0, 500)->party = WEB;
    add(cut, SPAN_THROTTLE, 0, 0, 20, 25)->party = BATCH;
    DRAW(NULL, cut);
    CHECK_CONTAINS(text, "'tid':11,'name':'behind batch','ts':10,'dur':190,'args':{'cpu':0,'ns':{"
                         "'behind batch':110000,'CPU waking from idle':5000,"
                         "'behind its own threads':15000,'stopped by the limit of web':60000}}");
    CHECK_CONTAINS(text, "'name':'cc1 (batch)','ts':30,'dur':170,'args':{'tid':21}");
}

TEST(a_cpu_whose_runs_are_not_known_is_not_called_idle)
{
    struct interval *first = cut_new(0, 100), *second = cut_new(100, 200);
    struct interval *sampled = cut_new(200, 300);

    add(first, SPAN_WAIT, 0, WEB_TID, 90, 100)->flags = SPAN_GOES_ON;
    add(first, SPAN_WAIT, 1, BATCH_TID, 10, 20);
    add(first, SPAN_LOST, 1, 0, 5, 25);
    add(second, SPAN_WAIT, 2, WEB_OTHER_TID, 50, 100);
    add(sampled, SPAN_WAIT, 0, WEB_TID, 210, 220);
    sampled->sample = 0.5;
    DRAW(NULL, first, second, sampled);
    CHECK_EQUAL(count_of("'name':'waiting, cause unknown'"), 4);
    CHECK_EQUAL(count_of("idle"), 0);
    CHECK_CONTAINS(text, "'name':'lost records','ts':5,'dur':20");
}

TEST(a_flow_leaves_the_wakers_run_even_if_that_was_over_or_in_an_earlier_cut)
{
    struct interval *first = cut_new(0, 100), *second = cut_new(100, 200);

    add(first, SPAN_RUN, 0, WEB_TID, 10, 20);
    add(first, SPAN_RUN, 1, KWORKER_TID, 80, 90);
    add_wakeup(first, 0, WEB_TID, 95, WOKEN_BY_OWN_SOFTIRQ, KWORKER_TID);
    add(second, SPAN_RUN, 0, WEB_TID, 110, 120);
    add(second, SPAN_RUN, 0, WEB_TID, 150, 160);
    add_wakeup(second, 0, WEB_TID, 150, WOKEN_BY_INTERRUPT, 0);
    DRAW(NULL, first, second);
    CHECK_CONTAINS(text, "'name':'blocked','ts':20,'dur':75,");
    CHECK_CONTAINS(text, "'ts':110,'dur':10,'args':{'cpu':0,'woken_by':'own softirq',"
                         "'waker':'kworker/0:1','waker_tid':31}");
    CHECK_CONTAINS(text, "'s','pid':4194305,'tid':4194307,'name':'wakeup','ts':89.999,'id':1}");
    CHECK_CONTAINS(text, "'f','pid':10,'tid':11,'name':'wakeup','ts':110.001,'id':1,'bp':'e'}");
    CHECK_CONTAINS(text, "'ts':150,'dur':10,'args':{'cpu':0,'woken_by':'interrupt'}");
    CHECK_EQUAL(count_of("'ph':'s'"), 1);
    CHECK_EQUAL(count_of("{'name':'worker'}"), 1);
    CHECK_EQUAL(count_of("{'name':'nginx (web)'}"), 1);
}

TEST(only_a_thread_that_was_seen_to_sleep_is_drawn_as_blocked)
{
    struct interval *cut = cut_new(0, 100), *after_a_gap = cut_new(200, 300);

    add(cut, SPAN_RUN, 0, WEB_TID, 10, 20)->flags = SPAN_RUNNABLE;
    add(cut, SPAN_RUN, 0, WEB_TID, 30, 40);
    add(cut, SPAN_LOST, 1, 0, 45, 50);
    add(cut, SPAN_RUN, 0, WEB_TID, 60, 70);
    add(after_a_gap, SPAN_RUN, 0, WEB_TID, 210, 220);
    DRAW(NULL, cut, after_a_gap);
    CHECK_EQUAL(count_of("running"), 4);
    CHECK_EQUAL(count_of("blocked"), 0);
}

TEST(slices_do_not_overlap_where_clocks_differ)
{
    struct interval *cut = cut_new(10, 100);

    add(cut, SPAN_RUN, 0, WEB_TID, 5, 22)->flags = SPAN_RUNNABLE;
    add(cut, SPAN_WAIT, 1, WEB_TID, 20, 30);
    DRAW(NULL, cut);
    CHECK_CONTAINS(text, "'name':'running','ts':0,'dur':12,");
    CHECK_CONTAINS(text, "'ts':12,'dur':8,'args':{'cpu':1,'ns':{'CPU waking from idle':8000}}");
}

static struct interval *everyone_runs(void)
{
    struct interval *cut = cut_new(0, 100);

    add(cut, SPAN_RUN, 0, WEB_TID, 10, 20);
    add(cut, SPAN_RUN, 1, WEB_OTHER_TID, 10, 20);
    add(cut, SPAN_RUN, 2, BATCH_TID, 10, 20);
    add(cut, SPAN_RUN, 3, KWORKER_TID, 10, 20);
    return cut;
}

TEST(a_filter_chooses_threads_and_leaves_everyone_on_the_cpus)
{
    struct interval *names = cut_new(0, 1);
    const struct identity *web = names->parties[WEB].identity;
    struct selector by_name = {.names = {(const char *[]){"batch"}, 1}};
    struct selector by_tid = {
        .tids = {(int[]){WEB_TID}, 1}, .task_workloads = &web, .task_workload_count = 1};

    DRAW(NULL, everyone_runs());
    CHECK_EQUAL(count_of("running"), 3);
    CHECK_CONTAINS(text, "{'name':'\\'}\\u000a\\\\xff'}");
    DRAW(&by_name, everyone_runs());
    CHECK_EQUAL(count_of("running"), 1);
    CHECK_CONTAINS(text, "'tid':21,'name':'running'");
    DRAW(&by_tid, everyone_runs());
    CHECK_EQUAL(count_of("running"), 1);
    CHECK_CONTAINS(text, "'tid':11,'name':'running'");
    CHECK_EQUAL(count_of("'args':{'tid':"), 4);
    by_tid.names = by_name.names;
    DRAW(&by_tid, everyone_runs());
    CHECK_EQUAL(count_of("running"), 2);
    interval_free(names);
}

TEST(a_disk_that_hangs_holds_nobody_up_and_what_it_cost_is_told)
{
    struct trace_file *file = open_on_text(false);
    struct interval *cut = cut_new(0, 0);
    struct timeline *timeline = cut->timeline;

    /* Threads without an id take room and no time. */
    free(timeline->threads);
    timeline->thread_count = (33 << 20) / sizeof(*timeline->threads);
    timeline->threads = allocate(timeline->thread_count, sizeof(*timeline->threads));
    for (int i = 0; i < 6; i++) {
        timeline->began_ns = timeline->ended_ns;
        timeline->ended_ns += NS_PER_S;
        trace_file_add(file, cut, &(struct query){0});
    }
    sem_post(&disk_is_ready);
    CHECK_EQUAL(trace_file_close(file, &error), -1);
    CHECK_CONTAINS(error.text, " s, because writing fell behind");
    CHECK(json_scan(text, text_size, ignore, NULL));
    CHECK_CONTAINS(text, "left out: writing fell behind");
    interval_free(cut);
}

TEST(a_full_disk_is_an_error)
{
    FILE *out = fopen("/dev/full", "w");
    struct trace_file *file = trace_file_start(out, "t.json", TRACE_REPLAYED, &error);
    struct interval *cut = everyone_runs();

    trace_file_add(file, cut, &(struct query){0});
    CHECK_EQUAL(trace_file_close(file, &error), -1);
    CHECK_TEXT(error.text, "cannot write all of t.json: No space left on device");
    interval_free(cut);
}
