/* Hosts drawn by their cgroups' paths and settings: 5 s on 4 CPUs. */
#include "answer/answer.h"
#include "answer/interval_json.h"
#include "check.h"
#include "sketch.h"
#include "workloads/classify.h"

#include <math.h>
#include <stdlib.h>

#define ID "4f1c2a9d7e3b4f1c2a9d7e3b4f1c2a9d7e3b4f1c2a9d7e3b4f1c2a9d7e3b4f1c"
#define POD "/kubepods/burstable/pod16da0450-1a2b-4c3d-8e4f-0123456789ab"
#define OTHER_POD "/kubepods/burstable/pod27eb1561-1a2b-4c3d-8e4f-0123456789ab"
/* A weight, and a limit in hundredths of a CPU. */
#define LEVEL(weight, limit)                                       \
    {                                                              \
        weight, (limit) ? 100000 : 0, (limit)*UINT64_C(1000), 0, 0 \
    }
#define LEVELS(...) ((struct cpu_settings[]){__VA_ARGS__})

static struct interval *interval;
static struct query query;
static struct memstream text;
static uint32_t flags;

static void begin(uint32_t host_flags)
{
    static const char *everyone = "/";

    interval_free(interval);
    interval = sketch_new();
    query = (struct query){.selector.cgroups = {.items = &everyone, .count = 1},
                           .thresholds = DEFAULT_THRESHOLDS};
    flags = host_flags;
}

static struct row *add(const char *path, struct cpu_settings *levels, double run_ms)
{
    const struct identity *bare = identity_from_path(hash_string(0, path), KIND_WORKLOAD, path);
    struct identity draft = {bare->key, .levels = levels};

    memcpy(draft.labels, bare->labels, sizeof(draft.labels));
    for (; *path; path++)
        if (*path == '/')
            levels[draft.level_count++].flags |= flags;
    if (draft.labels[LABEL_POD_UID] && draft.labels[LABEL_CONTAINER_ID]) {
        draft.labels[LABEL_NAMESPACE] = "shop";
        draft.labels[LABEL_POD] = "redis-0";
        draft.labels[LABEL_CONTAINER] = "redis";
    }
    interval->parties[interval->party_count].identity = identity_new(&draft);
    identity_release(bare);
    return sketch_row(interval, (uint32_t)interval->party_count++, run_ms);
}

/* It spins, and uses the whole of its limit of 0.1 CPUs. */
static struct row *add_limited(const char *path, struct cpu_settings *levels)
{
    struct row *row = add(path, levels, 500);

    row->throttled_ns = MS(4500);
    row->longest_wait_ns = row->longest_throttle_ns = MS(90);
    row->throttled_by = row->party;
    return row;
}

/* Two spinners on one CPU. */
static void compete(struct row *victim, struct row *hog)
{
    sketch_blame(victim, hog->party, (double)hog->run_ns / 1e6);
    sketch_blame(hog, victim->party, (double)victim->run_ns / 1e6);
}

static const char *answer(bool is_json, unsigned width)
{
    struct findings *findings = findings_new(interval, &query);
    FILE *out = (free(text.bytes), memstream_begin(&text));

    if (is_json)
        interval_write_json(out, findings);
    else
        answer_print(&(struct page){out, width, false}, findings, &(struct answer_options){0});
    findings_free(findings);
    return memstream_end(&text);
}

static const char *prose(void)
{
    answer(false, 1000);
    for (char *end = text.bytes; (end = strchr(end, '\n'));)
        *end = ' ';
    return text.bytes;
}

#define CHECK_SETTING(cgroup, file, value) \
    CHECK_CONTAINS(answer(true, 0),        \
                   "{\"cgroup\":\"" cgroup "\",\"file\":\"" file "\",\"value\":\"" value "\"}")

TEST(a_limit_is_sized_and_given_in_the_hosts_own_files)
{
    begin(SETTING_V2);
    add_limited("/db", LEVELS(LEVEL(100, 10)));
    CHECK_CONTAINS(prose(), "Raise the limit of /db from 0.1 to 1.5 CPUs: it would lose next to "
                            "nothing, not 90%.");
    CHECK_CONTAINS(prose(), "It never caught up, so less may do.");
    CHECK_CONTAINS(prose(), "echo 150000 100000 > /sys/fs/cgroup/db/cpu.max");
    CHECK_SETTING("/db", "cpu.max", "150000 100000");
    begin(SETTING_V1);
    add_limited("/db", LEVELS(LEVEL(1024, 10)));
    CHECK_CONTAINS(prose(), "echo 150000 > /sys/fs/cgroup/cpu/db/cpu.cfs_quota_us");
    begin(0);
    add_limited("/db", LEVELS(LEVEL(1024, 10)));
    CHECK_CONTAINS(answer(true, 0), "\"settings\":[],\"commands\":[]");
}

TEST(a_parents_limit_is_raised_first_and_keeps_its_room_for_others)
{
    begin(SETTING_V1);
    add_limited("/shop/db", LEVELS(LEVEL(1024, 50), LEVEL(1024, 10)));
    CHECK_CONTAINS(prose(), "echo 190000 > /sys/fs/cgroup/cpu/shop/cpu.cfs_quota_us   "
                            "echo 150000 > /sys/fs/cgroup/cpu/shop/db/cpu.cfs_quota_us");
}

TEST(each_owner_is_spoken_to_in_its_own_terms)
{
    begin(SETTING_V2);
    add_limited("/system.slice/db.service", LEVELS(LEVEL(100, 0), LEVEL(100, 10)));
    CHECK_CONTAINS(prose(), "systemctl set-property db.service CPUQuota=150%");
    begin(SETTING_V2);
    add_limited("/system.slice/docker-" ID ".scope", LEVELS(LEVEL(100, 0), LEVEL(100, 10)));
    CHECK_CONTAINS(prose(), "docker update --cpus 1.5 4f1c2a9d7e3b ");
    begin(SETTING_V2);
    add_limited("/machine.slice/libpod-" ID ".scope", LEVELS(LEVEL(100, 0), LEVEL(100, 10)));
    CHECK_CONTAINS(prose(), "podman update --cpus 1.5 4f1c2a9d7e3b ");
    begin(SETTING_V2);
    add_limited(POD "/" ID, LEVELS(LEVEL(157, 0), LEVEL(40, 0), LEVEL(4, 10), LEVEL(4, 10)));
    CHECK_CONTAINS(prose(), "kubectl -n shop patch pod redis-0 --subresource resize -p '{\"spec\": "
                            "{\"containers\": [{\"name\": \"redis\", \"resources\": {\"limits\": "
                            "{\"cpu\": \"1500m\"}}}]}}'");
    CHECK_SETTING(POD, "cpu.max", "150000 100000");
}

TEST(a_tenants_own_units_are_not_the_hosts)
{
    begin(SETTING_V2);
    add_limited("/user.slice/user-1000.slice/user@1000.service/app.slice/sshd.service",
                LEVELS(LEVEL(100, 0), LEVEL(100, 0), LEVEL(100, 0), LEVEL(100, 0), LEVEL(100, 10)));
    CHECK(!strstr(prose(), "systemctl") && strstr(text.bytes, "sshd.service/cpu.max"));
}

TEST(the_weight_is_that_of_the_level_where_the_paths_part)
{
    begin(SETTING_V1);
    compete(add("/low.slice/web.service", LEVELS(LEVEL(41, 0), LEVEL(1024, 0)), 200),
            add("/busy.slice/job.service", LEVELS(LEVEL(1024, 0), LEVEL(1024, 0)), 4800));
    CHECK_CONTAINS(prose(), "Raise the weight of /low.slice from 41 to ");
    CHECK_CONTAINS(prose(), "systemctl set-property low.slice CPUWeight=");
    CHECK_CONTAINS(prose(), "job.service would wait instead.");
    CHECK(isless(0.95,
                 predict_own(interval,
                             interval->rows +
                                 !strstr(interval->parties->identity->labels[LABEL_NAME], "web"),
                             (struct what_if){.weight = 10000})
                     .share));
}

TEST(a_request_gives_at_least_the_weight_by_the_kubelets_rule)
{
    for (uint32_t weight = 1; weight <= 10000; weight++) {
        uint64_t shares = settings_shares(&(struct cpu_settings){weight, .flags = SETTING_V2});

        CHECK_EQUAL(1 + (shares - 2) * 9999 / 262142, weight);
    }
    begin(SETTING_V2);
    struct row *pod =
        add(POD "/" ID, LEVELS(LEVEL(157, 0), LEVEL(8, 0), LEVEL(4, 0), LEVEL(4, 0)), 2400);

    compete(pod, add(OTHER_POD "/" ID, LEVELS(LEVEL(157, 0), LEVEL(8, 0), LEVEL(4, 0), LEVEL(4, 0)),
                     2600));
    CHECK_CONTAINS(prose(), "{\"requests\": {\"cpu\": \"");
    CHECK_CONTAINS(answer(true, 0), "{\"cgroup\":\"" POD "\",\"file\":\"cpu.weight\"");
}

TEST(cpu_idle_is_offered_where_the_kernel_has_it_and_it_hurts_nobody_else)
{
    for (int form = 0; form < 3; form++) {
        begin(SETTING_V2 | (form ? SETTING_HAS_IDLE : 0));
        compete(add("/web", LEVELS(LEVEL(100, 0)), 100),
                add("/jobs/hog", LEVELS(LEVEL(5000, 0), LEVEL(100, 0)), 4900));
        if (form == 2)
            add("/jobs/db", LEVELS(LEVEL(5000, 0), LEVEL(100, 0)), 1000);
        CHECK_EQUAL(!!strstr(prose(), "echo 1 > /sys/fs/cgroup/jobs/cpu.idle"), form == 1);
        CHECK_EQUAL(!!strstr(prose(), "Limit /jobs/hog to"), form != 1);
    }
}

TEST(a_limit_that_is_all_used_binds_however_long_the_wait_behind_others)
{
    begin(SETTING_V2);
    struct row *hog = add("/hog", LEVELS(LEVEL(800, 0)), 4500);
    struct row *victim = add_limited("/db", LEVELS(LEVEL(100, 10)));

    victim->throttled_ns = MS(500);
    sketch_blame(victim, hog->party, 4000);
    CHECK_CONTAINS(prose(),
                   "/db spent 90% of the time it wanted a CPU held back by its own CPU limit");
    CHECK_CONTAINS(prose(), "CPUs, and raise the weight of /db from 100 to ");
    CHECK_NEAR(100 * predict_own(interval, victim, (struct what_if){.weight = 10000}).share, 90, 2);
    victim->run_ns = MS(300);
    CHECK_CONTAINS(answer(true, 0), "\"verdict\":\"neighbors\"");
}

TEST(longest_waits_at_a_limit_are_not_left_to_a_weight)
{
    begin(SETTING_V2);
    struct row *hog = add("/hog", LEVELS(LEVEL(100, 0)), 4000);
    struct row *victim = add_limited("/db", LEVELS(LEVEL(100, 30)));

    victim->throttled_ns = MS(90);
    sketch_blame(victim, hog->party, 2000);
    CHECK_CONTAINS(prose(), "waiting behind others, mostly /hog");
    CHECK_CONTAINS(prose(), "Raise the limit of /db from 0.3 to ");
}

TEST(a_bursty_service_is_offered_a_burst_or_a_longer_period)
{
    for (int has_burst = 0; has_burst < 2; has_burst++) {
        begin(SETTING_V2 | (has_burst ? SETTING_HAS_BURST : 0));
        struct row *row = add_limited("/api", LEVELS(LEVEL(100, 20)));

        row->run_ns = MS(300);
        row->throttled_ns = MS(10 * 70);
        row->longest_throttle_ns = MS(70);
        CHECK_CONTAINS(prose(), has_burst ? "Allow /api a burst of 20 ms, at the same 0.2 CPUs: it "
                                            "would lose next to nothing"
                                          : "Lengthen the period of /api from 100 ms to 200 ms");
    }
}

TEST(no_longer_period_is_offered_to_one_that_uses_all_of_its_limit)
{
    begin(SETTING_V2);
    struct row *row = add_limited("/db", LEVELS(LEVEL(100, 10)));

    interval->duration_ns = MS(500);
    row->run_ns = MS(50);
    row->throttled_ns = MS(450);
    CHECK(!strstr(prose(), "period") && strstr(text.bytes, "from 0.1 to 1.5 CPUs"));
}

TEST(what_a_sibling_does_not_want_goes_to_the_rest)
{
    begin(SETTING_V1);
    struct row *pod = add("/pods/a", LEVELS(LEVEL(4096, 0), LEVEL(1024, 0)), 5000);
    struct weights weights;

    add("/pods/b", LEVELS(LEVEL(4096, 0), LEVEL(3072, 0)), 20000);
    add("/pods/c", LEVELS(LEVEL(4096, 0), LEVEL(8192, 0)), 0.001);
    add("/system", LEVELS(LEVEL(4096, 0)), 0.001);
    weights_read(&weights, interval, BY_CONTAINER);
    CHECK_EQUAL(lround(100 * fair_share_cpus(&weights, interval->parties[pod->party].identity)),
                100);
    weights_free(&weights);
}

TEST(harm_ranks_victims_and_those_that_asked_for_nothing_come_last)
{
    begin(SETTING_V2);
    query.selector = (struct selector){0};
    struct row *hog = add("/hog", LEVELS(LEVEL(10000, 0)), 15000);

    sketch_blame(add("/kubepods/besteffort/pod27eb1561-1a2b-4c3d-8e4f-0123456789ab/" ID,
                     LEVELS(LEVEL(100, 0), LEVEL(1, 0), LEVEL(1, 0), LEVEL(100, 0)), 10),
                 hog->party, 4900);
    CHECK_CONTAINS(prose(), "As a BestEffort pod it asked for no CPU.");
    CHECK(!strstr(prose(), "weight 100,"));
    sketch_blame(add("/mild", LEVELS(LEVEL(5000, 0)), 2000), hog->party, 500);
    sketch_blame(add("/starved", LEVELS(LEVEL(1, 0)), 300), hog->party, 4700);
    CHECK_CONTAINS(prose(), "stolen  /starved spent 94%");
}

TEST(containers_that_together_caused_most_of_a_wait_are_named_as_one)
{
    begin(SETTING_V2);
    struct row *victim = add("/web", LEVELS(LEVEL(100, 0)), 1000);

    for (const char *name = "abc"; *name; name++)
        sketch_blame(victim, sketch_container(interval, "batch", "reindex-1", name), 1000);
    CHECK_CONTAINS(prose(), "mostly several containers of batch/reindex-1.");
}

TEST(no_name_escapes_from_a_command)
{
    begin(SETTING_V2);
    add_limited("/a b;$(id)`id`'\"*\\!", LEVELS(LEVEL(100, 10)));
    CHECK_CONTAINS(prose(), "/sys/fs/cgroup/a\\ b\\;\\$\\(id\\)\\`id\\`\\'\\\"\\*\\\\\\!/cpu.max");
    begin(SETTING_V2);
    add_limited("/a\nreboot", LEVELS(LEVEL(100, 10)));
    CHECK(!strstr(prose(), "echo"));
    begin(SETTING_V2);
    add_limited("/--force.service", LEVELS(LEVEL(100, 10)));
    CHECK(!strstr(prose(), "systemctl"));
}

TEST(spinners_are_foretold_exactly)
{
    begin(SETTING_V2);
    struct row *victim = add("/web", LEVELS(LEVEL(100, 0)), 2500);

    compete(victim, add("/hog", LEVELS(LEVEL(100, 0)), 2500));
    CHECK_NEAR(1000 * predict_own(interval, victim, (struct what_if){.weight = 300}).share, 250, 2);
    CHECK_NEAR(1000 * predict_own(interval, victim, (struct what_if){.culprit_name = "hog"}).share,
               0, 0);
    CHECK_NEAR(1000 * predict_own(interval, victim, (struct what_if){.limit = LEVEL(0, 20)}).share,
               800, 10);
    victim->run_ns = 0;
    CHECK(isnan(predict_own(interval, victim, (struct what_if){.weight = 300}).share));
}

TEST(a_limit_stops_one_thread_on_one_cpu_only)
{
    begin(SETTING_V2);
    struct row *crowded = add_limited("/web", LEVELS(LEVEL(100, 50)));

    crowded->run_ns = MS(2500);
    crowded->throttled_ns = MS(7500);
    CHECK_NEAR(1000 * predict_own(interval, crowded, (struct what_if){.threads = 1}).share, 500,
               20);
}

TEST(cpu_idle_is_never_set_on_a_slice_that_holds_the_hosts_own_services)
{
    begin(SETTING_V2 | SETTING_HAS_IDLE);
    compete(add("/web", LEVELS(LEVEL(100, 0)), 2500),
            add("/system.slice/backup.service", LEVELS(LEVEL(100, 0), LEVEL(100, 0)), 2500));
    CHECK(!strstr(prose(), "cpu.idle") && strstr(text.bytes, "backup.service CPUQuota=10%"));
}

TEST(a_culprit_that_holds_the_victim_is_not_limited)
{
    begin(SETTING_V1);
    compete(add("/app/web", LEVELS(LEVEL(1024, 0), LEVEL(1024, 0)), 2400),
            add("/app", LEVELS(LEVEL(1024, 0)), 2600));
    CHECK(!strstr(prose(), "Limit /app") && strstr(text.bytes, "weight of /app/web"));
}

TEST(a_guaranteed_pod_gets_one_patch_for_its_limit_and_its_weight)
{
    begin(SETTING_V1);
    struct row *hog =
        add("/kubepods/burstable/x", LEVELS(LEVEL(4096, 0), LEVEL(20, 0), LEVEL(20, 0)), 4500);
    struct row *pod = add_limited("/kubepods/pod16da0450-1a2b-4c3d-8e4f-0123456789ab/" ID,
                                  LEVELS(LEVEL(4096, 0), LEVEL(102, 10), LEVEL(102, 10)));

    pod->throttled_ns = MS(3500);
    sketch_blame(pod, hog->party, 1000);
    CHECK_CONTAINS(prose(), "to 1.5 CPUs, and raise the CPU request of pod:16da0450/");
    CHECK(!strstr(strstr(text.bytes, "kubectl") + 1, "kubectl"));
}

TEST(a_guaranteed_pod_is_not_resized_past_what_the_other_pods_leave)
{
    for (uint32_t requested = 2000; requested <= 3000; requested += 1000) {
        begin(SETTING_V1);
        add(OTHER_POD "/" ID,
            LEVELS(LEVEL(4096, 0), LEVEL(requested, 0), LEVEL(requested, 0), LEVEL(requested, 0)),
            100);
        add_limited("/kubepods/pod16da0450-1a2b-4c3d-8e4f-0123456789ab/" ID,
                    LEVELS(LEVEL(4096, 0), LEVEL(102, 10), LEVEL(102, 10)));
        CHECK_CONTAINS(prose(), "from 0.1 to 1.5 CPUs");
        CHECK(!strstr(text.bytes, "kubectl") == (requested == 3000));
        CHECK_CONTAINS(text.bytes, requested == 3000 ? "past what this node has left"
                                                     : "Its neighbours may pay for that.");
    }
}

TEST(a_real_time_budget_is_not_mended_with_a_quota)
{
    begin(SETTING_V2);
    add_limited("/audio", LEVELS(LEVEL(100, 50)))->throttled_by =
        sketch_other(interval, "budget", KIND_KERNEL, KEY_REALTIME_LIMIT);
    CHECK(!strstr(prose(), "cpu.max") && strstr(text.bytes, "sched_rt_runtime_us"));
}

TEST(whoever_spent_a_shared_limit_gets_one_of_its_own)
{
    begin(SETTING_V1);
    struct row *app = add_limited("/pod/app", LEVELS(LEVEL(1024, 100), LEVEL(1024, 0)));

    add("/pod/logs", LEVELS(LEVEL(1024, 100), LEVEL(1024, 0)), 4800);
    app->run_ns = interval->parties[app->party].run_ns = MS(200);
    app->throttled_ns = MS(1500);
    app->throttled_by = add("/pod", LEVELS(LEVEL(1024, 100)), 0)->party;
    CHECK_CONTAINS(prose(), "Limit /pod/logs to 0.8");
    CHECK(predict_own(interval, app, (struct what_if){.culprit_name = "logs"}).share < 0.01);
}

TEST(a_weight_that_would_gain_nothing_is_not_advised)
{
    begin(SETTING_V2);
    struct row *victim = add("/batch", LEVELS(LEVEL(9900, 0)), 3000);

    sketch_blame(victim, add("/web", LEVELS(LEVEL(9900, 0)), 2000)->party, 2000);
    CHECK(!strstr(prose(), "Raise the weight"));
    CHECK_CONTAINS(prose(), "more CPUs");
}

TEST(no_request_is_advised_that_the_other_pods_leave_no_room_for)
{
    begin(SETTING_V1);
    compete(
        add(POD "/" ID, LEVELS(LEVEL(4096, 0), LEVEL(4002, 0), LEVEL(102, 0), LEVEL(102, 0)), 160),
        add(OTHER_POD "/" ID,
            LEVELS(LEVEL(4096, 0), LEVEL(4002, 0), LEVEL(3900, 0), LEVEL(3900, 0)), 4840));
    CHECK(!strstr(prose(), "Raise the CPU request"));
    CHECK_CONTAINS(prose(), "Move pod:27eb1561/");
}

TEST(a_sidecars_request_is_not_asked_for_again)
{
    long millicores[2];

    for (uint32_t sidecars = 0; sidecars < 2; sidecars++) {
        begin(SETTING_V1);
        compete(add(POD "/" ID,
                    LEVELS(LEVEL(4096, 0), LEVEL(460, 0), LEVEL(230, 0),
                           LEVEL(230 - 128 * sidecars, 0)),
                    2400),
                add(OTHER_POD "/" ID,
                    LEVELS(LEVEL(4096, 0), LEVEL(460, 0), LEVEL(230, 0), LEVEL(230, 0)), 2600));
        CHECK_CONTAINS(prose(), "{\"cpu\": \"");
        millicores[sidecars] = strtol(strstr(text.bytes, "{\"cpu\": \"") + 9, NULL, 10);
    }
    CHECK_EQUAL(millicores[0] - millicores[1], 125);
}
