/* Recordings of `record`, captures, and why's records as the kernel sends them. */
#include "fuzz.h"

#include "answer/answer.h"
#include "answer/interval_json.h"
#include "answer/trace_file.h"
#include "base/crc.h"
#include "base/memory.h"
#include "base/units.h"
#include "commands/command.h"
#include "confine/confine.h"
#include "os/file_bytes.h"
#include "output/message.h"
#include "recording/schema.h"
#include "tests/unit/made_capture.h"
#include "watch/replay.h"
#include "why/capture_file.h"
#include "why/printer.h"

#include <limits.h>
#include <stdlib.h>

#define CAPTURE "tests/why/planted-6.12.why"
#define LEAVE_DAMAGED 0xdd
#define RECORDS_IN_SEED 24

static struct error error;
static char page_path[PATH_MAX];

/*
 * A copy in which each record reaches to the next marker and has the right CRCs, so that mutations
 * get to the decoders. A record whose header ends in LEAVE_DAMAGED stays as it is.
 */
static uint8_t *mended(struct input input)
{
    static const uint8_t marker[] = {0xf5, 0, 0xb1};
    uint8_t *bytes = exact_copy(input), *end = bytes + input.size;
    uint8_t *at = memmem(bytes, input.size, marker, sizeof(marker));

    if (input.size >= CONTAINER_HEADER_SIZE)
        store_fixed(bytes + 16, 4, crc32_of(bytes, 16));
    while (at && end - at >= RECORD_HEADER_SIZE) {
        uint8_t *payload = at + RECORD_HEADER_SIZE;
        uint8_t *next = memmem(payload, (size_t)(end - payload), marker, sizeof(marker));
        size_t size = (size_t)((next ? next : end) - payload);

        if (payload[-1] != LEAVE_DAMAGED) {
            store_fixed(at + 4, 4, size);
            store_fixed(at + 20, 4, crc32_of(payload, size));
            store_fixed(at + 24, 4, crc32_of(at, 24));
        }
        at = next;
    }
    return bytes;
}

/* A filter would stay for good, and end the fuzzer at its next write of a file. */
void __wrap_confine_start(enum policy_id policy, unsigned asked);

void __wrap_confine_start(enum policy_id policy, unsigned asked)
{
    (void)policy, (void)asked;
}

static const struct view {
    void (*expect)(struct memstream *);
    char *words[5];
} views[] = {
    {expect_plain_text, {"--all"}},
    {expect_json_lines, {"--json"}},
    {expect_json_lines, {"--json", "-d", "7s", "--every=2s"}},
    {expect_plain_text, {"-d", "9s", "--baseline=-1m", "--name=*"}},
    {expect_plain_text, {"--incidents"}},
    {expect_json_lines, {"--incidents", "--json"}},
    {expect_plain_text, {"--fleet"}},
    {expect_json_lines, {"--fleet", "--json", "--by=namespace"}},
    {expect_anything, {"--csv", "--pairs", "-d", "65s"}},
    {expect_anything, {"--csv"}},
    {expect_plain_text, {"-d", "3s", "--every=1s", "--by=pod"}},
    {expect_plain_text, {"--html", page_path}},
};

/* Small seeds make fast runs: the origin, the names, and the last record of each other type. */
static void sow_recordings(void)
{
    struct record *last = allocate(RECORD_NOTE + 1, sizeof(*last)), record;
    struct file_bytes file;
    struct container container;
    struct encoder out = {0};

    HOLDS(file_bytes_open(&file, "tests/report/fixtures/format-1-small.sbr") == 0);
    HOLDS(container_open(&container, file.bytes, file.size, CONTENT_INTERVALS, 1, &error) == 0);
    while (container_next(&container, &record))
        if (record.type <= RECORD_NOTE && (record.type > RECORD_NAMES || !last[record.type].type))
            last[record.type] = record;
    for (size_t view = 0; view < COUNT_OF(views); view++) {
        out.size = 0;
        encode_number(&out, view);
        container_put_header(&out, CONTENT_INTERVALS, RECORDING_VERSION);
        for (size_t type = 0; type <= RECORD_NOTE; type++)
            if (last[type].type)
                container_put_record(&out, &last[type]);
        seed(out.bytes, out.size);
    }
    free(last);
    encoder_free(&out);
    file_bytes_close(&file);
}

/* The whole of `report`. A failure is never silent. */
TARGET(recording, sow_recordings)
{
    const struct view *view = &views[take_byte(&input) % COUNT_OF(views)];
    uint8_t *bytes = mended(input);
    char *argv[8] = {"report", (char *)file_of((struct input){bytes, input.size}), "--tz=UTC"};
    int argc = 3;
    FILE *real_out = stdout, *real_errors = stderr;
    struct memstream out, errors;

    HOLDS(getenv("FUZZ_SCRATCH"));
    snprintf(page_path, sizeof(page_path), "%s/page.html", getenv("FUZZ_SCRATCH"));
    for (char *const *word = view->words; *word; word++)
        argv[argc++] = *word;
    stdout = memstream_begin(&out);
    stderr = memstream_begin(&errors);
    int status = report_command.run(argc, argv);
    fflush(stderr);
    HOLDS(status == EXIT_DONE || errors.size);
    stdout = real_out;
    stderr = real_errors;
    view->expect(&out);
    expect_plain_text(&errors);
    free(bytes);
}

static const struct why_print_options print_modes[] = {
    {.min_ns = NO_MINIMUM},
    {.json = true, .min_ns = NO_MINIMUM},
    {.explain = true},
    {.json = true, .summary_only = true, .min_ns = NO_MINIMUM},
    {0},
};

static struct why_printer printer_for(uint8_t choice, struct memstream *capture)
{
    return (struct why_printer){print_modes[choice % COUNT_OF(print_modes)],
                                {memstream_begin(capture), .width = 80}};
}

static void conclude(struct why_printer *printer, struct memstream *capture)
{
    (printer->options.json ? expect_json_lines : expect_plain_text)(capture);
    if (printer->reducer && printer->options.summary_only) {
        why_printer_write_html(printer, memstream_begin(capture));
        expect_anything(capture);
    }
    why_printer_free(printer);
}

/* Cuts the fixture into short captures, as files or as bare records. */
struct cutter {
    bool as_files;
    size_t records, seeds;
    struct why_start start;
    struct capture_writer writer;
    struct encoder bare;
};

static size_t record_size(const struct why_head *head)
{
    if (head->type == WHY_INTERRUPTED)
        return sizeof(*head) + head->count * sizeof(struct why_irq_span);
    return head->type == WHY_WAKEUP
               ? offsetof(struct why_boundary, wakeup.waker) + sizeof(struct why_waker)
               : offsetof(struct why_boundary, snaps) + head->count * sizeof(struct why_snapshot);
}

static void cut_seed(void *context, const struct why_event *event)
{
    struct cutter *cutter = context;
    struct encoder *out = cutter->as_files ? &cutter->writer.file : &cutter->bare;

    if (event->kind == EVENT_START)
        cutter->start =
            (struct why_start){"host", "6.12", "thread 1", .abilities = event->start->abilities};
    if (event->kind != EVENT_RECORD)
        return;
    const struct why_head *head = &event->record->head;
    size_t place = cutter->records++ % (10 * RECORDS_IN_SEED);
    if (place == 0) {
        out->size = 0;
        encode_number(out, cutter->seeds++ % COUNT_OF(print_modes));
        encode_number(&cutter->bare, cutter->start.abilities);
        cutter->start.time_ns = head->time_ns;
        capture_file_put(&cutter->writer,
                         &(struct why_event){EVENT_START, .start = &cutter->start});
        capture_file_put(&cutter->writer,
                         &(struct why_event){
                             EVENT_CGROUP, .cgroup = &(struct why_cgroup){
                                               .inode = event->record->boundary.task.group, "/a"}});
    }
    if (place < RECORDS_IN_SEED) {
        capture_file_put(&cutter->writer, event);
        put_piece(&cutter->bare, head, record_size(head));
    } else if (place == RECORDS_IN_SEED) {
        capture_file_put(&cutter->writer,
                         &(struct why_event){EVENT_SECOND, .time_ns = head->time_ns});
        capture_file_put(&cutter->writer, &(struct why_event){EVENT_END, .time_ns = head->time_ns});
        seed(out->bytes, out->size);
    }
}

static void sow_captures(bool as_files)
{
    struct cutter cutter = {as_files};
    struct capture_damage damage;
    struct file_bytes file;

    HOLDS(file_bytes_open(&file, CAPTURE) == 0);
    HOLDS(capture_file_read(file.bytes, file.size, cut_seed, &cutter, &damage, &error) == 0);
    capture_writer_free(&cutter.writer);
    encoder_free(&cutter.bare);
    file_bytes_close(&file);
}

static void sow_capture_files(void)
{
    sow_captures(true);
}

TARGET(why_capture, sow_capture_files)
{
    struct memstream capture;
    struct why_printer printer = printer_for(take_byte(&input), &capture);
    uint8_t *bytes = mended(input);
    struct capture_damage damage;

    capture_file_read(bytes, input.size, why_printer_on_event, &printer, &damage, &error);
    conclude(&printer, &capture);
    free(bytes);
}

static void sow_why_records(void)
{
    sow_captures(false);
}

/* Unlike a file's, these can fill every byte, and names need not end. */
TARGET(why_records, sow_why_records)
{
    struct memstream capture;
    struct why_printer printer = printer_for(take_byte(&input), &capture);
    struct why_start start = {"host", "6.12", "thread 1", .abilities = take_byte(&input)};
    uint64_t end_ns = 0;

    why_printer_on_event(&printer, &(struct why_event){EVENT_START, .start = &start});
    while (input.size) {
        struct input piece = take_piece(&input);
        union why_record record;

        take(&piece, &record, sizeof(record));
        why_printer_on_event(&printer, &(struct why_event){EVENT_RECORD, .record = &record});
        if (why_head_is_sound(&record.head))
            end_ns = max_u64(end_ns, record.head.time_ns);
    }
    why_printer_on_event(&printer, &(struct why_event){EVENT_END, .time_ns = end_ns});
    conclude(&printer, &capture);
}

static const struct replay_view {
    struct interval_timer timer;
    const char *name;
    int pid;
    enum grouping by;
    bool traces;
} replay_views[] = {
    {.by = BY_CONTAINER},
    {.timer = {.interval_ns = 4 * NS_PER_MS, .count = 8}, .by = BY_NAMESPACE},
    {.timer.duration_ns = 15 * NS_PER_MS, .name = "e"},
    {.pid = 1001},
    {.pid = MADE_CHOSEN_PID, .traces = true},
    {.traces = true},
};

static void sow_blame_captures(void)
{
    for (size_t view = 0; view < COUNT_OF(replay_views); view++) {
        struct made_capture *made = made_capture_new(10, view);
        struct encoder out = {0};

        encode_number(&out, view);
        encode_bytes(&out, made->file.bytes, made->file.size);
        seed(out.bytes, out.size);
        encoder_free(&out);
        made_capture_free(made);
    }
}

struct traced_replay {
    struct query query;
    struct trace_file *file;
};

static void trace_cut(void *context, const struct interval *cut)
{
    struct traced_replay *traced = context;

    trace_file_add(traced->file, cut, &traced->query);
}

static void answer_both_ways(const struct interval *interval, const struct query *query)
{
    struct findings *findings = findings_new(interval, query);
    struct memstream capture;

    interval_write_json(memstream_begin(&capture), findings);
    expect_json_lines(&capture);
    answer_print(&(struct page){memstream_begin(&capture), .width = 80}, findings,
                 &(struct answer_options){0});
    expect_plain_text(&capture);
    findings_free(findings);
}

/* A capture of the default command, as far as the answers and the trace. */
TARGET(blame_capture, sow_blame_captures)
{
    const struct replay_view *view = &replay_views[take_byte(&input) % COUNT_OF(replay_views)];
    struct traced_replay traced = {.query = {.thresholds = DEFAULT_THRESHOLDS, .by = view->by}};
    struct query *query = &traced.query;
    uint8_t *bytes = mended(input);

    if (view->name)
        LIST_ADD(&query->selector.names, view->name);
    if (view->pid)
        LIST_ADD(&query->selector.pids, view->pid);
    if (view->traces)
        traced.file = trace_file_start(fopen("/dev/null", "w"), "trace", TRACE_REPLAYED, &error);
    error.text[0] = '\0';

    struct replay *replay = replay_open(
        &(struct replay_request){bytes, input.size, query, view->timer, &(struct trace_options){0},
                                 view->traces ? trace_cut : NULL, &traced},
        &error);
    HOLDS(replay || error.text[0]);
    for (struct interval *interval; replay && (interval = replay_take(replay));) {
        answer_both_ways(interval, query);
        interval_free(interval);
    }
    replay_close(replay);
    trace_file_close(traced.file, &error);
    selector_free(&query->selector);
    free(bytes);
}
