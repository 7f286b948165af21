#include "check.h"
#include "sketch.h"

static const struct identity docker = {.labels = {[LABEL_NAME] = "web",
                                                  [LABEL_CGROUP] = "/docker/4f1cdb93cafe07aa",
                                                  [LABEL_CONTAINER_ID] = "4f1cdb93cafe07aa"}};

static struct string_list one(const char **word)
{
    return (struct string_list){.items = word, .count = 1};
}

TEST(a_name_is_part_of_a_name_or_path_or_the_start_of_an_id)
{
    CHECK(name_matches("we", &docker));
    CHECK(name_matches("docker/", &docker));
    CHECK(name_matches("4f1", &docker));
    CHECK(!name_matches("db", &docker));
    CHECK(!name_matches("cafe", &docker));
}

TEST(a_cgroup_contains_only_whole_components)
{
    CHECK(cgroup_contains("/a/b", "/a/b/c") && cgroup_contains("a/b/", "/a/b"));
    CHECK(cgroup_contains("/", "/a"));
    CHECK(!cgroup_contains("/a/b", "/a/bc") && !cgroup_contains("/a", NULL));
}

static struct interval *shop(void)
{
    struct interval *interval = sketch_new();
    struct row *app =
        sketch_row(interval, sketch_container(interval, "shop", "checkout-1", "app"), 1000);
    struct row *job = sketch_row(interval, sketch_container(interval, "batch", "job-1", "x"), 3000);

    sketch_row(interval, sketch_container(interval, "shop", "checkout-1", "proxy"), 10);
    sketch_blame(app, job->party, 900);
    sketch_blame(app, sketch_other(interval, "kswapd", KIND_KERNEL, 0), 100);
    return interval;
}

TEST(no_match_names_the_nearest)
{
    struct interval *interval = shop();
    const struct identity *known[] = {interval->parties[1].identity, interval->parties[0].identity};
    const char *typo = "chekout", *job = "job", *namespace = "shop", *class = "guaranteed";
    struct error error;

    CHECK(selector_check(&(struct selector){.names = one(&typo)}, known, 2, &error) < 0);
    CHECK_TEXT(error.text, "no workload matches 'chekout'; the nearest: shop/checkout-1/app");
    CHECK(name_matches("checkout/app", known[1]) && !name_matches("checkout/proxy", known[1]));
    CHECK(selector_check(&(struct selector){.names = one(&job)}, known, 2, &error) == 0);
    CHECK(selector_check(&(struct selector){.names = one(&job), .namespaces = one(&namespace)},
                         known, 2, &error) < 0);
    CHECK(selector_check(&(struct selector){.qos_classes = one(&class)}, known, 2, &error) < 0);
    CHECK_TEXT(error.text, "no workload has the QoS class 'guaranteed'; the nearest: burstable");
    interval_free(interval);
}

TEST(a_filter_chooses_victims_and_hides_no_culprit)
{
    struct interval *interval = shop();
    const char *namespace = "shop", *proxy = "proxy";
    struct query query = {.selector.namespaces = one(&namespace), .thresholds = DEFAULT_THRESHOLDS};
    struct findings *findings = findings_new(interval, &query);

    CHECK_EQUAL(findings->chosen_count, 2);
    CHECK_EQUAL(findings->victim_count, 1);
    CHECK_EQUAL(findings->chosen[0].row->culprit_count, 2);
    findings_free(findings);

    query.selector = (struct selector){.names = one(&proxy)};
    query.by = BY_POD;
    findings = findings_new(interval, &query);
    CHECK_EQUAL(findings->chosen_count, 1);
    CHECK_EQUAL(findings->chosen[0].row->run_ns, MS(1010));
    findings_free(findings);
    interval_free(interval);
}

TEST(only_who_did_nothing_is_idle)
{
    struct interval *interval = shop(), *host = sketch_new();
    const char *names[] = {"checkout", "kswapd"};

    sketch_pod_limit(host, "checkout-1", 1);
    sketch_container(host, "shop", "checkout-1", "app");
    sketch_container(host, "shop", "checkout-1", "pause");
    sketch_other(host, "kswapd", KIND_KERNEL, 0);

    const struct identity *existing[4];
    for (int i = 0; i < 4; i++)
        existing[i] = host->parties[i].identity;
    struct query query = {.selector.names = {.items = names, .count = 2},
                          .thresholds = DEFAULT_THRESHOLDS,
                          .existing = existing,
                          .existing_count = 4};
    struct findings *findings = findings_new(interval, &query);
    CHECK_EQUAL(findings->idle_count, 1);
    CHECK_TEXT(findings->idle[0]->labels[LABEL_NAME], "shop/checkout-1/pause");
    CHECK_EQUAL(findings->runner_count, 1);
    findings_free(findings);
    interval_free(host);
    interval_free(interval);
}

TEST(a_plain_process_is_chosen_by_its_id_or_by_the_root_cgroup)
{
    struct interval *interval = sketch_new();
    const struct identity *process =
        interval->parties[sketch_other(interval, "db", KIND_HOST, 0)].identity;
    const struct identity *unit = interval->parties[sketch_unit(interval, "db", 0)].identity;
    const struct identity *thread =
        interval->parties[sketch_other(interval, "db", KIND_KERNEL, 0)].identity;
    const struct selector by_id = {.task_workloads = &process, .task_workload_count = 1};
    const char *root = "/", *slice = "/system.slice";

    CHECK(selector_matches(&by_id, process));
    CHECK(!selector_matches(&by_id, unit) && !selector_matches(&by_id, thread));
    CHECK(selector_matches(&(struct selector){.cgroups = one(&root)}, process));
    CHECK(!selector_matches(&(struct selector){.cgroups = one(&slice)}, process));
    interval_free(interval);
}

TEST(a_unit_without_a_row_was_idle_only_if_every_task_was_watched)
{
    struct interval *interval = sketch_new();
    const struct identity *unit =
        interval->parties[sketch_unit(interval, "db.service", 0)].identity;
    const struct identity *slice =
        interval->parties[sketch_workload(interval, "system.slice", 100)].identity;
    const struct findings findings = {.measured = interval};

    CHECK(findings_sure_of_idle(&findings, unit) && !findings_sure_of_idle(&findings, slice));
    interval->knowledge &= ~KNOWS_EVERY_TASK;
    CHECK(!findings_sure_of_idle(&findings, unit) && findings_sure_of_idle(&findings, slice));
    interval_free(interval);
}

TEST(a_fair_share_is_divided_at_each_level)
{
    struct interval *interval = shop();
    uint32_t heavy = sketch_workload(interval, "heavy", 300);
    struct weights weights;

    for (size_t i = 0; i < interval->party_count; i++)
        interval->parties[i].run_ns = MS(20000); /* each wants the whole host */
    weights_read(&weights, interval, BY_CONTAINER);
    CHECK(fair_share_cpus(&weights, interval->parties[heavy].identity) == 3);
    CHECK(fair_share_cpus(&weights, interval->parties[1].identity) == 0.5);
    CHECK(fair_share_cpus(&weights, interval->parties[0].identity) == 0.25);
    CHECK(fair_share_cpus(&weights, interval->parties[3].identity) < 0);
    weights_free(&weights);
    interval_free(interval);
}
