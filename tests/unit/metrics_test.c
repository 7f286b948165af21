#include "check.h"
#include "made_seconds.h"

#include "monitor/exposition.h"

#include <stdio.h>
#include <stdlib.h>

struct bench {
    struct metrics metrics;
    struct metrics_limits limits;
    struct exposition *page;
};

static int by_text(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void check_series_are_unique(const char *page)
{
    struct string_list series = {0};
    char *text = copy_string(page), *rest = text;

    for (char *line; (line = strsep(&rest, "\n")) && *line;) {
        CHECK(line[0] == '#' || strncmp(line, "schedblame_", strlen("schedblame_")) == 0);
        *strrchr(line, ' ') = '\0';
        LIST_ADD(&series, line);
    }
    CHECK(series.count);
    qsort(series.items, series.count, sizeof(*series.items), by_text);
    for (size_t i = 1; i < series.count; i++)
        if (strcmp(series.items[i - 1], series.items[i]) == 0)
            FAIL("twice: %s", series.items[i]);
    free(series.items);
    free(text);
}

static const char *page_of(struct bench *bench)
{
    struct monitor_health health = {.outputs = {{"a"}, {"b"}, {"c"}, {"d"}, {"e"}, {"f"}}};

    exposition_release(bench->page);
    bench->page = exposition_new(&bench->metrics, &health);
    check_series_are_unique(bench->page->bytes);
    return bench->page->bytes;
}

/* The sum of the samples whose lines begin with `start`. */
static uint64_t sum_ns(const char *page, const char *start)
{
    uint64_t sum = 0;

    for (const char *line = page; *line; line = strchr(line, '\n') + 1) {
        if (strncmp(line, start, strlen(start)) != 0)
            continue;
        char *point;
        sum += NS_PER_S * strtoull(memrchr(line, ' ', strcspn(line, "\n")), &point, 10);
        sum += strtoull(point + 1, NULL, 10);
    }
    return sum;
}

static void add(struct bench *bench, struct interval *interval)
{
    metrics_add(&bench->metrics, interval, &bench->limits, &(struct selector){0});
    interval_free(interval);
}

static void end(struct bench *bench)
{
    exposition_release(bench->page);
    metrics_free(&bench->metrics);
}

TEST(a_container_has_the_labels_of_cadvisor_and_kube_state_metrics)
{
    struct bench bench = {.limits = default_metrics_limits};
    const struct identity *app =
        identity_new(&(struct identity){.key = 20,
                                        .labels = {[LABEL_NAME] = "shop/checkout-x2k/app",
                                                   [LABEL_CGROUP] = "/kubepods/pod1/c",
                                                   [LABEL_NAMESPACE] = "shop",
                                                   [LABEL_POD] = "checkout-x2k",
                                                   [LABEL_POD_UID] = "1",
                                                   [LABEL_CONTAINER] = "app",
                                                   [LABEL_WORKLOAD] = "shop/checkout"}});
    struct interval *interval = second_new(1);
    uint32_t hog = second_add_party(interval, 11, "hog");

    second_blame(second_add_row(interval, second_add_identity(interval, app), 1), hog, 1500000001);
    identity_release(app);
    add(&bench, interval);
#define APP                                                                \
    "name=\"shop/checkout-x2k/app\",kind=\"workload\",namespace=\"shop\"," \
    "pod=\"checkout-x2k\",container=\"app\",workload=\"shop/checkout\""
    const char *page = page_of(&bench);
    CHECK_CONTAINS(page, "\nschedblame_external_seconds_total{" APP "} 1.500000001\n");
    CHECK_CONTAINS(page, "\nschedblame_blame_seconds_total{" APP ",culprit=\"hog\","
                         "culprit_kind=\"workload\",culprit_workload=\"hog\"} 1.500000001\n");
    CHECK_CONTAINS(page, "\nschedblame_workload_info{" APP ",id=\"/kubepods/pod1/c\",uid=\"1\"} 1");
    CHECK_CONTAINS(page, "\nschedblame_last_update_timestamp_seconds 1773111601.000000000\n");
    end(&bench);
}

TEST(a_workload_outside_any_pod_says_so_with_empty_labels)
{
    struct bench bench = {.limits = default_metrics_limits};

    add(&bench, second_of_contention(1, 500));
    const char *page = page_of(&bench);
    CHECK_CONTAINS(page,
                   "{name=\"victim\",kind=\"workload\",namespace=\"\",pod=\"\",container=\"\"");
    CHECK_CONTAINS(page, "{name=\"other\",kind=\"other\",namespace=\"\",pod=\"\",container=\"\"");
    end(&bench);
}

TEST(waits_are_counted_on_the_right_side_of_each_bound_and_past_the_cap_under_other)
{
    const uint64_t waits_ns[] = {500, (1 << 20) - 1, 1 << 20, (1 << 26) - 1, 1 << 26, 5 * NS_PER_S};

    for (unsigned cap = 0; cap < 2; cap++) {
        struct bench bench = {.limits = {cap, 0, 600 * NS_PER_S}};
        const char *end_of_labels = cap ? "workload=\"victim\"" : "container=\"\"";
        static const char *const expected[] = {
            ",le=\"0.001048576\"} 4\n",  ",le=\"0.004194304\"} 6\n", ",le=\"0.067108864\"} 8\n",
            ",le=\"1.073741824\"} 10\n", ",le=\"+Inf\"} 12\n",       "} 12\n"};

        for (unsigned second = 1; second <= 2; second++) {
            struct interval *interval = second_of_contention(second, 500);

            interval->knowledge |= KNOWS_SINGLE_WAITS;
            for (size_t i = 0; i < COUNT_OF(waits_ns); i++)
                interval->rows->waits.counts[histogram_bucket(waits_ns[i])]++;
            add(&bench, interval);
        }
        const char *page = page_of(&bench);
        for (size_t i = 0; i < COUNT_OF(expected); i++) {
            char line[80];

            snprintf(line, sizeof(line), "%s%s", end_of_labels, expected[i]);
            CHECK_CONTAINS(page, line);
        }
        CHECK_NEAR(sum_ns(page, "schedblame_wait_seconds_sum{"), 10273 * NS_PER_MS,
                   1335 * NS_PER_MS);
        end(&bench);
    }
}

TEST(hostile_names_and_namesakes_give_valid_unique_series)
{
    static const char *const names[] = {"a\"b",   "a\\b",  "a\nb", "a\xff",
                                        "a\\xff", "other", "",     "x"};
    struct bench bench = {.limits = default_metrics_limits};
    struct interval *interval = second_new(1);

    for (unsigned i = 0; i < 2 * COUNT_OF(names); i++)
        second_add_party(interval, 100 + i, names[i % COUNT_OF(names)]);
    for (unsigned i = 0; i < interval->party_count; i++) {
        struct row *row = second_add_row(interval, i, NS_PER_S);
        for (unsigned j = 0; j < interval->party_count; j++)
            second_blame(row, j, i == j ? 0 : 2 * NS_PER_MS);
    }
    add(&bench, interval);
    const char *page = page_of(&bench);
    CHECK_CONTAINS(page, "{name=\"a\\\"b\",");
    CHECK_CONTAINS(page, "{name=\"a\\nb\",");
    CHECK(!strchr(page, '\xff'));
    CHECK_EQUAL(sum_ns(page, "schedblame_run_seconds_total{name=\"x\""), 2 * NS_PER_S);
    CHECK_EQUAL(sum_ns(page, "schedblame_blame_seconds_total{"), 16 * 15 * 2 * NS_PER_MS);
    end(&bench);
}

TEST(a_restarted_container_continues_its_series)
{
    struct bench bench = {.limits = default_metrics_limits};

    for (unsigned second = 1; second <= 10; second++) {
        struct interval *interval = second_new(second);
        second_add_row(interval, second_add_party(interval, second <= 5 ? 1 : 2, "app"), NS_PER_S);
        add(&bench, interval);
    }
    CHECK_EQUAL(bench.metrics.workloads.count, 1);
    CHECK_EQUAL(sum_ns(page_of(&bench), "schedblame_run_seconds_total{name=\"app\""),
                10 * NS_PER_S);
    CHECK_CONTAINS(bench.page->bytes, ",id=\"/2\"} 1\n");
    end(&bench);
}

/* Each of them waited 2 ms behind each other one. */
static struct interval *crowd(unsigned second, unsigned size)
{
    struct interval *interval = second_new(second);

    for (unsigned i = 0; i < size; i++) {
        char name[16];
        snprintf(name, sizeof(name), "w%u", i);
        second_add_party(interval, 100 + i, name);
    }
    for (unsigned i = 0; i < size; i++) {
        struct row *row = second_add_row(interval, i, 100 * NS_PER_MS + 7);
        for (unsigned j = 0; j < size; j++)
            second_blame(row, j, i == j ? 0 : 2 * NS_PER_MS);
    }
    return interval;
}

TEST(past_the_caps_the_remainder_is_other_and_sums_stay_true)
{
    const unsigned caps[][2] = {{0, 0}, {5, 0}, {0, 9}, {5, 9}, {20, 100}, {20, 380}};

    for (size_t i = 0; i < COUNT_OF(caps); i++) {
        struct bench bench = {.limits = {caps[i][0], caps[i][1], 600 * NS_PER_S}};

        for (unsigned second = 1; second <= 30; second++)
            add(&bench, crowd(second, 20));
        const char *page = page_of(&bench);
        CHECK_EQUAL(bench.metrics.workloads.count, caps[i][0]);
        CHECK_EQUAL(bench.metrics.pairs.count, caps[i][1]);
        CHECK_EQUAL(sum_ns(page, "schedblame_run_seconds_total{"), 600 * (100 * NS_PER_MS + 7));
        CHECK_EQUAL(sum_ns(page, "schedblame_external_seconds_total{"), 600 * 38 * NS_PER_MS);
        CHECK_EQUAL(sum_ns(page, "schedblame_blame_seconds_total{"), 600 * 38 * NS_PER_MS);
        end(&bench);
    }
}

TEST(a_hog_gets_a_series_although_light_workloads_filled_the_table)
{
    struct bench bench = {.limits = {100, 50, 600 * NS_PER_S}};

    for (unsigned second = 1; second <= 130; second++) {
        struct interval *interval = crowd(second, 20);
        uint32_t hog = second_add_party(interval, 11, "hog");
        for (unsigned i = 0; i < 20 && second == 100; i++)
            second_blame(&interval->rows[i], hog, 200 * NS_PER_MS);
        add(&bench, interval);
    }
    CHECK_EQUAL(bench.metrics.pairs.count, 50);
    for (unsigned i = 0; i < 20; i++) {
        char *line = format_string("workload=\"w%u\",culprit=\"hog\",culprit_kind=\"workload\","
                                   "culprit_workload=\"hog\"} 0.200000000\n",
                                   i);
        CHECK_CONTAINS(page_of(&bench), line);
        free(line);
    }
    end(&bench);
}

TEST(idle_series_expire)
{
    struct bench bench = {.limits = {10, 10, 5 * NS_PER_S}};

    add(&bench, second_of_contention(1, 500));
    for (unsigned second = 2; second <= 5; second++)
        add(&bench, second_new(second));
    CHECK_CONTAINS(page_of(&bench), "culprit=\"hog\"");
    add(&bench, second_new(6));
    add(&bench, second_new(7));
    CHECK(!strstr(page_of(&bench), "victim"));
    end(&bench);
}

TEST(fifty_thousand_short_lived_cgroups_and_processes_leave_series_and_names_flat)
{
    for (uint64_t run_ns = NS_PER_MS; run_ns <= 20 * NS_PER_MS; run_ns *= 20) {
        struct bench bench = {.limits = default_metrics_limits};

        for (unsigned second = 1, made = 0; made < 50000; second++) {
            struct interval *interval = second_of_contention(second, 100);
            for (unsigned i = 0; i < 100; i++) {
                char name[24];
                snprintf(name, sizeof(name), "job-%u", ++made);
                const struct identity *process = identity_new(
                    &(struct identity){1000 + made, KIND_HOST, .labels[LABEL_NAME] = name});
                uint32_t job = i % 2 ? second_add_identity(interval, process)
                                     : second_add_party(interval, 1000 + made, name);
                identity_release(process);
                second_add_row(interval, job, run_ns);
                second_blame(interval->rows, job, run_ns / 10);
            }
            add(&bench, interval);
            CHECK(bench.metrics.labels.by_identity.count <= 1000);
        }
        CHECK_EQUAL(bench.metrics.workloads.count, run_ns == NS_PER_MS ? 1 : 1024);
        CHECK_EQUAL(bench.metrics.pairs.count, run_ns == NS_PER_MS ? 1 : 1024);
        CHECK_EQUAL(sum_ns(page_of(&bench), "schedblame_run_seconds_total{name=\"victim\""),
                    450 * NS_PER_S);
        end(&bench);
    }
}

TEST(blindness_shows_and_what_the_kernel_cannot_tell_is_absent)
{
    struct bench bench = {.limits = default_metrics_limits};
    struct interval *interval = second_of_contention(1, 0);

    CHECK_CONTAINS(page_of(&bench), "\nschedblame_last_update_timestamp_seconds 0.0");
    interval->rows[0].blind_spots = BLIND_NO_CPU_GROUP;
    interval->losses[LOSS_NS] = NS_PER_S / 2;
    interval->losses[LOSS_RECORDS] = 3;
    add(&bench, interval);
    const char *page = page_of(&bench);
    CHECK_CONTAINS(page, "workload=\"victim\",reason=\"no_cpu_group\"} 1\n");
    CHECK_CONTAINS(page, "\nschedblame_blind_seconds_total 1.000000000\n");
    CHECK_CONTAINS(page, "\nschedblame_loss_seconds_total{loss=\"lost\"} 0.500000000\n");
    CHECK_CONTAINS(page, "\nschedblame_loss_events_total{loss=\"lost_records\"} 3\n");
    CHECK(!strstr(page, "host_irq_seconds"));
    interval = second_of_contention(1, 0);
    interval->rows[0].blind_spots = BLIND_UNCOUNTED;
    add(&bench, interval);
    CHECK_CONTAINS(page_of(&bench), "reason=\"uncounted\"} 1\n");
    end(&bench);
}

TEST(only_unusual_waits_behind_others_reach_the_series_of_the_neighbour_alerts)
{
    struct interval *second = second_of_contention(1, 500);

    for (unsigned i = 0; i < 2 * HARM_KINDS; i++) {
        struct bench bench = {.limits = {10, 10, 60 * NS_PER_S}};
        struct incident incident = {.victim = second->parties->identity,
                                    .kind = i / 2,
                                    .is_usual = i % 2,
                                    .run_ns = 500,
                                    .external_ns = 500,
                                    .lost_ns = 500};

        add(&bench, second_new(1));
        metrics_show_incident(&bench.metrics, &incident, true);
        CHECK(strstr(page_of(&bench), "\nschedblame_incident_lost_ratio{"));
        CHECK_EQUAL(strstr(page_of(&bench), "\nschedblame_incident_contention_ratio{") != NULL, !i);
        end(&bench);
    }
    interval_free(second);
}
