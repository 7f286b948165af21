#include "check.h"
#include "why/capture_file.h"
#include "why/printer.h"
#include "why_records.h"

#include <stdlib.h>

struct session {
    struct why_printer printer;
    struct memstream text;
    struct capture_writer *writer;
};

static const struct why_print_options print_modes[] = {
    {.min_ns = NO_MINIMUM},
    {.json = true, .min_ns = NO_MINIMUM},
    {.explain = true},
    {.json = true, .summary_only = true, .min_ns = NO_MINIMUM},
};

static void on_event(void *context, const struct why_event *event)
{
    struct session *session = context;

    if (session->writer)
        capture_file_put(session->writer, event);
    why_printer_on_event(&session->printer, event);
}

static void begin(struct session *session, size_t print, struct capture_writer *writer)
{
    *session = (struct session){.printer.options = print_modes[print], .writer = writer};
    session->printer.page = (struct page){memstream_begin(&session->text), .width = 80};
}

/* What it printed, then its page. */
static char *finish(struct session *session)
{
    if (session->printer.reducer)
        why_printer_write_html(&session->printer, session->text.out);
    why_printer_free(&session->printer);
    return memstream_end(&session->text);
}

static char *record(struct capture_writer *writer, uint64_t seed, unsigned steps, size_t print)
{
    const struct identity *workload = identity_new(&(struct identity){
        1, .labels = {[LABEL_NAME] = "\033[2J</script>\xff", [LABEL_CGROUP] = "/a/b"}});
    const struct why_start start = {"host", "6.12", "everyone", 1, 0, (unsigned)seed};
    const struct why_cgroup cgroup = {WHY_CPU_HIERARCHY, 2, "/a/b", workload};
    struct session session;
    struct made_stream stream = {on_event, .context = &session};
    uint64_t end_ns;

    begin(&session, print, writer);
    on_event(&session, &(struct why_event){EVENT_START, .start = &start});
    on_event(&session, &(struct why_event){EVENT_CGROUP, .cgroup = &cgroup});
    made_simulate(&stream, seed, steps, 100, &end_ns);
    on_event(&session, &(struct why_event){EVENT_SECOND, .time_ns = end_ns});
    on_event(&session, &(struct why_event){EVENT_END, .time_ns = end_ns});
    identity_release(workload);
    return finish(&session);
}

static struct capture_damage damage;
static struct error error;

static char *replay(const struct encoder *file, size_t print)
{
    struct session session;

    begin(&session, print, NULL);
    error.text[0] = '\0';
    capture_file_read(file->bytes, file->size, on_event, &session, &damage, &error);
    return finish(&session);
}

TEST(a_replay_says_exactly_what_the_capture_said)
{
    for (uint64_t seed = 0; seed < 16; seed++) {
        struct capture_writer writer = {0};
        char *live = record(&writer, seed, 1500, seed / 4), *again = replay(&writer.file, seed / 4);

        CHECK(!strcmp(live, again) && !damage.places && !damage.lacks_end);
        CHECK(!strchr(live, '\033') && !strchr(live, '\xff'));
        CHECK_CONTAINS(live, "[2J");
        free(live);
        free(again);
        capture_writer_free(&writer);
    }
}

TEST(damage_costs_only_the_waits_that_it_touches)
{
    struct capture_writer writer = {0};

    free(record(&writer, 3, 4000, 0));
    writer.file.bytes[writer.file.size / 2] ^= 1;
    writer.file.size -= 10;
    char *text = replay(&writer.file, 0);
    CHECK(damage.places == 2 && damage.lacks_end);
    CHECK_CONTAINS(text, "not eligible");
    CHECK_CONTAINS(text, "records were lost");
    free(text);
    writer.file.bytes[CONTAINER_HEADER_SIZE + RECORD_HEADER_SIZE] ^= 1;
    free(replay(&writer.file, 0));
    CHECK_CONTAINS(error.text, "first record is missing");
    capture_writer_free(&writer);
}

TEST(a_wait_that_was_left_out_is_not_taken_for_sleep)
{
    const struct why_start start = {"host", "6.12", "everyone", 1000, 0, 0};
    union why_record ran = made_record(WHY_SWITCH, 5001000, 0, 8);
    struct session session;

    ran.boundary.host_tid = 1;
    ran.boundary.flags = WHY_NEXT_WAITED_UNSEEN;
    begin(&session, 0, NULL);
    on_event(&session, &(struct why_event){EVENT_START, .start = &start});
    on_event(&session, &(struct why_event){EVENT_RECORD, .record = &ran});
    on_event(&session, &(struct why_event){EVENT_END, .time_ns = 6000000});
    char *text = finish(&session);
    CHECK(!strstr(text, "A thread that sleeps"));
    CHECK_CONTAINS(text, "\nLeft out: the last 5.0 ms");
    CHECK_CONTAINS(text, "\"left_out\":\"Left out: the last 5.0 ms");
    free(text);
}

TEST(a_newer_format_is_refused)
{
    struct encoder file = {0};

    container_put_header(&file, CONTENT_WHY, CAPTURE_VERSION + 1);
    free(replay(&file, 0));
    CHECK_CONTAINS(error.text, "use a newer one");
    encoder_free(&file);
}

/* The checksums are made afresh, so that the nonsense reaches the reducer and every output. */
TEST(any_bytes_in_a_sound_container_are_safe)
{
    struct capture_writer writer = {0};
    uint64_t seed = 1;

    free(record(&writer, 3, 120, 0));
    for (unsigned round = 0; round < 300; round++) {
        struct encoder file = {0}, payload = {0};
        struct container container;
        struct record part;

        container_open(&container, writer.file.bytes, writer.file.size, CONTENT_WHY, 1, &error);
        container_put_header(&file, CONTENT_WHY, CAPTURE_VERSION);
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
    capture_writer_free(&writer);
}
