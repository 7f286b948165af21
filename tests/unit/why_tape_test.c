#include "check.h"
#include "why/narrator.h"
#include "why/tape.h"
#include "why_records.h"

#include <stdlib.h>

struct session {
    struct narrator narrator;
    struct memstream text;
    struct tape *tape;
};

static const struct narration narrations[] = {
    {.min_ns = NO_MINIMUM},
    {.json = true, .min_ns = NO_MINIMUM},
    {.explain = true},
    {.json = true, .summary_only = true, .min_ns = NO_MINIMUM},
};

static void hear(void *context, const struct why_event *event)
{
    struct session *session = context;

    if (session->tape)
        tape_put(session->tape, event);
    narrator_hear(&session->narrator, event);
}

static void begin(struct session *session, size_t narration, struct tape *tape)
{
    *session = (struct session){.narrator.options = narrations[narration], .tape = tape};
    session->narrator.page = (struct page){memstream_begin(&session->text), .width = 80};
}

/* What it printed, then its page. */
static char *finish(struct session *session)
{
    if (session->narrator.reducer)
        narrator_write_html(&session->narrator, session->text.out);
    narrator_free(&session->narrator);
    return memstream_end(&session->text);
}

static char *record(struct tape *tape, uint64_t seed, unsigned steps, size_t narration)
{
    const struct identity *workload = identity_new(&(struct identity){
        1, .labels = {[LABEL_NAME] = "\033[2J</script>\xff", [LABEL_CGROUP] = "/a/b"}});
    const struct why_start start = {"host", "6.12", "everyone", 1, 0, (unsigned)seed};
    const struct why_cgroup cgroup = {WHY_CPU_HIERARCHY, 2, "/a/b", workload};
    struct session session;
    struct made_stream stream = {hear, .context = &session};
    uint64_t end_ns;

    begin(&session, narration, tape);
    hear(&session, &(struct why_event){EVENT_START, .start = &start});
    hear(&session, &(struct why_event){EVENT_CGROUP, .cgroup = &cgroup});
    made_play(&stream, seed, steps, 100, &end_ns);
    hear(&session, &(struct why_event){EVENT_SECOND, .time_ns = end_ns});
    hear(&session, &(struct why_event){EVENT_END, .time_ns = end_ns});
    identity_release(workload);
    return finish(&session);
}

static struct tape_damage damage;
static struct error error;

static char *replay(const struct encoder *file, size_t narration)
{
    struct session session;

    begin(&session, narration, NULL);
    error.text[0] = '\0';
    tape_play(file->bytes, file->size, hear, &session, &damage, &error);
    return finish(&session);
}

TEST(a_replay_says_exactly_what_the_capture_said)
{
    for (uint64_t seed = 0; seed < 16; seed++) {
        struct tape tape = {0};
        char *live = record(&tape, seed, 1500, seed / 4), *again = replay(&tape.file, seed / 4);

        CHECK(!strcmp(live, again) && !damage.places && !damage.lacks_end);
        CHECK(!strchr(live, '\033') && !strchr(live, '\xff'));
        CHECK_CONTAINS(live, "[2J");
        free(live);
        free(again);
        tape_free(&tape);
    }
}

TEST(damage_costs_only_the_waits_that_it_touches)
{
    struct tape tape = {0};

    free(record(&tape, 3, 4000, 0));
    tape.file.bytes[tape.file.size / 2] ^= 1;
    tape.file.size -= 10;
    char *text = replay(&tape.file, 0);
    CHECK(damage.places == 2 && damage.lacks_end);
    CHECK_CONTAINS(text, "not eligible");
    CHECK_CONTAINS(text, "records were lost");
    free(text);
    tape.file.bytes[CONTAINER_HEADER_SIZE + RECORD_HEADER_SIZE] ^= 1;
    free(replay(&tape.file, 0));
    CHECK_CONTAINS(error.text, "first record is missing");
    tape_free(&tape);
}

TEST(a_wait_that_was_left_out_is_not_taken_for_sleep)
{
    const struct why_start start = {"host", "6.12", "everyone", 1000, 0, 0};
    union why_record ran = made_record(WHY_SWITCH, 5001000, 0, 8);
    struct session session;

    ran.boundary.host_tid = 1;
    ran.boundary.flags = WHY_NEXT_WAITED_UNSEEN;
    begin(&session, 0, NULL);
    hear(&session, &(struct why_event){EVENT_START, .start = &start});
    hear(&session, &(struct why_event){EVENT_RECORD, .record = &ran});
    hear(&session, &(struct why_event){EVENT_END, .time_ns = 6000000});
    char *text = finish(&session);
    CHECK(!strstr(text, "A thread that sleeps"));
    CHECK_CONTAINS(text, "\nLeft out: the last 5.0 ms");
    CHECK_CONTAINS(text, "\"left_out\":\"Left out: the last 5.0 ms");
    free(text);
}

TEST(a_newer_format_is_refused)
{
    struct encoder file = {0};

    container_put_header(&file, CONTENT_WHY, TAPE_VERSION + 1);
    free(replay(&file, 0));
    CHECK_CONTAINS(error.text, "use a newer one");
    encoder_free(&file);
}

/* The checksums are made afresh, so that the nonsense reaches the reducer and every output. */
TEST(any_bytes_in_a_sound_container_are_safe)
{
    struct tape tape = {0};
    uint64_t seed = 1;

    free(record(&tape, 3, 120, 0));
    for (unsigned round = 0; round < 300; round++) {
        struct encoder file = {0}, payload = {0};
        struct container container;
        struct record part;

        container_open(&container, tape.file.bytes, tape.file.size, CONTENT_WHY, 1, &error);
        container_put_header(&file, CONTENT_WHY, TAPE_VERSION);
        while (container_next(&container, &part)) {
            payload.size = 0;
            encode_bytes(&payload, part.payload, part.size);
            for (size_t i = 0; i < part.size / 400; i++)
                payload.bytes[test_random(&seed) % part.size] ^= 1 << test_random(&seed) % 8;
            part.payload = payload.bytes;
            container_put_record(&file, &part);
        }
        char *text = replay(&file, round % 4);
        CHECK_CONTAINS(text, "\"failed_sums\":0");
        free(text);
        encoder_free(&payload);
        encoder_free(&file);
    }
    tape_free(&tape);
}
