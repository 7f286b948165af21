/*
 * Every figure is divided the same way. Its spans say what fraction of it lies before a moment, and
 * a slice gets the amount before its end less the amount before its start. So rounding never adds
 * up, and where the spans add up to the figure, each is placed to the nanosecond.
 */
#include "model/slice.h"

#include "base/memory.h"
#include "base/units.h"
#include "model/builder.h"
#include "model/stretches.h"

#include <stdlib.h>

/* A throttle this much longer than any in the timeline began in an earlier cut. */
#define CLOCKS_AGREE_NS NS_PER_MS

/* Of some spans: how much lies before the slice, how much before its end, and how much in all. */
struct span_sum {
    uint64_t before, through, all;
};

/* What the timeline says of a row's longest wait, or of its longest throttle. */
struct longest_stretch {
    struct stretch overall, earliest;
    uint64_t in_slice_ns;
};

struct party_spans {
    struct account *account;
    struct span_sum run, waiting, caused, throttled;
    struct longest_stretch wait, throttle;
};

struct slicer {
    const struct interval *cut;
    uint64_t from_ns, to_ns; /* on rq->clock; the first and the last slice have no outer bound */
    struct span_sum elapsed, busy, lost;
    uint64_t blamed_until_ns; /* in a crowd, the timeline has no room for all blame */
    struct party_spans *parties;
    struct index blame;     /* span_sums, by victim and culprit */
    struct index handoffs;  /* the same */
    struct index waits;     /* span_sums that count, by victim and histogram bucket */
    struct index throttles; /* the latest stretch, by victim and CPU */
    struct builder builder;
};

static uint64_t pair_key(uint32_t party, uint64_t detail)
{
    return ((uint64_t)party + 1) << 33 | detail;
}

static uint64_t blame_key(uint32_t victim, uint32_t culprit, bool realtime)
{
    bool is_external = culprit != victim && culprit != NO_PARTY;

    return pair_key(victim, (uint64_t)culprit << 1 | (realtime && is_external));
}

static uint64_t span_before(const struct span *span, uint64_t at_ns)
{
    if (at_ns <= span->from_ns)
        return 0;
    if (at_ns >= span->to_ns)
        return span->ns;
    return span_part_ns(span, at_ns - span->from_ns);
}

static struct span_sum sum_of(const struct slicer *slicer, const struct span *span)
{
    return (struct span_sum){span_before(span, slicer->from_ns), span_before(span, slicer->to_ns),
                             span->ns};
}

static void add_sum(struct span_sum *sum, struct span_sum more)
{
    sum->before += more.before;
    sum->through += more.through;
    sum->all += more.all;
}

static void note_stretch(const struct slicer *slicer, struct longest_stretch *longest,
                         struct stretch stretch)
{
    if (stretch.to_ns - stretch.from_ns >= longest->overall.to_ns - longest->overall.from_ns)
        longest->overall = stretch;
    if (!longest->earliest.to_ns || stretch.from_ns <= longest->earliest.from_ns)
        longest->earliest = stretch;
    if (stretch.from_ns < slicer->to_ns && stretch.to_ns > slicer->from_ns)
        longest->in_slice_ns =
            max_u64(longest->in_slice_ns, min_u64(stretch.to_ns, slicer->to_ns) - stretch.from_ns);
}

static void add_wait(struct slicer *slicer, const struct span *span)
{
    note_stretch(slicer, &slicer->parties[span->party].wait,
                 (struct stretch){span->to_ns - min_u64(span->ns, span->to_ns), span->to_ns});
    if (span->flags & (SPAN_GOES_ON | SPAN_MIGRATED))
        return;
    add_sum(index_put_zeroed(&slicer->waits, pair_key(span->party, histogram_bucket(span->ns)),
                             sizeof(struct span_sum)),
            (struct span_sum){span->to_ns <= slicer->from_ns, span->to_ns <= slicer->to_ns, 1});
}

static void add_throttle(struct slicer *slicer, const struct span *span, struct span_sum sum)
{
    struct party_spans *victim = &slicer->parties[span->party];
    struct stretch *stretch =
        index_put_zeroed(&slicer->throttles, pair_key(span->party, span->cpu), sizeof(*stretch));

    if (span->from_ns != stretch->to_ns)
        stretch->from_ns = span->from_ns;
    stretch->to_ns = span->to_ns;
    note_stretch(slicer, &victim->throttle, *stretch);
    add_sum(&victim->throttled, sum);
    if (span->other != NO_PARTY && sum.through > sum.before)
        account_add_limiter(victim->account, slicer->parties[span->other].account,
                            sum.through - sum.before);
}

static void add_blame(struct slicer *slicer, const struct span *span, struct span_sum sum)
{
    uint64_t key = blame_key(span->party, span->other, span->flags & SPAN_REALTIME);

    add_sum(index_put_zeroed(&slicer->blame, key, sizeof(sum)), sum);
    slicer->blamed_until_ns = max_u64(slicer->blamed_until_ns, span->to_ns);
    if (span->other == NO_PARTY)
        return;
    add_sum(&slicer->parties[span->party].waiting, sum);
    add_sum(&slicer->parties[span->other].caused, sum);
}

static void add_span(struct slicer *slicer, const struct span *span)
{
    struct span_sum sum = sum_of(slicer, span);

    if (span->kind == SPAN_LOST)
        add_sum(&slicer->lost, sum);
    else if (span->kind == SPAN_RUN)
        add_sum(&slicer->busy, sum);
    if (span->party == NO_PARTY)
        return;
    if (span->kind == SPAN_RUN)
        add_sum(&slicer->parties[span->party].run, sum);
    else if (span->kind == SPAN_WAIT)
        add_wait(slicer, span);
    else if (span->kind == SPAN_BLAME)
        add_blame(slicer, span, sum);
    else if (span->kind == SPAN_HANDOFF)
        add_sum(index_put_zeroed(&slicer->handoffs,
                                 blame_key(span->party, span->other, span->flags & SPAN_REALTIME),
                                 sizeof(sum)),
                sum);
    else if (span->kind == SPAN_THROTTLE)
        add_throttle(slicer, span, sum);
}

/* The slice's part of an amount that goes with these spans, which may be NULL. */
static uint64_t share(const struct slicer *slicer, uint64_t amount, const struct span_sum *spans)
{
    if (!spans || !spans->all)
        spans = &slicer->elapsed;
    return scale_u64(amount, spans->through, spans->all) -
           scale_u64(amount, spans->before, spans->all);
}

static uint64_t share_of_blame(const struct slicer *slicer, const struct row *row,
                               struct culprit culprit)
{
    const struct span_sum *waiting = &slicer->parties[row->party].waiting;
    const struct span_sum *spans =
        index_pointer(&slicer->blame, blame_key(row->party, culprit.party, culprit.realtime));

    if (waiting->all >= row->internal_ns + row->external_ns)
        return share(slicer, culprit.ns, spans ? spans : waiting);

    /* What has no spans came after the last that there was room for. */
    const struct timeline *timeline = slicer->cut->timeline;
    uint64_t from_ns = max_u64(slicer->blamed_until_ns, timeline->began_ns);
    struct span_sum rest = sum_of(
        slicer, &(struct span){from_ns, timeline->ended_ns,
                               .ns = timeline->ended_ns - min_u64(from_ns, timeline->ended_ns)});
    uint64_t placed_ns = spans ? min_u64(spans->all, culprit.ns) : 0;

    return share(slicer, placed_ns, spans) + share(slicer, culprit.ns - placed_ns, &rest);
}

static uint64_t share_of_handoffs(const struct slicer *slicer, const struct row *row,
                                  struct culprit culprit)
{
    uint64_t key = blame_key(row->party, culprit.party, culprit.realtime);

    return share(slicer, culprit.handoff_ns, index_pointer(&slicer->handoffs, key));
}

/* The stretch that was the cut's longest has that length at its end, whatever its spans show. */
static uint64_t longest_in_slice(const struct slicer *slicer, const struct longest_stretch *longest,
                                 uint64_t of_cut_ns)
{
    const struct timeline *timeline = slicer->cut->timeline;
    struct stretch stretch = longest->overall;
    uint64_t ns = min_u64(longest->in_slice_ns, of_cut_ns);

    if (!stretch.to_ns)
        stretch.to_ns = timeline->ended_ns;
    else if (of_cut_ns > stretch.to_ns - stretch.from_ns + CLOCKS_AGREE_NS &&
             longest->earliest.from_ns <= timeline->began_ns)
        stretch = longest->earliest;
    if (stretch.to_ns <= slicer->from_ns)
        return ns;
    uint64_t later_ns = stretch.to_ns - min_u64(stretch.to_ns, slicer->to_ns);
    return max_u64(ns, of_cut_ns - min_u64(of_cut_ns, later_ns));
}

static struct row slice_figures(const struct slicer *slicer, const struct row *row)
{
    const struct party_spans *spans = &slicer->parties[row->party];
    struct row part = {
        .blind_spots = row->blind_spots,
        .run_ns = share(slicer, row->run_ns, &spans->run),
        .internal_ns =
            share_of_blame(slicer, row, (struct culprit){row->party, .ns = row->internal_ns}),
        .internal_handoff_ns = share_of_handoffs(
            slicer, row, (struct culprit){row->party, .handoff_ns = row->internal_handoff_ns}),
        .throttled_ns = share(slicer, row->throttled_ns, &spans->throttled),
        .idle_wake_ns =
            share_of_blame(slicer, row, (struct culprit){NO_PARTY, .ns = row->idle_wake_ns}),
        .interrupted_ns = share(slicer, row->interrupted_ns, &spans->run),
        .stolen_ns = share(slicer, row->stolen_ns, &spans->run),
        .pinned_ns = share(slicer, row->pinned_ns, &spans->waiting),
        .unseen_ns = share(slicer, row->unseen_ns, &slicer->lost),
        .unaccounted_ns = share(slicer, row->unaccounted_ns, &spans->run),
        .waits_not_kept = row->waits_not_kept,
        .longest_wait_ns = longest_in_slice(slicer, &spans->wait, row->longest_wait_ns),
        .longest_throttle_ns = longest_in_slice(slicer, &spans->throttle, row->longest_throttle_ns),
    };

    for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++) {
        if (!row->waits.counts[bucket])
            continue;
        const struct span_sum *ended = index_pointer(&slicer->waits, pair_key(row->party, bucket));
        part.waits.counts[bucket] =
            (uint32_t)share(slicer, row->waits.counts[bucket], ended ? ended : &spans->waiting);
    }
    return part;
}

static void slice_row(struct slicer *slicer, const struct row *row)
{
    struct account *victim = slicer->parties[row->party].account;
    struct row part = slice_figures(slicer, row);

    for (size_t i = 0; i < row->culprit_count; i++) {
        struct culprit culprit = row->culprits[i];

        culprit.ns = share_of_blame(slicer, row, culprit);
        culprit.handoff_ns = share_of_handoffs(slicer, row, culprit);
        if (culprit.ns)
            account_add_culprit(victim, slicer->parties[culprit.party].account, &culprit);
    }
    if (part.throttled_ns && !victim->limiters.count && row->throttled_by != NO_PARTY)
        account_add_limiter(victim, slicer->parties[row->throttled_by].account, part.throttled_ns);
    if (row_demand_ns(&part) || victim->culprits.count || part.idle_wake_ns || part.unseen_ns ||
        part.blind_spots || part.longest_wait_ns || part.longest_throttle_ns ||
        part.interrupted_ns || part.stolen_ns || part.pinned_ns || part.unaccounted_ns ||
        histogram_count(&part.waits))
        account_add_figures(victim, &part);
}

static void slice_totals(struct slicer *slicer)
{
    const struct interval *cut = slicer->cut;
    struct interval totals = *cut;

    totals.end_wall_ns =
        (int64_t)((uint64_t)cut->end_wall_ns - (cut->duration_ns - slicer->elapsed.through));
    totals.duration_ns = share(slicer, cut->duration_ns, NULL);
    totals.busy_ns = share(slicer, cut->busy_ns, &slicer->busy);
    totals.interrupted_ns = share(slicer, cut->interrupted_ns, NULL);
    totals.stolen_ns = share(slicer, cut->stolen_ns, NULL);
    for (int loss = 0; loss < LOSS_COUNT; loss++)
        totals.losses[loss] = share(slicer, cut->losses[loss],
                                    loss == LOSS_RECORDS || loss == LOSS_NS ? &slicer->lost : NULL);
    builder_add_totals(&slicer->builder, &totals);
}

struct interval *interval_slice(const struct interval *cut, uint64_t from_ns, uint64_t to_ns)
{
    const struct timeline *timeline = cut->timeline;
    struct slicer slicer = {
        .cut = cut,
        .from_ns = from_ns ? timeline->began_ns + from_ns : 0,
        .to_ns = to_ns < cut->duration_ns ? timeline->began_ns + to_ns : UINT64_MAX,
        .elapsed = {from_ns, to_ns, cut->duration_ns},
        .parties = allocate(cut->party_count, sizeof(*slicer.parties)),
    };

    for (size_t i = 0; i < cut->party_count; i++)
        slicer.parties[i].account =
            builder_add(&slicer.builder, identity_hold(cut->parties[i].identity));
    for (size_t i = 0; i < timeline->span_count; i++)
        add_span(&slicer, &timeline->spans[i]);
    slice_totals(&slicer);
    for (size_t i = 0; i < cut->party_count; i++) {
        const struct party_spans *spans = &slicer.parties[i];
        struct party part = cut->parties[i];

        part.run_ns = share(&slicer, part.run_ns, &spans->run);
        part.busiest_ns = share(&slicer, part.busiest_ns, &spans->caused);
        if (!part.busiest_ns)
            part.busiest[0] = '\0';
        account_add_party(spans->account, &part);
    }
    for (size_t i = 0; i < cut->row_count; i++)
        slice_row(&slicer, &cut->rows[i]);

    struct interval *slice = builder_finish(&slicer.builder);
    builder_free(&slicer.builder);
    index_free_all(&slicer.blame);
    index_free_all(&slicer.handoffs);
    index_free_all(&slicer.waits);
    index_free_all(&slicer.throttles);
    free(slicer.parties);
    return slice;
}
