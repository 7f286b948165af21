/* From the tracer's records and rows to a profile, with no kernel. */
#include "base/memory.h"
#include "base/units.h"
#include "check.h"
#include "offcpu/durations.h"
#include "offcpu/outputs.h"
#include "offcpu/profile_builder.h"
#include "offcpu/stack_signature.h"

#include <stdlib.h>

#define PID 10
#define SITE 77
#define ROW 5
#define TASK 9

static struct profile profile;
static struct stacks stacks;
static struct profile_builder builder;

static void begin(double sample)
{
    static const struct symbol_table no_symbols;

    profile = (struct profile){.subject = copy_string("a test"),
                               .options = {ALL_STATES, UNWIND_DWARF, sample}};
    stacks = (struct stacks){.processes = {.modules = {-1, -1}, .has_no_proc = true}};
    builder = (struct profile_builder){.symbolizer = {&profile, &stacks, &no_symbols}};
    processes_map(&stacks.processes, PID, &(struct mapped_code){0x1000, 0x2000, 0, 1, 1, "/app"});
}

static void end(const char *expected)
{
    struct memstream stream;

    profile_builder_finish(&builder);
    profile_print_folded(memstream_begin(&stream), &profile);
    CHECK_TEXT(memstream_end(&stream), expected);
    free(stream.bytes);
    profile_free(&profile);
    stacks_free(&stacks);
}

/* A copy of two frames, linked by a frame pointer, that stands for `weight` waits of `ns`. */
static void copy(uint64_t caller, uint64_t ns, uint64_t weight)
{
    struct {
        struct stack_record record;
        uint64_t words[2];
    } sent = {{{0, RECORD_USER_COPY, PID, TASK}, .id = SITE, .size = 16}, {0, 0x1001 + caller}};
    struct copy_used used = {{0, RECORD_COPY_USED, 0, TASK}, ROW, ns, weight};
    struct stack_signature signature;

    sent.record.saved[SAVED_IP] = 0x1001;
    sent.record.saved[SAVED_SP] = sent.record.saved[SAVED_FP] = 0x8000;
    stacks_take_record(&stacks, &sent, sizeof(sent), &signature);
    stacks_take_record(&stacks, &used, sizeof(used), &signature);
}

static void add_row(uint64_t id, uint32_t state, uint32_t flags, uint64_t stack, const char *comm,
                    uint64_t ms)
{
    struct wait_row row = {
        {.waiter = {.user_stack = stack, .pid = PID}, .state = state, .flags = flags}};

    memcpy(row.wait.waiter.comm, comm, strlen(comm));
    durations_count(&row.durations, NS_PER_MS, ms);
    profile_builder_add_row(&builder, id, &row);
}

TEST(copies_divide_an_exact_total_by_weight)
{
    begin(1);
    copy(0xa, 10, 3);
    copy(0xb, 5, 2);
    add_row(ROW, STATE_PREEMPTED, 0, SITE, "t", 8);
    end("t;[callers out of reach];app+0xa;app+0x1;[preempted] 6000\n"
        "t;[callers out of reach];app+0xb;app+0x1;[preempted] 2000\n");
}

TEST(a_wait_without_a_copy_gets_only_what_all_callers_share)
{
    begin(1);
    copy(0xa, 1, 1);
    copy(0xb, 1, 1);
    add_row(ROW + 1, STATE_RUNQUEUE, 0, SITE, "t", 1);
    add_row(ROW + 2, STATE_RUNQUEUE, 0, SITE + 1, "t", 2);
    end("t;[stack not copied];[runqueue] 2000\nt;[stack not copied];app+0x1;[runqueue] 1000\n");
}

TEST(a_hook_that_finds_no_kernel_stack_says_so)
{
    struct wait_row row = {{.waiter = {.kernel_stack = STACK_EMPTY, .comm = "t"}}};

    begin(1);
    durations_count(&row.durations, NS_PER_MS, 1);
    profile_builder_add_row(&builder, 1, &row);
    row.wait.state = STATE_ONCPU;
    profile_builder_add_row(&builder, 2, &row);
    end("t;[kernel stack unavailable];[interruptible] 1000\nt;[oncpu] 1000\n");
}

TEST(only_what_was_sampled_is_scaled)
{
    begin(0.1);
    add_row(1, STATE_INTERRUPTIBLE, 0, STACK_NONE, "drawn", 1);
    add_row(2, STATE_INTERRUPTIBLE, WAIT_IS_CERTAIN, STACK_NONE, "found", 1);
    end("drawn;[interruptible] 10000\nfound;[interruptible] 1000\n");
}

TEST(samples_share_out_the_exact_time_on_a_cpu)
{
    begin(1);
    add_row(1, STATE_ONCPU, WAIT_IS_CERTAIN, STACK_NONE, "seen", 3);
    add_row(2, STATE_ONCPU, WAIT_IS_CERTAIN, STACK_NO_ROOM, "seen", 1);
    add_row(3, STATE_RUNNING, 0, STACK_NONE, "seen", 8);
    add_row(4, STATE_RUNNING, 0, STACK_NONE, "brief", 1);
    end("brief;[between samples];[oncpu] 1000\nseen;[oncpu] 6000\n"
        "seen;[stack lost: table full];[oncpu] 2000\n");
}

TEST(a_name_cannot_add_a_frame_or_a_line)
{
    begin(1);
    add_row(1, STATE_PREEMPTED, 0, STACK_NONE, "#a;b 9\n\033", 1);
    add_row(2, STATE_PREEMPTED, 0, STACK_NONE, "", 1);
    end("[unnamed];[preempted] 1000\n\\x23a\\x3bb 9\\x0a\\x1b;[preempted] 1000\n");
}

TEST(the_mode_the_median_and_the_tail_differ)
{
    struct durations durations = {0};

    durations_count(&durations, 3 * NS_PER_US, 40);
    durations_count(&durations, 100 * NS_PER_US, 30);
    durations_count(&durations, 3 * NS_PER_MS, 29);
    durations_count(&durations, 3600 * NS_PER_S, 1);
    CHECK_NEAR(durations_mode_ns(&durations), 3548, 548);
    CHECK_NEAR(durations_percentile_ns(&durations, 50), 98304, 32768);
    CHECK_NEAR(durations_percentile_ns(&durations, 99), 3145728, 1048576);
    CHECK_EQUAL(durations_percentile_ns(&durations, 100), 3600 * NS_PER_S);
    CHECK_EQUAL(durations.counts[DURATION_BUCKETS - 1], 1);
}

TEST(a_kernel_signature_has_stale_copies_too_and_stops_at_the_gap)
{
    enum {
        TRACER = 1,
        SCHEDULE,
        READ,
        SYSCALL,
        ENTRY
    };
    static const uint64_t chain[] = {TRACER, SCHEDULE, READ, SYSCALL, ENTRY};
    static const uint64_t words[] = {0, SCHEDULE, READ, 0, READ, SYSCALL, 0, READ, ENTRY};
    struct stack_signature signature;

    CHECK(signature_of_kernel_stack(chain, 5, words, COUNT_OF(words), true, &signature));
    CHECK_EQUAL(signature.count, 4);
    CHECK_EQUAL(signature.offsets[2], 32);
    CHECK(signature_of_kernel_stack(chain, 5, words, COUNT_OF(words), false, &signature));
    CHECK_EQUAL(signature.count, 6);
    CHECK(!signature_of_kernel_stack(chain, 5, words, 5, true, &signature));
}
