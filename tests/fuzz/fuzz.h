/*
 * One libFuzzer program holds every target. In its environment FUZZ_TARGET chooses which runs, and
 * FUZZ_SCRATCH is a directory that it may write in.
 */
#pragma once

#include "output/page.h"

#include <stdint.h>
#include <string.h>

struct input {
    const uint8_t *bytes;
    size_t size;
};

/* `sow` calls seed() for each input to start from. */
#define TARGET(name, sow)                                          \
    static void fuzz_##name(struct input input);                   \
    __attribute__((constructor)) static void register_##name(void) \
    {                                                              \
        target_register(#name, fuzz_##name, sow);                  \
    }                                                              \
    static void fuzz_##name(struct input input)

#define HOLDS(condition) ((condition) ? (void)0 : broken(__FILE__, __LINE__, #condition))

void target_register(const char *name, void (*body)(struct input), void (*sow)(void));
_Noreturn void broken(const char *file, int line, const char *property);

void seed(const void *bytes, size_t size);
/* NULL ends them. */
void seed_texts(const char *const *texts);
void seed_file(const char *path);
/* A piece as take_piece() reads it. */
struct encoder;
void put_piece(struct encoder *out, const void *bytes, size_t size);
/* A byte, and then a piece. */
void put_step(struct encoder *out, uint8_t step, const void *bytes, size_t size);

/* Fills with zeroes what the input lacks. */
void take(struct input *input, void *value, size_t size);
uint8_t take_byte(struct input *input);
/* As many bytes as the next two say. */
struct input take_piece(struct input *input);

/* These copies end where the input does, so that the sanitizer sees a read past them. */
void *exact_copy(struct input input);
char *text_copy_of(struct input input);
/* A path to a file that holds the input, until the next call. */
const char *file_of(struct input input);

/* Each ends and frees the capture. What a terminal gets is printable ASCII, whoever named it. */
void expect_plain_text(struct memstream *capture);
void expect_json_lines(struct memstream *capture);
void expect_anything(struct memstream *capture);
