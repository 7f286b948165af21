/*
 * Writes a host's intervals and incidents into a directory, one file an hour, within a budget.
 * These calls block on the disk, and must all come from one thread.
 */
#pragma once

#include "base/codec.h"
#include "base/error.h"
#include "model/interval.h"
#include "recording/incident.h"

struct recorder;

/* The oldest files are deleted to stay within both limits. Zero means no limit. */
struct recording_budget {
    uint64_t max_bytes;
    uint64_t max_age_ns;
};

#define RECORDING_MIN_BYTES (UINT64_C(1) << 20)

/*
 * Creates the directory if need be. Fails if it is a link, or another recorder is using it.
 * `root` is the host's filesystem, or NULL.
 */
struct recorder *recorder_open(const char *directory, const struct recording_budget *budget,
                               const char *root, struct error *error);
void recorder_set_budget(struct recorder *recorder, const struct recording_budget *budget);

/*
 * These borrow their argument. When one returns -1, as on a full disk, carry on: the recorder tries
 * again by itself, and notes in the recording what was lost. Intervals are written every ten
 * seconds without any flush; dropped ones show as a gap, and a step of the clock starts a new file.
 */
int recorder_add_interval(struct recorder *recorder, const struct interval *interval,
                          struct error *error);
/* Add an incident when it opens, as ongoing, and as it ages and ends. The last one added counts. */
int recorder_add_incident(struct recorder *recorder, const struct incident *incident,
                          struct error *error);

struct capture_source {
    char name[CAPTURE_NAME_SIZE];
    uint64_t size; /* at most */
    /* Gives its bytes piece by piece, and then NULL. */
    const struct encoder *(*read)(void *context);
    void *context;
};

int recorder_add_capture(struct recorder *recorder, const struct capture_source *capture,
                         struct error *error);

/*
 * Before anything is added: gives `take` each incident that this host's last recorder in the
 * directory left open or cut short. `is_recent` if that was minutes ago, and in this boot.
 */
void recorder_hand_over(struct recorder *recorder,
                        void (*take)(void *context, struct incident *incident, bool is_recent),
                        void *context);

/* Writes the exact totals of the last file, and frees the recorder even if that fails. */
int recorder_close(struct recorder *recorder, struct error *error);

struct recorder_health {
    uint64_t written_bytes;
    uint64_t stored_bytes;   /* all recordings in the directory */
    uint64_t lost_intervals; /* intervals whose per-second detail a failed write lost */
    bool failing;            /* the latest write failed */
    bool crowded_out;        /* max_bytes has cost a recording that max_age_ns would have kept */
};

const struct recorder_health *recorder_health(const struct recorder *recorder);
