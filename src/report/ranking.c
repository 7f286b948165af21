#include "report/ranking.h"

#include <stdlib.h>
#include <string.h>

/* Pairs can grow with the fleet. Past this many, only a victim's chief culprits are added. */
#define MOST_PAIRS (1u << 20)
#define CHIEF_PAIRS 3

enum host_count {
    COUNT_PRESENT,
    COUNT_VICTIM,
    COUNT_BLIND,
    COUNT_OFFENDER,
};

const struct party_sum *ranking_find(const struct ranking *ranking, enum party_kind kind,
                                     const char *name)
{
    return index_pointer(&ranking->positions, hash_string(kind, name));
}

static struct party_sum *sum_of(struct ranking *ranking, const struct identity *identity)
{
    const char *name = identity->labels[LABEL_NAME];
    struct index_cell *cell = index_put(&ranking->positions, hash_string(identity->kind, name));

    if (!cell->pointer) {
        struct party_sum *sum = allocate(1, sizeof(*sum));

        sum->name = copy_string(name);
        sum->kind = identity->kind;
        sum->anonymous = identity->kind == KIND_UNKNOWN || is_placeholder(identity);
        sum->position = ranking->all.count;
        LIST_ADD(&ranking->all, sum);
        cell->pointer = sum;
    }
    return cell->pointer;
}

static bool first_on(struct party_sum *sum, enum host_count count, const char *host)
{
    bool first = sum->last_host[count] != host;

    sum->last_host[count] = host;
    return first;
}

static void add_pair(struct ranking *ranking, struct index *pairs, const struct party_sum *culprit,
                     uint64_t ns, bool chief)
{
    struct index_cell *cell = index_find(pairs, culprit->position + 1);

    if (!cell && (chief || ranking->pair_count < MOST_PAIRS)) {
        cell = index_put(pairs, culprit->position + 1);
        ranking->pair_count++;
    }
    if (cell)
        cell->number += ns;
}

/* The state of one ranking_add(). */
struct host_addition {
    struct ranking *ranking;
    const struct findings *findings;
    const char *host;
    struct party_sum **by_party;
    /* Victims over the whole window, by position + 1. The value is 1 if others were to blame. */
    struct index counted;
    struct index with_incidents; /* likewise */
};

static void add_harm(const struct host_addition *adding, struct party_sum *victim,
                     enum verdict_kind verdict, uint64_t ns)
{
    victim->victim_hosts += first_on(victim, COUNT_VICTIM, adding->host);
    victim->suffered_ns += ns;
    victim->suffered_by_verdict_ns[verdict] += ns;
    if (ns > victim->worst_host_ns) {
        victim->worst_host_ns = ns;
        victim->worst_host = adding->host;
    }
}

/* A part under a tenth of the victim's loss is noise, and would add up to a false accusation. */
static void add_offence(const struct host_addition *adding, struct party_sum *victim,
                        struct party_sum *culprit, const struct culprit *part, uint64_t whole_ns)
{
    uint64_t ns = culprit_harm_ns(part);

    if (ns < whole_ns / 10)
        return;
    culprit->taken_ns += ns;
    culprit->realtime |= part->realtime;
    culprit->offender_hosts += first_on(culprit, COUNT_OFFENDER, adding->host);
    add_pair(adding->ranking, &victim->harm_by, culprit, ns, true);
}

static void add_finding(struct host_addition *adding, const struct finding *finding)
{
    const struct row *row = finding->row;
    struct party_sum *own = adding->by_party[row->party];
    struct verdict verdict = finding->verdict;
    /* If its limit or its own threads held it back, whoever ran meanwhile is not to blame. */
    bool by_others = verdict.victim && !verdict.diluted &&
                     (verdict.kind == VERDICT_NEIGHBORS || verdict.kind == VERDICT_HOST);
    uint64_t to_others_ns = row_behind_others_ns(row) + row->interrupted_ns + row->stolen_ns;

    own->hosts += first_on(own, COUNT_PRESENT, adding->host);
    own->blind_hosts += verdict.kind == VERDICT_UNKNOWN && first_on(own, COUNT_BLIND, adding->host);
    own->run_ns += row->run_ns;
    own->internal_ns += row->internal_ns;
    own->external_ns += row->external_ns;
    own->throttled_ns += row->throttled_ns;
    own->behind_others_ns += row_behind_others_ns(row);
    own->behind_itself_ns += row_behind_itself_ns(row);
    own->harm_ns += row_harm_ns(row);
    /* For a diluted spike, count only the long wait. Only an incident can say who caused that. */
    if (verdict.diluted && !index_find(&adding->with_incidents, own->position + 1)) {
        add_harm(adding, own, verdict.kind == VERDICT_THROTTLED ? verdict.kind : VERDICT_UNKNOWN,
                 row_longest_ns(row));
    } else if (verdict.victim && !verdict.diluted) {
        add_harm(adding, own, verdict.kind, row_harm_ns(row));
        index_put(&adding->counted, own->position + 1)->number |= by_others;
    }
    for (size_t i = 0; i < row->culprit_count; i++) {
        struct party_sum *culprit = adding->by_party[row->culprits[i].party];
        uint64_t harm_ns = culprit_harm_ns(&row->culprits[i]);
        const struct party *party = &adding->findings->interval->parties[row->culprits[i].party];

        culprit->blamed_ns += row->culprits[i].ns;
        if (!harm_ns)
            continue;
        if (!adding->ranking->skips_blame)
            add_pair(adding->ranking, &own->blame, culprit, harm_ns,
                     verdict.victim && i < CHIEF_PAIRS);
        if (by_others && !row->culprits[i].realtime &&
            findings_excuse(adding->findings, finding, party->identity, party->run_ns))
            own->beyond_share_ns += harm_ns;
        else if (by_others)
            add_offence(adding, own, culprit, &row->culprits[i], to_others_ns);
    }
}

static struct party_sum *sum_of_member(const struct host_addition *adding,
                                       const struct identity *member)
{
    const struct identity *group = identity_group(member, adding->findings->query->by);
    struct party_sum *sum = sum_of(adding->ranking, group);

    identity_release(group);
    return sum;
}

static uint64_t overlap_ns(const struct incident *incident, struct window window)
{
    uint64_t from_ns = max_u64(incident->start_wall_ns, ns_of(window.since_ms));
    uint64_t to_ns = min_u64(incident->end_wall_ns, ns_of(window.until_ms));

    return to_ns > from_ns ? to_ns - from_ns : 0;
}

/* A burst vanishes in the average of a long window, but its incident does not. */
static void add_incident(const struct host_addition *adding, const struct incident *incident,
                         struct window window)
{
    struct party_sum *victim = sum_of_member(adding, incident->victim);
    const struct index_cell *counted = index_find(&adding->counted, victim->position + 1);
    uint64_t inside_ns = overlap_ns(incident, window), whole_ns = incident_duration_ns(incident);
    uint64_t lost_ns = scale_u64(incident_harm_ns(incident), inside_ns, whole_ns);

    victim->incident_count++;
    if (!lost_ns || (counted && counted->number))
        return;
    if (!counted)
        add_harm(adding, victim, incident_cause(incident), lost_ns);
    /* A newcomer on a busy CPU waits behind its own victims, so only a verdict may accuse them. */
    for (size_t i = 0; !incident->is_usual && i < incident->culprit_count; i++) {
        const struct incident_culprit *named = &incident->culprits[i];
        struct party_sum *culprit = sum_of_member(adding, named->identity);
        struct culprit part = {.realtime = named->realtime,
                               .ns =
                                   scale_u64(incident_culprit_harm_ns(named), inside_ns, whole_ns)};

        if (culprit != victim)
            add_offence(adding, victim, culprit, &part, lost_ns);
    }
}

void ranking_add(struct ranking *ranking, const struct findings *findings,
                 const struct host_window *host)
{
    const struct interval *interval = findings->interval;
    struct host_addition adding = {.ranking = ranking,
                                   .findings = findings,
                                   .host = host->name,
                                   .by_party =
                                       allocate(interval->party_count, sizeof(struct party_sum *))};

    ranking->recorded_ns += interval->duration_ns;
    for (size_t i = 0; i < interval->party_count; i++)
        adding.by_party[i] = sum_of(ranking, interval->parties[i].identity);
    for (size_t i = 0; i < host->incidents.count; i++)
        index_put(&adding.with_incidents,
                  sum_of_member(&adding, host->incidents.items[i]->victim)->position + 1);
    for (size_t i = 0; i < findings->chosen_count; i++)
        add_finding(&adding, &findings->chosen[i]);
    for (size_t i = 0; i < host->incidents.count; i++)
        add_incident(&adding, host->incidents.items[i], host->window);
    index_free(&adding.counted);
    index_free(&adding.with_incidents);
    free(adding.by_party);
}

static int largest_first(const void *left, const void *right, void *figure_offset)
{
    const struct party_sum *a = *(struct party_sum *const *)left,
                           *b = *(struct party_sum *const *)right;
    uint64_t a_ns, b_ns;

    memcpy(&a_ns, (const char *)a + *(size_t *)figure_offset, sizeof(a_ns));
    memcpy(&b_ns, (const char *)b + *(size_t *)figure_offset, sizeof(b_ns));
    return a_ns != b_ns ? (a_ns < b_ns) - (a_ns > b_ns) : strcmp(a->name, b->name);
}

void sum_list_sort(struct sum_list *list, size_t figure_offset)
{
    if (list->count)
        qsort_r(list->items, list->count, sizeof(*list->items), largest_first, &figure_offset);
}

uint64_t pair_ns(const struct index *pairs, const struct party_sum *culprit)
{
    const struct index_cell *cell =
        pairs && culprit ? index_find(pairs, culprit->position + 1) : NULL;

    return cell ? cell->number : 0;
}

static void credit_offenders(struct ranking *ranking, const struct party_sum *victim)
{
    INDEX_FOR_EACH (cell, &victim->harm_by) {
        struct party_sum *culprit = ranking->all.items[cell->key - 1];

        culprit->victim_count++;
        if (!culprit->chief_victim ||
            cell->number > pair_ns(&culprit->chief_victim->harm_by, culprit))
            culprit->chief_victim = victim;
    }
}

void ranking_sort(struct ranking *ranking)
{
    for (size_t i = 0; i < ranking->all.count; i++) {
        struct party_sum *sum = ranking->all.items[i];

        if (sum->victim_hosts)
            LIST_ADD(&ranking->victims, sum);
        if (sum->offender_hosts && !sum->anonymous)
            LIST_ADD(&ranking->offenders, sum);
        credit_offenders(ranking, sum);
    }
    sum_list_sort(&ranking->victims, offsetof(struct party_sum, suffered_ns));
    sum_list_sort(&ranking->offenders, offsetof(struct party_sum, taken_ns));
}

void ranking_free(struct ranking *ranking)
{
    for (size_t i = 0; i < ranking->all.count; i++) {
        struct party_sum *sum = ranking->all.items[i];

        index_free(&sum->blame);
        index_free(&sum->harm_by);
        free(sum->name);
        free(sum);
    }
    free(ranking->all.items);
    free(ranking->victims.items);
    free(ranking->offenders.items);
    index_free(&ranking->positions);
}

enum verdict_kind sum_verdict(const struct party_sum *sum)
{
    enum verdict_kind worst = sum->blind_hosts ? VERDICT_UNKNOWN : VERDICT_HEALTHY;

    for (enum verdict_kind kind = 0; kind < VERDICT_COUNT; kind++)
        if (sum->suffered_by_verdict_ns[kind] > sum->suffered_by_verdict_ns[worst])
            worst = kind;
    return worst;
}

const struct party_sum *chief_culprit(const struct ranking *ranking, const struct index *pairs)
{
    return pairs->count ? ranking->all.items[index_largest(pairs) - 1] : NULL;
}
