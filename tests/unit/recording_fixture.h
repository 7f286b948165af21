/* A scratch directory, a recorder in it, and what can be read back. */
#pragma once

#include "check.h"
#include "made_host.h"

#include "report/host_window.h"

#include <ftw.h>
#include <stdlib.h>

#define THREE_O_CLOCK 1773111600

static char directory[64];
static struct error error;
static struct file_set set;

static inline int remove_entry(const char *path, const struct stat *status, int type,
                               struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static inline void clean_up(void)
{
    file_set_free(&set);
    set = (struct file_set){0};
    if (directory[0])
        nftw(directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    directory[0] = '\0';
}

static inline struct recorder *start(struct recording_budget budget)
{
    clean_up();
    atexit(clean_up);
    CHECK(mkdtemp(strcpy(directory, "/tmp/schedblame-recording-XXXXXX")));

    struct recorder *recorder = recorder_open(directory, &budget, NULL, &error);
    CHECK(recorder);
    return recorder;
}

static inline void record(struct made_host *host, struct recorder *recorder, unsigned from,
                          unsigned to)
{
    for (unsigned second = from; second < to; second++)
        CHECK_EQUAL(made_host_record(host, second, recorder, &error), 0);
}

static inline void list_files(void)
{
    struct string_list paths = {.items = (const char *[]){directory}, .count = 1};

    file_set_free(&set);
    CHECK_EQUAL(file_set_load(&set, &paths, &(struct string_list){0}, &error), 0);
}

static inline void record_all(struct made_host *host, unsigned seconds)
{
    struct recorder *recorder = start((struct recording_budget){0});

    record(host, recorder, 0, seconds);
    CHECK_EQUAL(recorder_close(recorder, &error), 0);
    list_files();
}

static inline struct host_window read_back(const struct made_host *host, unsigned from, unsigned to)
{
    struct host_cursor cursor = {.host = set.hosts,
                                 .sum = record_sum_new(),
                                 .selector = &(struct selector){0},
                                 .thorough = true};
    struct window window = {(host->start_s + from) * MS_PER_S, (host->start_s + to) * MS_PER_S};
    struct host_window result = host_window_read(&cursor, window, WITH_INCIDENTS);

    host_cursor_close(&cursor);
    record_sum_free(cursor.sum);
    return result;
}
