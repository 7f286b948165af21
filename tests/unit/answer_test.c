#include "answer/answer.h"
#include "answer/interval_json.h"
#include "check.h"
#include "sketch.h"

#include <stdlib.h>

static struct interval *interval;
static struct row *checkout, *reindex;
static struct query query;
static struct memstream text;

static void begin(void)
{
    interval_free(interval);
    interval = sketch_new();
    query = (struct query){.thresholds = DEFAULT_THRESHOLDS};
    checkout =
        sketch_row(interval, sketch_container(interval, "shop", "checkout-7d9f", "app"), 6100);
    reindex =
        sketch_row(interval, sketch_container(interval, "batch", "reindex-q8c", "worker"), 12000);
    strcpy(interval->parties[reindex->party].busiest, "java");
}

static void ask_about(const char *name)
{
    static const char *word;

    word = name;
    query.selector.names = (struct string_list){.items = &word, .count = 1};
}

static const char *printed(unsigned width, struct answer_options options)
{
    struct findings *findings = findings_new(interval, &query);

    free(text.bytes);
    answer_print(&(struct page){memstream_begin(&text), width, false}, findings, &options);
    findings_free(findings);
    return memstream_end(&text);
}

static const char *screen(void)
{
    return printed(80, (struct answer_options){0});
}

/* As one line, so that it does not matter where a sentence wraps. */
static const char *prose(void)
{
    printed(200, (struct answer_options){0});
    for (char *end = text.bytes; (end = strchr(end, '\n'));)
        *end = ' ';
    return text.bytes;
}

static const char *json(void)
{
    struct findings *findings = findings_new(interval, &query);

    free(text.bytes);
    interval_write_json(memstream_begin(&text), findings);
    findings_free(findings);
    return memstream_end(&text);
}

TEST(the_whole_answer_about_a_victim)
{
    begin();
    sketch_blame(checkout, reindex->party, 2700);
    sketch_blame(checkout, sketch_other(interval, "kworker", KIND_KERNEL, 0), 400);
    checkout->internal_ns = MS(500);
    checkout->throttled_ns = MS(300);
    checkout->throttled_by = sketch_pod_limit(interval, "checkout-7d9f", 2);
    checkout->waits.counts[histogram_bucket(MS(3))] = 1000;
    checkout->longest_wait_ns = MS(21);
    ask_about("checkout");
    CHECK_TEXT(
        screen(),
        "node-17  2026-03-10 03:02:11 UTC  5.0 s  4 CPUs, 90% busy, 0% stolen\n"
        "\n"
        "shop/checkout-7d9f/app spent 31% of the time it wanted a CPU waiting behind\n"
        "others, mostly batch/reindex-q8c/worker.\n"
        "\n"
        "  ran                  6.1 s  61%  (weight 100, limit none)\n"
        "  behind others        3.1 s  31%\n"
        "  behind itself       500 ms   5%\n"
        "  stopped by a limit  300 ms   3%  (2 CPUs, set on its pod)\n"
        "  used 1.2 CPUs\n"
        "  1000 waits: p50 2.9 ms, p99 2.9 ms, longest 21 ms\n"
        "\n"
        "  DELAYED BY                  TIME  SHARE  CPUS  FAIR  WEIGHT  LIMIT  BUSIEST\n"
        "  batch/reindex-q8c/worker   2.7 s    87%  2.4*   2.1     100   none  java\n"
        "  kworker                   400 ms    13%\n"
        "  * used more CPUs than its fair share by weight\n"
        "\n"
        "  It was not seen to delay anyone.\n"
        "\n"
        "Raise the CPU request of shop/checkout-7d9f/app to 977m: it would lose about\n"
        "14%, not 39%. batch/reindex-q8c/worker would wait instead.\n"
        "  kubectl -n shop patch pod checkout-7d9f --subresource resize -p '{\"spec\":\n"
        "    {\"containers\": [{\"name\": \"app\", \"resources\": {\"requests\": {\"cpu\":\n"
        "    \"977m\"}}}]}}'\n"
        "Or: Limit batch/reindex-q8c/worker to 0.5 CPUs: shop/checkout-7d9f/app would\n"
        "lose about 24%, not 39%.\n"
        "  kubectl -n batch patch pod reindex-q8c --subresource resize -p '{\"spec\":\n"
        "    {\"containers\": [{\"name\": \"worker\", \"resources\": {\"limits\": {\"cpu\":\n"
        "    \"500m\"}}}]}}'\n"
        "Or: Move batch/reindex-q8c/worker to other CPUs or another host:\n"
        "shop/checkout-7d9f/app would lose about 11%, not 39%.\n"
        "Next: schedblame why checkout\n");
}

TEST(a_quiet_host_gets_one_line_that_counts_the_unjudged)
{
    begin();
    CHECK_TEXT(screen(), "03:02:11 UTC  No victims in 5.0 s: 2 healthy; 90% busy.\n");
    checkout->blind_spots = BLIND_NO_CPU_GROUP;
    CHECK_CONTAINS(screen(), "1 healthy, 1 unknown");
    reindex->blind_spots = BLIND_UNCOUNTED;
    CHECK_CONTAINS(screen(), "No victim seen in 5.0 s: 0 healthy, 2 unknown");
}

TEST(a_blind_host_is_never_called_quiet)
{
    begin();
    interval->losses[LOSS_RECORDS] = 9;
    interval->losses[LOSS_NS] = MS(900);
    CHECK_CONTAINS(prose(), "Too many records were lost to say");
    CHECK_CONTAINS(prose(), "900 ms of CPU time could not be measured");

    begin();
    checkout->blind_spots = BLIND_CAPACITY;
    CHECK_CONTAINS(prose(), "Left out for lack of room: shop/checkout-7d9f/app.");
    CHECK_CONTAINS(json(), "\"unmeasured_workloads\":1");
    CHECK_CONTAINS(json(), "\"external_ns\":null");

    begin();
    interval->knowledge = 0;
    CHECK_CONTAINS(prose(), "Culprits are unknown");
    CHECK_CONTAINS(json(), "\"internal_ns\":null");
}

TEST(uncounted_tasks_are_given_as_the_reason)
{
    begin();
    checkout->blind_spots = BLIND_UNCOUNTED;
    ask_about("checkout");
    CHECK_CONTAINS(prose(), "is short of CPU: some of its tasks ran or waited");
    CHECK_CONTAINS(json(), "\"verdict\":\"unknown\",\"reason\":\"uncounted\"");
    CHECK(!strstr(printed(80, (struct answer_options){.recorded = true}), "Following"));
}

TEST(a_roll_up_owns_up_to_the_victims_that_it_hides)
{
    begin();
    sketch_blame(sketch_row(interval, sketch_container(interval, "shop", "cart-1", "app"), 100),
                 reindex->party, 200);
    query.by = BY_NAMESPACE;
    CHECK_CONTAINS(prose(), "Rolling up hides 1 victim, shop/cart-1/app.");
    CHECK(!strstr(prose(), "not a CPU queueing problem"));
    ask_about("cart");
    CHECK_CONTAINS(prose(), "Rolling up hides 1 victim");
    CHECK(!strstr(prose(), "offcpu") && !strstr(prose(), "not a CPU queueing problem"));
    ask_about("reindex");
    CHECK(!strstr(prose(), "hides"));
}

TEST(a_group_has_the_fair_share_of_its_members)
{
    begin();
    sketch_row(interval, sketch_container(interval, "shop", "checkout-a", "app"), 10);
    sketch_row(interval, sketch_container(interval, "shop", "checkout-b", "app"), 10);
    sketch_blame(reindex, checkout->party, 6000);
    sketch_blame(checkout, reindex->party, 3000);
    query.by = BY_WORKLOAD;
    /* Each of three would get a third of the host or more, and the sum ends at all of it. */
    CHECK_CONTAINS(json(), "\"fair_share_cpus\":4,\"over_fair_share\":false");
    CHECK_CONTAINS(prose(), "Its weight promises it 2.2 CPUs, but it wanted 3.6.");
}

TEST(one_long_wait_is_not_pinned_on_the_cause_of_many_short_ones)
{
    begin();
    sketch_blame(checkout, reindex->party, 70);
    checkout->longest_wait_ns = MS(60);
    CHECK_CONTAINS(prose(), "once waited 60 ms for a CPU, and in all spent 70 ms");
    checkout->external_ns = checkout->culprits->ns = MS(200);
    CHECK_CONTAINS(prose(), "60 ms for a CPU. That wait may have had a cause of its own");
}

TEST(the_healthy_name_no_culprit)
{
    begin();
    sketch_blame(checkout, reindex->party, 30);
    ask_about("checkout");
    CHECK_CONTAINS(prose(), "shop/checkout-7d9f/app was not short of CPU itself.");
    CHECK_CONTAINS(prose(), "Next: schedblame offcpu checkout");
    CHECK(!strstr(prose(), "reindex"));
    CHECK_CONTAINS(printed(80, (struct answer_options){.everyone = true}), "reindex");
}

TEST(a_job_behind_its_own_threads_does_not_take_the_headline)
{
    begin();
    reindex->internal_ns = MS(12000);
    sketch_blame(checkout, reindex->party, 3000);
    CHECK_CONTAINS(screen(), "stolen\n\nshop/checkout-7d9f/app spent");
    CHECK_CONTAINS(screen(), "batch/reindex-q8c/worker  12 s    50%  self");
}

TEST(a_job_that_got_more_than_its_share_is_not_told_to_evict)
{
    begin();
    sketch_blame(reindex, checkout->party, 6000);
    ask_about("reindex");
    CHECK_CONTAINS(prose(), "Its weight promises it 2.8 CPUs, but it wanted 3.6.");
    CHECK(!strstr(prose(), "Move") && !strstr(prose(), "Limit"));
}

TEST(mostly_means_more_than_half)
{
    begin();
    sketch_blame(checkout, sketch_other(interval, "kworker", KIND_KERNEL, 0), 1200);
    sketch_blame(checkout, reindex->party, 1000);
    sketch_blame(checkout, sketch_workload(interval, "backup", 100), 800);
    CHECK(!strstr(prose(), "mostly"));
    CHECK_CONTAINS(prose(), "such as batch/reindex-q8c/worker (33%) and backup (27%).");
}

TEST(using_what_one_was_promised_is_no_offence)
{
    begin();
    sketch_blame(checkout, reindex->party, 3000);
    interval->parties[reindex->party].run_ns = MS(9000);
    CHECK_CONTAINS(prose(), "kept within its fair share");
    CHECK_CONTAINS(json(),
                   "\"fair_share_cpus\":2.18,\"over_fair_share\":false,\"busiest\":\"java\"");
}

TEST(a_limit_is_named_with_whoever_spent_it)
{
    begin();
    sketch_row(interval, sketch_container(interval, "shop", "checkout-7d9f", "logs"), 900);
    checkout->run_ns = interval->parties[checkout->party].run_ns = MS(100);
    checkout->throttled_ns = MS(3900);
    checkout->throttled_by = sketch_pod_limit(interval, "checkout-7d9f", 0.2);
    CHECK_CONTAINS(prose(), "stopped by the CPU limit of its pod (0.2 CPUs). "
                            "shop/checkout-7d9f/logs spent 90% of that limit.");
    CHECK_CONTAINS(json(), "\"throttled_by\":\"/kubepods/podcheckout-7d9f\"");
    query.by = BY_POD;
    CHECK_CONTAINS(prose(), "its own CPU limit (0.2 CPUs).  ");
}

TEST(each_other_cause_has_its_words)
{
    begin();
    checkout->internal_ns = checkout->pinned_ns = MS(6100);
    CHECK_CONTAINS(prose(), "50% of the time it wanted a CPU waiting behind its own threads. CPUs "
                            "that it may not use were idle.");
    begin();
    sketch_blame(checkout, reindex->party, 3000);
    checkout->culprits[0].realtime = true;
    CHECK_CONTAINS(prose(), "behind real-time tasks, mostly batch/reindex-q8c/worker.");
    begin();
    checkout->stolen_ns = MS(3050);
    CHECK_CONTAINS(prose(), "50% of the time it wanted a CPU held up by the hypervisor");
    begin();
    checkout->interrupted_ns = MS(610);
    CHECK_CONTAINS(prose(), "10% of the time it wanted a CPU held up by interrupts");
    begin();
    sketch_blame(checkout, sketch_other(interval, "kswapd", KIND_KERNEL, 0), 3000);
    CHECK_CONTAINS(prose(), "behind kernel threads, mostly kswapd.");
    ask_about("kswapd");
    CHECK_CONTAINS(prose(), "shop/checkout-7d9f/app  3.0 s");
    CHECK_CONTAINS(prose(), "Next: schedblame why -p PID");
}

static struct row *plain_process(const char *name, double run_ms)
{
    return sketch_row(interval, sketch_other(interval, name, KIND_HOST, 0), run_ms);
}

TEST(two_plain_processes_that_delay_each_other)
{
    begin();
    struct row *gzip = plain_process("gzip", 2000), *ffmpeg = plain_process("ffmpeg", 3000);

    sketch_blame(gzip, ffmpeg->party, 3000);
    sketch_blame(ffmpeg, gzip->party, 2000);
    CHECK_TEXT(screen(),
               "node-17  2026-03-10 03:02:11 UTC  5.0 s  4 CPUs, 90% busy, 0% stolen\n"
               "\n"
               "gzip spent 60% of the time it wanted a CPU waiting behind others, mostly ffmpeg.\n"
               "\n"
               "  ran                 2.0 s  40%  (no CPU group of its own)\n"
               "  behind others       3.0 s  60%\n"
               "  behind itself           0   0%\n"
               "  stopped by a limit      0   0%\n"
               "  used 0.40 CPUs\n"
               "\n"
               "  DELAYED BY   TIME  SHARE  CPUS\n"
               "  ffmpeg      3.0 s   100%  0.60\n"
               "\n"
               "  OTHER VICTIMS   LOST  SHARE  VERDICT    LARGEST CAUSE\n"
               "  ffmpeg         2.0 s    40%  neighbors  gzip\n"
               "\n"
               "Move ffmpeg to other CPUs or another host: gzip would lose next to nothing, not\n"
               "60%.\n"
               "Or: Lower its nice value (its autogroup's, if it has one).\n"
               "Next: schedblame why -p PID\n");
}

TEST(a_unit_without_a_weight_is_told_of_no_weight_and_no_share)
{
    for (uint32_t slice_weight = 0; slice_weight <= 100; slice_weight += 100) {
        begin();
        sketch_blame(sketch_row(interval, sketch_unit(interval, "db.service", slice_weight), 1000),
                     checkout->party, 3000);
        CHECK_CONTAINS(prose(), slice_weight ? "Raise the weight of /system.slice from 100"
                                             : "Lower its nice value");
        CHECK(!strcasestr(prose(), "fair") && !strchr(prose(), '*'));
        CHECK_EQUAL(!!strstr(prose(), "weight"), slice_weight > 0);
        CHECK_CONTAINS(json(), "\"weight\":null,\"limit_cpus\":null,\"fair_share_cpus\":null");
    }
}

TEST(a_real_time_budget_is_no_cgroups_quota)
{
    begin();
    checkout->throttled_ns = MS(3900);
    checkout->throttled_by = sketch_other(interval, "budget", KIND_KERNEL, KEY_REALTIME_LIMIT);
    CHECK_CONTAINS(prose(), "39% of the time it wanted a CPU stopped by the kernel's limits on "
                            "real-time tasks.");
    CHECK_CONTAINS(prose(), "kernel.sched_rt_runtime_us");
    CHECK_CONTAINS(json(), "\"verdict\":\"throttled\",\"reason\":\"realtime\"");
    checkout->throttled_ns = checkout->longest_throttle_ns = MS(60);
    CHECK_CONTAINS(json(), "\"verdict\":\"throttled\",\"reason\":\"realtime\"");
    sketch_blame(checkout, reindex->party, 3000);
    CHECK_CONTAINS(prose(), "(on real-time tasks)");
}

TEST(a_plain_process_is_among_those_who_spent_its_limit)
{
    begin();
    struct row *script = plain_process("script", 18300);

    script->throttled_ns = MS(9000);
    script->throttled_by = sketch_pod_limit(interval, "checkout-7d9f", 2);
    CHECK_CONTAINS(prose(), "script                   18 s    75%");
    CHECK(!strstr(prose(), "of that limit."));
}

TEST(schedblame_is_a_victim_only_when_asked_about)
{
    for (int form = 0; form < 3; form++) {
        begin();
        uint32_t own = form == 0   ? sketch_other(interval, "schedblame", KIND_HOST, 0)
                       : form == 1 ? sketch_unit(interval, "schedblame.service", 0)
                                   : sketch_container(interval, "monitoring", "x", "schedblame");

        sketch_blame(sketch_row(interval, own, 20), reindex->party, 400);
        CHECK_CONTAINS(screen(), "No victims in 5.0 s: 2 healthy;");
        CHECK_CONTAINS(json(), "\"verdict\":\"neighbors\"");
        ask_about("schedblame");
        CHECK_CONTAINS(prose(), "spent 95% of the time it wanted a CPU waiting behind others");
    }
}

TEST(watching_makes_no_victim_unless_it_takes_much)
{
    begin();
    uint32_t own = sketch_other(interval, "schedblame", KIND_HOST, 0);
    struct row *quiet = plain_process("quiet", 100);

    strcpy(interval->parties[own].busiest, "schedblame");
    sketch_blame(quiet, own, 30);
    sketch_blame(quiet, reindex->party, 30);
    CHECK_CONTAINS(screen(), "No victims");
    quiet->culprits[1].ns += MS(50);
    row_rank_culprits(quiet);
    quiet->external_ns += MS(50);
    CHECK_CONTAINS(prose(), "behind others, mostly schedblame.");
}

TEST(hand_offs_are_shown_and_accuse_nobody)
{
    begin();
    interval->knowledge |= KNOWS_HANDOFFS;
    sketch_blame(checkout, reindex->party, 3000);
    checkout->handoff_ns = checkout->culprits->handoff_ns = MS(2900);
    ask_about("checkout");
    CHECK_CONTAINS(screen(), "hand-offs            2.9 s  32%");
    CHECK(!strstr(screen(), "reindex"));
    CHECK_CONTAINS(json(), "\"external_ns\":3000000000");
    CHECK_CONTAINS(json(), "\"handoff_ns\":2900000000");

    sketch_blame(checkout, sketch_workload(interval, "backup", 100), 1000);
    row_rank_culprits(checkout);
    CHECK_CONTAINS(prose(),
                   "11% of the time it wanted a CPU waiting behind others, mostly backup.");
}

TEST(the_session_that_runs_schedblame_comes_last_and_says_so)
{
    begin();
    uint32_t session = sketch_unit(interval, "session-3.scope", 0);

    strcpy(interval->parties[session].busiest, "schedblame");
    sketch_blame(sketch_row(interval, session, 20), reindex->party, 400);
    CHECK_CONTAINS(prose(), "Its busiest process was schedblame itself.");
    reindex->internal_ns = MS(12000);
    CHECK_CONTAINS(screen(), "stolen\n\nbatch/reindex-q8c/worker spent");
}

TEST(advice_is_safe_to_paste)
{
    static const char *const names[] = {"a;reboot", "$(id)", "-rf", "a b", "`id`", "a\nb"};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        begin();
        sketch_row(interval, sketch_workload(interval, names[i], 100), 1)->internal_ns = MS(900);
        CHECK_CONTAINS(screen(), "Next: schedblame why -p PID\n");
    }
    CHECK(!strstr(printed(80, (struct answer_options){.recorded = true}), "Next"));
}

static void check_plain_and_narrow(const char *lines, size_t width)
{
    for (size_t column = 0; *lines; lines++) {
        column = *lines == '\n' ? 0 : column + 1;
        if (column > width || (*lines != '\n' && (*lines < ' ' || *lines > '~')))
            FAIL("column %zu of:\n%s", column, text.bytes);
    }
}

TEST(any_crowd_fits_one_screen_of_plain_text)
{
    for (uint64_t round = 1; round <= 120; round++) {
        uint64_t seed = round;

        begin();
        interval_free(interval);
        interval = sketch_crowd(&seed, 1 + test_random(&seed) % 40);
        interval->losses[LOSS_NS] = round % 7 ? 0 : MS(round * 30);
        query.by = round % 4;
        check_plain_and_narrow(screen(), 80);
        if (count_lines(text.bytes) > 23)
            FAIL("too long:\n%s", text.bytes);
        check_plain_and_narrow(printed(80, (struct answer_options){.everyone = true}), 80);
        ask_about(round % 2 ? "app1" : "kworker");
        check_plain_and_narrow(screen(), 80);
        check_plain_and_narrow(json(), SIZE_MAX);
    }
}

TEST(a_weight_that_grew_between_two_readings_promises_no_more_than_the_machine)
{
    interval_free(interval);
    interval = sketch_new();
    sketch_workload(interval, "job", 1);
    uint32_t later = sketch_workload(interval, "job", 10000);
    struct weights weights;

    weights_read(&weights, interval, BY_CONTAINER);
    CHECK_EQUAL(fair_share_cpus(&weights, interval->parties[later].identity), interval->cpu_count);
    weights_free(&weights);
}
