/* A finding's root cause, and what it was blocked on, for a person. */
#pragma once

#include "model/findings.h"
#include "output/page.h"

/* Its first sentence names the root cause. Raw text, which the caller escapes and frees. */
char *headline_of(const struct findings *findings, const struct finding *finding);

/* The CPUs that it used, and if it was followed, how its time on the wall clock went. */
void chain_print_usage(const struct page *page, const struct findings *findings,
                       const struct finding *finding, unsigned indent);
/* Lists at most `most`, and nothing if it was hardly blocked. It starts with an empty line. */
void chain_print_table(const struct page *page, const struct findings *findings,
                       const struct finding *finding, unsigned indent, size_t most);
