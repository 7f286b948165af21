#include "symbols/xz.h"

#include "base/memory.h"
#include "base/units.h"

#include <stdlib.h>
#include <string.h>

#define FILTER_LZMA2 0x21
#define PROBABILITY_BITS 11
#define STATES 12
#define FIRST_STATE_AFTER_MATCH 7
#define POSITIONS 16
#define FIRST_UNMODELLED_SLOT 14

struct length_model {
    uint16_t is_past_low, is_past_middle, low[POSITIONS][8], middle[POSITIONS][8], high[256];
};

/* Each is the chance that the next bit of its kind is 0. */
struct lzma_model {
    uint16_t is_match[STATES][POSITIONS], is_repeat[STATES], is_older[3][STATES];
    uint16_t is_long_repeat[STATES][POSITIONS];
    uint16_t slots[4][64], near_distances[128], low_distance_bits[16];
    struct length_model match_length, repeat_length;
    uint16_t literals[16][0x300];
};

struct lzma {
    struct decoder in; /* of one chunk */
    uint32_t range, code;
    struct encoder *out;
    size_t dictionary_start;
    unsigned context_bits, literal_position_bits, position_bits, state, chunks;
    uint32_t distances[4]; /* the latest first, each less 1 */
    union {
        struct lzma_model model;
        uint16_t probabilities[sizeof(struct lzma_model) / sizeof(uint16_t)];
    };
};

static uint32_t big_endian(struct decoder *in, size_t size)
{
    uint32_t value = 0;

    while (size--)
        value = value << 8 | (in->at < in->end ? *in->at++ : (uint32_t)decoder_fail(in));
    return value;
}

static void refill(struct lzma *lzma)
{
    if (lzma->range >> 24)
        return;
    lzma->range <<= 8;
    lzma->code = lzma->code << 8 | big_endian(&lzma->in, 1);
}

static unsigned take_bit(struct lzma *lzma, uint16_t *probability)
{
    uint32_t bound = (lzma->range >> PROBABILITY_BITS) * *probability;
    bool bit = lzma->code >= bound;

    lzma->range = bit ? lzma->range - bound : bound;
    lzma->code -= bit ? bound : 0;
    *probability += bit ? -(*probability >> 5) : ((1 << PROBABILITY_BITS) - *probability) >> 5;
    refill(lzma);
    return bit;
}

static uint32_t take_even_bits(struct lzma *lzma, unsigned count)
{
    uint32_t value = 0;

    while (count--) {
        lzma->range >>= 1;
        value = value << 1 | (lzma->code >= lzma->range);
        lzma->code -= value & 1 ? lzma->range : 0;
        refill(lzma);
    }
    return value;
}

/* The bits so far choose the probability of the next. */
static uint32_t take_tree(struct lzma *lzma, uint16_t *tree, unsigned count, bool is_lowest_first)
{
    uint32_t node = 1, reversed = 0;

    for (unsigned i = 0; i < count; i++) {
        node = node << 1 | take_bit(lzma, &tree[node]);
        reversed |= (node & 1) << i;
    }
    return is_lowest_first ? reversed : node - (1U << count);
}

static size_t take_length(struct lzma *lzma, struct length_model *model, size_t position)
{
    if (!take_bit(lzma, &model->is_past_low))
        return 2 + take_tree(lzma, model->low[position], 3, false);
    if (!take_bit(lzma, &model->is_past_middle))
        return 10 + take_tree(lzma, model->middle[position], 3, false);
    return 18 + take_tree(lzma, model->high, 8, false);
}

static uint32_t take_distance(struct lzma *lzma, size_t length)
{
    uint32_t slot = take_tree(lzma, lzma->model.slots[min_u64(length - 2, 3)], 6, false);

    if (slot < 4)
        return slot;

    uint32_t bits = slot / 2 - 1, base = (2 | (slot & 1)) << bits;

    if (slot < FIRST_UNMODELLED_SLOT)
        return base + take_tree(lzma, lzma->model.near_distances + base - slot, bits, true);
    base += take_even_bits(lzma, bits - 4) << 4;
    return base + take_tree(lzma, lzma->model.low_distance_bits, 4, true);
}

/* `next` is where the byte goes, after `done` others. A match's distance was checked. */
static void take_literal(struct lzma *lzma, uint8_t *next, size_t done)
{
    size_t position = done & ((1U << lzma->literal_position_bits) - 1);
    uint16_t *tree = lzma->model.literals[position << lzma->context_bits |
                                          (done ? next[-1] : 0U) >> (8 - lzma->context_bits)];
    bool follows_match = lzma->state >= FIRST_STATE_AFTER_MATCH;
    unsigned node = 1, expected = follows_match ? *(next - lzma->distances[0] - 1) : 0;

    for (int shift = 7; shift >= 0; shift--) {
        unsigned guess = expected >> shift & 1;

        node = node << 1 | take_bit(lzma, &tree[node + (follows_match ? 0x100U << guess : 0)]);
        follows_match &= (node & 1) == guess;
    }
    *next = (uint8_t)node;
    lzma->state = lzma->state < 4 ? 0 : lzma->state - (lzma->state < 10 ? 3 : 6);
}

/* Returns its length, and leaves its distance first among the four. */
static size_t take_match(struct lzma *lzma, size_t position)
{
    struct lzma_model *model = &lzma->model;
    unsigned state = lzma->state, age = 0;
    bool follows_match = state >= FIRST_STATE_AFTER_MATCH;
    bool is_repeat = take_bit(lzma, &model->is_repeat[state]);

    while (age < 3 && (!is_repeat || take_bit(lzma, &model->is_older[age][state])))
        age++;
    if (!age && !take_bit(lzma, &model->is_long_repeat[state][position])) {
        lzma->state = follows_match ? 11 : 9;
        return 1;
    }

    size_t length =
        take_length(lzma, is_repeat ? &model->repeat_length : &model->match_length, position);
    uint32_t distance = is_repeat ? lzma->distances[age] : take_distance(lzma, length);

    memmove(lzma->distances + 1, lzma->distances, age * sizeof(distance));
    lzma->distances[0] = distance;
    lzma->state = (follows_match ? 10 : 7) + is_repeat;
    return length;
}

/* The output has room for `size` more bytes. */
static bool unpack_chunk(struct lzma *lzma, size_t size)
{
    struct encoder *out = lzma->out;
    size_t end = out->size + size;

    lzma->range = UINT32_MAX;
    lzma->code = big_endian(&lzma->in, 5);
    while (out->size < end && !lzma->in.failed) {
        size_t done = out->size - lzma->dictionary_start;
        size_t position = done & ((1U << lzma->position_bits) - 1);

        if (!take_bit(lzma, &lzma->model.is_match[lzma->state][position])) {
            take_literal(lzma, &out->bytes[out->size++], done);
            continue;
        }

        size_t length = take_match(lzma, position);

        if (lzma->distances[0] >= done || length > end - out->size)
            return false;
        for (; length--; out->size++)
            out->bytes[out->size] = out->bytes[out->size - lzma->distances[0] - 1];
    }
    return !lzma->in.failed && !decoder_left(&lzma->in) && !lzma->code;
}

static bool set_properties(struct lzma *lzma, unsigned byte)
{
    lzma->context_bits = byte % 9;
    lzma->literal_position_bits = byte / 9 % 5;
    lzma->position_bits = byte / 45;
    return lzma->context_bits + lzma->literal_position_bits <= 4 && lzma->position_bits <= 4;
}

static void reset_state(struct lzma *lzma)
{
    lzma->state = 0;
    memset(lzma->distances, 0, sizeof(lzma->distances));
    for (size_t i = 0; i < COUNT_OF(lzma->probabilities); i++)
        lzma->probabilities[i] = 1 << (PROBABILITY_BITS - 1);
}

static bool unpack_lzma2(struct lzma *lzma, struct decoder *in, size_t most)
{
    enum {
        STORED_ANEW = 1,
        STORED,
        PACKED = 0x80,
        NEW_STATE = 0xa0,
        NEW_PROPERTIES = 0xc0
    };
    enum {
        PACKED_ANEW = 0xe0
    };
    struct encoder *out = lzma->out;
    bool has_properties = false;

    for (unsigned control; (control = big_endian(in, 1));) {
        size_t size = (control >= PACKED ? (control & 0x1f) << 16 : 0) + big_endian(in, 2) + 1;
        size_t input_size = control >= PACKED ? big_endian(in, 2) + 1 : size;

        if (control == STORED_ANEW || control >= PACKED_ANEW) {
            lzma->dictionary_start = out->size;
            has_properties = false;
        }
        if (control >= NEW_PROPERTIES)
            has_properties = set_properties(lzma, big_endian(in, 1));
        if (control >= NEW_STATE)
            reset_state(lzma);

        const uint8_t *input = decode_bytes(in, input_size);

        if (!input || ++lzma->chunks > XZ_MAX_CHUNKS || out->size + size > most)
            return false;
        out->bytes = reserve(out->bytes, &out->capacity, out->size + size, 1);
        lzma->in = decoder_of(input, input_size);
        if (control <= STORED)
            encode_bytes(out, input, size);
        else if (control < PACKED || !has_properties || !unpack_chunk(lzma, size))
            return false;
    }
    return !in->failed;
}

/* The flags say whether sizes come before the filters, and how many filters there are. */
static bool has_only_lzma2(struct decoder *in, size_t header_size)
{
    const uint8_t *bytes = decode_bytes(in, header_size);
    struct decoder header = decoder_of(bytes, bytes ? header_size : 0);
    unsigned flags = big_endian(&header, 1);

    for (int sizes = __builtin_popcount(flags & 0xc0); sizes > 0; sizes--)
        decode_number(&header);
    return !(flags & 0x3f) && decode_number(&header) == FILTER_LZMA2;
}

bool xz_unpack(const void *bytes, size_t size, size_t most, struct encoder *out)
{
    static const uint8_t magic[] = {0xfd, '7', 'z', 'X', 'Z', 0, 0};
    struct decoder in = decoder_of(bytes, size);
    const uint8_t *header = decode_bytes(&in, 12);

    if (!header || memcmp(header, magic, sizeof(magic)) != 0 || header[7] > 15)
        return false;

    size_t check_size = header[7] ? 4U << (header[7] - 1) / 3 : 0, words;
    struct lzma *lzma = allocate(1, sizeof(*lzma));

    lzma->out = out;
    /* Blocks follow, up to the index, which starts with a 0. */
    while ((words = big_endian(&in, 1))) {
        if (!has_only_lzma2(&in, 4 * words + 3) || !unpack_lzma2(lzma, &in, most))
            decoder_fail(&in);
        decode_bytes(&in, (size_t)(header - in.at) % 4 + check_size);
    }
    free(lzma);
    return !in.failed;
}
