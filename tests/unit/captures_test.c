/* The flight log's ring, and which incidents get a capture from it. */
#include "check.h"
#include "made_seconds.h"

#include "blame/task_map.h"
#include "monitor/captures.h"

#define RING_BYTES 65536

static struct captures captures;
static unsigned seconds;

static void begin(void)
{
    captures = (struct captures){flight_log_new(RING_BYTES)};
    flight_log_switch(captures.log, true);
}

static void end(void)
{
    flight_hold_release(captures.due);
    captures_free(&captures);
}

/* Returns whether the log has all of it. */
static bool pass_second(unsigned events)
{
    struct interval *interval = second_new(++seconds);
    static const struct task_map nobody;

    while (events--)
        flight_log_on_event(captures.log, &(struct blame_event){.kind = BLAME_INTERVAL});
    flight_log_on_event(captures.log,
                        &(struct blame_event){BLAME_CUT, .cut = {.host = "", .tasks = &nobody}});

    struct flight_second second = flight_log_end_second(captures.log, interval);
    captures_add_second(&captures, interval, second, UINT32_MAX);
    interval_free(interval);
    return second.is_whole;
}

static bool gets_capture(unsigned workload, uint64_t severity_ns, bool is_usual)
{
    char name[16];

    snprintf(name, sizeof(name), "w%u", workload);
    struct incident incident = {.victim = identity_new(&(struct identity){.labels = {name}}),
                                .is_usual = is_usual};
    flight_hold_release(captures.due);
    captures.due = NULL;
    for (int i = 0; i < 5; i++)
        pass_second(10);
    captures_consider(&captures, &incident, &(struct incident_severity){severity_ns, severity_ns});
    identity_release(incident.victim);
    return *incident.capture;
}

TEST(a_noisy_workload_uses_up_only_its_own_turns_and_keeps_one_for_a_worse_stall)
{
    unsigned count = 0;

    begin();
    for (int i = 0; i < 100; i++)
        count += gets_capture(1, 100, false);
    CHECK_EQUAL(count, 3);
    CHECK(gets_capture(2, 100, false));
    CHECK(gets_capture(1, 300, false));
    end();
}

TEST(usual_incidents_leave_most_turns_to_outages)
{
    begin();
    for (unsigned i = 0; i < 100; i++)
        gets_capture(i, 100, true);
    for (unsigned i = 0; i < 20; i++)
        CHECK(gets_capture(100 + i, 100, false));
    end();
}

TEST(a_stuck_writer_costs_later_seconds_of_the_log_and_nothing_waits_for_it)
{
    begin();
    CHECK(gets_capture(1, 100, false));
    while (pass_second(1000))
        CHECK(seconds < 10000);
    CHECK(flight_log_has(captures.log, captures.due->position));
    CHECK(gets_capture(2, 100, false));
    end();
}

TEST(a_second_larger_than_the_ring_has_no_capture)
{
    begin();
    pass_second(0);
    CHECK(pass_second(10) && !pass_second(RING_BYTES) && pass_second(10));
    end();
}
