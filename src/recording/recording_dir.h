/* The directory of recordings: its lock, its budget, and the file being appended to. */
#pragma once

#include "recording/recorder.h"
#include "recording/schema.h"

/* Captures may take this part of max_bytes. */
#define CAPTURES_SHARE_DIVISOR 2

struct recording_dir {
    char *path;
    int fd;
    struct recording_budget budget;
    uint64_t stored_bytes; /* in all its recordings and captures */
    bool crowded_out;      /* max_bytes has cost a recording that max_age_ns would have kept */

    char name[128]; /* of the current file, which is created by the first append */
    int file;
    uint64_t file_bytes;
};

int recording_dir_open(struct recording_dir *dir, const char *path, struct error *error);
void recording_dir_close(struct recording_dir *dir);

/* Ends the current file, if there is one, and names the next. */
void recording_dir_begin_file(struct recording_dir *dir, const struct origin *origin,
                              int64_t start_ms);
/* Whether someone has deleted the current file, or deleted or moved the directory. */
bool recording_dir_file_is_gone(const struct recording_dir *dir);
/* Appends all the bytes or none, first deleting the oldest files if the budget needs it. */
int recording_dir_append(struct recording_dir *dir, const struct encoder *bytes,
                         struct error *error);
/* Creates or replaces it in one step. */
int recording_dir_put_capture(struct recording_dir *dir, const struct capture_source *capture,
                              struct error *error);
/* `owner` is a hash of the workload that it is for. */
void capture_name(char name[CAPTURE_NAME_SIZE], int64_t time_ms, uint32_t owner, unsigned sequence);
/* The path of the newest recording, which the caller frees; NULL if there is none. */
char *recording_dir_newest(const struct recording_dir *dir);
/* fdatasync() of the current file. */
void recording_dir_sync(const struct recording_dir *dir);

/* Deletes the oldest files to keep max_bytes, and to keep max_age_ns unless `now_ms` is 0. */
void recording_dir_prune(struct recording_dir *dir, int64_t now_ms, uint64_t coming_bytes);
