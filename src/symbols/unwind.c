#include "symbols/unwind.h"

#include "symbols/frame_state.h"

#include <string.h>

enum unwind_step {
    STEP_CALLER,
    STEP_INTERRUPTED, /* by a signal: the address is the instruction's own, not a return address */
    STEP_FIRST_FRAME,
    STEP_STUCK,
};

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
    if (!frame_register(&caller, row->return_register, &value))
        return STEP_STUCK;
    set_register(&caller, DWARF_IP, value & CODE_ADDRESS_MASK);
    if (row->registers[row->return_register].kind == RULE_AT_OFFSET)
        caller.return_slot = cfa + row->registers[row->return_register].value;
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
    if (record % 8 || record < frame->values[DWARF_SP] ||
        !stack_copy_read(frame->stack, record, &outer) ||
        !stack_copy_read(frame->stack, record + 8, &return_address))
        return STEP_STUCK;
    frame->known = 0;
    frame->return_slot = record + 8;
    frame->values[DWARF_SP] = record + 16;
    if (FRAME_RECORD_ENDS_FRAME)
        set_register(frame, DWARF_SP, record + 16);
    set_register(frame, DWARF_FP, outer);
    set_register(frame, DWARF_IP, return_address & CODE_ADDRESS_MASK);
    return STEP_CALLER;
}

static enum unwind_step step(struct frame_state *frame, uint64_t address, bool is_innermost,
                             cfi_finder *find, void *context)
{
    const struct cfi *cfi = find(context, &address);
    struct cfi_row row;
    enum cfi_result result = cfi ? cfi_find(cfi, address, &row, frame->budget) : CFI_ABSENT;

    if (result == CFI_ABSENT)
        return step_by_frame_pointer(frame, is_innermost);
    return result == CFI_FOUND ? step_by_table(frame, cfi, &row) : STEP_STUCK;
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
    chain->is_complete = last == STEP_FIRST_FRAME || !frame.values[DWARF_IP];
}
