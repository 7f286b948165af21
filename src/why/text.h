/* `why` for a terminal. */
#pragma once

#include "output/page.h"
#include "why/proof.h"

void why_print_heading(const struct page *page, const struct capture_info *info);

/* The running table: a row for each second that had a wait, or one for each listed episode. */
void why_print_second(const struct page *page, const struct capture_info *info,
                      const struct totals *second, uint64_t end_ns, bool with_titles);
void why_print_episode(const struct page *page, const struct capture_info *info,
                       const struct episode *episode, bool with_titles);

void why_print_explanation(const struct page *page, const struct capture_info *info,
                           const struct episode *episode);
/* `explained`: the user has asked for proofs, and need not be told how. */
void why_print_summary(const struct page *page, const struct capture_info *info, bool explained);
