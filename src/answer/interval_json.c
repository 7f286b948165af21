#include "answer/interval_json.h"

#include "answer/advice.h"
#include "model/root_cause.h"
#include "os/cpus.h"

#include <math.h>
#include <stdlib.h>

static void identity_json_members(struct json *json, const struct identity *identity)
{
    json_string(json, "name", identity->labels[LABEL_NAME]);
    json_string(json, "cgroup", identity->labels[LABEL_CGROUP]);
    json_string(json, "kind", party_kind_name(identity->kind));
}

static void identity_json_labels(struct json *json, const struct identity *identity)
{
    static const char *const keys[LABEL_COUNT] = {
        [LABEL_RUNTIME] = "runtime",
        [LABEL_CONTAINER_ID] = "container_id",
        [LABEL_CONTAINER] = "container",
        [LABEL_POD] = "pod",
        [LABEL_POD_UID] = "pod_uid",
        [LABEL_NAMESPACE] = "namespace",
        [LABEL_QOS] = "qos",
        [LABEL_WORKLOAD] = "workload",
        [LABEL_IMAGE] = "image",
    };

    for (int i = 0; i < LABEL_COUNT; i++)
        if (keys[i] && identity->labels[i])
            json_string(json, keys[i], identity->labels[i]);
}

static void write_positive(struct json *json, const char *key, double value)
{
    json_double(json, key, value > 0 ? value : NAN);
}

static void write_weight_and_limit(struct json *json, const struct findings *findings,
                                   const struct party *party)
{
    uint32_t weight = identity_weight(party->identity);
    double fair_cpus = fair_share_cpus(&findings->weights, party->identity);

    json_uint_or_null(json, "weight", weight, weight);
    if (identity_is_idle_class(party->identity))
        json_bool(json, "cpu_idle", true);
    write_positive(json, "limit_cpus", identity_limit_cpus(party->identity));
    write_positive(json, "fair_share_cpus", fair_cpus);
    if (fair_cpus < 0)
        json_null(json, "over_fair_share");
    else
        json_bool(json, "over_fair_share",
                  exceeds_fair_share(party->run_ns, findings->interval->duration_ns, fair_cpus));
    json_string(json, "busiest", party->busiest[0] ? party->busiest : NULL);
}

static void write_handoff(struct json *json, const struct findings *findings, const char *key,
                          uint64_t ns)
{
    json_uint_or_null(json, key, ns, ns || findings->interval->knowledge & KNOWS_HANDOFFS);
}

static void write_culprits(struct json *json, const struct findings *findings,
                           const struct row *row)
{
    json_begin_array(json, "culprits");
    for (size_t i = 0; i < row->culprit_count; i++) {
        const struct party *party = &findings->interval->parties[row->culprits[i].party];

        json_begin_object(json, NULL);
        identity_json_members(json, party->identity);
        json_uint(json, "ns", row->culprits[i].ns);
        write_handoff(json, findings, "handoff_ns", row->culprits[i].handoff_ns);
        if (row->culprits[i].realtime)
            json_bool(json, "realtime", true);
        json_uint_or_null(json, "run_ns", party->run_ns,
                          party->run_ns || (party->identity->kind <= KIND_HOST &&
                                            party->identity->key != KEY_SMALL_NEIGHBORS));
        write_weight_and_limit(json, findings, party);
        json_end_object(json);
    }
    json_end_array(json);
}

/* Frees the portions. */
static void write_portions(struct json *json, const struct findings *findings, const char *key,
                           const char *time_key, struct party_time *portions, size_t count)
{
    json_begin_array(json, key);
    for (size_t i = 0; i < count; i++) {
        json_begin_object(json, NULL);
        identity_json_members(json, portions[i].identity);
        json_uint(json, time_key, portions[i].ns);
        if (portions[i].row)
            write_handoff(json, findings, "handoff_ns", portions[i].handoff_ns);
        json_end_object(json);
    }
    json_end_array(json);
    free(portions);
}

static void write_limit(struct json *json, const struct findings *findings, const struct row *row)
{
    size_t count;

    if (row->throttled_by == NO_PARTY) {
        json_null(json, "throttled_by");
        return;
    }
    const struct identity *limiter = findings->interval->parties[row->throttled_by].identity;
    struct party_time *spenders = findings_quota_users(findings, row, &count);
    json_string(json, "throttled_by", limiter->labels[LABEL_CGROUP]);
    write_positive(json, "throttled_by_cpus", identity_own_limit_cpus(limiter));
    write_portions(json, findings, "limit_spent_by", "run_ns", spenders, count);
}

static void write_terms(struct json *json, const struct findings *findings, const struct row *row)
{
    unsigned knowledge = findings->interval->knowledge;
    bool traced = knowledge & KNOWS_CULPRITS, followed = !(row->blind_spots & BLIND_CAPACITY);
    uint64_t demand_ns = row_demand_ns(row);

    json_uint(json, "run_ns", row->run_ns);
    json_uint_or_null(json, "internal_ns", row->internal_ns,
                      traced && (followed || row->internal_ns));
    json_uint_or_null(json, "external_ns", row->external_ns, followed || row->external_ns);
    json_uint_or_null(json, "throttled_ns", row->throttled_ns, followed || row->throttled_ns);
    write_handoff(json, findings, "handoff_ns", row->handoff_ns);
    write_handoff(json, findings, "internal_handoff_ns", row->internal_handoff_ns);
    json_uint_or_null(json, "idle_wake_ns", row->idle_wake_ns, traced);
    json_double(json, "ratio",
                !followed && !row->external_ns ? NAN
                : demand_ns                    ? (double)row->external_ns / (double)demand_ns
                                               : 0);
    json_uint_or_null(json, "interrupted_ns", row->interrupted_ns, knowledge & KNOWS_IRQ_TIME);
    json_uint_or_null(json, "stolen_ns", row->stolen_ns,
                      knowledge & KNOWS_STEAL_TIME || row->stolen_ns);
    json_uint_or_null(json, "pinned_ns", row->pinned_ns, traced);
}

static void write_wait_latency(struct json *json, const struct row *row, unsigned knowledge)
{
    bool known = (knowledge & KNOWS_SINGLE_WAITS) && !row->waits_not_kept;
    uint64_t count = histogram_count(&row->waits);

    json_uint_or_null(json, "waits", count, known);
    json_uint_or_null(json, "wait_p50_ns",
                      histogram_percentile_ns(&row->waits, 50, row->longest_wait_ns),
                      known && count);
    json_uint_or_null(json, "wait_p99_ns",
                      histogram_percentile_ns(&row->waits, 99, row->longest_wait_ns),
                      known && count);
    json_uint_or_null(json, "longest_wait_ns", row->longest_wait_ns, known || row->longest_wait_ns);
    json_uint_or_null(json, "longest_stall_ns", row->longest_throttle_ns,
                      knowledge & KNOWS_CULPRITS);
}

static void write_ends(struct json *json, const struct chain_member *member)
{
    static const char *const keys[END_COUNT] = {[END_UNKNOWN] = "unknown_ns",
                                                [END_TIMER] = "timer_ns",
                                                [END_DISK] = "disk_ns",
                                                [END_NETWORK] = "network_ns",
                                                [END_DEVICE] = "device_ns"};

    json_begin_object(json, "slept_on");
    for (int end = 0; end < END_COUNT; end++)
        json_uint(json, keys[end], member->ends_ns[end]);
    json_end_object(json);
}

static void write_peer(struct json *json, const struct findings *findings, const struct peer *peer)
{
    json_begin_object(json, NULL);
    identity_json_members(json, peer->finding.identity);
    json_begin_array(json, "via");
    for (size_t i = 0; i < peer->via_count; i++)
        json_string(json, NULL, peer->via[i]->labels[LABEL_NAME]);
    json_end_array(json);
    json_uint(json, "awaited_ns", peer->member->awaited_ns);
    json_uint(json, "run_ns", peer->row.run_ns);
    json_uint(json, "internal_ns", peer->row.internal_ns);
    json_uint(json, "external_ns", peer->row.external_ns);
    json_uint(json, "throttled_ns", peer->row.throttled_ns);
    json_uint(json, "handoff_ns", peer->row.handoff_ns);
    json_uint(json, "internal_handoff_ns", peer->row.internal_handoff_ns);
    write_limit(json, findings, &peer->row);
    write_culprits(json, findings, &peer->row);
    write_ends(json, peer->member);
    json_end_object(json);
}

static void write_chain(struct json *json, const struct findings *findings,
                        const struct blocked_on *blocked_on)
{
    if (!blocked_on) {
        json_null(json, "wall");
        json_null(json, "ran_on");
        json_null(json, "slept_on");
        json_null(json, "blocked_on");
        return;
    }
    const struct chain *chain = blocked_on->chain;

    json_begin_object(json, "wall");
    json_uint(json, "running_ns", chain->running_ns);
    json_uint(json, "waiting_ns", chain->waiting_ns);
    json_uint(json, "blocked_ns", chain->blocked_ns);
    json_uint(json, "still_blocked_ns", chain->unended_ns);
    json_end_object(json);
    json_begin_array(json, "ran_on");
    for (size_t cpu = 0, left = chain->cpus.count; left && cpu < CPU_LIST_MAX; cpu++) {
        if (index_find(&chain->cpus, cpu + 1)) {
            json_uint(json, NULL, cpu);
            left--;
        }
    }
    json_end_array(json);
    write_ends(json, blocked_on->subject);
    json_begin_array(json, "blocked_on");
    for (size_t i = 0; i < blocked_on->count; i++)
        write_peer(json, findings, &blocked_on->peers[i]);
    json_end_array(json);
}

static void write_verdict(struct json *json, struct verdict verdict)
{
    json_string(json, "verdict", verdict_name(verdict.kind));
    if (verdict.reason != REASON_NONE)
        json_string(json, "reason", reason_name(verdict.reason));
}

static void write_root_cause(struct json *json, const struct finding *cause)
{
    if (!cause) {
        json_null(json, "root_cause");
        return;
    }
    json_begin_object(json, "root_cause");
    identity_json_members(json, cause->identity);
    write_verdict(json, cause->verdict);
    json_uint(json, "ns", row_harm_ns(cause->row));
    json_end_object(json);
}

static void write_workload(struct json *json, const struct findings *findings,
                           const struct finding *finding)
{
    const struct row *row = finding->row;

    json_begin_object(json, NULL);
    identity_json_members(json, finding->identity);
    identity_json_labels(json, finding->identity);
    write_verdict(json, finding->verdict);
    if (finding->verdict.lower_bound)
        json_bool(json, "lower_bound", true);
    if (findings_is_frozen(findings, finding->identity))
        json_bool(json, "frozen", true);
    write_terms(json, findings, row);
    write_wait_latency(json, row, findings->interval->knowledge);
    write_weight_and_limit(json, findings, &findings->interval->parties[row->party]);
    write_limit(json, findings, row);
    write_culprits(json, findings, row);
    /* With no selector every workload is listed, so "culprits" already holds this. */
    if (!selector_is_empty(&findings->query->selector)) {
        size_t count;
        struct party_time *delayed = findings_delayed_by(findings, row->party, &count);

        write_portions(json, findings, "delayed", "ns", delayed, count);
        write_chain(json, findings, finding->blocked_on);
        write_root_cause(json, finding_cause(finding, 0));
        advice_write_json(json, findings, finding);
    }
    json_end_object(json);
}

static void write_runners(struct json *json, const struct findings *findings)
{
    json_begin_array(json, "only_ran");
    for (size_t i = 0; i < findings->runner_count; i++) {
        const struct party *party = &findings->interval->parties[findings->runners[i]];
        size_t count;
        struct party_time *delayed = findings_delayed_by(findings, findings->runners[i], &count);

        json_begin_object(json, NULL);
        identity_json_members(json, party->identity);
        json_uint_or_null(json, "run_ns", party->run_ns, party->run_ns);
        write_portions(json, findings, "delayed", "ns", delayed, count);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_idle(struct json *json, const struct findings *findings)
{
    json_begin_array(json, "did_not_run");
    for (size_t i = 0; i < findings->idle_count; i++) {
        json_begin_object(json, NULL);
        identity_json_members(json, findings->idle[i]);
        json_bool(json, "may_have_waited", !findings_sure_of_idle(findings, findings->idle[i]));
        if (findings_is_frozen(findings, findings->idle[i]))
            json_bool(json, "frozen", true);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_health(struct json *json, const struct interval *measured)
{
    json_begin_object(json, "health");
    for (int loss = 0; loss < LOSS_COUNT; loss++)
        json_uint(json, loss_name(loss), measured->losses[loss]);
    json_uint(json, "unmeasured_workloads", interval_unmeasured_count(measured));
    json_bool(json, "culprits_known", measured->knowledge & KNOWS_CULPRITS);
    json_end_object(json);
}

void interval_json_members(struct json *json, const struct findings *findings)
{
    const struct interval *interval = findings->interval;

    json_string(json, "host", interval->host);
    json_time(json, "time", interval->end_wall_ns);
    json_uint(json, "interval_ns", interval->duration_ns);
    json_double(json, "sample", interval->sample);
    json_uint(json, "cpus", interval->cpu_count);
    json_uint(json, "busy_ns", interval->busy_ns);
    json_uint_or_null(json, "interrupted_ns", interval->interrupted_ns,
                      interval->knowledge & KNOWS_IRQ_TIME);
    json_uint_or_null(json, "stolen_ns", interval->stolen_ns,
                      interval->knowledge & KNOWS_STEAL_TIME || interval->stolen_ns);
    json_begin_array(json, "workloads");
    for (size_t i = 0; i < findings->chosen_count; i++)
        write_workload(json, findings, &findings->chosen[i]);
    json_end_array(json);
    if (!selector_is_empty(&findings->query->selector)) {
        write_runners(json, findings);
        write_idle(json, findings);
    }
    write_health(json, findings->measured);
}

void interval_write_json(FILE *out, const struct findings *findings)
{
    struct json json = {.out = out};

    json_begin_line(&json, "interval");
    interval_json_members(&json, findings);
    json_end_line(&json);
}
