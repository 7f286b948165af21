/* The default answer: an interval in sentences and small tables, for a person. */
#pragma once

#include "model/findings.h"
#include "output/page.h"

struct answer_options {
    bool everyone; /* list every workload and every culprit, not only what fits a screen */
    bool recorded; /* it happened in the past, so no step that needs the live host is advised */
};

/* The heading, the worst victims or those asked about, what was lost, and what to do next. */
void answer_print(const struct page *page, const struct findings *findings,
                  const struct answer_options *options);

/* Whether the host was so quiet that answer_print() needs one line. */
bool answer_is_one_line(const struct findings *findings, const struct answer_options *options);
