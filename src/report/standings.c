#include "report/standings.h"

#include "report/when.h"

#include <stdlib.h>
#include <string.h>

/* When no two hosts share a name, pairs grow with the fleet. Past this, only chief ones are added.
 */
#define MOST_PAIRS (1u << 20)
#define CHIEF_PAIRS 3

enum host_count {
    COUNT_PRESENT,
    COUNT_VICTIM,
    COUNT_BLIND,
    COUNT_OFFENDER,
};

static uint64_t key_of(enum party_kind kind, const char *name)
{
    return hash_string(kind, name);
}

const struct standing *standings_find(const struct standings *standings, enum party_kind kind,
                                      const char *name)
{
    const struct index_cell *cell = index_find(&standings->positions, key_of(kind, name));

    return cell ? cell->pointer : NULL;
}

static struct standing *standing_of(struct standings *standings, const struct identity *identity)
{
    const char *name = identity->labels[LABEL_NAME];
    struct index_cell *cell = index_put(&standings->positions, key_of(identity->kind, name));

    if (!cell->pointer) {
        struct standing *standing = allocate(1, sizeof(*standing));

        standing->name = copy_string(name);
        standing->kind = identity->kind;
        standing->nobody = identity->kind == KIND_UNKNOWN || is_stand_in(identity);
        standing->position = standings->all.count;
        LIST_ADD(&standings->all, standing);
        cell->pointer = standing;
    }
    return cell->pointer;
}

static bool first_on(struct standing *standing, enum host_count count, const char *host)
{
    bool first = standing->last_host[count] != host;

    standing->last_host[count] = host;
    return first;
}

static void add_pair(struct standings *standings, struct index *pairs,
                     const struct standing *culprit, uint64_t ns, bool chief)
{
    struct index_cell *cell = index_find(pairs, culprit->position + 1);

    if (!cell && (chief || standings->pair_count < MOST_PAIRS)) {
        cell = index_put(pairs, culprit->position + 1);
        standings->pair_count++;
    }
    if (cell)
        cell->number += ns;
}

/* One host's findings on their way in. */
struct visit {
    struct standings *standings;
    const struct findings *findings;
    const char *host;
    struct standing **by_party;
    /* The positions + 1 of those who were victims over the whole window; to 1 if of others. */
    struct index counted;
};

static void add_suffering(const struct visit *visit, struct standing *victim,
                          enum verdict_kind verdict, uint64_t ns)
{
    victim->victim_hosts += first_on(victim, COUNT_VICTIM, visit->host);
    victim->suffered_ns += ns;
    victim->suffered_by_verdict_ns[verdict] += ns;
    if (ns > victim->worst_host_ns) {
        victim->worst_host_ns = ns;
        victim->worst_host = visit->host;
    }
}

/* Under a tenth of a victim's loss is the crowd's doing, and would add up to a false charge. */
static void add_offence(const struct visit *visit, struct standing *victim,
                        struct standing *culprit, const struct culprit *part, uint64_t whole_ns)
{
    if (part->ns < whole_ns / 10)
        return;
    culprit->taken_ns += part->ns;
    culprit->realtime |= part->realtime;
    culprit->offender_hosts += first_on(culprit, COUNT_OFFENDER, visit->host);
    add_pair(visit->standings, &victim->harm_by, culprit, part->ns, true);
}

/* A hog waits behind its own victims, who only took what they were promised. */
static bool kept_its_place(const struct findings *findings, const struct finding *victim,
                           const struct culprit *culprit)
{
    const struct party *party = &findings->interval->parties[culprit->party];

    if (!wants_more_than_its_share(victim) || culprit->realtime)
        return false;

    double fair_cpus = fair_share_cpus(&findings->weights, party->identity);
    return fair_cpus >= 0 &&
           !exceeds_fair_share(party->run_ns, findings->interval->duration_ns, fair_cpus);
}

static void add_finding(struct visit *visit, const struct finding *finding)
{
    const struct row *row = finding->row;
    struct standing *own = visit->by_party[row->party];
    struct verdict verdict = finding->verdict;
    /* One stopped by its limit, or behind itself, was not harmed by those who happened to run. */
    bool by_others = verdict.victim && !verdict.diluted &&
                     (verdict.kind == VERDICT_NEIGHBORS || verdict.kind == VERDICT_HOST);
    uint64_t to_others_ns = row->external_ns + row->interrupted_ns + row->stolen_ns;

    own->hosts += first_on(own, COUNT_PRESENT, visit->host);
    own->blind_hosts += verdict.kind == VERDICT_UNKNOWN && first_on(own, COUNT_BLIND, visit->host);
    own->run_ns += row->run_ns;
    own->internal_ns += row->internal_ns;
    own->external_ns += row->external_ns;
    own->throttled_ns += row->throttled_ns;
    own->harm_ns += row_harm_ns(row);
    own->longest_ns = max_u64(own->longest_ns, row_longest_ns(row));
    /* One long wait does not make harm of an hour's noise, and who caused it was not kept. */
    if (verdict.diluted) {
        add_suffering(visit, own,
                      verdict.kind == VERDICT_THROTTLED ? verdict.kind : VERDICT_UNKNOWN,
                      row_longest_ns(row));
    } else if (verdict.victim) {
        add_suffering(visit, own, verdict.kind, row_harm_ns(row));
        index_put(&visit->counted, own->position + 1)->number |= by_others;
    }
    for (size_t i = 0; i < row->culprit_count; i++) {
        struct standing *culprit = visit->by_party[row->culprits[i].party];

        culprit->blamed_ns += row->culprits[i].ns;
        add_pair(visit->standings, &own->blame, culprit, row->culprits[i].ns,
                 verdict.victim && i < CHIEF_PAIRS);
        if (by_others && kept_its_place(visit->findings, finding, &row->culprits[i]))
            own->beyond_share_ns += row->culprits[i].ns;
        else if (by_others)
            add_offence(visit, own, culprit, &row->culprits[i], to_others_ns);
    }
}

static struct standing *standing_of_member(const struct visit *visit, const struct identity *member)
{
    const struct identity *group = identity_group(member, visit->findings->query->by);
    struct standing *standing = standing_of(visit->standings, group);

    identity_release(group);
    return standing;
}

static uint64_t overlap_ns(const struct incident *incident, struct window window)
{
    uint64_t from_ns = max_u64(incident->start_wall_ns, ns_of(window.since_ms));
    uint64_t to_ns = min_u64(incident->end_wall_ns, ns_of(window.until_ms));

    return to_ns > from_ns ? to_ns - from_ns : 0;
}

/* A burst vanishes in the average of a long window, but its incident does not. */
static void add_incident(const struct visit *visit, const struct incident *incident,
                         struct window window)
{
    struct standing *victim = standing_of_member(visit, incident->victim);
    const struct index_cell *counted = index_find(&visit->counted, victim->position + 1);
    uint64_t inside_ns = overlap_ns(incident, window), whole_ns = incident_duration_ns(incident);
    uint64_t lost_ns = scale_u64(incident->external_ns, inside_ns, whole_ns);

    victim->incident_count++;
    if (!lost_ns || (counted && counted->number))
        return;
    if (!counted) {
        bool by_host =
            incident->culprit_count && (incident->culprits->identity->kind == KIND_KERNEL ||
                                        incident->culprits->identity->kind == KIND_IRQ);
        bool known = incident->culprit_count && incident->culprits->identity->kind != KIND_UNKNOWN;

        add_suffering(visit, victim,
                      !known    ? VERDICT_UNKNOWN
                      : by_host ? VERDICT_HOST
                                : VERDICT_NEIGHBORS,
                      lost_ns);
    }
    for (size_t i = 0; i < incident->culprit_count; i++) {
        const struct incident_culprit *named = &incident->culprits[i];
        struct standing *culprit = standing_of_member(visit, named->identity);
        struct culprit part = {.realtime = named->realtime,
                               .ns = scale_u64(named->ns, inside_ns, whole_ns)};

        if (culprit != victim)
            add_offence(visit, victim, culprit, &part, lost_ns);
    }
}

void standings_add(struct standings *standings, const struct findings *findings,
                   const struct host_window *account)
{
    const struct interval *interval = findings->interval;
    struct visit visit = {.standings = standings,
                          .findings = findings,
                          .host = account->host,
                          .by_party = allocate(interval->party_count, sizeof(struct standing *))};

    standings->recorded_ns += interval->duration_ns;
    for (size_t i = 0; i < interval->party_count; i++)
        visit.by_party[i] = standing_of(standings, interval->parties[i].identity);
    for (size_t i = 0; i < findings->chosen_count; i++)
        add_finding(&visit, &findings->chosen[i]);
    for (size_t i = 0; i < account->incidents.count; i++)
        add_incident(&visit, account->incidents.items[i], account->window);
    index_free(&visit.counted);
    free(visit.by_party);
}

static int largest_first(const void *left, const void *right, void *figure_offset)
{
    const struct standing *a = *(struct standing *const *)left,
                          *b = *(struct standing *const *)right;
    uint64_t a_ns, b_ns;

    memcpy(&a_ns, (const char *)a + *(size_t *)figure_offset, sizeof(a_ns));
    memcpy(&b_ns, (const char *)b + *(size_t *)figure_offset, sizeof(b_ns));
    return a_ns != b_ns ? (a_ns < b_ns) - (a_ns > b_ns) : strcmp(a->name, b->name);
}

void standing_list_sort(struct standing_list *list, size_t figure_offset)
{
    if (list->count)
        qsort_r(list->items, list->count, sizeof(*list->items), largest_first, &figure_offset);
}

uint64_t pair_ns(const struct index *pairs, const struct standing *culprit)
{
    const struct index_cell *cell =
        pairs && culprit ? index_find(pairs, culprit->position + 1) : NULL;

    return cell ? cell->number : 0;
}

static void credit_offenders(struct standings *standings, const struct standing *victim)
{
    for (size_t i = 0; i < victim->harm_by.capacity; i++) {
        const struct index_cell *cell = &victim->harm_by.cells[i];

        if (!cell->key)
            continue;

        struct standing *culprit = standings->all.items[cell->key - 1];
        culprit->victim_count++;
        if (!culprit->chief_victim ||
            cell->number > pair_ns(&culprit->chief_victim->harm_by, culprit))
            culprit->chief_victim = victim;
    }
}

void standings_rank(struct standings *standings)
{
    for (size_t i = 0; i < standings->all.count; i++) {
        struct standing *standing = standings->all.items[i];

        if (standing->victim_hosts)
            LIST_ADD(&standings->victims, standing);
        if (standing->offender_hosts && !standing->nobody)
            LIST_ADD(&standings->offenders, standing);
        credit_offenders(standings, standing);
    }
    standing_list_sort(&standings->victims, offsetof(struct standing, suffered_ns));
    standing_list_sort(&standings->offenders, offsetof(struct standing, taken_ns));
}

void standings_free(struct standings *standings)
{
    for (size_t i = 0; i < standings->all.count; i++) {
        struct standing *standing = standings->all.items[i];

        index_free(&standing->blame);
        index_free(&standing->harm_by);
        free(standing->name);
        free(standing);
    }
    free(standings->all.items);
    free(standings->victims.items);
    free(standings->offenders.items);
    index_free(&standings->positions);
}

enum verdict_kind standing_verdict(const struct standing *standing)
{
    enum verdict_kind worst = standing->blind_hosts ? VERDICT_UNKNOWN : VERDICT_HEALTHY;

    for (enum verdict_kind kind = 0; kind < VERDICT_COUNT; kind++)
        if (standing->suffered_by_verdict_ns[kind] > standing->suffered_by_verdict_ns[worst])
            worst = kind;
    return worst;
}

const struct standing *chief_culprit(const struct standings *standings, const struct index *pairs)
{
    const struct index_cell *chief = NULL;

    for (const struct index_cell *cell = pairs->cells;
         cell && cell < pairs->cells + pairs->capacity; cell++)
        if (cell->key && (!chief || cell->number > chief->number))
            chief = cell;
    return chief ? standings->all.items[chief->key - 1] : NULL;
}
