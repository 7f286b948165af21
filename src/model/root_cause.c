#include "model/root_cause.h"

#include "base/sort.h"

#include <stdlib.h>

/* The positions in the findings' interval, plus 1. */
struct interval_positions {
    struct index parties; /* by key */
    struct index rows;    /* the same */
};

static uint32_t party_for(const struct interval_positions *positions, const struct interval *times,
                          uint32_t party)
{
    if (party == NO_PARTY)
        return NO_PARTY;
    return (uint32_t)index_number(&positions->parties, times->parties[party].identity->key) - 1;
}

/* The chain's row, with the parties of the interval, and the doubts of the peer's `whole` row. */
static struct row row_while_awaited(const struct interval_positions *positions,
                                    const struct interval *times, const struct row *part,
                                    const struct row *whole)
{
    struct row row = *part;

    row.party = whole->party;
    row.throttled_by = party_for(positions, times, part->throttled_by);
    row.blind_spots = whole->blind_spots;
    row.unseen_ns = whole->unseen_ns;
    row.interrupted_ns = scale_u64(whole->interrupted_ns, part->run_ns, whole->run_ns);
    row.stolen_ns = scale_u64(whole->stolen_ns, part->run_ns, whole->run_ns);
    row.pinned_ns = scale_u64(whole->pinned_ns, part->internal_ns + part->external_ns,
                              whole->internal_ns + whole->external_ns);
    row.longest_wait_ns = min_u64(part->longest_wait_ns, whole->longest_wait_ns);
    row.culprits = allocate(part->culprit_count, sizeof(*row.culprits));
    row.culprit_count = 0;
    for (size_t i = 0; i < part->culprit_count; i++) {
        struct culprit culprit = part->culprits[i];

        culprit.party = party_for(positions, times, culprit.party);
        if (culprit.party != NO_PARTY)
            row.culprits[row.culprit_count++] = culprit;
    }
    return row;
}

/* There may be many ways to a peer. At each step back, this takes the one that waited longest. */
static void find_via(struct peer *peer, const struct blocked_on *blocked_on)
{
    const struct identity *backwards[MOST_VIA];
    size_t count = 0;

    for (const struct chain_member *member = peer->member; count < MOST_VIA;) {
        member = index_pointer(&blocked_on->chain->members, index_largest(&member->awaited_by));
        bool is_new = member && member != blocked_on->subject && member != peer->member;

        for (size_t i = 0; is_new && i < count; i++)
            is_new = backwards[i] != member->identity;
        if (!is_new)
            break;
        backwards[count++] = member->identity;
    }
    while (count)
        peer->via[peer->via_count++] = backwards[--count];
}

static int largest_loss_first(const void *left, const void *right)
{
    uint64_t a_ns = row_harm_ns(&((const struct peer *)left)->row);
    uint64_t b_ns = row_harm_ns(&((const struct peer *)right)->row);

    return (a_ns < b_ns) - (a_ns > b_ns);
}

static void list_peers(const struct findings *findings, struct blocked_on *blocked_on)
{
    const struct interval *interval = findings->interval, *times = blocked_on->chain->times;
    struct interval_positions positions = {0};

    for (size_t i = 0; i < interval->party_count; i++)
        index_put(&positions.parties, interval->parties[i].identity->key)->number = i + 1;
    for (size_t i = 0; i < interval->row_count; i++)
        index_put(&positions.rows, interval->parties[interval->rows[i].party].identity->key)
            ->number = i + 1;
    blocked_on->peers = allocate(times->row_count, sizeof(*blocked_on->peers));
    for (const struct row *part = times->rows; part < times->rows + times->row_count; part++) {
        uint64_t key = times->parties[part->party].identity->key;
        uint64_t position = index_number(&positions.rows, key);

        if (!position)
            continue;
        const struct row *whole = &interval->rows[position - 1];
        struct peer *peer = &blocked_on->peers[blocked_on->count++];

        peer->row = row_while_awaited(&positions, times, part, whole);
        peer->finding = findings_judge(findings, whole);
        peer->member = index_pointer(&blocked_on->chain->members, key);
        find_via(peer, blocked_on);
    }
    index_free(&positions.parties);
    index_free(&positions.rows);
    sort_runs(blocked_on->peers, blocked_on->count, sizeof(struct peer), largest_loss_first);
}

/*
 * One that hardly runs loses a large share of its demand at no cost to those who wait for it. The
 * longer its single waits, the less of the wait they need to be, since they make a tail.
 */
static bool is_felt(const struct peer *peer, const struct thresholds *thresholds)
{
    uint64_t harm_ns = row_harm_ns(&peer->row), awaited_ns = peer->member->awaited_ns;
    uint64_t longest_ns = min_u64(harm_ns, row_longest_ns(&peer->row));
    double share = thresholds->share * (longest_ns > thresholds->long_wait_ns / 5 ? 1 : 3);

    return (double)harm_ns >= share * (double)awaited_ns ||
           (longest_ns > thresholds->long_wait_ns &&
            peer->member->ends_ns[END_TIMER] < awaited_ns / 2);
}

void finding_follow(const struct findings *findings, struct finding *finding)
{
    struct chains *chains = findings->measured->chains;

    if (!chains || finding->blocked_on)
        return;
    struct blocked_on *blocked_on = finding->blocked_on = allocate(1, sizeof(*blocked_on));

    blocked_on->chain = chain_of(chains, finding->identity, findings->query->by);
    blocked_on->subject = index_pointer(&blocked_on->chain->members, finding->identity->key);
    list_peers(findings, blocked_on);
    for (struct peer *peer = blocked_on->peers; peer < blocked_on->peers + blocked_on->count;
         peer++) {
        const struct thresholds *thresholds = &findings->query->thresholds;
        bool matters = peer->finding.verdict.victim && is_felt(peer, thresholds);

        peer->finding.row = &peer->row;
        peer->finding.verdict = verdict_of(findings->interval, &peer->row, thresholds);
        peer->finding.verdict.victim &= matters;
    }
}

void blocked_on_free(struct blocked_on *blocked_on)
{
    if (!blocked_on)
        return;
    for (size_t i = 0; i < blocked_on->count; i++)
        free(blocked_on->peers[i].row.culprits);
    free(blocked_on->peers);
    free(blocked_on);
}

static bool waited_behind(const struct finding *finding, const struct finding *other)
{
    return finding->verdict.kind == VERDICT_NEIGHBORS &&
           finding->row->culprits[0].party == other->row->party;
}

/* A hog that talks to its victim loses much too, to its own threads and to that victim. */
static bool is_its_hog(const struct finding *finding, const struct peer *peer)
{
    return waited_behind(finding, &peer->finding) &&
           (peer->finding.verdict.kind == VERDICT_SELF || waited_behind(&peer->finding, finding));
}

const struct finding *finding_cause(const struct finding *finding, size_t rank)
{
    const struct blocked_on *blocked_on = finding->blocked_on;
    const struct finding *own = finding->verdict.victim ? finding : NULL;

    for (size_t i = 0; blocked_on && i < blocked_on->count; i++) {
        const struct peer *peer = &blocked_on->peers[i];

        if (!peer->finding.verdict.victim || is_its_hog(finding, peer))
            continue;
        if (own && row_harm_ns(own->row) >= row_harm_ns(&peer->row)) {
            if (!rank--)
                return own;
            own = NULL;
        }
        if (!rank--)
            return &peer->finding;
    }
    return rank ? NULL : own;
}

const struct finding *finding_second_cause(const struct finding *finding)
{
    const struct finding *cause = finding_cause(finding, 0), *second = finding_cause(finding, 1);

    return second && (second == finding || row_harm_ns(second->row) >= row_harm_ns(cause->row) / 10)
               ? second
               : NULL;
}
