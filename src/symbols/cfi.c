#include "symbols/cfi.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

enum {
    POINTER_FORMAT = 0x0f,
    POINTER_BASE = 0x70,
    POINTER_FROM_HERE = 0x10,
    POINTER_SIGNED_4_FROM_HEADER = 0x3b,
    SEARCH_PAIR_BYTES = 8,
};

struct cfi_function {
    uint64_t start;
    uint64_t entry_offset;
};

/* A function's entry (FDE), with what it takes from the common one (CIE). */
struct entry {
    uint64_t start, size;
    uint64_t code_factor, data_factor, return_register;
    unsigned pointer_encoding;
    bool has_augmentation, is_signal_frame;
    struct decoder common_program, program;
};

uint64_t dwarf_fixed(struct decoder *in, size_t size)
{
    const uint8_t *bytes = decode_bytes(in, size);

    return bytes ? load_fixed(bytes, size) : 0;
}

static uint64_t extend_sign(uint64_t value, size_t bits)
{
    uint64_t sign = bits && bits < 64 ? UINT64_C(1) << (bits - 1) : 0;

    return (value ^ sign) - sign;
}

uint64_t dwarf_fixed_signed(struct decoder *in, size_t size)
{
    return extend_sign(dwarf_fixed(in, size), 8 * size);
}

uint64_t dwarf_signed(struct decoder *in)
{
    size_t before = decoder_left(in);
    uint64_t value = decode_number(in);

    return extend_sign(value, 7 * (before - decoder_left(in)));
}

static uint64_t read_formatted(struct decoder *in, unsigned encoding)
{
    unsigned format = encoding & POINTER_FORMAT, width = format & 7;

    if (width == 1)
        return format & 8 ? dwarf_signed(in) : decode_number(in);
    if (width > 4)
        return decoder_fail(in);

    size_t size = width ? (size_t)1 << (width - 1) : 8;

    return format & 8 ? dwarf_fixed_signed(in, size) : dwarf_fixed(in, size);
}

static uint64_t read_pointer(const struct region *region, struct decoder *in, unsigned encoding)
{
    uint64_t here = region->address + (uint64_t)(in->at - region->bytes);
    uint64_t value = read_formatted(in, encoding);

    if ((encoding & POINTER_BASE) == POINTER_FROM_HERE)
        return here + value;
    return encoding & POINTER_BASE ? decoder_fail(in) : value;
}

static struct decoder take_block(struct decoder *in, uint64_t size)
{
    const uint8_t *bytes = decode_bytes(in, size);

    return bytes && !in->failed ? decoder_of(bytes, size) : (struct decoder){.failed = true};
}

/* The body of the entry at `offset`; a failed decoder at the terminator. */
static struct decoder entry_at(const struct region *frames, uint64_t offset)
{
    if (offset >= frames->size)
        return (struct decoder){.failed = true};

    struct decoder in = decoder_of(frames->bytes + offset, frames->size - offset);
    uint64_t size = dwarf_fixed(&in, 4);

    if (size == UINT32_MAX)
        size = dwarf_fixed(&in, 8);
    return take_block(&in, size ? size : decoder_fail(&in));
}

static bool read_augmentation(struct decoder *in, const char *letters, struct entry *entry)
{
    struct decoder data = take_block(in, decode_number(in));

    for (; *letters; letters++) {
        if (*letters == 'R')
            entry->pointer_encoding = (unsigned)dwarf_fixed(&data, 1);
        else if (*letters == 'L')
            dwarf_fixed(&data, 1);
        else if (*letters == 'P')
            read_formatted(&data, (unsigned)dwarf_fixed(&data, 1));
        else if (*letters == 'S')
            entry->is_signal_frame = true;
    }
    return !data.failed;
}

static bool read_common(const struct region *frames, uint64_t offset, struct entry *entry)
{
    struct decoder in = entry_at(frames, offset);
    char letters[10] = "";

    if (dwarf_fixed(&in, 4) != 0)
        return false;

    uint64_t version = dwarf_fixed(&in, 1);

    for (size_t i = 0; (letters[i] = (char)dwarf_fixed(&in, 1)); i++) {
        if (i == sizeof(letters) - 1)
            return false;
    }
    entry->code_factor = decode_number(&in);
    entry->data_factor = dwarf_signed(&in);
    entry->return_register = version == 1 ? dwarf_fixed(&in, 1) : decode_number(&in);
    entry->has_augmentation = letters[0] == 'z';
    if (letters[0] && !(entry->has_augmentation && read_augmentation(&in, letters + 1, entry)))
        return false;
    entry->common_program = in;
    return !in.failed && (version == 1 || version == 3) && entry->return_register < DWARF_REGISTERS;
}

static bool read_entry(const struct region *frames, uint64_t offset, struct entry *entry)
{
    struct decoder in = entry_at(frames, offset);

    if (in.failed)
        return false;

    uint64_t here = (uint64_t)(in.at - frames->bytes), back = dwarf_fixed(&in, 4);

    *entry = (struct entry){0};
    if (!back || !read_common(frames, here - back, entry))
        return false;
    entry->start = read_pointer(frames, &in, entry->pointer_encoding);
    entry->size = read_formatted(&in, entry->pointer_encoding);
    if (entry->has_augmentation)
        take_block(&in, decode_number(&in));
    entry->program = in;
    return !in.failed;
}

static int by_start(const void *left, const void *right)
{
    const struct cfi_function *a = left, *b = right;

    return (a->start > b->start) - (a->start < b->start);
}

/* Static binaries come without a search table. */
static void index_functions(struct cfi *cfi)
{
    uint64_t offset = 0;
    size_t room = 0;

    for (size_t seen = 0; seen < CFI_MAX_FUNCTIONS; seen++) {
        struct decoder body = entry_at(&cfi->frames, offset);
        struct entry entry;

        if (body.failed)
            break;
        if (read_entry(&cfi->frames, offset, &entry) && entry.size)
            *APPEND(cfi->functions, cfi->function_count, room) =
                (struct cfi_function){entry.start, offset};
        offset = (uint64_t)(body.end - cfi->frames.bytes);
    }
    if (cfi->functions)
        qsort(cfi->functions, cfi->function_count, sizeof(*cfi->functions), by_start);
}

void cfi_open(struct cfi *cfi, struct region frames, struct region header)
{
    struct decoder in = decoder_of(header.bytes, header.size);
    uint8_t encodings[4];

    *cfi = (struct cfi){.frames = frames};
    for (size_t i = 0; i < sizeof(encodings); i++)
        encodings[i] = (uint8_t)dwarf_fixed(&in, 1);
    read_formatted(&in, encodings[1]);

    uint64_t count = read_formatted(&in, encodings[2]);

    if (in.failed || encodings[0] != 1 || encodings[3] != POINTER_SIGNED_4_FROM_HEADER ||
        count > decoder_left(&in) / SEARCH_PAIR_BYTES) {
        index_functions(cfi);
        return;
    }
    cfi->search = (struct region){in.at, count * SEARCH_PAIR_BYTES, header.address};
    cfi->function_count = count;
}

void cfi_close(struct cfi *cfi)
{
    free(cfi->functions);
}

static struct cfi_function function_at(const struct cfi *cfi, size_t position)
{
    if (cfi->functions)
        return cfi->functions[position];

    const uint8_t *pair = cfi->search.bytes + position * SEARCH_PAIR_BYTES;

    return (struct cfi_function){
        cfi->search.address + extend_sign(load_fixed(pair, 4), 32),
        cfi->search.address + extend_sign(load_fixed(pair + 4, 4), 32) - cfi->frames.address,
    };
}

struct machine {
    const struct cfi *cfi;
    const struct entry *entry;
    struct decoder in;
    uint64_t location;
    struct cfi_row *row;
    struct cfi_row initial, remembered[CFI_MAX_REMEMBERED];
    size_t remembered_count;
};

/* Vector registers never lead to a caller, so their rules are dropped. */
static void set_rule(struct machine *machine, uint64_t number, enum rule_kind kind, uint64_t value)
{
    if (number < DWARF_REGISTERS)
        machine->row->registers[number] = (struct rule){kind, value};
}

static void restore_rule(struct machine *machine, uint64_t number)
{
    if (number < DWARF_REGISTERS)
        machine->row->registers[number] = machine->initial.registers[number];
}

static uint64_t skip_expression(struct machine *machine)
{
    uint64_t offset = (uint64_t)(machine->in.at - machine->cfi->frames.bytes);

    take_block(&machine->in, decode_number(&machine->in));
    return offset;
}

enum {
    CFA_NOP,
    CFA_SET_LOC,
    CFA_ADVANCE_LOC1,
    CFA_ADVANCE_LOC2,
    CFA_ADVANCE_LOC4,
    CFA_OFFSET_EXTENDED,
    CFA_RESTORE_EXTENDED,
    CFA_UNDEFINED,
    CFA_SAME_VALUE,
    CFA_REGISTER,
    CFA_REMEMBER_STATE,
    CFA_RESTORE_STATE,
    CFA_DEF_CFA,
    CFA_DEF_CFA_REGISTER,
    CFA_DEF_CFA_OFFSET,
    CFA_DEF_CFA_EXPRESSION,
    CFA_EXPRESSION,
    CFA_OFFSET_EXTENDED_SF,
    CFA_DEF_CFA_SF,
    CFA_DEF_CFA_OFFSET_SF,
    CFA_VAL_OFFSET,
    CFA_VAL_OFFSET_SF,
    CFA_VAL_EXPRESSION,
    CFA_NEGATE_RA_STATE = 0x2d,
    CFA_GNU_ARGS_SIZE,
    /* These three carry an operand in their low bits. */
    CFA_ADVANCE_LOC = 0x40,
    CFA_OFFSET = 0x80,
    CFA_RESTORE = 0xc0,
};

static void run_register_instruction(struct machine *machine, unsigned code)
{
    struct decoder *in = &machine->in;
    uint64_t number = decode_number(in), factor = machine->entry->data_factor;

    switch (code) {
    case CFA_OFFSET_EXTENDED:
    case CFA_VAL_OFFSET:
        set_rule(machine, number, code == CFA_VAL_OFFSET ? RULE_IS_OFFSET : RULE_AT_OFFSET,
                 decode_number(in) * factor);
        break;
    case CFA_OFFSET_EXTENDED_SF:
    case CFA_VAL_OFFSET_SF:
        set_rule(machine, number, code == CFA_VAL_OFFSET_SF ? RULE_IS_OFFSET : RULE_AT_OFFSET,
                 dwarf_signed(in) * factor);
        break;
    case CFA_EXPRESSION:
    case CFA_VAL_EXPRESSION:
        set_rule(machine, number, code == CFA_EXPRESSION ? RULE_AT_EXPRESSION : RULE_IS_EXPRESSION,
                 skip_expression(machine));
        break;
    case CFA_UNDEFINED:
    case CFA_SAME_VALUE:
        set_rule(machine, number, code == CFA_UNDEFINED ? RULE_UNDEFINED : RULE_SAME, 0);
        break;
    case CFA_REGISTER:
        set_rule(machine, number, RULE_REGISTER, decode_number(in));
        break;
    case CFA_RESTORE_EXTENDED:
        restore_rule(machine, number);
        break;
    case CFA_DEF_CFA:
    case CFA_DEF_CFA_SF:
        machine->row->frame = (struct rule){RULE_REGISTER, number};
        machine->row->frame_offset =
            code == CFA_DEF_CFA ? decode_number(in) : dwarf_signed(in) * factor;
        break;
    case CFA_DEF_CFA_REGISTER:
        machine->row->frame = (struct rule){RULE_REGISTER, number};
        break;
    default:
        decoder_fail(in);
    }
}

static void run_plain_instruction(struct machine *machine, unsigned code)
{
    struct decoder *in = &machine->in;
    const struct entry *entry = machine->entry;

    switch (code) {
    case CFA_NOP:
    case CFA_NEGATE_RA_STATE:
        break;
    case CFA_GNU_ARGS_SIZE:
        decode_number(in);
        break;
    case CFA_SET_LOC:
        machine->location = read_pointer(&machine->cfi->frames, in, entry->pointer_encoding);
        break;
    case CFA_ADVANCE_LOC1:
    case CFA_ADVANCE_LOC2:
    case CFA_ADVANCE_LOC4:
        machine->location += dwarf_fixed(in, 1U << (code - CFA_ADVANCE_LOC1)) * entry->code_factor;
        break;
    case CFA_REMEMBER_STATE:
        if (machine->remembered_count == CFI_MAX_REMEMBERED)
            decoder_fail(in);
        else
            machine->remembered[machine->remembered_count++] = *machine->row;
        break;
    case CFA_RESTORE_STATE:
        if (!machine->remembered_count)
            decoder_fail(in);
        else
            *machine->row = machine->remembered[--machine->remembered_count];
        break;
    case CFA_DEF_CFA_OFFSET:
        machine->row->frame_offset = decode_number(in);
        break;
    case CFA_DEF_CFA_OFFSET_SF:
        machine->row->frame_offset = dwarf_signed(in) * entry->data_factor;
        break;
    case CFA_DEF_CFA_EXPRESSION:
        machine->row->frame = (struct rule){RULE_IS_EXPRESSION, skip_expression(machine)};
        break;
    default:
        run_register_instruction(machine, code);
    }
}

static bool run(struct machine *machine, struct decoder program, uint64_t address, unsigned *budget)
{
    machine->in = program;
    while (decoder_left(&machine->in) && machine->location <= address) {
        unsigned code = (unsigned)dwarf_fixed(&machine->in, 1), operand = code & 0x3f;

        if (!*budget)
            return false;
        --*budget;
        if (code >= CFA_RESTORE)
            restore_rule(machine, operand);
        else if (code >= CFA_OFFSET)
            set_rule(machine, operand, RULE_AT_OFFSET,
                     decode_number(&machine->in) * machine->entry->data_factor);
        else if (code >= CFA_ADVANCE_LOC)
            machine->location += operand * machine->entry->code_factor;
        else
            run_plain_instruction(machine, code);
    }
    return !machine->in.failed;
}

static bool build_row(const struct cfi *cfi, const struct entry *entry, uint64_t address,
                      struct cfi_row *row, unsigned *budget)
{
    struct machine machine;

    *row = (struct cfi_row){.frame.kind = RULE_UNDEFINED,
                            .return_register = entry->return_register,
                            .is_signal_frame = entry->is_signal_frame};
    /* Set one by one, to leave the remembered rows unwritten. */
    machine.cfi = cfi;
    machine.entry = entry;
    machine.location = entry->start;
    machine.row = row;
    machine.initial = *row;
    machine.remembered_count = 0;
    if (!run(&machine, entry->common_program, address, budget))
        return false;
    machine.initial = *row;
    return run(&machine, entry->program, address, budget);
}

static enum cfi_result find_entry(const struct cfi *cfi, uint64_t address, struct entry *entry)
{
    size_t low = 0, high = cfi->function_count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (function_at(cfi, middle).start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    if (!low)
        return CFI_ABSENT;
    if (!read_entry(&cfi->frames, function_at(cfi, low - 1).entry_offset, entry))
        return CFI_BAD;
    return address >= entry->start && address - entry->start < entry->size ? CFI_FOUND : CFI_ABSENT;
}

uint64_t cfi_function_start(const struct cfi *cfi, uint64_t address)
{
    struct entry entry;

    return find_entry(cfi, address, &entry) == CFI_FOUND ? entry.start : address;
}

enum cfi_result cfi_find(const struct cfi *cfi, uint64_t address, struct cfi_row *row,
                         unsigned *budget)
{
    struct entry entry;
    enum cfi_result result = find_entry(cfi, address, &entry);

    if (result != CFI_FOUND)
        return result;
    return build_row(cfi, &entry, address, row, budget) ? CFI_FOUND : CFI_BAD;
}
