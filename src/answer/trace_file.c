#include "answer/trace_file.h"

#include "answer/tracks.h"
#include "confine/thread.h"
#include "os/output_files.h"
#include "output/format.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* No cut is accepted while the writer is this far behind. */
#define LONGEST_BACKLOG (64 << 20)

struct time_range {
    uint64_t from_ns, to_ns;
};

struct queued_cut {
    struct queued_cut *next;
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
    pthread_mutex_t lock; /* guards everything below */
    pthread_cond_t changed;
    struct queued_cut *first, **end;
    size_t backlog;
    bool closing;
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

static void write_and_free(struct trace_file *file, struct queued_cut *cut)
{
    if (!file->failure) {
        mark_left_out(file, cut->left_out);
        tracks_draw(file->tracks, cut->interval, cut->chosen);
        if (fflush(file->out) != 0 || ferror(file->out))
            file->failure = errno;
    }
    interval_free(cut->interval);
    free(cut->chosen);
    free(cut);
}

static void *write_queued_cuts(void *argument)
{
    struct trace_file *file = argument;

    pthread_mutex_lock(&file->lock);
    while (file->first || !file->closing) {
        struct queued_cut *cut = file->first;

        if (!cut) {
            pthread_cond_wait(&file->changed, &file->lock);
            continue;
        }
        file->first = cut->next;
        file->end = cut->next ? file->end : &file->first;
        file->backlog -= cut->bytes;
        pthread_mutex_unlock(&file->lock);
        write_and_free(file, cut);
        pthread_mutex_lock(&file->lock);
    }
    pthread_mutex_unlock(&file->lock);
    return NULL;
}

struct trace_file *trace_file_start(FILE *out, const char *path, enum trace_pace pace,
                                    struct error *error)
{
    struct trace_file *file = allocate(1, sizeof(*file));

    file->path = path;
    file->pace = pace;
    file->out = out;
    file->end = &file->first;
    pthread_mutex_init(&file->lock, NULL);
    pthread_cond_init(&file->changed, NULL);
    setvbuf(out, file->buffer, _IOFBF, sizeof(file->buffer));
    trace_events_begin(&file->events, out);
    if (pace == TRACE_REPLAYED || thread_start(&file->writer, write_queued_cuts, file, error) == 0)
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

static bool has_room(struct trace_file *file)
{
    pthread_mutex_lock(&file->lock);
    bool has_room = file->backlog < LONGEST_BACKLOG;
    pthread_mutex_unlock(&file->lock);
    return has_room;
}

static void enqueue(struct trace_file *file, struct queued_cut *cut)
{
    cut->left_out = file->left_out;
    file->left_out = (struct time_range){0};
    pthread_mutex_lock(&file->lock);
    *file->end = cut;
    file->end = &cut->next;
    file->backlog += cut->bytes;
    pthread_cond_signal(&file->changed);
    pthread_mutex_unlock(&file->lock);
}

void trace_file_add(struct trace_file *file, const struct interval *cut, const struct query *query)
{
    const struct timeline *timeline = cut->timeline;

    if (!timeline)
        return;
    if (!file->tracks)
        file->tracks = tracks_new(&file->events, &query->selector);
    if (file->pace == TRACE_REPLAYED) {
        write_and_free(file, copy_cut(cut, &query->selector));
    } else if (has_room(file)) {
        enqueue(file, copy_cut(cut, &query->selector));
    } else {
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
        pthread_mutex_lock(&file->lock);
        file->closing = true;
        pthread_cond_signal(&file->changed);
        pthread_mutex_unlock(&file->lock);
        pthread_join(file->writer, NULL);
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
    pthread_cond_destroy(&file->changed);
    pthread_mutex_destroy(&file->lock);
    free(file);
    return result;
}
