/* The parts of a report for a person. Each begins with an empty line, unless it prints nothing. */
#pragma once

#include "output/page.h"
#include "report/changes.h"

/* The first line: which window, in which zone, over how many hosts. No empty line. */
void text_print_window(const struct page *page, const struct fleet *fleet);
/* With `everything`, lists are not cut to a screenful. */
void text_print_rankings(const struct page *page, const struct fleet *fleet, bool everything);
void text_print_incidents(const struct page *page, const struct fleet *fleet, bool everything);
void text_print_setting_changes(const struct page *page, const struct fleet *fleet,
                                bool everything);
void text_print_changes(const struct page *page, const struct changes *changes, bool everything);
void text_print_caveats(const struct page *page, const struct fleet *fleet,
                        size_t unreadable_files);

/* The victim's chief culprit, or another cause such as "its limit". Borrowed. */
const char *ranking_cause(const struct ranking *ranking, const struct party_sum *victim);
