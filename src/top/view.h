/* What top shows, and what keys do to it. It touches neither the terminal nor the clock. */
#pragma once

#include "model/findings.h"
#include "output/page.h"

#define SPARKLINE_STEPS 16
#define GROUPING_COUNT (BY_WORKLOAD + 1)

enum pane {
    PANE_LIST,
    PANE_DETAIL,
    PANE_HELP,
};

enum sort_order {
    ORDER_LOST,
    ORDER_SHARE,
    ORDER_LONGEST,
    ORDER_CPUS,
    ORDER_NAME,
    ORDER_COUNT,
};

/* A line of the list. */
struct top_entry {
    uint32_t party;
    const struct identity *identity;
    struct finding *finding; /* NULL in the culprits' list */
    uint64_t ns;             /* a victim's lost time, or a culprit's blame */
    size_t delayed_count;
    uint64_t rank; /* the larger comes first */
};

struct top_view {
    struct query *query;       /* `by` changes with the keys */
    const char *notice;        /* why culprits are unknown, or NULL */
    struct interval *interval; /* NULL until the first has ended */
    struct findings *findings;
    /* By identity key: four bits for each interval, the newest lowest. See sparkline_mark(). */
    struct index sparklines[GROUPING_COUNT];

    struct top_entry *entries;
    size_t entry_count;
    size_t cursor, first_shown;
    /* The workload that the cursor follows as the list changes; NULL to stay on the first line. */
    const struct identity *followed;
    size_t scroll; /* of the detail or the help */
    size_t page_lines;

    enum pane pane, pane_before_help;
    enum sort_order order;
    bool culprits, paused, typing;
    char filter[64];
};

void view_free(struct top_view *view);

/* Takes ownership of the interval. While paused, it is dropped. */
void view_update(struct top_view *view, struct interval *interval);
/* False if the key asks to quit. */
bool view_press(struct top_view *view, int key);

/* The followed workload's entry, or the first if none is followed. NULL if it is not listed. */
const struct top_entry *view_current(const struct top_view *view);

/* '_' for healthy, a digit for tenths of its demand lost, '?' for unknown, ' ' for no demand. */
char sparkline_mark(const struct top_view *view, const struct identity *identity,
                    unsigned steps_ago);

/* At most `height` lines. It scrolls the view as far as the cursor needs. */
void view_draw(struct top_view *view, const struct page *page, unsigned height);
