#include "check.h"
#include "model/rollup.h"

#include <stdio.h>

static struct builder builder;

static struct account *named(const char *name)
{
    const struct identity *identity =
        identity_new(&(struct identity){.key = hash_string(0, name), .labels[LABEL_NAME] = name});
    struct account *account = builder_party(&builder, identity);

    identity_release(identity);
    return account;
}

static const char *name_of(const struct interval *interval, uint32_t party)
{
    return interval->parties[party].identity->labels[LABEL_NAME];
}

TEST(the_limiter_is_the_limit_that_cost_most_and_not_the_last)
{
    struct account *victim = named("victim");

    victim->has_row = true;
    account_add_limiter(victim, named("pod"), 3);
    account_add_limiter(victim, named("pod"), 3);
    account_add_limiter(victim, named("container"), 5);

    struct interval *interval = builder_finish(&builder);
    CHECK_TEXT(name_of(interval, interval->rows->throttled_by), "pod");
    interval_free(interval);
    builder_free(&builder);
}

TEST(many_short_turns_of_one_process_outweigh_any_number_of_longer_ones)
{
    struct rollup *rollup = rollup_new(0);
    char name[COMM_SIZE];

    for (int second = 0; second < 20; second++) {
        snprintf(name, sizeof(name), "once-%d", second);
        account_add_process(named("build"), second < 10 ? name : "cc1", second < 10 ? 50 : 10);

        struct interval *interval = builder_finish(&builder);
        rollup_add(rollup, interval);
        interval_free(interval);
    }
    struct interval *sum = rollup_take(rollup);
    CHECK_TEXT(sum->parties->busiest, "cc1");
    CHECK_EQUAL(sum->parties->busiest_ns, 100);
    interval_free(sum);
    rollup_free(rollup);
    builder_free(&builder);
}

TEST(a_held_account_starts_the_next_interval_empty_and_others_go)
{
    struct account *hog = named("hog"), *victim = account_hold(named("victim"));

    victim->has_row = true;
    account_charge(victim, culprit_of(hog, true), 7);
    account_charge(victim, culprit_of(victim, false), 2);
    account_charge(victim, CULPRIT_IDLE, 1);

    struct interval *interval = builder_finish(&builder);
    const struct row *row = interval->rows;
    CHECK(row->external_ns == 7 && row->internal_ns == 2 && row->idle_wake_ns == 1);
    CHECK(row->culprit_count == 1 && row->culprits->realtime);
    CHECK_TEXT(name_of(interval, row->culprits->party), "hog");
    interval_free(interval);

    CHECK(builder.count == 1 && builder_find(&builder, hash_string(0, "victim")) == victim);
    interval = builder_finish(&builder);
    CHECK(!interval->party_count && !interval->row_count);
    interval_free(interval);
    builder_free(&builder);
}

TEST(many_process_names_make_a_rollup_fold_no_pairs)
{
    struct rollup *rollup = rollup_new(0);
    char name[COMM_SIZE];

    rollup->max_pairs = 4;
    for (int second = 0; second < 10; second++) {
        struct account *victim = named("victim");

        victim->has_row = true;
        for (int i = 1; i <= 4; i++) {
            snprintf(name, sizeof(name), "hog-%d", i);
            account_blame(victim, culprit_of(named(name), false), i);
        }
        snprintf(name, sizeof(name), "once-%d", second);
        account_add_process(victim, name, 1);

        struct interval *interval = builder_finish(&builder);
        rollup_add(rollup, interval);
        interval_free(interval);
        CHECK(rollup->builder.process_ns.count <= 4);
    }
    struct interval *sum = rollup_take(rollup);
    CHECK(sum->rows->culprit_count == 4 && sum->party_count == 5);
    interval_free(sum);
    rollup_free(rollup);
    builder_free(&builder);
}
