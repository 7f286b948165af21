/* Captures of the default command: the file, and the answers that a replay makes of it. */
#include "check.h"
#include "made_capture.h"

#include "answer/interval_json.h"
#include "base/units.h"
#include "blame/replayer.h"
#include "trace/spool.h"
#include "watch/capture_output.h"
#include "watch/replay.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define MOST_ANSWERS 64

struct replayed {
    size_t count;
    char *json[MOST_ANSWERS];
    uint64_t durations_ns[MOST_ANSWERS];
    struct error error; /* from opening, or damage */
    bool was_cut_short;
};

static char *json_of(const struct interval *interval, const struct query *query)
{
    struct findings *findings = findings_new(interval, query);
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    interval_write_json(out, findings);
    fclose(out);
    findings_free(findings);
    return text;
}

/* Frees the selector. The bytes are copied, so that a read past them is seen. */
static struct replayed replay_bytes(const void *bytes, size_t size, struct selector selector,
                                    struct interval_timer timer)
{
    struct query query = {selector, .thresholds = DEFAULT_THRESHOLDS};
    void *copy = memcpy(allocate(size, 1), bytes, size);
    struct replayed result = {0};
    struct replay *replay = replay_open(
        &(struct replay_request){copy, size, &query, timer, .options = &(struct trace_options){0}},
        &result.error);

    for (struct interval *interval; replay && (interval = replay_take(replay));) {
        CHECK(result.count < MOST_ANSWERS);
        result.durations_ns[result.count] = interval->duration_ns;
        result.json[result.count++] = json_of(interval, &query);
        interval_free(interval);
    }
    if (replay && replay_damage(replay))
        result.error = *replay_damage(replay);
    result.was_cut_short = replay && replay_was_cut_short(replay);
    replay_close(replay);
    selector_free(&query.selector);
    free(copy);
    return result;
}

static struct replayed replay_timed(const struct made_capture *made, struct interval_timer timer)
{
    return replay_bytes(made->file.bytes, made->file.size, (struct selector){0}, timer);
}

static struct replayed replay_whole(const void *bytes, size_t size)
{
    return replay_bytes(bytes, size, (struct selector){0}, (struct interval_timer){0});
}

static struct replayed replay_chosen(const struct made_capture *made, const char *name, int pid)
{
    struct selector selector = {0};

    if (name)
        LIST_ADD(&selector.names, name);
    if (pid)
        LIST_ADD(&selector.pids, pid);
    return replay_bytes(made->file.bytes, made->file.size, selector,
                        (struct interval_timer){.interval_ns = made->cut_ns});
}

static void replayed_free(struct replayed *replayed)
{
    while (replayed->count)
        free(replayed->json[--replayed->count]);
}

/* What the live run would print for these cuts. */
static char *live_json(const struct made_capture *made, size_t from, size_t to)
{
    struct rollup *sum = rollup_new(0);

    for (size_t i = from; i < to; i++)
        rollup_add(sum, made->cuts[i]);
    struct interval *interval = rollup_take(sum);
    char *json = json_of(interval, &(struct query){.thresholds = DEFAULT_THRESHOLDS});
    interval_free(interval);
    rollup_free(sum);
    return json;
}

static void check_answers(const struct made_capture *made, struct interval_timer timer,
                          size_t count, size_t cuts_each)
{
    struct replayed replayed = replay_timed(made, timer);

    CHECK_TEXT(replayed.error.text, "");
    CHECK(!replayed.was_cut_short);
    CHECK_EQUAL(replayed.count, count);
    for (size_t i = 0; i < count; i++) {
        char *live = live_json(made, i * cuts_each, min_u64((i + 1) * cuts_each, MADE_CUTS));

        CHECK_CONTAINS(live, "\"web-1");
        CHECK_TEXT(replayed.json[i], live);
        free(live);
    }
    replayed_free(&replayed);
}

TEST(whole_cuts_give_what_the_live_run_had)
{
    for (uint64_t seed = 0; seed < 5; seed++) {
        struct made_capture *made = made_capture_new(1000, seed);
        uint64_t live_ns = MADE_CUTS_PER_ANSWER * made->cut_ns + 1;

        check_answers(made, (struct interval_timer){0}, 1, MADE_CUTS);
        check_answers(made, (struct interval_timer){.interval_ns = live_ns}, 2, 2);
        check_answers(made, (struct interval_timer){live_ns, .count = 1}, 1, 2);
        check_answers(made, (struct interval_timer){live_ns, .duration_ns = live_ns}, 1, 2);
        /* A cut here is half a millisecond short of a second. */
        check_answers(made, (struct interval_timer){.interval_ns = NS_PER_S}, 4, 1);
        check_answers(made, (struct interval_timer){.interval_ns = 3 * NS_PER_S}, 2, 3);
        check_answers(made, (struct interval_timer){NS_PER_S, .count = 3}, 3, 1);
        check_answers(made, (struct interval_timer){NS_PER_S, .duration_ns = 2 * NS_PER_S}, 2, 1);
        check_answers(made, (struct interval_timer){.duration_ns = 3 * NS_PER_S}, 1, 3);
        check_answers(made, (struct interval_timer){.duration_ns = 60 * NS_PER_S}, 1, MADE_CUTS);
        made_capture_free(made);
    }
}

TEST(other_intervals_have_the_length_asked_for_and_no_gaps)
{
    static const struct {
        uint64_t interval_ms, duration_ms, count, total_ms;
    } cases[] = {{250, 0, 16, 3998}, {1500, 0, 3, 3998}, {300, 700, 3, 700}, {0, 1500, 1, 1500}};
    struct made_capture *made = made_capture_new(1000, 1);

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint64_t interval_ns = cases[i].interval_ms * NS_PER_MS, total_ns = 0;
        struct replayed replayed = replay_timed(
            made,
            (struct interval_timer){interval_ns, .duration_ns = cases[i].duration_ms * NS_PER_MS});

        CHECK_EQUAL(replayed.count, cases[i].count);
        for (size_t answer = 0; answer < replayed.count; answer++) {
            if (answer + 1 < replayed.count)
                CHECK_NEAR(replayed.durations_ns[answer], interval_ns, 2 * NS_PER_MS);
            total_ns += replayed.durations_ns[answer];
        }
        CHECK_NEAR(total_ns, cases[i].total_ms * NS_PER_MS, NS_PER_MS);
        replayed_free(&replayed);
    }
    made_capture_free(made);
}

TEST(a_filter_finds_idle_frozen_and_late_workloads)
{
    struct made_capture *made = made_capture_new(100, 1);
    struct replayed idle = replay_chosen(made, "idle", 0), late = replay_chosen(made, "2-late", 0);
    struct replayed missing = replay_chosen(made, "wab-2", 0);

    CHECK_CONTAINS(idle.json[1], "\"did_not_run\":[{\"name\":\"/idle\"");
    CHECK(!strstr(idle.json[1], "frozen"));
    CHECK_CONTAINS(idle.json[2], "\"frozen\":true");
    CHECK_CONTAINS(late.json[1], "\"workloads\":[]");
    CHECK_CONTAINS(late.json[2], "\"workloads\":[{\"name\":\"web-2-late\"");
    CHECK_EQUAL(missing.count, 0);
    CHECK_CONTAINS(missing.error.text, "no workload matches 'wab-2'; the nearest: web-2-late");
    replayed_free(&idle);
    replayed_free(&late);
    made_capture_free(made);
}

TEST(a_process_is_found_as_the_live_run_did_or_else_by_its_threads)
{
    struct made_capture *made = made_capture_new(100, 1);
    struct replayed live = replay_chosen(made, NULL, MADE_CHOSEN_PID);
    struct replayed logged = replay_chosen(made, NULL, 1003), absent = replay_chosen(made, NULL, 5);

    CHECK_CONTAINS(live.json[0], "\"workloads\":[{\"name\":\"web-1\"");
    CHECK_CONTAINS(logged.json[0], "\"workloads\":[{\"name\":\"web-3\"");
    CHECK_CONTAINS(absent.error.text, "process 5 did not run during the capture");
    replayed_free(&live);
    replayed_free(&logged);
    made_capture_free(made);
}

TEST(no_kernel_address_reaches_the_file)
{
    struct made_capture *made = made_capture_new(10, 1);
    struct event_writer writer = {0};
    const struct move_record move = {RECORD_MOVE, {MADE_ADDRESS, MADE_ADDRESS, 1}};
    const uint64_t address = MADE_ADDRESS;

    CHECK(memmem(made->file.bytes, made->file.size, "server", 6));
    CHECK(!memmem(made->file.bytes, made->file.size, &address, sizeof(address)));
    event_writer_put(&writer, &(struct blame_event){BLAME_RECORD, .record = {&move, sizeof(move)}});
    event_writer_put(&writer, &(struct blame_event){.kind = BLAME_END});
    CHECK(!memmem(writer.file.bytes, writer.file.size, &address, sizeof(address)));
    event_writer_free(&writer);
    made_capture_free(made);
}

TEST(an_entry_and_an_unchanged_name_are_written_once)
{
    struct made_capture *made = made_capture_new(50, 1);
    const uint8_t *at = made->file.bytes, *end = at + made->file.size;
    size_t copies = 0;

    for (; (at = memmem(at, (size_t)(end - at), "web-1", 5)); at++)
        copies++;
    CHECK_EQUAL(copies, 2);
    /* Each cut adds to the same open batch, twice. */
    CHECK(made->cut_ends[3] - made->cut_ends[2] < 50 * sizeof(struct log_entry) + 1024);
    made_capture_free(made);
}

static size_t whole_cuts_before(const struct made_capture *made, size_t size)
{
    size_t cuts = 0;

    while (cuts < MADE_CUTS && made->cut_ends[cuts] <= size)
        cuts++;
    return cuts;
}

static void check_first_cuts(const struct made_capture *made, struct replayed *replayed,
                             size_t cuts)
{
    CHECK_EQUAL(replayed->count, cuts > 0);
    if (cuts) {
        char *live = live_json(made, 0, cuts);

        CHECK_TEXT(replayed->json[0], live);
        free(live);
    }
    replayed_free(replayed);
}

TEST(cut_short_at_any_byte_it_answers_for_every_whole_cut_and_says_so)
{
    struct made_capture *made = made_capture_new(5, 1);

    for (size_t size = 0; size < made->file.size; size++) {
        struct replayed replayed = replay_whole(made->file.bytes, size);
        size_t cuts = whole_cuts_before(made, size);

        CHECK_EQUAL(replayed.error.kind, cuts ? ERROR_NONE : ERROR_BAD_INPUT);
        CHECK_EQUAL(replayed.was_cut_short, cuts > 0);
        check_first_cuts(made, &replayed, cuts);
    }
    made_capture_free(made);
}

TEST(any_damaged_byte_is_reported_and_nothing_after_it_is_used)
{
    struct made_capture *made = made_capture_new(5, 1);

    for (size_t at = 0; at < made->file.size; at++) {
        made->file.bytes[at] ^= 1 << at % 8;
        struct replayed replayed = replay_whole(made->file.bytes, made->file.size);
        made->file.bytes[at] ^= 1 << at % 8;

        CHECK_CONTAINS(replayed.error.text, "damaged at byte");
        check_first_cuts(made, &replayed, whole_cuts_before(made, at));
    }
    made_capture_free(made);
}

TEST(a_missing_record_and_bytes_after_the_end_are_damage)
{
    struct made_capture *made = made_capture_new(5, 1);
    struct encoder file = {0};

    encode_bytes(&file, made->file.bytes, made->cut_ends[0]);
    encode_bytes(&file, made->file.bytes + made->cut_ends[1], made->file.size - made->cut_ends[1]);
    struct replayed replayed = replay_whole(file.bytes, file.size);
    CHECK_CONTAINS(replayed.error.text, "damaged at byte");
    check_first_cuts(made, &replayed, 1);

    file.size = 0;
    encode_bytes(&file, made->file.bytes, made->file.size);
    encode_bytes(&file, made->file.bytes, made->file.size);
    replayed = replay_whole(file.bytes, file.size);
    CHECK_CONTAINS(replayed.error.text, "damaged at byte");
    check_first_cuts(made, &replayed, MADE_CUTS);
    encoder_free(&file);
    made_capture_free(made);
}

TEST(other_kinds_of_file_and_newer_formats_are_named)
{
    struct encoder file = {0};
    struct container container;
    struct error error;

    container_put_header(&file, CONTENT_WHY, 1);
    CHECK_CONTAINS(replay_whole(file.bytes, file.size).error.text, "schedblame why --replay");
    file.size = 0;
    container_put_header(&file, CONTENT_BLAME, EVENT_FILE_VERSION + 1);
    CHECK_CONTAINS(replay_whole(file.bytes, file.size).error.text, "use a newer one");
    CHECK(container_open(&container, file.bytes, file.size, CONTENT_WHY, 1, &error) < 0);
    CHECK_CONTAINS(error.text, "read it with schedblame --replay");
    encoder_free(&file);
}

/* Ends and frees the writer. */
static struct replayed replay_written(struct event_writer *writer, struct interval_timer timer)
{
    event_writer_put(writer, &(struct blame_event){.kind = BLAME_END});
    struct replayed replayed =
        replay_bytes(writer->file.bytes, writer->file.size, (struct selector){0}, timer);
    event_writer_free(writer);
    return replayed;
}

TEST(events_that_no_run_could_send_are_refused)
{
    static const struct interval empty;
    const struct blame_event shape = {BLAME_SHAPE, .shape.cpu_count = 2};
    const struct blame_event cases[][2] = {
        {{.kind = BLAME_EPOCH}, shape},
        {{BLAME_SHAPE, .shape.cpu_count = 0}, shape},
        {{BLAME_SHAPE, .shape.cpu_count = 1 << 20}, shape},
        {shape, shape},
        {shape, {BLAME_SET_ASIDE, .set_aside.cpu = 2}},
        {shape, {BLAME_LOSS, .loss.kind = LOSS_COUNT}},
        {shape, {BLAME_CUT, .cut = {.sample = 1, "unscanned"}}},
        {shape, {BLAME_INTERVAL, .interval.interval = &empty}},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct event_writer writer = {0};

        event_writer_put(&writer, &cases[i][0]);
        event_writer_put(&writer, &cases[i][1]);
        CHECK_CONTAINS(replay_written(&writer, (struct interval_timer){0}).error.text, "damaged");
    }
}

static void put_idle_cut(struct event_writer *writer, uint64_t now_ns, const struct interval *cut)
{
    struct rq_scan scan = {true, .cpu = {now_ns, .online = 1}, .runner.seen.flags = TASK_IDLE};

    event_writer_put(writer, &(struct blame_event){BLAME_SCAN, .scan = {0, now_ns, &scan}});
    event_writer_put(writer, &(struct blame_event){BLAME_CUT, .cut = {.sample = 1, "idle"}});
    if (cut)
        event_writer_put(writer, &(struct blame_event){BLAME_INTERVAL, .interval.interval = cut});
}

TEST(a_cut_of_a_year_is_one_answer_however_short_the_interval)
{
    struct event_writer writer = {0};

    event_writer_put(&writer, &(struct blame_event){BLAME_SHAPE, .shape.cpu_count = 1});
    put_idle_cut(&writer, NS_PER_S, NULL);
    put_idle_cut(&writer, 86400 * NS_PER_S * 365, &(struct interval){0});
    struct replayed replayed =
        replay_written(&writer, (struct interval_timer){.interval_ns = 10 * NS_PER_MS});
    CHECK_EQUAL(replayed.count, 1);
    replayed_free(&replayed);
}

static void put_cgroup(struct event_writer *writer, uint32_t kind, uint32_t id, uint32_t parent_id,
                       const char *name)
{
    struct cgroup_record record = {kind, 0, id, parent_id, ""};

    snprintf(record.name, sizeof(record.name), "%s", name);
    event_writer_put(writer,
                     &(struct blame_event){BLAME_RECORD, .record = {&record, sizeof(record)}});
}

TEST(cgroups_that_change_places_with_their_parents_end_no_replay)
{
    struct event_writer writer = {0};

    event_writer_put(&writer, &(struct blame_event){BLAME_SHAPE, .shape.cpu_count = 1});
    event_writer_put(&writer, &(struct blame_event){BLAME_WALK_CGROUP, .walk = {false, 1, 0, ""}});
    put_cgroup(&writer, RECORD_CGROUP_MADE, 2, 1, "a");
    put_cgroup(&writer, RECORD_CGROUP_MADE, 3, 2, "b");
    put_cgroup(&writer, RECORD_CGROUP_RENAMED, 3, 1, "c");
    put_cgroup(&writer, RECORD_CGROUP_RENAMED, 2, 3, "d");
    put_idle_cut(&writer, NS_PER_S, &(struct interval){0});

    struct replayed replayed = replay_written(&writer, (struct interval_timer){0});
    CHECK_EQUAL(replayed.count, 1);
    replayed_free(&replayed);
}

TEST(a_disk_that_takes_nothing_stops_the_capture_and_not_its_caller)
{
    static const union batch batch = {.header.end = BATCH_ENTRIES};
    const struct blame_event event = {BLAME_BATCH, .batch = {0, 0, BATCH_ENTRIES, &batch}};
    struct error error;
    size_t sent = 0;
    int ends[2];

    signal(SIGPIPE, SIG_IGN);
    CHECK(pipe(ends) == 0);
    struct capture_output output = {"a pipe", .spool = spool_open(ends[1], &error), .fd = ends[1]};
    for (; !output.has_stopped && sent < 100 << 20; sent += sizeof(batch))
        capture_output_on_event(&output, &event);
    CHECK_NEAR(sent, 64 << 20, 1 << 20);
    close(ends[0]);
    CHECK(!capture_output_close(&output));
}

TEST(under_churn_both_sides_forget_names_and_then_learn_them_again)
{
    struct event_writer writer = {0};
    struct event_reader reader;
    struct blame_event event;
    struct party parties[2];
    struct interval cut = {.parties = parties, .party_count = 2};
    struct identity draft = {1, .labels = {[LABEL_NAME] = "lasting", [LABEL_CGROUP] = "/a"}};
    struct error error;
    size_t cuts = 0, most_named = 0;

    parties[0].identity = identity_new(&draft);
    for (int i = 0; i < EVENT_FILE_NAMES_KEPT + 100; i++) {
        draft.key++;
        parties[1].identity = identity_new(&draft);
        event_writer_put(&writer, &(struct blame_event){BLAME_INTERVAL, .interval.interval = &cut});
        identity_release(parties[1].identity);
    }
    CHECK(event_reader_open(&reader, writer.file.bytes, writer.file.size, &error) == 0);
    while (event_reader_next(&reader, &event, &error) > 0) {
        most_named = max_u64(most_named, reader.named.count);
        cuts += event.kind == BLAME_INTERVAL && index_find(&reader.named, 1);
    }
    CHECK_EQUAL(cuts, EVENT_FILE_NAMES_KEPT + 100);
    CHECK_EQUAL(most_named, EVENT_FILE_NAMES_KEPT + 1);
    identity_release(parties[0].identity);
    event_reader_close(&reader);
    event_writer_free(&writer);
}
