#include "symbols/cfi.h"

#include "base/memory.h"

#include <stdlib.h>

enum {
    DW_EH_PE_FORMAT_MASK = 0x0f,
    DW_EH_PE_APPL_MASK = 0x70,
    DW_EH_PE_PCREL = 0x10,
    DW_EH_PE_DATAREL_SDATA4 = 0x3b,
    SEARCH_PAIR_BYTES = 8,
};

struct cfi_function {
    uint64_t start;
    uint64_t fde_offset;
};

/* A function's frame description entry (FDE), with the fields of its common entry (CIE). */
struct fde {
    uint64_t start, size;
    uint64_t code_factor, data_factor, return_register;
    unsigned pointer_encoding;
    bool has_augmentation, is_signal_frame;
    struct decoder cie_program, program;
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
    unsigned format = encoding & DW_EH_PE_FORMAT_MASK, width = format & 7;

    if (width == 1)
        return format & 8 ? dwarf_signed(in) : decode_number(in);
    if (width > 4)
        return decoder_fail(in);

    size_t size = width ? (size_t)1 << (width - 1) : 8;

    return format & 8 ? dwarf_fixed_signed(in, size) : dwarf_fixed(in, size);
}

static uint64_t read_pointer(const struct file_region *region, struct decoder *in,
                             unsigned encoding)
{
    uint64_t here = region->address + (uint64_t)(in->at - region->bytes);
    uint64_t value = read_formatted(in, encoding);

    if ((encoding & DW_EH_PE_APPL_MASK) == DW_EH_PE_PCREL)
        return here + value;
    return encoding & DW_EH_PE_APPL_MASK ? decoder_fail(in) : value;
}

static struct decoder take_block(struct decoder *in, uint64_t size)
{
    const uint8_t *bytes = decode_bytes(in, size);

    return bytes && !in->failed ? decoder_of(bytes, size) : (struct decoder){.failed = true};
}

/* The body of the CIE or FDE at `offset`; a failed decoder at the terminator. */
static struct decoder entry_at(const struct file_region *frames, uint64_t offset)
{
    if (offset >= frames->size)
        return (struct decoder){.failed = true};

    struct decoder in = decoder_of(frames->bytes + offset, frames->size - offset);
    uint64_t size = dwarf_fixed(&in, 4);

    if (size == UINT32_MAX)
        size = dwarf_fixed(&in, 8);
    return take_block(&in, size ? size : decoder_fail(&in));
}

static bool read_augmentation(struct decoder *in, const char *letters, struct fde *fde)
{
    struct decoder data = take_block(in, decode_number(in));

    for (; *letters; letters++) {
        if (*letters == 'R')
            fde->pointer_encoding = (unsigned)dwarf_fixed(&data, 1);
        else if (*letters == 'L')
            dwarf_fixed(&data, 1);
        else if (*letters == 'P')
            read_formatted(&data, (unsigned)dwarf_fixed(&data, 1));
        else if (*letters == 'S')
            fde->is_signal_frame = true;
    }
    return !data.failed;
}

static bool read_cie(const struct file_region *frames, uint64_t offset, struct fde *fde)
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
    fde->code_factor = decode_number(&in);
    fde->data_factor = dwarf_signed(&in);
    fde->return_register = version == 1 ? dwarf_fixed(&in, 1) : decode_number(&in);
    fde->has_augmentation = letters[0] == 'z';
    if (letters[0] && !(fde->has_augmentation && read_augmentation(&in, letters + 1, fde)))
        return false;
    fde->cie_program = in;
    return !in.failed && (version == 1 || version == 3) && fde->return_register < DWARF_REGISTERS;
}

static bool read_fde(const struct file_region *frames, uint64_t offset, struct fde *fde)
{
    struct decoder in = entry_at(frames, offset);

    if (in.failed)
        return false;

    uint64_t here = (uint64_t)(in.at - frames->bytes), back = dwarf_fixed(&in, 4);

    *fde = (struct fde){0};
    if (!back || !read_cie(frames, here - back, fde))
        return false;
    fde->start = read_pointer(frames, &in, fde->pointer_encoding);
    fde->size = read_formatted(&in, fde->pointer_encoding);
    if (fde->has_augmentation)
        take_block(&in, decode_number(&in));
    fde->program = in;
    return !in.failed;
}

static int by_start(const void *left, const void *right)
{
    const struct cfi_function *a = left, *b = right;

    return (a->start > b->start) - (a->start < b->start);
}

/* For a file without .eh_frame_hdr's search table, such as a static binary. */
static void index_functions(struct cfi *cfi)
{
    uint64_t offset = 0;
    size_t room = 0;

    for (size_t seen = 0; seen < CFI_MAX_FUNCTIONS; seen++) {
        struct decoder body = entry_at(&cfi->frames, offset);
        struct fde fde;

        if (body.failed)
            break;
        if (read_fde(&cfi->frames, offset, &fde) && fde.size)
            *APPEND(cfi->functions, cfi->function_count, room) =
                (struct cfi_function){fde.start, offset};
        offset = (uint64_t)(body.end - cfi->frames.bytes);
    }
    if (cfi->functions)
        qsort(cfi->functions, cfi->function_count, sizeof(*cfi->functions), by_start);
}

void cfi_open(struct cfi *cfi, struct file_region frames, struct file_region header)
{
    struct decoder in = decoder_of(header.bytes, header.size);
    uint8_t encodings[4];

    *cfi = (struct cfi){.frames = frames};
    for (size_t i = 0; i < sizeof(encodings); i++)
        encodings[i] = (uint8_t)dwarf_fixed(&in, 1);
    read_formatted(&in, encodings[1]);

    uint64_t count = read_formatted(&in, encodings[2]);

    if (in.failed || encodings[0] != 1 || encodings[3] != DW_EH_PE_DATAREL_SDATA4 ||
        count > decoder_left(&in) / SEARCH_PAIR_BYTES) {
        index_functions(cfi);
        return;
    }
    cfi->search = (struct file_region){in.at, count * SEARCH_PAIR_BYTES, header.address};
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

struct cfi_machine {
    const struct cfi *cfi;
    const struct fde *fde;
    struct decoder in;
    uint64_t location;
    struct cfi_row *row;
    struct cfi_row initial, remembered[CFI_MAX_REMEMBERED];
    size_t remembered_count;
};

/* Rules for vector registers are dropped, since unwinding never needs them. */
static void set_rule(struct cfi_machine *machine, uint64_t number, enum cfi_rule_kind kind,
                     uint64_t value)
{
    if (number < DWARF_REGISTERS)
        machine->row->registers[number] = (struct cfi_rule){kind, value};
}

static void restore_rule(struct cfi_machine *machine, uint64_t number)
{
    if (number < DWARF_REGISTERS)
        machine->row->registers[number] = machine->initial.registers[number];
}

static uint64_t skip_expression(struct cfi_machine *machine)
{
    uint64_t offset = (uint64_t)(machine->in.at - machine->cfi->frames.bytes);

    take_block(&machine->in, decode_number(&machine->in));
    return offset;
}

enum {
    DW_CFA_NOP,
    DW_CFA_SET_LOC,
    DW_CFA_ADVANCE_LOC1,
    DW_CFA_ADVANCE_LOC2,
    DW_CFA_ADVANCE_LOC4,
    DW_CFA_OFFSET_EXTENDED,
    DW_CFA_RESTORE_EXTENDED,
    DW_CFA_UNDEFINED,
    DW_CFA_SAME_VALUE,
    DW_CFA_REGISTER,
    DW_CFA_REMEMBER_STATE,
    DW_CFA_RESTORE_STATE,
    DW_CFA_DEF_CFA,
    DW_CFA_DEF_CFA_REGISTER,
    DW_CFA_DEF_CFA_OFFSET,
    DW_CFA_DEF_CFA_EXPRESSION,
    DW_CFA_EXPRESSION,
    DW_CFA_OFFSET_EXTENDED_SF,
    DW_CFA_DEF_CFA_SF,
    DW_CFA_DEF_CFA_OFFSET_SF,
    DW_CFA_VAL_OFFSET,
    DW_CFA_VAL_OFFSET_SF,
    DW_CFA_VAL_EXPRESSION,
    DW_CFA_NEGATE_RA_STATE = 0x2d,
    DW_CFA_GNU_ARGS_SIZE,
    /* These three carry an operand in their low bits. */
    DW_CFA_ADVANCE_LOC = 0x40,
    DW_CFA_OFFSET = 0x80,
    DW_CFA_RESTORE = 0xc0,
};

static void run_register_instruction(struct cfi_machine *machine, unsigned code)
{
    struct decoder *in = &machine->in;
    uint64_t number = decode_number(in), factor = machine->fde->data_factor;

    switch (code) {
    case DW_CFA_OFFSET_EXTENDED:
    case DW_CFA_VAL_OFFSET:
        set_rule(machine, number, code == DW_CFA_VAL_OFFSET ? RULE_IS_OFFSET : RULE_AT_OFFSET,
                 decode_number(in) * factor);
        break;
    case DW_CFA_OFFSET_EXTENDED_SF:
    case DW_CFA_VAL_OFFSET_SF:
        set_rule(machine, number, code == DW_CFA_VAL_OFFSET_SF ? RULE_IS_OFFSET : RULE_AT_OFFSET,
                 dwarf_signed(in) * factor);
        break;
    case DW_CFA_EXPRESSION:
    case DW_CFA_VAL_EXPRESSION:
        set_rule(machine, number,
                 code == DW_CFA_EXPRESSION ? RULE_AT_EXPRESSION : RULE_IS_EXPRESSION,
                 skip_expression(machine));
        break;
    case DW_CFA_UNDEFINED:
    case DW_CFA_SAME_VALUE:
        set_rule(machine, number, code == DW_CFA_UNDEFINED ? RULE_UNDEFINED : RULE_SAME, 0);
        break;
    case DW_CFA_REGISTER:
        set_rule(machine, number, RULE_REGISTER, decode_number(in));
        break;
    case DW_CFA_RESTORE_EXTENDED:
        restore_rule(machine, number);
        break;
    case DW_CFA_DEF_CFA:
    case DW_CFA_DEF_CFA_SF:
        machine->row->cfa = (struct cfi_rule){RULE_REGISTER, number};
        machine->row->cfa_offset =
            code == DW_CFA_DEF_CFA ? decode_number(in) : dwarf_signed(in) * factor;
        break;
    case DW_CFA_DEF_CFA_REGISTER:
        machine->row->cfa = (struct cfi_rule){RULE_REGISTER, number};
        break;
    default:
        decoder_fail(in);
    }
}

static void run_plain_instruction(struct cfi_machine *machine, unsigned code)
{
    struct decoder *in = &machine->in;
    const struct fde *fde = machine->fde;

    switch (code) {
    case DW_CFA_NOP:
    case DW_CFA_NEGATE_RA_STATE:
        break;
    case DW_CFA_GNU_ARGS_SIZE:
        decode_number(in);
        break;
    case DW_CFA_SET_LOC:
        machine->location = read_pointer(&machine->cfi->frames, in, fde->pointer_encoding);
        break;
    case DW_CFA_ADVANCE_LOC1:
    case DW_CFA_ADVANCE_LOC2:
    case DW_CFA_ADVANCE_LOC4:
        machine->location += dwarf_fixed(in, 1U << (code - DW_CFA_ADVANCE_LOC1)) * fde->code_factor;
        break;
    case DW_CFA_REMEMBER_STATE:
        if (machine->remembered_count == CFI_MAX_REMEMBERED)
            decoder_fail(in);
        else
            machine->remembered[machine->remembered_count++] = *machine->row;
        break;
    case DW_CFA_RESTORE_STATE:
        if (!machine->remembered_count)
            decoder_fail(in);
        else
            *machine->row = machine->remembered[--machine->remembered_count];
        break;
    case DW_CFA_DEF_CFA_OFFSET:
        machine->row->cfa_offset = decode_number(in);
        break;
    case DW_CFA_DEF_CFA_OFFSET_SF:
        machine->row->cfa_offset = dwarf_signed(in) * fde->data_factor;
        break;
    case DW_CFA_DEF_CFA_EXPRESSION:
        machine->row->cfa = (struct cfi_rule){RULE_IS_EXPRESSION, skip_expression(machine)};
        break;
    default:
        run_register_instruction(machine, code);
    }
}

static bool run(struct cfi_machine *machine, struct decoder program, uint64_t address,
                unsigned *budget)
{
    machine->in = program;
    while (decoder_left(&machine->in) && machine->location <= address) {
        unsigned code = (unsigned)dwarf_fixed(&machine->in, 1), operand = code & 0x3f;

        if (!*budget)
            return false;
        --*budget;
        if (code >= DW_CFA_RESTORE)
            restore_rule(machine, operand);
        else if (code >= DW_CFA_OFFSET)
            set_rule(machine, operand, RULE_AT_OFFSET,
                     decode_number(&machine->in) * machine->fde->data_factor);
        else if (code >= DW_CFA_ADVANCE_LOC)
            machine->location += operand * machine->fde->code_factor;
        else
            run_plain_instruction(machine, code);
    }
    return !machine->in.failed;
}

static bool build_row(const struct cfi *cfi, const struct fde *fde, uint64_t address,
                      struct cfi_row *row, unsigned *budget)
{
    struct cfi_machine machine;

    *row = (struct cfi_row){.cfa.kind = RULE_UNDEFINED,
                            .return_register = fde->return_register,
                            .is_signal_frame = fde->is_signal_frame};
    /* Set field by field, to avoid zeroing the large `remembered` array for every frame. */
    machine.cfi = cfi;
    machine.fde = fde;
    machine.location = fde->start;
    machine.row = row;
    machine.initial = *row;
    machine.remembered_count = 0;
    if (!run(&machine, fde->cie_program, address, budget))
        return false;
    machine.initial = *row;
    return run(&machine, fde->program, address, budget);
}

static enum cfi_result find_fde(const struct cfi *cfi, uint64_t address, struct fde *fde)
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
    if (!read_fde(&cfi->frames, function_at(cfi, low - 1).fde_offset, fde))
        return CFI_BAD;
    return address >= fde->start && address - fde->start < fde->size ? CFI_FOUND : CFI_ABSENT;
}

uint64_t cfi_function_start(const struct cfi *cfi, uint64_t address)
{
    struct fde fde;

    return find_fde(cfi, address, &fde) == CFI_FOUND ? fde.start : address;
}

enum cfi_result cfi_find(const struct cfi *cfi, uint64_t address, struct cfi_row *row,
                         unsigned *budget)
{
    struct fde fde;
    enum cfi_result result = find_fde(cfi, address, &fde);

    if (result != CFI_FOUND)
        return result;
    return build_row(cfi, &fde, address, row, budget) ? CFI_FOUND : CFI_BAD;
}
