/* The blame tracer's log, scans and rare records, as far as the answer. */
#include "fuzz.h"

#include "answer/answer.h"
#include "answer/interval_json.h"
#include "base/codec.h"
#include "base/memory.h"
#include "base/units.h"
#include "blame/runqueue.h"
#include "tests/unit/simulated_cpu.h"

#include <stdlib.h>

enum {
    CPUS = 2,
    GROUPS = 4,
    MOST_CUTS = 4,
};

/* Each is a byte, whose higher part is the CPU, and then a piece. */
enum step {
    STEP_FINISHED_BATCH,
    STEP_OPEN_BATCH,
    STEP_SCAN,
    STEP_RECORD,
    STEP_CUT,
    STEP_COUNT,
};

struct scan_head {
    uint64_t is_whole;
    struct scanned_rq cpu;
    struct scanned_task runner;
};

static void take_batch(struct reducer *reducer, uint32_t cpu, struct input piece, bool is_open)
{
    union batch *batch = allocate(1, sizeof(*batch));
    uint32_t end = is_open ? (uint32_t)(piece.size / sizeof(struct log_entry)) : BATCH_ENTRIES;

    take(&piece, batch, sizeof(*batch));
    reducer_take_batch(reducer, cpu, batch, end);
    free(batch);
}

static void take_scan(struct reducer *reducer, uint32_t cpu, struct input piece)
{
    struct scan_head head;

    take(&piece, &head, sizeof(head));
    struct rq_scan scan = {.has_runner = true,
                           .is_whole = head.is_whole,
                           .cpu = head.cpu,
                           .runner = head.runner,
                           .queued = exact_copy(piece),
                           .queued_count = piece.size / sizeof(struct scanned_task)};
    reducer_take_scan(reducer, cpu, &scan, head.cpu.clock_ns);
    free(scan.queued);
}

/* A row's culprits are parties, come largest first, and add up to its wait. */
static void check_row(const struct interval *interval, const struct row *row)
{
    uint64_t sum_ns = 0;

    HOLDS(row->party < interval->party_count);
    HOLDS(row->throttled_by == NO_PARTY || row->throttled_by < interval->party_count);
    for (size_t i = 0; i < row->culprit_count; i++) {
        HOLDS(row->culprits[i].party < interval->party_count);
        HOLDS(!i || row->culprits[i].ns <= row->culprits[i - 1].ns);
        sum_ns += row->culprits[i].ns;
    }
    HOLDS(sum_ns == row->external_ns);
}

static void cut(struct reducer *reducer)
{
    const struct query query = {.thresholds = DEFAULT_THRESHOLDS};
    struct interval *interval = reducer_cut(reducer);
    struct memstream capture;

    interval->duration_ns = NS_PER_S;
    interval->knowledge = KNOWS_CULPRITS | KNOWS_IRQ_TIME | KNOWS_STEAL_TIME | KNOWS_SINGLE_WAITS;
    for (size_t i = 0; i < interval->row_count; i++)
        check_row(interval, &interval->rows[i]);

    struct findings *findings = findings_new(interval, &query);
    interval_write_json(memstream_begin(&capture), findings);
    expect_json_lines(&capture);
    answer_print(&(struct page){memstream_begin(&capture), .width = 80}, findings,
                 &(struct answer_options){0});
    expect_plain_text(&capture);
    findings_free(findings);
    interval_free(interval);
}

static void put_scan(struct encoder *out, const struct simulated_cpu *cpu)
{
    struct {
        struct scan_head head;
        struct scanned_task queued;
    } scan = {{true,
               {.clock_ns = cpu->now_ns, .switched_ns = cpu->switched_ns, .online = 1},
               {.seen = simulated_sample(cpu, cpu->runner)}},
              {.seen = simulated_sample(cpu, 0), cpu->switched_ns, cpu->now_ns}};

    put_step(out, STEP_SCAN, &scan, sizeof(scan));
}

static void sow_logs(void)
{
    for (uint8_t number = 0; number < 8; number++) {
        struct reducer *reducer = simulated_reducer(CPUS, GROUPS);
        struct simulated_cpu *cpu = simulated_cpu_new(reducer, 0, GROUPS, number);
        struct cgroup_record cgroup = {RECORD_CGROUP_MADE + number % 2, 0, FIRST_INODE + number,
                                       FIRST_INODE, "a.service"};
        struct thread_record process = {RECORD_THREAD, 1000, 1000, FIRST_INODE, .comm = "a"};
        struct encoder out = {0};

        encode_number(&out, number / 4);
        put_scan(&out, cpu);
        for (int i = 0; i < 40; i++)
            simulated_step(cpu, true);
        cpu->batches[0].header.end = cpu->end;
        put_step(&out, STEP_RECORD, &cgroup, offsetof(struct cgroup_record, name) + 16);
        put_step(&out, STEP_RECORD, &process, sizeof(process));
        put_step(&out, number % 2, cpu->batches, cpu->end * sizeof(struct log_entry));
        put_scan(&out, cpu);
        put_step(&out, STEP_CUT, "", 0);
        simulated_pass(cpu, NS_PER_S);
        put_scan(&out, cpu);
        seed(out.bytes, out.size);
        encoder_free(&out);
        simulated_cpu_free(cpu);
        reducer_close(reducer);
    }
}

TARGET(blame_records, sow_logs)
{
    struct reducer *reducer = simulated_reducer(CPUS, GROUPS);
    bool throttles_tasks = take_byte(&input) % 2;

    for (uint32_t cpu = 0; cpu < CPUS; cpu++)
        reducer->runqueues[cpu].throttles_tasks = throttles_tasks;
    for (unsigned cuts = 0; input.size && cuts < MOST_CUTS;) {
        uint8_t byte = take_byte(&input);
        enum step step = byte % STEP_COUNT;
        uint32_t cpu = byte / STEP_COUNT % CPUS;
        struct input piece = take_piece(&input);

        if (step == STEP_SCAN) {
            take_scan(reducer, cpu, piece);
        } else if (step == STEP_RECORD) {
            void *record = exact_copy(piece);
            task_map_take_record(&reducer->tasks, record, piece.size);
            free(record);
        } else if (step == STEP_CUT) {
            cut(reducer);
            cuts++;
        } else {
            take_batch(reducer, cpu, piece, step == STEP_OPEN_BATCH);
        }
    }
    cut(reducer);
    reducer_close(reducer);
}
