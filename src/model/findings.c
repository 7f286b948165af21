#include "model/findings.h"

#include "base/memory.h"
#include "model/root_cause.h"
#include "workloads/classify.h"

#include <stdlib.h>
#include <string.h>

static int by_name(const struct identity *a, const struct identity *b)
{
    int order = strcmp(a->labels[LABEL_NAME], b->labels[LABEL_NAME]);

    return order ? order : (a->key > b->key) - (a->key < b->key);
}

/* A job that crowds itself, or asked for no CPU, loses most time and is seldom the emergency. */
static int urgency(const struct finding *finding)
{
    bool is_meant_to_wait = finding->verdict.kind == VERDICT_SELF ||
                            identity_is_best_effort(finding->identity) ||
                            identity_is_idle_class(finding->identity);

    if (!finding->verdict.victim)
        return finding_cause(finding, 0) != NULL;
    return finding->runs_schedblame ? 2 : is_meant_to_wait ? 3 : 4;
}

static uint64_t cost_ns(const struct finding *finding)
{
    return row_harm_ns((finding_cause(finding, 0) ?: finding)->row);
}

static int worst_first(const void *left, const void *right)
{
    const struct finding *a = left, *b = right;
    uint64_t a_ns = cost_ns(a), b_ns = cost_ns(b);

    if (urgency(a) != urgency(b))
        return urgency(b) - urgency(a);
    return a_ns != b_ns ? (a_ns < b_ns) - (a_ns > b_ns) : by_name(a->identity, b->identity);
}

/* A group is chosen if any of its members is. */
static void mark_chosen(struct index *keys, const struct interval *measured,
                        const struct query *query)
{
    for (size_t i = 0; i < measured->party_count; i++) {
        const struct identity *member = measured->parties[i].identity;

        if (selector_matches(&query->selector, member)) {
            const struct identity *group = identity_group(member, query->by);

            index_put(keys, max_u64(group->key, KEY_UNKNOWN));
            identity_release(group);
        }
    }
}

/* Kernel threads, say, are never victims, but one can ask whom they delay. */
static void choose_runners(struct findings *findings, const struct index *keys)
{
    const struct interval *interval = findings->interval;
    bool *ran = allocate(interval->party_count, sizeof(*ran));

    for (size_t i = 0; i < interval->party_count; i++)
        ran[i] = interval->parties[i].run_ns;
    for (size_t i = 0; i < interval->row_count; i++)
        for (size_t j = 0; j < interval->rows[i].culprit_count; j++)
            ran[interval->rows[i].culprits[j].party] = true;
    for (size_t i = 0; i < interval->row_count; i++)
        ran[interval->rows[i].party] = false;
    findings->runners = allocate(interval->party_count, sizeof(*findings->runners));
    for (uint32_t i = 0; i < interval->party_count; i++)
        if (ran[i] && index_find(keys, interval->parties[i].identity->key))
            findings->runners[findings->runner_count++] = i;
    free(ran);
}

static struct verdict judge(const struct query *query, const struct interval *interval,
                            const struct row *row)
{
    struct verdict verdict = verdict_of(interval, row, &query->thresholds);

    verdict.victim &= !selector_overlooks(&query->selector, interval->parties[row->party].identity);
    return verdict;
}

struct finding findings_judge(const struct findings *findings, const struct row *row)
{
    const struct interval *interval = findings->interval;
    const struct party *party = &interval->parties[row->party];

    return (struct finding){
        party->identity, row, judge(findings->query, interval, row),
        exceeds_fair_share(row->run_ns + row_behind_others_ns(row), interval->duration_ns,
                           fair_share_cpus(&findings->weights, party->identity)),
        .runs_schedblame = party_runs_schedblame(party)};
}

bool findings_excuse(const struct findings *findings, const struct finding *victim,
                     const struct identity *culprit, uint64_t culprits_run_ns)
{
    double fair_cpus = fair_share_cpus(&findings->weights, culprit);

    return wants_more_than_its_share(victim) && culprits_run_ns < victim->row->run_ns &&
           fair_cpus >= 0 &&
           !exceeds_fair_share(culprits_run_ns, findings->interval->duration_ns, fair_cpus);
}

static void choose_rows(struct findings *findings)
{
    const struct interval *interval = findings->interval;
    const struct query *query = findings->query;
    bool everyone = selector_is_empty(&query->selector);
    struct index keys = {0};

    if (!everyone)
        mark_chosen(&keys, findings->measured, query);
    findings->chosen = allocate(interval->row_count, sizeof(*findings->chosen));
    for (const struct row *row = interval->rows; row < interval->rows + interval->row_count;
         row++) {
        if (!everyone && !index_find(&keys, interval->parties[row->party].identity->key))
            continue;
        struct finding *finding = &findings->chosen[findings->chosen_count++];

        *finding = findings_judge(findings, row);
        if (!everyone)
            finding_follow(findings, finding);
        findings->victim_count += finding->verdict.victim;
        findings->held_up_count += !finding->verdict.victim && finding_cause(finding, 0);
    }
    qsort(findings->chosen, findings->chosen_count, sizeof(*findings->chosen), worst_first);
    if (!everyone)
        choose_runners(findings, &keys);
    index_free(&keys);
}

static void find_hidden(struct findings *findings)
{
    const struct interval *measured = findings->measured;
    const struct query *query = findings->query;
    struct index unharmed = {0};
    uint64_t worst_ns = 0;

    for (size_t i = findings->victim_count; i < findings->chosen_count; i++)
        index_put(&unharmed, findings->chosen[i].identity->key);
    for (const struct row *row = measured->rows; row < measured->rows + measured->row_count;
         row++) {
        const struct identity *member = measured->parties[row->party].identity;

        if (!judge(query, measured, row).victim)
            continue;

        const struct identity *group = identity_group(member, query->by);
        if (index_find(&unharmed, group->key)) {
            findings->hidden_count++;
            findings->worst_hidden = row_harm_ns(row) >= worst_ns ? member : findings->worst_hidden;
            worst_ns = max_u64(worst_ns, row_harm_ns(row));
        }
        identity_release(group);
    }
    index_free(&unharmed);
}

/* Identities that did not come from the tracer have other keys, so match them by path or name. */
static uint64_t path_key(const struct identity *identity)
{
    const char *path = identity->labels[LABEL_CGROUP];

    if (!path || (strcmp(path, "/") == 0 && identity->kind != KIND_WORKLOAD))
        path = identity->labels[LABEL_NAME];
    return hash_bytes(0, path, strlen(path));
}

static void note_ancestors(struct index *paths, const struct identity *identity)
{
    const char *path = identity->labels[LABEL_CGROUP];

    for (size_t i = 0; path && path[i]; i++)
        if (path[i] == '/')
            index_put(paths, hash_bytes(0, path, max_u64(i, 1)))->number = 1;
}

/* A pod or a slice was not idle if anything below it was active. */
static void note_active(struct index *paths, const struct identity *identity)
{
    index_put(paths, path_key(identity))->number = 1;
    note_ancestors(paths, identity);
}

/* A pod is not listed beside its containers. */
static void note_idle(struct findings *findings, struct index *paths,
                      const struct identity *const *candidates, size_t count)
{
    const struct selector *selector = &findings->query->selector;
    struct index parents = {0};

    for (size_t i = 0; i < count; i++)
        if (selector_matches(selector, candidates[i]))
            note_ancestors(&parents, candidates[i]);
    for (size_t i = 0; i < count; i++) {
        uint64_t key = path_key(candidates[i]);

        if (!selector_matches(selector, candidates[i]) || index_find(paths, key) ||
            index_find(&parents, key))
            continue;
        const struct identity *group = identity_group(candidates[i], findings->query->by);
        if (index_put(paths, path_key(group))->number++)
            identity_release(group);
        else
            findings->idle[findings->idle_count++] = group;
    }
    index_free(&parents);
}

static void find_idle(struct findings *findings)
{
    const struct query *query = findings->query;
    const struct selector *selector = &query->selector;
    struct index paths = {0};

    findings->idle =
        allocate(query->existing_count + selector->task_workload_count, sizeof(*findings->idle));
    for (size_t i = 0; i < findings->measured->party_count; i++)
        if (findings->measured->parties[i].run_ns)
            note_active(&paths, findings->measured->parties[i].identity);
    for (size_t i = 0; i < findings->measured->row_count; i++)
        note_active(&paths,
                    findings->measured->parties[findings->measured->rows[i].party].identity);
    for (size_t i = 0; i < findings->chosen_count; i++)
        note_active(&paths, findings->chosen[i].identity);
    for (size_t i = 0; i < findings->runner_count; i++)
        note_active(&paths, findings->interval->parties[findings->runners[i]].identity);
    note_idle(findings, &paths, query->existing, query->existing_count);
    note_idle(findings, &paths, selector->task_workloads, selector->task_workload_count);
    index_free(&paths);
}

struct findings *findings_new(const struct interval *interval, const struct query *query)
{
    struct findings *findings = allocate(1, sizeof(*findings));

    findings->query = query;
    findings->measured = interval;
    findings->interval = query->by == BY_CONTAINER ? interval : interval_group(interval, query->by);
    weights_read(&findings->weights, interval, query->by);
    choose_rows(findings);
    if (query->by != BY_CONTAINER)
        find_hidden(findings);
    if (!selector_is_empty(&query->selector))
        find_idle(findings);
    return findings;
}

void findings_free(struct findings *findings)
{
    if (!findings)
        return;
    for (size_t i = 0; i < findings->idle_count; i++)
        identity_release(findings->idle[i]);
    if (findings->interval != findings->measured)
        interval_free((struct interval *)findings->interval);
    weights_free(&findings->weights);
    for (size_t i = 0; i < findings->chosen_count; i++)
        blocked_on_free(findings->chosen[i].blocked_on);
    free(findings->idle);
    free(findings->runners);
    free(findings->chosen);
    free(findings);
}

static int largest_first(const void *left, const void *right)
{
    const struct party_time *a = left, *b = right;
    uint64_t a_ns = a->ns - a->handoff_ns, b_ns = b->ns - b->handoff_ns;

    return a_ns != b_ns ? (a_ns < b_ns) - (a_ns > b_ns) : by_name(a->identity, b->identity);
}

struct party_time *findings_quota_users(const struct findings *findings, const struct row *row,
                                        size_t *count)
{
    const struct interval *measured = findings->measured;
    struct party_time *spenders = allocate(measured->party_count, sizeof(*spenders));
    const char *limited = NULL;

    if (row->throttled_by != NO_PARTY)
        limited = findings->interval->parties[row->throttled_by].identity->labels[LABEL_CGROUP];
    *count = 0;
    for (size_t i = 0; i < measured->party_count; i++) {
        const struct party *party = &measured->parties[i];

        if (party->run_ns && cgroup_contains(limited, party->identity->labels[LABEL_CGROUP]))
            spenders[(*count)++] = (struct party_time){party->identity, .ns = party->run_ns};
    }
    /* A plain process has no path, but is under any limit that stopped it. */
    for (const struct row *other = measured->rows;
         limited && other < measured->rows + measured->row_count; other++) {
        const struct party *party = &measured->parties[other->party];

        if (party->run_ns && !party->identity->labels[LABEL_CGROUP] &&
            other->throttled_by != NO_PARTY &&
            cgroup_contains(limited,
                            measured->parties[other->throttled_by].identity->labels[LABEL_CGROUP]))
            spenders[(*count)++] = (struct party_time){party->identity, .ns = party->run_ns};
    }
    qsort(spenders, *count, sizeof(*spenders), largest_first);
    return spenders;
}

struct party_time *findings_delayed_by(const struct findings *findings, uint32_t party,
                                       size_t *count)
{
    const struct interval *interval = findings->interval;
    struct party_time *delayed = allocate(interval->row_count, sizeof(*delayed));

    *count = 0;
    for (const struct row *row = interval->rows; row < interval->rows + interval->row_count;
         row++) {
        struct party_time time = {interval->parties[row->party].identity, .row = row};

        for (size_t i = 0; i < row->culprit_count; i++) {
            if (row->culprits[i].party == party) {
                time.ns += row->culprits[i].ns;
                time.handoff_ns += row->culprits[i].handoff_ns;
            }
        }
        if (time.ns)
            delayed[(*count)++] = time;
    }
    qsort(delayed, *count, sizeof(*delayed), largest_first);
    return delayed;
}

static bool would_have_a_row(const struct interval *interval, const struct identity *identity)
{
    const char *path = identity->labels[LABEL_CGROUP];

    if (!(interval->knowledge & KNOWS_EVERY_TASK))
        return identity->kind == KIND_WORKLOAD;
    /* A plain process in a shared slice has a row, which does not say where it was. */
    return identity->kind <= KIND_HOST && !(path && cgroup_is_shared(path));
}

bool findings_sure_of_idle(const struct findings *findings, const struct identity *identity)
{
    const struct interval *interval = findings->measured;

    return would_have_a_row(interval, identity) && (interval->knowledge & KNOWS_CULPRITS) &&
           !interval_lost_too_much(interval) && !interval_unmeasured_count(interval);
}

bool findings_is_frozen(const struct findings *findings, const struct identity *identity)
{
    const struct index *frozen = findings->query->frozen;
    const char *path = identity->labels[LABEL_CGROUP];

    return frozen && path && index_find(frozen, hash_string(0, path));
}

size_t interval_unmeasured_count(const struct interval *interval)
{
    size_t count = 0;

    for (size_t i = 0; i < interval->row_count; i++)
        count += (interval->rows[i].blind_spots & BLIND_CAPACITY) != 0;
    return count;
}

bool interval_is_whole(const struct interval *interval)
{
    return (interval->knowledge & KNOWS_CULPRITS) && !interval->losses[LOSS_RECORDS] &&
           !interval->losses[LOSS_NS] && !interval_unmeasured_count(interval);
}
