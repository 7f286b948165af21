/* An incident's longest wait, from its capture: the thread, its phases, and who ran. */
#pragma once

#include "model/findings.h"
#include "report/file_set.h"

/* Phases with one label and one running thread share this. */
struct stall_cause {
    char *label;
    enum verdict_kind verdict;
    struct timeline_thread ran; /* all zeroes if no thread did */
    uint64_t ns, first_ns;
    size_t phase_count;
};

struct stall_phase {
    uint64_t from_ns, to_ns; /* after the stall's start */
    const struct stall_cause *cause;
    unsigned cpu;
};

struct stall {
    const struct incident *incident; /* borrowed */
    char *path;
    struct timeline_thread thread;
    int64_t start_wall_ns;
    uint64_t ns;
    bool is_partial; /* the capture begins or ends in it */
    struct {
        struct stall_phase *items;
        size_t count, capacity;
    } phases;
    struct {
        struct stall_cause **items; /* the largest first */
        size_t count, capacity;
    } causes;

    /* About the victim, over the captured seconds of the incident. */
    struct query query;
    struct interval *interval;
    struct findings *findings;
};

/* The incident must name a capture. NULL if that is gone, damaged or holds no wait of its. */
struct stall *stall_read(const struct file_set *set, const struct incident *incident,
                         const struct thresholds *thresholds, struct error *error);
void stall_free(struct stall *stall);
