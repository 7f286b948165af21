#include "symbols/unwind.h"

#include "bpf/offcpu.h"
#include "symbols/frame_state.h"

#include <string.h>

enum unwind_step {
    STEP_CALLER,
    STEP_INTERRUPTED, /* by a signal: the address is the instruction's own, not a return address */
    STEP_FIRST_FRAME,
    STEP_STUCK,
    STEP_OFF_THE_COPY, /* by the frame pointer */
};

#define SMALLEST_PAGE 4096

const struct cfi python_trampoline = {0};

bool stack_copy_read(const struct stack_copy *stack, uint64_t address, uint64_t *value)
{
    uint64_t offset = address - stack->saved[SAVED_SP];

    if (stack->size < sizeof(*value) || offset > stack->size - sizeof(*value))
        return false;
    memcpy(value, stack->bytes + offset, sizeof(*value));
    return true;
}

static void set_register(struct frame_state *frame, unsigned number, uint64_t value)
{
    frame->values[number] = value;
    frame->known |= UINT64_C(1) << number;
}

static bool compute_cfa(const struct frame_state *frame, const struct cfi *cfi,
                        const struct cfi_row *row, uint64_t *address)
{
    if (row->cfa.kind == RULE_IS_EXPRESSION)
        return frame_evaluate(frame, &cfi->frames, row->cfa.value, NULL, address);
    if (row->cfa.kind != RULE_REGISTER || !frame_register(frame, row->cfa.value, address))
        return false;
    *address += row->cfa_offset;
    return true;
}

static bool recover(const struct frame_state *frame, const struct cfi *cfi, struct cfi_rule rule,
                    unsigned number, uint64_t cfa, uint64_t *value)
{
    switch (rule.kind) {
    case RULE_SAME:
        return frame_register(frame, number, value);
    case RULE_REGISTER:
        return frame_register(frame, rule.value, value);
    case RULE_AT_OFFSET:
        /* Compilers leave the rule in place after an epilogue has popped the register. */
        if (cfa + rule.value < frame->stack->saved[SAVED_SP] && number != DWARF_IP)
            return frame_register(frame, number, value);
        return stack_copy_read(frame->stack, cfa + rule.value, value);
    case RULE_IS_OFFSET:
        *value = cfa + rule.value;
        return true;
    case RULE_AT_EXPRESSION:
        return frame_evaluate(frame, &cfi->frames, rule.value, &cfa, value) &&
               stack_copy_read(frame->stack, *value, value);
    case RULE_IS_EXPRESSION:
        return frame_evaluate(frame, &cfi->frames, rule.value, &cfa, value);
    default:
        return false;
    }
}

static enum unwind_step step_by_table(struct frame_state *frame, const struct cfi *cfi,
                                      const struct cfi_row *row)
{
    struct frame_state caller = {.stack = frame->stack, .budget = frame->budget};
    uint64_t cfa, value;

    if (row->registers[row->return_register].kind == RULE_UNDEFINED)
        return STEP_FIRST_FRAME;
    if (!compute_cfa(frame, cfi, row, &cfa))
        return STEP_STUCK;
    for (unsigned number = 0; number < DWARF_REGISTERS; number++) {
        if (recover(frame, cfi, row->registers[number], number, cfa, &value))
            set_register(&caller, number, value);
    }
    if (row->registers[DWARF_SP].kind == RULE_SAME)
        set_register(&caller, DWARF_SP, cfa);
    if (row->registers[row->return_register].kind == RULE_AT_OFFSET)
        frame->return_slot = caller.return_slot = cfa + row->registers[row->return_register].value;
    if (!frame_register(&caller, row->return_register, &value))
        return STEP_STUCK;
    set_register(&caller, DWARF_IP, value & CODE_ADDRESS_MASK);
    caller.frame_pointer_slot = row->registers[DWARF_FP].kind == RULE_AT_OFFSET
                                    ? cfa + row->registers[DWARF_FP].value
                                    : frame->frame_pointer_slot;
    if (caller.values[DWARF_SP] < frame->values[DWARF_SP] ||
        (caller.values[DWARF_SP] == frame->values[DWARF_SP] &&
         caller.values[DWARF_IP] == frame->values[DWARF_IP]))
        return STEP_STUCK;
    *frame = caller;
    return row->is_signal_frame ? STEP_INTERRUPTED : STEP_CALLER;
}

static enum unwind_step step_by_frame_pointer(struct frame_state *frame, bool is_innermost)
{
    uint64_t record, outer, return_address;

    if (!frame_register(frame, DWARF_FP, &record))
        return STEP_STUCK;
    if (!record && !is_innermost)
        return STEP_FIRST_FRAME;
    if (record % 8)
        return STEP_STUCK;
    frame->return_slot = record + 8;
    if (record < frame->values[DWARF_SP] || !stack_copy_read(frame->stack, record, &outer) ||
        !stack_copy_read(frame->stack, record + 8, &return_address))
        return STEP_OFF_THE_COPY;
    frame->known = 0;
    frame->frame_pointer_slot = record;
    frame->values[DWARF_SP] = record + 16;
    if (FRAME_RECORD_ENDS_FRAME)
        set_register(frame, DWARF_SP, record + 16);
    set_register(frame, DWARF_FP, outer);
    set_register(frame, DWARF_IP, return_address & CODE_ADDRESS_MASK);
    return STEP_CALLER;
}

/* On x86-64 its frame is 16 bytes, and some versions keep no frame record in it. */
static enum unwind_step step_over_trampoline(struct frame_state *frame)
{
    struct cfi_row row = {.cfa = {RULE_REGISTER, DWARF_SP},
                          .cfa_offset = 16,
                          .registers[DWARF_IP] = {RULE_AT_OFFSET, (uint64_t)-8},
                          .return_register = DWARF_IP};

    if (!FRAME_RECORD_ENDS_FRAME || frame->values[DWARF_FP] == frame->values[DWARF_SP])
        return step_by_frame_pointer(frame, false);
    return step_by_table(frame, &python_trampoline, &row);
}

static enum unwind_step step(struct frame_state *frame, uint64_t address, bool is_innermost,
                             cfi_finder *find, void *context)
{
    const struct cfi *cfi = is_innermost && frame->stack->is_outer ? NULL : find(context, &address);
    struct cfi_row row;

    if (cfi == &python_trampoline)
        return step_over_trampoline(frame);

    enum cfi_result result = cfi ? cfi_find(cfi, address, &row, frame->budget) : CFI_ABSENT;

    if (result == CFI_ABSENT)
        return step_by_frame_pointer(frame, is_innermost);
    return result == CFI_FOUND ? step_by_table(frame, cfi, &row) : STEP_STUCK;
}

/* A page that the tracer could not read is zeroes, or is missing from the end of the copy. */
static bool is_paged_out(const struct stack_copy *stack, uint64_t address)
{
    uint64_t page = address - address % SMALLEST_PAGE, word;

    if (address - stack->saved[SAVED_SP] > USER_COPY_BYTES - sizeof(word))
        return false;
    for (uint64_t at = page; at - page < SMALLEST_PAGE; at += sizeof(word)) {
        if (stack_copy_read(stack, at, &word) && word)
            return false;
    }
    return true;
}

void unwind(const struct stack_copy *stack, cfi_finder *find, void *context,
            struct call_chain *chain)
{
    static const uint8_t saved_positions[DWARF_REGISTERS] = SAVED_BY_DWARF_NUMBER;
    unsigned budget = UNWIND_BUDGET;
    struct frame_state frame = {.stack = stack, .budget = &budget};
    enum unwind_step last = STEP_INTERRUPTED;

    for (unsigned number = 0; number < DWARF_REGISTERS; number++)
        set_register(&frame, number, stack->saved[saved_positions[number]]);
    chain->count = 0;
    while (last <= STEP_INTERRUPTED && frame.values[DWARF_IP] && chain->count < UNWIND_MAX_FRAMES) {
        uint64_t address = frame.values[DWARF_IP] - (last == STEP_CALLER);

        chain->slots[chain->count] = frame.return_slot;
        chain->addresses[chain->count++] = address;
        last = step(&frame, address, chain->count == 1, find, context);
    }
    chain->is_paged_out = is_paged_out(stack, frame.return_slot);
    chain->is_complete =
        last == STEP_FIRST_FRAME || (!frame.values[DWARF_IP] && !chain->is_paged_out);
    chain->link = last == STEP_OFF_THE_COPY ? frame.values[DWARF_FP] : 0;
    chain->link_slot = frame.frame_pointer_slot;
}
