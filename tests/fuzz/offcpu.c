/* offcpu's records and rows, and the kernel's process events, as far as each output. */
#include "fuzz.h"

#include "base/memory.h"
#include "base/units.h"
#include "offcpu/durations.h"
#include "offcpu/outputs.h"
#include "offcpu/profile_builder.h"

#include <linux/perf_event.h>
#include <stdlib.h>

enum {
    PID = 10,
    TASK = 9,
    SITE = 77,
    ROW = 5,
};

/* Each is a byte, and then a piece. */
enum step {
    STEP_RECORD,
    STEP_PROCESS_EVENT,
    STEP_KERNEL_TEXT,
    STEP_ROW,
    STEP_UNFINISHED,
    STEP_COUNT,
};

static void take_step(struct profile_builder *builder, enum step step, struct input piece)
{
    struct stacks *stacks = builder->symbolizer.stacks;
    void *bytes = step == STEP_KERNEL_TEXT ? text_copy_of(piece) : exact_copy(piece);
    struct stack_signature signature;
    struct wait_row row;
    struct offcpu_thread thread;

    if (step == STEP_RECORD) {
        if (stacks_take_record(stacks, bytes, piece.size, &signature))
            HOLDS(signature.count <= SIGNATURE_SLOTS);
    } else if (step == STEP_PROCESS_EVENT) {
        stacks_take_process_event(stacks, bytes, piece.size);
    } else if (step == STEP_KERNEL_TEXT) {
        stacks_add_kernel_text(stacks, SITE + 2, bytes);
    } else if (step == STEP_ROW) {
        take(&piece, &row, sizeof(row));
        profile_builder_add_row(builder, ROW, &row);
    } else {
        take(&piece, &thread, sizeof(thread));
        profile_builder_add_unfinished(builder, TASK, &thread, thread.since_ns);
    }
    free(bytes);
}

static void print(const struct profile *profile, unsigned choice)
{
    struct memstream stream;
    FILE *out = memstream_begin(&stream);

    if (choice == 0) {
        profile_print_summary(&(struct page){out, .width = 80}, profile, 3,
                              profile->options.by_thread);
        profile_print_folded(out, profile);
        expect_plain_text(&stream);
    } else if (choice == 1) {
        profile_print_json(out, profile);
        expect_json_lines(&stream);
    } else {
        (choice == 2 ? profile_print_pprof : profile_print_html)(out, profile);
        expect_anything(&stream);
    }
}

static void put_stacks(struct encoder *out)
{
    static const char kernel_text[] = "[<0>] do_nanosleep+0x6e/0x160\n";
    const struct {
        struct perf_event_header header;
        uint32_t pid, tid;
        uint64_t start, size, offset, device, inode, generation, protection;
        char path[8];
    } map = {{PERF_RECORD_MMAP2}, PID, PID, 0x1000, 0x1000, .inode = 1, .path = "/app"};
    const uint32_t forked[] = {PERF_RECORD_FORK, 0, PID + 1, PID, PID + 1};
    struct {
        struct stack_record record;
        uint64_t words[KERNEL_FRAMES + 2];
    } stack = {{{0, RECORD_USER_COPY, PID, TASK}, SITE, .wants_signature = 1, .size = 16},
               {0, 0x100b}};
    const struct copy_used used = {{0, RECORD_COPY_USED, 0, TASK}, ROW, NS_PER_MS, 3};

    put_step(out, STEP_PROCESS_EVENT, &map, sizeof(map));
    put_step(out, STEP_PROCESS_EVENT, forked, sizeof(forked));
    stack.record.saved[SAVED_IP] = 0x1001;
    stack.record.saved[SAVED_SP] = stack.record.saved[SAVED_FP] = 0x8000;
    put_step(out, STEP_RECORD, &stack, sizeof(stack.record) + 16);
    put_step(out, STEP_RECORD, &used, sizeof(used));
    stack.record.head.kind = RECORD_KERNEL_CHAIN;
    stack.record.id = SITE + 1;
    stack.record.frames = 2;
    stack.words[KERNEL_FRAMES] = stack.words[1];
    put_step(out, STEP_RECORD, &stack, sizeof(stack));
    put_step(out, STEP_KERNEL_TEXT, kernel_text, strlen(kernel_text));
}

static void sow_profiles(void)
{
    for (uint32_t state = 0; state <= STATE_RUNNING; state++) {
        struct wait_row row = {{{SITE + 1, SITE, PID, PID, {"app"}},
                                {SITE + 2, STACK_NO_ROOM, 1, 1, {"waker"}},
                                state}};
        struct encoder out = {0};

        encode_number(&out, state * 5);
        put_stacks(&out);
        durations_count(&row.durations, NS_PER_MS, 8);
        put_step(&out, STEP_ROW, &row, sizeof(row));
        put_step(&out, STEP_UNFINISHED, &(struct offcpu_thread){TASK, NS_PER_S, .wait = row.wait},
                 sizeof(struct offcpu_thread));
        seed(out.bytes, out.size);
        encoder_free(&out);
    }
}

/* With no /proc and no root to look in, no file is opened. */
TARGET(offcpu_records, sow_profiles)
{
    static const struct symbol_table no_symbols;
    uint8_t choice = take_byte(&input);
    struct profile profile = {.subject = copy_string("all"),
                              .window_ns = NS_PER_S,
                              .options = {ALL_STATES, UNWIND_DWARF, choice & 4 ? 0.1 : 1,
                                          .wakers = choice & 8, .by_thread = choice & 16}};
    struct stacks stacks = {.processes = {.modules = {-1, -1}, .has_no_proc = true}};
    struct profile_builder builder = {.symbolizer = {&profile, &stacks, &no_symbols}};

    while (input.size) {
        enum step step = take_byte(&input) % STEP_COUNT;
        take_step(&builder, step, take_piece(&input));
    }
    profile_builder_finish(&builder);
    print(&profile, choice % 4);
    profile_free(&profile);
    stacks_free(&stacks);
}
