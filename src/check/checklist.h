/* What `check` found: a line for each subject, in the order they were looked at. */
#pragma once

#include "base/error.h"
#include "output/page.h"

#include <stddef.h>

enum check_status {
    STATUS_OK,
    STATUS_NOTE, /* it works, with a gap that the line names */
    STATUS_FAILED,
    STATUS_SKIPPED, /* an earlier failure kept it from being tried */
};

struct check_line {
    const char *subject;
    enum check_status status;
    char *detail;
    char *cure; /* or NULL */
};

/* All zeroes is an empty one. */
struct checklist {
    struct check_line *lines;
    size_t count, capacity;
};

void checklist_add(struct checklist *list, const char *subject, enum check_status status,
                   const char *format, ...) __attribute__((format(printf, 4, 5)));
/* For the line just added. */
void checklist_cure(struct checklist *list, const char *cure);
/* A failed line. An error reads "cause; cure". */
void checklist_fail(struct checklist *list, const char *subject, const struct error *error);
void checklist_free(struct checklist *list);

bool checklist_passed(const struct checklist *list);

void checklist_print(const struct checklist *list, const struct page *page);
void checklist_print_json(const struct checklist *list, FILE *out);

/* Adds an item to a list such as "a, b, c", which starts as NULL and which the caller frees. */
void phrase_append(char **phrase, const char *separator, const char *item);
