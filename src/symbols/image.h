/* The tables of an untrusted ELF file. They are copied: mmap() would SIGBUS on a truncation. */
#pragma once

#include "symbols/cfi.h"
#include "symbols/symbol_table.h"

#define IMAGE_MAX_TABLE_BYTES (UINT64_C(256) << 20)
/* All files share one read budget. Large tables get only half, to leave room for small ones. */
#define IMAGE_LARGE_TABLE_BYTES (UINT64_C(4) << 20)
#define IMAGE_READ_BUDGET_BYTES (UINT64_C(1) << 30)
#define IMAGE_MAX_UNPACKED_BYTES (UINT64_C(32) << 20)
#define BUILD_ID_MAX_BYTES 32

struct image;

/* Adds `size` to `spent_bytes`, or returns false if that would exceed the budget. */
bool read_budget_take(uint64_t *spent_bytes, uint64_t size);

/*
 * Reads all that it will need and closes the descriptor, which may be -1. NULL unless it is a
 * 64-bit ELF file. `spent_bytes` is the used part of the read budget.
 */
struct image *image_open(int fd, uint64_t *spent_bytes);
/* The kernel's vDSO, which is the same in every process. NULL if there is none. */
struct image *image_of_vdso(void);
void image_close(struct image *image);

/* In hexadecimal; "" if it has none. */
const char *image_build_id(const struct image *image);
/* Turns an offset in the file into the address that its symbols and tables use. */
bool image_address(const struct image *image, uint64_t offset, uint64_t *address);
/* It is empty if the file has no .eh_frame. */
const struct cfi *image_cfi(struct image *image);
bool image_is_go(const struct image *image);
/* Adds the functions of all its tables. Call it once. The names last as long as the image. */
void image_add_symbols(struct image *image, struct symbol_table *table, uint64_t *spent_bytes);
