/* What to do about a finding's root cause. */
#pragma once

#include "model/findings.h"
#include "output/json.h"
#include "output/page.h"

/* At most so many changes, best first, each with its commands. */
void advice_print(const struct page *page, const struct findings *findings,
                  const struct finding *finding, size_t most);
/* The members `advice` and, if it was asked, `what_if`. */
void advice_write_json(struct json *json, const struct findings *findings,
                       const struct finding *finding);
/* Nothing unless it was asked. */
void advice_print_what_if(const struct page *page, const struct findings *findings,
                          const struct finding *finding);
