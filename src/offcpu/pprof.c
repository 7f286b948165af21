/* The field numbers are those of pprof's profile.proto. */
#include "base/codec.h"
#include "base/crc.h"
#include "base/index.h"
#include "base/units.h"
#include "offcpu/durations.h"
#include "offcpu/outputs.h"
#include "output/escape.h"

#include <stdlib.h>

enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE,
    PROFILE_MAPPING,
    PROFILE_LOCATION,
    PROFILE_FUNCTION,
    PROFILE_STRING,
    PROFILE_TIME = 9,
    PROFILE_DURATION,
    PROFILE_COMMENT = 13,
    VALUE_TYPE = 1,
    VALUE_UNIT,
    SAMPLE_LOCATION = 1,
    SAMPLE_VALUE,
    SAMPLE_LABEL,
    LABEL_KEY = 1,
    LABEL_TEXT,
    LABEL_NUMBER,
    ANY_ID = 1,
    MAPPING_HAS_FUNCTIONS = 7,
    LOCATION_MAPPING = 2,
    LOCATION_LINE = 4,
    LINE_FUNCTION = 1,
    FUNCTION_NAME = 2,
    FUNCTION_FILE = 4,
};

#define WIRE_BYTES 2
#define STORED_BLOCK_BYTES 65535
#define ONLY_MAPPING 1

struct pprof_writer {
    struct encoder out;
    struct index strings, locations;
};

static void put_number(struct encoder *out, unsigned field, uint64_t number)
{
    encode_number(out, field << 3);
    encode_number(out, number);
}

/* Frees the part. */
static void put_message(struct encoder *out, unsigned field, struct encoder *part)
{
    encode_number(out, field << 3 | WIRE_BYTES);
    encode_number(out, part->size);
    encode_bytes(out, part->bytes, part->size);
    encoder_free(part);
}

/* Escapes the text, since pprof prints names as they are and needs valid UTF-8. */
static uint64_t string_position(struct pprof_writer *writer, const char *text)
{
    struct index_cell *cell = index_put(&writer->strings, hash_string(0, text));

    if (!cell->number) {
        char *plain = terminal_text(text);

        cell->number = writer->strings.count;
        encode_number(&writer->out, PROFILE_STRING << 3 | WIRE_BYTES);
        encode_text(&writer->out, plain);
        free(plain);
    }
    return cell->number - 1;
}

/* A function has one location, with the same id. */
static uint64_t location_id(struct pprof_writer *writer, const char *name, const char *module)
{
    struct index_cell *cell =
        index_put(&writer->locations, hash_string(hash_string(0, module), name));
    struct encoder function = {0}, line = {0}, location = {0};

    if (cell->number)
        return cell->number;
    cell->number = writer->locations.count;
    put_number(&function, ANY_ID, cell->number);
    put_number(&function, FUNCTION_NAME, string_position(writer, name));
    put_number(&function, FUNCTION_FILE, string_position(writer, module));
    put_message(&writer->out, PROFILE_FUNCTION, &function);
    put_number(&line, LINE_FUNCTION, cell->number);
    put_number(&location, ANY_ID, cell->number);
    put_number(&location, LOCATION_MAPPING, ONLY_MAPPING);
    put_message(&location, LOCATION_LINE, &line);
    put_message(&writer->out, PROFILE_LOCATION, &location);
    return cell->number;
}

static void put_frame(struct pprof_writer *writer, struct encoder *sample,
                      const struct profile_function *function)
{
    put_number(sample, SAMPLE_LOCATION, location_id(writer, function->name, function->module));
}

static void put_label(struct pprof_writer *writer, struct encoder *sample, const char *key,
                      const char *text, uint64_t number)
{
    struct encoder label = {0};

    if (!text && !number)
        return;
    put_number(&label, LABEL_KEY, string_position(writer, key));
    put_number(&label, text ? LABEL_TEXT : LABEL_NUMBER,
               text ? string_position(writer, text) : number);
    put_message(sample, SAMPLE_LABEL, &label);
}

/* Innermost first, after any waker's stack, which is upside down as in --folded. */
static void put_sample(struct pprof_writer *writer, const struct profile *profile,
                       const struct profile_entry *entry)
{
    struct encoder sample = {0};

    for (size_t i = 0; i < entry->waker.depth; i++)
        put_frame(writer, &sample, &profile->functions[entry->waker.frames[i]]);
    if (waker_name(entry))
        put_number(&sample, SAMPLE_LOCATION, location_id(writer, "[woken by]", ""));
    for (size_t i = entry->thread.depth; i > 0; i--)
        put_frame(writer, &sample, &profile->functions[entry->thread.frames[i - 1]]);
    if (!entry->thread.depth)
        put_number(&sample, SAMPLE_LOCATION, location_id(writer, "[no stack]", ""));
    put_number(&sample, SAMPLE_VALUE, durations_waits(&entry->durations));
    put_number(&sample, SAMPLE_VALUE, entry->durations.total_ns);
    put_label(writer, &sample, "state", state_word(entry->state), 0);
    put_label(writer, &sample, "thread", entry->thread.comm, 0);
    put_label(writer, &sample, "workload", workload_label(&entry->thread, LABEL_NAME), 0);
    put_label(writer, &sample, "waker", waker_name(entry), 0);
    put_label(writer, &sample, "waker_workload", workload_label(&entry->waker, LABEL_NAME), 0);
    put_label(writer, &sample, "idle", (const char *[]){"no", "perhaps", "yes"}[entry->idleness],
              0);
    put_label(writer, &sample, "pid", NULL, entry->thread.pid);
    put_label(writer, &sample, "tid", NULL, entry->thread.tid);
    put_message(&writer->out, PROFILE_SAMPLE, &sample);
}

static void put_sample_type(struct pprof_writer *writer, const char *type, const char *unit)
{
    struct encoder value = {0};

    put_number(&value, VALUE_TYPE, string_position(writer, type));
    put_number(&value, VALUE_UNIT, string_position(writer, unit));
    put_message(&writer->out, PROFILE_SAMPLE_TYPE, &value);
}

static void print_fixed(FILE *out, size_t size, uint64_t number)
{
    uint8_t bytes[8];

    store_fixed(bytes, size, number);
    fwrite(bytes, 1, size, out);
}

/* The format asks for gzip, whose blocks need not be compressed. */
static void print_gzip(FILE *out, const uint8_t *bytes, size_t size)
{
    fwrite("\x1f\x8b\x08\0\0\0\0\0\0\x03", 1, 10, out);
    for (size_t at = 0; at < size; at += STORED_BLOCK_BYTES) {
        size_t length = min_u64(size - at, STORED_BLOCK_BYTES);

        putc(at + length == size, out);
        print_fixed(out, 2, length);
        print_fixed(out, 2, ~length);
        fwrite(bytes + at, 1, length, out);
    }
    print_fixed(out, 4, crc32_of(bytes, size));
    print_fixed(out, 4, size);
}

void profile_print_pprof(FILE *out, const struct profile *profile)
{
    struct pprof_writer writer = {0};
    struct encoder mapping = {0};

    string_position(&writer, "");
    put_sample_type(&writer, "events", "count");
    put_sample_type(&writer, "time", "nanoseconds");
    /* has_functions tells pprof not to look for a binary to symbolize. */
    put_number(&mapping, ANY_ID, ONLY_MAPPING);
    put_number(&mapping, MAPPING_HAS_FUNCTIONS, true);
    put_message(&writer.out, PROFILE_MAPPING, &mapping);
    for (size_t i = 0; i < profile->entry_count; i++)
        put_sample(&writer, profile, &profile->entries[i]);
    put_number(&writer.out, PROFILE_TIME, (uint64_t)profile->end_wall_ns - profile->window_ns);
    put_number(&writer.out, PROFILE_DURATION, profile->window_ns);
    put_number(&writer.out, PROFILE_COMMENT, string_position(&writer, profile->subject));
    for (size_t i = 0; i < profile->note_count; i++)
        put_number(&writer.out, PROFILE_COMMENT, string_position(&writer, profile->notes[i]));
    print_gzip(out, writer.out.bytes, writer.out.size);
    encoder_free(&writer.out);
    index_free(&writer.strings);
    index_free(&writer.locations);
}
