#include "base/memory.h"
#include "base/units.h"
#include "offcpu/outputs.h"
#include "output/escape.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct folded_line {
    char *frames;
    uint64_t ns;
};

static void print_frame(FILE *out, const char *separator, const char *name)
{
    char *text = terminal_text(name[0] ? name : "[unnamed]");

    fputs(separator, out);
    for (const char *at = text; *at; at++) {
        /* Readers take a line that starts with '#' for a comment. */
        if (*at == ';' || (at == text && !separator[0] && (*at == '#' || *at == ' ')))
            fprintf(out, "\\x%02x", *at);
        else
            putc(*at, out);
    }
    free(text);
}

/* A waker's stack follows upside down, so that both threads' innermost frames meet. */
static char *fold(const struct profile *profile, const struct profile_entry *entry)
{
    unsigned states = profile->options.states;
    bool is_only_state = states == STATE_BIT(entry->state) ||
                         (states == BLOCKED_STATES && entry->state == STATE_INTERRUPTIBLE);
    struct memstream stream;
    FILE *out = memstream_begin(&stream);

    print_frame(out, "", entry->thread.comm);
    if (entry->thread.tid)
        fprintf(out, "-%u", entry->thread.tid);
    for (size_t i = 0; i < entry->thread.depth; i++)
        print_frame(out, ";", profile->functions[entry->thread.frames[i]].name);
    if (!is_only_state)
        fprintf(out, ";[%s]", state_word(entry->state));
    if (waker_name(entry)) {
        fputs(";--", out);
        for (size_t i = entry->waker.depth; i > 0; i--)
            print_frame(out, ";", profile->functions[entry->waker.frames[i - 1]].name);
        print_frame(out, ";", waker_name(entry));
    }
    return memstream_end(&stream);
}

static int by_frames(const void *left, const void *right)
{
    return strcmp(((const struct folded_line *)left)->frames,
                  ((const struct folded_line *)right)->frames);
}

void profile_print_folded(FILE *out, const struct profile *profile)
{
    size_t count = profile->entry_count;
    struct folded_line *lines = allocate(count + 1, sizeof(*lines));

    for (size_t i = 0; i < count; i++)
        lines[i] = (struct folded_line){fold(profile, &profile->entries[i]),
                                        profile->entries[i].durations.total_ns};
    qsort(lines, count, sizeof(*lines), by_frames);
    for (size_t i = 0; i < count; i++) {
        uint64_t us = (lines[i].ns + NS_PER_US / 2) / NS_PER_US;

        if (i + 1 < count && by_frames(&lines[i], &lines[i + 1]) == 0)
            lines[i + 1].ns += lines[i].ns;
        else if (us)
            fprintf(out, "%s %" PRIu64 "\n", lines[i].frames, us);
        free(lines[i].frames);
    }
    free(lines);
}
