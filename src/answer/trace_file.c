#include "answer/trace_file.h"

#include "answer/tracks.h"
#include "confine/thread.h"
#include "os/output_files.h"
#include "os/queue.h"
#include "output/format.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* No cut is accepted while the writer is this far behind. */
#define LONGEST_BACKLOG (64 << 20)
#define QUEUED_CUTS 4096

struct time_range {
    uint64_t from_ns, to_ns;
};

struct queued_cut {
    struct interval *interval; /* a copy, without rows */
    enum chosen_threads *chosen;
    struct time_range left_out; /* just before it */
    size_t bytes;
};

struct trace_file {
    const char *path;
    enum trace_pace pace;
    struct time_range left_out; /* since the last cut that was accepted */
    uint64_t left_out_ns;

    /* The writer's. */
    FILE *out;
    char buffer[1 << 16];
    struct trace_events events;
    struct tracks *tracks;
    int failure;

    pthread_t writer;
    struct queue cuts;
    atomic_bool is_closing;
};

static void *copy_of(const void *items, size_t count, size_t size)
{
    void *copy = reallocate(NULL, count + 1, size);

    return count ? memcpy(copy, items, count * size) : copy;
}

static struct queued_cut *copy_cut(const struct interval *cut, const struct selector *selector)
{
    struct queued_cut *queued = allocate(1, sizeof(*queued));
    struct interval *copy = queued->interval = copy_of(cut, 1, sizeof(*cut));
    struct timeline *timeline = copy->timeline = copy_of(cut->timeline, 1, sizeof(*timeline));

    copy->rows = NULL;
    copy->row_count = 0;
    copy->parties = copy_of(cut->parties, cut->party_count, sizeof(*cut->parties));
    for (size_t i = 0; i < cut->party_count; i++)
        identity_hold(cut->parties[i].identity);
    timeline->spans = copy_of(timeline->spans, timeline->span_count, sizeof(*timeline->spans));
    timeline->threads =
        copy_of(timeline->threads, timeline->thread_count, sizeof(*timeline->threads));
    queued->chosen = tracks_choose(cut, selector);
    queued->bytes = sizeof(*copy) + interval_bytes(copy) +
                    timeline->span_count * sizeof(*timeline->spans) +
                    timeline->thread_count * sizeof(*timeline->threads);
    return queued;
}

static void mark_left_out(struct trace_file *file, struct time_range range)
{
    if (range.to_ns)
        trace_mark_left_out(&file->events, range.from_ns, range.to_ns);
}

static void free_cut(struct queued_cut *cut)
{
    interval_free(cut->interval);
    free(cut->chosen);
    free(cut);
}

static void write_and_free(struct trace_file *file, struct queued_cut *cut)
{
    if (!file->failure) {
        mark_left_out(file, cut->left_out);
        tracks_draw(file->tracks, cut->interval, cut->chosen);
        if (fflush(file->out) != 0 || ferror(file->out))
            file->failure = errno;
    }
    free_cut(cut);
}

static void *write_queued_cuts(void *argument)
{
    struct trace_file *file = argument;

    for (bool is_last = false; !is_last;) {
        queue_await(&file->cuts);
        is_last = file->is_closing;
        for (struct queued_cut *cut; (cut = queue_take(&file->cuts));)
            write_and_free(file, cut);
    }
    return NULL;
}

static int start_writer(struct trace_file *file, struct error *error)
{
    if (queue_open(&file->cuts, QUEUED_CUTS, error) < 0)
        return -1;
    file->cuts.most_bytes = LONGEST_BACKLOG;
    if (thread_start(&file->writer, write_queued_cuts, file, error) == 0)
        return 0;
    queue_close(&file->cuts);
    return -1;
}

struct trace_file *trace_file_start(FILE *out, const char *path, enum trace_pace pace,
                                    struct error *error)
{
    struct trace_file *file = allocate(1, sizeof(*file));

    file->path = path;
    file->pace = pace;
    file->out = out;
    setvbuf(out, file->buffer, _IOFBF, sizeof(file->buffer));
    trace_events_begin(&file->events, out);
    if (pace == TRACE_REPLAYED || start_writer(file, error) == 0)
        return file;
    fclose(out);
    free(file);
    return NULL;
}

struct trace_file *trace_file_open(const char *path, enum trace_pace pace, struct error *error)
{
    FILE *out = output_stream_open(path, error);

    return out ? trace_file_start(out, path, pace, error) : NULL;
}

void trace_file_add(struct trace_file *file, const struct interval *cut, const struct query *query)
{
    const struct timeline *timeline = cut->timeline;

    if (!timeline)
        return;
    if (!file->tracks)
        file->tracks = tracks_new(&file->events, &query->selector);
    struct queued_cut *copy = copy_cut(cut, &query->selector);

    copy->left_out = file->left_out;
    if (file->pace == TRACE_REPLAYED) {
        write_and_free(file, copy);
    } else if (queue_add(&file->cuts, copy, copy->bytes)) {
        file->left_out = (struct time_range){0};
    } else {
        free_cut(copy);
        if (!file->left_out.to_ns)
            file->left_out.from_ns = timeline->began_ns;
        file->left_out.to_ns = timeline->ended_ns;
        file->left_out_ns += timeline->ended_ns - timeline->began_ns;
    }
}

int trace_file_close(struct trace_file *file, struct error *error)
{
    if (!file)
        return 0;
    if (file->pace == TRACE_LIVE) {
        file->is_closing = true;
        queue_wake(&file->cuts);
        pthread_join(file->writer, NULL);
        queue_close(&file->cuts);
    }
    mark_left_out(file, file->left_out);
    trace_events_end(&file->events);

    int result = output_stream_close(file->out, file->path, error);
    if (file->failure)
        result = fail(error, ERROR_FAILED, "cannot write all of %s: %s", file->path,
                      strerror(file->failure));
    else if (result == 0 && file->left_out_ns)
        result = fail(error, ERROR_FAILED,
                      "%s lacks %s, because writing fell behind; use --record, and then --replay "
                      "with --trace",
                      file->path, format_duration(file->left_out_ns).text);
    tracks_free(file->tracks);
    free(file);
    return result;
}
