#include "check.h"

#include "base/memory.h"
#include "base/units.h"
#include "monitor/sink.h"
#include "os/clock.h"

#include <semaphore.h>
#include <stdlib.h>

#define CAPACITY 4

static sem_t entered, allowed, finished;

/* Blocks until the test posts `allowed`. A negative item then fails. */
static int deliver(void *state, void *item, struct error *error)
{
    (void)state;
    sem_post(&entered);
    sem_wait(&allowed);
    return *(int *)item < 0 ? fail(error, ERROR_FAILED, "planted failure") : 0;
}

static int finish(void *state, struct error *error)
{
    (void)state, (void)error;
    return sem_post(&finished);
}

static const struct sink_type type = {"test", CAPACITY, deliver, NULL, finish, free};

static void send_number(struct sink *sink, int number)
{
    sink_send(sink, memcpy(allocate(1, sizeof(number)), &number, sizeof(number)));
}

/* A sink that was sent 100 items: it is blocked on the first, which will fail, and is full. */
static struct sink *stuck_sink(void)
{
    struct error error;

    sem_init(&entered, 0, 0);
    sem_init(&allowed, 0, 0);
    sem_init(&finished, 0, 0);
    struct sink *sink = sink_start(&type, NULL, &error);
    send_number(sink, -1);
    sem_wait(&entered);
    for (int i = 1; i < 100; i++)
        send_number(sink, i);
    return sink;
}

TEST(a_stuck_output_drops_and_counts_and_then_delivers_what_it_kept)
{
    struct sink *sink = stuck_sink();
    struct sink_counts counts = {0};

    for (int i = 0; i <= CAPACITY; i++)
        sem_post(&allowed);
    CHECK(sink_stop(sink, clock_monotonic_ns() + 60 * NS_PER_S, &counts));
    CHECK_EQUAL(counts.failed, 1);
    CHECK_EQUAL(counts.delivered, CAPACITY);
    CHECK_EQUAL(counts.dropped, 99 - CAPACITY);
}

TEST(an_output_that_stays_stuck_is_left_behind_and_cleans_up_after_itself)
{
    struct sink_counts counts = {0};

    CHECK(!sink_stop(stuck_sink(), 0, &counts));
    CHECK_EQUAL(counts.dropped, 100);
    sem_post(&allowed);
    sem_wait(&finished);
    CHECK(sem_trywait(&entered) < 0);
}
