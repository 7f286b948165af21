/* A directory of recordings as its settings change, and as others meddle with it. */
#include "recording_fixture.h"

#include "model/entitlement.h"
#include "recording/recording_dir.h"

#include <glob.h>
#include <unistd.h>

static void set_limit(struct made_host *host, unsigned workload, uint64_t quota_us)
{
    const struct identity *old = host->identities[workload];
    struct cpu_settings level = {.weight = 100, .quota_us = quota_us, .period_us = 100000};
    struct identity draft = {old->key, .labels = {"limited", "/limited"}, &level, 1};

    host->identities[workload] = identity_new(&draft);
    identity_release(old);
}

static double limit_in(const struct host_window *window)
{
    for (size_t i = 0; i < window->interval->party_count; i++)
        if (!strcmp(window->interval->parties[i].identity->labels[LABEL_NAME], "limited"))
            return identity_own_limit_cpus(window->interval->parties[i].identity);
    FAIL("no such workload");
}

TEST(each_change_of_a_limit_is_kept_and_a_window_has_the_one_in_force)
{
    struct made_host host = {"node", THREE_O_CLOCK, 3, .burst_at = 22, .burst_seconds = 3};
    struct recorder *recorder = start((struct recording_budget){0});

    interval_free(made_host_second(&host, 0));
    set_limit(&host, MADE_LIMITED, 0);
    record(&host, recorder, 0, 22);
    set_limit(&host, MADE_LIMITED, 20000);
    record(&host, recorder, 22, 25);
    set_limit(&host, MADE_LIMITED, 0);
    record(&host, recorder, 25, 70);
    CHECK_EQUAL(recorder_close(recorder, &error), 0);
    list_files();

    static const struct {
        unsigned from, to, changes;
        double cpus;
    } windows[] = {{0, 20, 0, 0}, {23, 24, 0, 0.2}, {20, 30, 2, 0.2}, {30, 70, 0, 0}};
    for (size_t i = 0; i < COUNT_OF(windows); i++) {
        struct host_window window = read_back(&host, windows[i].from, windows[i].to);

        CHECK_EQUAL(window.changes.count, windows[i].changes);
        CHECK(limit_in(&window) == windows[i].cpus);
        host_window_free(&window);
    }
    made_host_free(&host);
}

TEST(recording_resumes_after_the_directory_is_removed)
{
    struct made_host host = {"node", THREE_O_CLOCK, .workloads = 3};
    struct recorder *recorder = start((struct recording_budget){0});

    record(&host, recorder, 0, 25);
    CHECK_EQUAL(nftw(directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
    for (unsigned second = 25; second < 80; second++)
        made_host_record(&host, second, recorder, &error);
    CHECK_EQUAL(recorder_close(recorder, &error), 0);
    list_files();

    struct host_window window = read_back(&host, 40, 80);
    CHECK_NEAR(window.interval->duration_ns, 40 * NS_PER_S, NS_PER_MS * 100);
    host_window_free(&window);
    made_host_free(&host);
}

TEST(it_knows_when_the_size_limit_cost_what_the_age_limit_would_have_kept)
{
    struct made_host host = {"node", THREE_O_CLOCK, 12, .victims = 12};
    struct recorder *recorder = start((struct recording_budget){200000, 86400 * NS_PER_S});

    record(&host, recorder, 0, 20);
    CHECK(!recorder_health(recorder)->crowded_out);
    record(&host, recorder, 20, 400);
    CHECK(recorder_health(recorder)->crowded_out);
    CHECK_EQUAL(recorder_close(recorder, &error), 0);
    made_host_free(&host);
}

TEST(a_file_that_shrinks_while_it_is_open_is_damage_and_no_crash)
{
    struct made_host host = {"node", THREE_O_CLOCK, .workloads = 12};
    struct host_cursor cursor = {.sum = record_sum_new(), .selector = &(struct selector){0}};
    int64_t start_ms = host.start_s * MS_PER_S;

    record_all(&host, 200);
    cursor.host = set.hosts;
    for (int i = 0; i < 2; i++) {
        struct host_window window = host_window_read(
            &cursor, (struct window){start_ms + 150000, start_ms + 155000}, WITH_INCIDENTS);

        CHECK_EQUAL(window.faults.damaged_files, i);
        CHECK_EQUAL(truncate(set.files->path, 100), 0);
        host_window_free(&window);
    }
    host_cursor_close(&cursor);
    record_sum_free(cursor.sum);
    made_host_free(&host);
}

static const struct encoder *read_once(void *context)
{
    static uint8_t bytes[50000];
    static const struct encoder piece = {bytes, sizeof(bytes)};

    return (*(int *)context)++ ? NULL : &piece;
}

static size_t captures_of(uint32_t owner)
{
    char *pattern = format_string("%s/*-%08x-*" CAPTURE_SUFFIX, directory, owner);
    glob_t found = {0};
    size_t count = glob(pattern, 0, NULL, &found) ? 0 : found.gl_pathc;

    globfree(&found);
    free(pattern);
    return count;
}

TEST(captures_keep_to_half_the_budget_and_a_noisy_workload_pushes_out_only_its_own)
{
    struct made_host host = {"node", THREE_O_CLOCK, .workloads = 3};
    struct recorder *recorder = start((struct recording_budget){.max_bytes = 1000000});

    for (unsigned i = 0; i < 40; i++) {
        struct capture_source capture = {.size = 50000, read_once, &(int){0}};

        record(&host, recorder, i, i + 1);
        capture_name(capture.name, (host.start_s + i) * MS_PER_S, i < 2 ? 1 : 2, i);
        CHECK_EQUAL(recorder_add_capture(recorder, &capture, &error), 0);
    }
    CHECK_EQUAL(captures_of(1), 2);
    CHECK_EQUAL(captures_of(2), 8);
    CHECK_EQUAL(recorder_close(recorder, &error), 0);
    made_host_free(&host);
}
