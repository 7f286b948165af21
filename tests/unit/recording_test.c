/* The recorder and the reader together, against the sums that the live command would have made. */
#include "recording_fixture.h"

#include "answer/interval_json.h"
#include "base/crc.h"
#include "model/findings.h"
#include "os/output_files.h"
#include "output/page.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *culprit_name(const struct interval *interval, const struct culprit *culprit)
{
    return interval->parties[culprit->party].identity->labels[LABEL_NAME];
}

/* Culprits with equal times come in no particular order. */
static void break_ties(const struct interval *interval)
{
    for (size_t i = 0; i < interval->row_count; i++) {
        struct culprit *culprits = interval->rows[i].culprits;

        for (size_t at = 1; at < interval->rows[i].culprit_count; at++) {
            struct culprit first = culprits[at - 1];

            if (first.ns == culprits[at].ns &&
                strcmp(culprit_name(interval, &first), culprit_name(interval, &culprits[at])) > 0) {
                culprits[at - 1] = culprits[at];
                culprits[at] = first;
            }
        }
    }
}

static char *json_of(const struct interval *interval)
{
    break_ties(interval);

    struct query query = {.thresholds = DEFAULT_THRESHOLDS};
    struct findings *findings = findings_new(interval, &query);
    struct memstream text;

    interval_write_json(memstream_begin(&text), findings);
    findings_free(findings);
    return memstream_end(&text);
}

static void check_same_as_live(struct made_host *host, unsigned from, unsigned to)
{
    struct host_window result = read_back(host, from, to);
    struct interval *live = made_host_sum(host, from, to);

    CHECK(result.interval && result.exact);
    char *recorded_json = json_of(result.interval), *live_json = json_of(live);
    CHECK_TEXT(recorded_json, live_json);
    CHECK_EQUAL(result.gaps.count, 0);
    free(recorded_json);
    free(live_json);
    interval_free(live);
    host_window_free(&result);
}

TEST(every_window_of_a_small_recording_is_the_live_answer_to_the_nanosecond)
{
    struct made_host host = {"node", THREE_O_CLOCK - 75, 5, 1, .burst_at = 60, .burst_seconds = 30};
    uint64_t seed = 1;

    record_all(&host, 200);
    CHECK_EQUAL(set.file_count, 2);
    check_same_as_live(&host, 0, 200);
    for (int i = 0; i < 30; i++) {
        unsigned from = test_random(&seed) % 200;

        check_same_as_live(&host, from, from + 1 + test_random(&seed) % (200 - from));
    }
    made_host_free(&host);
}

static const struct row *row_named(const struct interval *interval, const struct identity *identity)
{
    for (size_t i = 0; i < interval->row_count; i++)
        if (strcmp(interval->parties[interval->rows[i].party].identity->labels[LABEL_NAME],
                   identity->labels[LABEL_NAME]) == 0)
            return &interval->rows[i];
    FAIL("no row for %s", identity->labels[LABEL_NAME]);
}

static uint64_t blame_ns(const struct interval *interval, const struct row *row, const char *name)
{
    for (size_t i = 0; i < row->culprit_count; i++)
        if (strcmp(interval->parties[row->culprits[i].party].identity->labels[LABEL_NAME], name) ==
            0)
            return row->culprits[i].ns;
    return 0;
}

static void check_abridged_row(const struct interval *live, const struct row *true_row,
                               const struct interval *stored, bool whole_blocks)
{
    const struct row *row = row_named(stored, live->parties[true_row->party].identity);
    struct verdict verdict = verdict_of(stored, row, &DEFAULT_THRESHOLDS);
    uint64_t margin_ns = row_demand_ns(true_row) / 200;

    CHECK_EQUAL(verdict.kind, verdict_of(live, true_row, &DEFAULT_THRESHOLDS).kind);
    if (!whole_blocks && !(verdict.victim && live->duration_ns < 2 * NS_PER_S))
        return;
    CHECK_NEAR(row->run_ns, true_row->run_ns, margin_ns);
    CHECK_NEAR(row->external_ns, true_row->external_ns, margin_ns);
    CHECK_NEAR(row->handoff_ns, true_row->handoff_ns, margin_ns);
    CHECK_NEAR(row->throttled_ns, true_row->throttled_ns, margin_ns);
    for (size_t i = 0; i < row->culprit_count; i++) {
        const struct identity *culprit = stored->parties[row->culprits[i].party].identity;

        CHECK(is_placeholder(culprit) ||
              row->culprits[i].ns <=
                  blame_ns(live, true_row, culprit->labels[LABEL_NAME]) + margin_ns);
    }

    const char *chief = live->parties[true_row->culprits[0].party].identity->labels[LABEL_NAME];
    if (verdict.victim && live->duration_ns < 2 * NS_PER_S && verdict.kind == VERDICT_NEIGHBORS)
        CHECK_NEAR(blame_ns(stored, row, chief), true_row->culprits[0].ns, margin_ns);
}

static void check_abridged(struct made_host *host, unsigned from, unsigned to)
{
    struct host_window result = read_back(host, from, to);
    struct interval *live = made_host_sum(host, from, to);

    CHECK(!result.exact);
    CHECK_EQUAL(result.interval->duration_ns, live->duration_ns);
    CHECK_EQUAL(result.interval->row_count, live->row_count);
    for (size_t i = 0; i < live->row_count; i++)
        check_abridged_row(live, &live->rows[i], result.interval, from % 10 == 0 && to % 10 == 0);
    interval_free(live);
    host_window_free(&result);
}

/* The culprit is healthy, so its seconds are summed. Its burst must survive that. */
static void check_culprit_usage(struct made_host *host, unsigned second, uint64_t usual_ns)
{
    struct host_window result = read_back(host, second, second + 1);
    struct interval *live = made_host_second(host, second);

    CHECK_NEAR(live->rows[MADE_REINDEX].run_ns, usual_ns, usual_ns / 2);
    CHECK_NEAR(row_named(result.interval, host->identities[MADE_REINDEX])->run_ns,
               live->rows[MADE_REINDEX].run_ns, 14 * NS_PER_S / 15);
    interval_free(live);
    host_window_free(&result);
}

TEST(a_large_host_is_stored_in_short_with_every_verdict_and_nobody_blamed_for_more)
{
    struct made_host host = {"node", THREE_O_CLOCK, 100, 12, .burst_at = 195, .burst_seconds = 20};

    record_all(&host, 240);
    for (unsigned second = 190; second < 220; second++)
        check_abridged(&host, second, second + 1);
    check_culprit_usage(&host, 194, 400 * NS_PER_MS);
    check_culprit_usage(&host, 195, 9 * NS_PER_S);
    check_abridged(&host, 180, 240);
    check_abridged(&host, 110, 230);
    check_same_as_live(&host, 0, 240);
    made_host_free(&host);
}

TEST(each_second_reaches_the_file_within_ten)
{
    struct made_host host = {"node", THREE_O_CLOCK + 3, .workloads = 3};
    struct recorder *recorder = start((struct recording_budget){0});

    record(&host, recorder, 0, 9);
    for (unsigned second = 9; second < 75; second++) {
        record(&host, recorder, second, second + 1);
        list_files();
        check_same_as_live(&host, second - 9, second - 8);
    }
    CHECK_EQUAL(recorder_close(recorder, &error), 0);
    made_host_free(&host);
}

static void limit_files_to(rlim_t bytes)
{
    struct rlimit limit;

    signal(SIGXFSZ, SIG_IGN);
    CHECK_EQUAL(getrlimit(RLIMIT_FSIZE, &limit), 0);
    limit.rlim_cur = min_u64(bytes, limit.rlim_max);
    CHECK_EQUAL(setrlimit(RLIMIT_FSIZE, &limit), 0);
}

TEST(failed_writes_lose_their_own_detail_and_no_total_name_or_incident)
{
    struct made_host host = {"node", THREE_O_CLOCK, 4, .burst_at = 3, .burst_seconds = 4};
    struct recorder *recorder = start((struct recording_budget){0});
    int failures = 0;

    limit_files_to(300);
    for (unsigned second = 0; second < 20; second++)
        failures += made_host_record(&host, second, recorder, &error) < 0;
    limit_files_to(RLIM_INFINITY);
    CHECK_EQUAL(failures, 4);
    CHECK(recorder_health(recorder)->failing);
    record(&host, recorder, 20, 45);
    CHECK(!recorder_health(recorder)->failing);
    CHECK_EQUAL(recorder_health(recorder)->lost_intervals, 20);
    CHECK_EQUAL(recorder_close(recorder, &error), 0);
    list_files();
    check_same_as_live(&host, 0, 45);
    check_same_as_live(&host, 20, 30);

    struct host_window result = read_back(&host, 0, 30);
    CHECK_EQUAL(result.faults.unwritten_intervals, 20);
    CHECK_EQUAL(result.faults.damaged_files, 0);
    CHECK_EQUAL(result.gaps.count, 1);
    CHECK_EQUAL(result.incidents.count, 1);
    CHECK(!result.incidents.items[0]->ongoing);
    host_window_free(&result);
    made_host_free(&host);
}

TEST(a_file_carried_off_while_open_and_its_successor_hold_each_second_once)
{
    struct made_host host = {"node", THREE_O_CLOCK, 3, .burst_at = 23, .burst_seconds = 4};
    struct recorder *recorder = start((struct recording_budget){0});
    struct mapped_file carried;
    char path[128];

    record(&host, recorder, 0, 20);
    list_files();
    CHECK_EQUAL(file_map(&carried, set.files[0].path, 1, &error), 0);
    snprintf(path, sizeof(path), "%s/carried.sbr", directory);
    CHECK_EQUAL(output_file_replace(path, carried.bytes, carried.size, 0600, &error), 0);
    file_unmap(&carried);
    CHECK_EQUAL(unlink(set.files[0].path), 0);
    record(&host, recorder, 20, 70);
    CHECK_EQUAL(recorder_close(recorder, &error), 0);
    list_files();
    check_same_as_live(&host, 0, 70);
    check_same_as_live(&host, 15, 35);
    made_host_free(&host);
}

TEST(an_incident_is_whole_from_any_hour_that_it_touches)
{
    struct made_host host = {"node", THREE_O_CLOCK - 20, 3, .burst_at = 10, .burst_seconds = 25};
    struct interval *burst = made_host_sum(&host, 10, 35);

    record_all(&host, 50);
    for (unsigned second = 0; second < 50; second += 4) {
        struct host_window result = read_back(&host, second, second + 1);

        CHECK_EQUAL(result.incidents.count, second >= 10 && second <= 35);
        for (size_t i = 0; i < result.incidents.count; i++) {
            CHECK_NEAR(incident_duration_ns(result.incidents.items[i]), 25 * NS_PER_S, NS_PER_MS);
            CHECK_EQUAL(result.incidents.items[i]->handoff_ns, burst->rows->handoff_ns);
        }
        host_window_free(&result);
    }
    interval_free(burst);
    made_host_free(&host);
}

TEST(a_late_name_covers_the_time_before_it_only_in_windows_that_reach_it)
{
    struct made_host host = {"node", THREE_O_CLOCK, .workloads = 3};
    struct recorder *recorder = start((struct recording_budget){0});

    record(&host, recorder, 0, 15);

    const struct identity *unnamed = host.identities[0];
    struct identity draft = {.key = unnamed->key,
                             .labels = {"named at last", unnamed->labels[LABEL_CGROUP]}};
    host.identities[0] = identity_new(&draft);
    record(&host, recorder, 15, 70);
    CHECK_EQUAL(recorder_close(recorder, &error), 0);
    list_files();
    check_same_as_live(&host, 5, 16);

    struct host_window before = read_back(&host, 5, 15);
    CHECK(row_named(before.interval, unnamed));
    host_window_free(&before);
    identity_release(unnamed);
    made_host_free(&host);
}

TEST(the_size_budget_holds_after_every_write)
{
    struct made_host host = {"node", THREE_O_CLOCK, 12, .victims = 12};
    struct recorder *recorder = start((struct recording_budget){.max_bytes = 200000});

    for (unsigned second = 0; second < 400; second++) {
        record(&host, recorder, second, second + 1);
        CHECK(recorder_health(recorder)->stored_bytes <= 200000);
    }
    CHECK(recorder_health(recorder)->written_bytes > 400000);
    CHECK_EQUAL(recorder_close(recorder, &error), 0);
    list_files();
    CHECK_NEAR(file_set_bytes(&set, (struct window){.until_ms = LAST_TIME_MS}), 160000, 40000);
    CHECK_NEAR(file_set_extent(&set).until_ms, (host.start_s + 400) * MS_PER_S, 300);
    made_host_free(&host);
}

TEST(churn_starts_new_files_and_a_long_report_folds_it_without_losing_time)
{
    struct made_host host = {"node", THREE_O_CLOCK, .workloads = 300};
    struct recorder *recorder = start((struct recording_budget){0});
    uint64_t external_ns = 0;
    char name[32];

    for (unsigned second = 0; second < 60; second++) {
        struct interval *interval = made_host_second(&host, second);

        for (uint32_t i = 0; i < host.workloads; i++) {
            snprintf(name, sizeof(name), "job-%u-%u", second, i);
            identity_release(interval->parties[i].identity);
            interval->parties[i].identity = identity_new(
                &(struct identity){.key = 1000 * (second + 1) + i, .labels[LABEL_NAME] = name});
            external_ns += interval->rows[i].external_ns;
        }
        CHECK_EQUAL(recorder_add_interval(recorder, interval, &error), 0);
        interval_free(interval);
    }
    CHECK_EQUAL(recorder_close(recorder, &error), 0);
    list_files();
    CHECK(set.file_count >= 10);

    struct host_window result = read_back(&host, 0, 60);
    CHECK(!result.exact && !result.gaps.count && result.interval->row_count < 10000);
    for (size_t i = 0; i < result.interval->row_count; i++)
        external_ns -= result.interval->rows[i].external_ns;
    CHECK_EQUAL(external_ns, 0);
    host_window_free(&result);
    made_host_free(&host);
}

TEST(a_second_recorder_is_refused_until_the_first_has_gone)
{
    struct recorder *first = start((struct recording_budget){0});

    CHECK(!recorder_open(directory, &(struct recording_budget){0}, NULL, &error));
    CHECK_CONTAINS(error.text, "another schedblame is recording in");
    CHECK_EQUAL(recorder_close(first, &error), 0);

    struct recorder *second = recorder_open(directory, &(struct recording_budget){0}, NULL, &error);
    CHECK(second);
    CHECK_EQUAL(recorder_close(second, &error), 0);
}

TEST(the_checksum_is_that_of_zlib)
{
    CHECK_EQUAL(crc32_of("123456789", 9), 0xcbf43926);
    CHECK_EQUAL(crc32_of("The quick brown fox jumps over the lazy dog", 43), 0x414fa339);
}

/* One record is changed and given a good CRC, so that the decoders themselves meet the damage. */
static void write_mutant(const char *path, const struct encoder *original, uint64_t *seed)
{
    struct encoder file = {0}, payload = {0};
    struct container container;
    struct record record;

    CHECK_EQUAL(container_open(&container, original->bytes, original->size, CONTENT_INTERVALS,
                               RECORDING_VERSION, &error),
                0);
    container_put_header(&file, CONTENT_INTERVALS, RECORDING_VERSION);
    while (container_next(&container, &record)) {
        payload.size = 0;
        encode_bytes(&payload, record.payload, record.size);
        for (unsigned left = test_random(seed) % 3; left; left--) {
            size_t at =
                test_random(seed) % min_u64(record.size, test_random(seed) % 2 ? 48 : SIZE_MAX);

            memset(payload.bytes + at, test_random(seed) % 2 ? 0xff : (int)test_random(seed),
                   min_u64(1 + test_random(seed) % 9, record.size - at));
        }
        record.payload = payload.bytes;
        if (test_random(seed) % 16 == 0)
            record.time_ms = (int64_t)(test_random(seed) >> test_random(seed) % 64);
        if (test_random(seed) % 16 == 0)
            record.type = test_random(seed) % 9;
        container_put_record(&file, &record);
    }
    CHECK_EQUAL(output_file_replace(path, file.bytes, file.size, 0600, &error), 0);
    encoder_free(&file);
    encoder_free(&payload);
}

TEST(malformed_records_are_survived)
{
    struct made_host host = {"node", THREE_O_CLOCK + 45, 4, .burst_at = 3, .burst_seconds = 4};
    struct mapped_file mapped;
    struct encoder original = {0};
    const char *rounds = getenv("FUZZ_ROUNDS");
    uint64_t seed = 7, noticed = 0;

    record_all(&host, 25);
    CHECK_EQUAL(file_map(&mapped, set.files[0].path, 1, &error), 0);
    encode_bytes(&original, mapped.bytes, mapped.size);
    file_unmap(&mapped);
    set.files[0].warned = true;
    for (long left = rounds ? strtol(rounds, NULL, 10) : 150; left > 0; left--) {
        write_mutant(set.files[0].path, &original, &seed);
        for (unsigned from = 0; from < 6; from += 3) {
            struct host_window result = read_back(&host, from, 25);

            noticed += result.faults.damaged_files;
            if (result.interval)
                free(json_of(result.interval));
            host_window_free(&result);
        }
    }
    CHECK(noticed > 50);
    encoder_free(&original);
    made_host_free(&host);
}

TEST(a_doubt_stays_with_its_own_second_and_workload)
{
    struct made_host host = {"node", THREE_O_CLOCK, .workloads = 100};
    struct recorder *recorder = start((struct recording_budget){0});

    for (unsigned second = 0; second < 600; second++) {
        struct interval *interval = made_host_second(&host, second);

        interval->knowledge |= KNOWS_WHOSE_LOSS;
        if (second == 595) {
            interval->losses[LOSS_NS] = interval->rows[10].unseen_ns = 20 * NS_PER_MS;
            interval->rows[11].unaccounted_ns = interval->rows[11].run_ns + 20 * NS_PER_MS;
        }
        CHECK_EQUAL(recorder_add_interval(recorder, interval, &error), 0);
        interval_free(interval);
    }
    CHECK_EQUAL(recorder_close(recorder, &error), 0);
    list_files();
    for (unsigned second = 594; second <= 595; second++) {
        struct host_window result = read_back(&host, second, second + 1);
        unsigned reasons[REASON_COUNT] = {0};

        for (size_t i = 0; i < result.interval->row_count; i++)
            reasons[verdict_of(result.interval, &result.interval->rows[i], &DEFAULT_THRESHOLDS)
                        .reason]++;
        CHECK_EQUAL(reasons[REASON_LOSS], second == 595);
        CHECK_EQUAL(reasons[REASON_UNACCOUNTED], second == 595);
        host_window_free(&result);
    }
    made_host_free(&host);
}

TEST(a_real_time_budget_is_still_one_in_a_second_a_minute_and_a_total)
{
    static const unsigned lengths_s[] = {1, 60, 130};
    struct made_host host = {"node", THREE_O_CLOCK, .workloads = 100};
    struct recorder *recorder = start((struct recording_budget){0});

    for (unsigned second = 0; second < 130; second++) {
        struct interval *interval = made_host_second(&host, second);

        interval->parties =
            reallocate(interval->parties, interval->party_count + 1, sizeof(struct party));
        interval->parties[interval->party_count] =
            (struct party){special_identity(KEY_REALTIME_LIMIT)};
        interval->rows[10].throttled_by = (uint32_t)interval->party_count++;
        interval->rows[10].throttled_ns = NS_PER_S;
        CHECK_EQUAL(recorder_add_interval(recorder, interval, &error), 0);
        interval_free(interval);
    }
    CHECK_EQUAL(recorder_close(recorder, &error), 0);
    list_files();
    for (size_t i = 0; i < COUNT_OF(lengths_s); i++) {
        struct host_window result = read_back(&host, 0, lengths_s[i]);
        char *json = json_of(result.interval);

        CHECK_CONTAINS(json, "\"verdict\":\"throttled\",\"reason\":\"realtime\"");
        free(json);
        host_window_free(&result);
    }
    made_host_free(&host);
}

TEST(the_idle_class_is_kept_and_an_identity_without_it_still_reads)
{
    const struct cpu_settings levels[] = {{.flags = SETTING_IDLE}, {.weight = 100}};
    struct encoder out = {0};

    identity_encode(&out, &(struct identity){.labels[LABEL_NAME] = "batch",
                                             .levels = levels,
                                             .level_count = COUNT_OF(levels)});
    for (size_t left_off = 0; left_off <= COUNT_OF(levels); left_off += COUNT_OF(levels)) {
        struct decoder in = decoder_of(out.bytes, out.size - left_off);
        const struct identity *identity = identity_decode(&in);

        CHECK_EQUAL(identity_is_idle_class(identity), !left_off);
        CHECK_EQUAL(identity_weight(identity), 100);
        identity_release(identity);
    }
    encoder_free(&out);
}
