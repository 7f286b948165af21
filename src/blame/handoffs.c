/*
 * Hand-offs. Workloads that pass work to each other on one CPU wait behind each other, and nothing
 * is wrong. A wakeup links its waker with the woken for a moment. The start of a wait behind a
 * workload that the waiter is linked with, directly or through others, is a hand-off.
 *
 * A hand-off is charged like any wait, in history.c. Here it is only noted a second time.
 */
#include "blame/runqueue.h"

/* Long enough for a reply. A link that lasted would join strangers through a logger or a proxy. */
#define LINK_NS (20 * NS_PER_MS)
/* Of one workload's turn on the CPU, so that a hog which also talks to its victim is named. */
#define TURN_NS NS_PER_MS
/* Of a wait in which it never runs, so that hogs which take short turns are named too. */
#define WAIT_NS (5 * NS_PER_MS)

/* NULL for a kernel thread: those wake everyone. */
static struct workload_rq *workload_of(struct runqueue *rq, struct account *account)
{
    return account->identity->kind <= KIND_HOST ? workload_rq_find(rq, account) : NULL;
}

ALWAYS_INLINE struct workload_rq *local_workload(struct runqueue *rq, const struct group_rq *group,
                                                 uint32_t tid)
{
    return group && !group->is_shared ? group->workload
                                      : workload_of(rq, task_map_thread(rq->tasks, tid));
}

static void remove_link(struct runqueue *rq, struct wakeup_link *link)
{
    link->ends[0]->links--;
    link->ends[1]->links--;
    *link = rq->links[--rq->link_count];
}

void handoffs_expire(struct runqueue *rq)
{
    for (size_t i = rq->link_count; i-- > 0;)
        if (rq->links[i].time_ns + LINK_NS < rq->run_began_ns)
            remove_link(rq, &rq->links[i]);
}

void handoffs_link(struct runqueue *rq, const struct group_rq *group, uint32_t tid,
                   uint32_t waker_tid)
{
    struct workload_rq *woken = local_workload(rq, group, tid);
    struct workload_rq *waker = waker_tid == rq->runner_tid
                                    ? local_workload(rq, rq->runner_group, waker_tid)
                                    : workload_of(rq, task_map_workload(rq->tasks, waker_tid));
    struct wakeup_link *oldest = rq->links;

    if (!woken || !waker)
        return;
    for (struct wakeup_link *link = rq->links; link < rq->links + rq->link_count; link++) {
        if ((link->ends[0] == waker && link->ends[1] == woken) ||
            (link->ends[1] == waker && link->ends[0] == woken)) {
            link->time_ns = rq->now_ns;
            return;
        }
        oldest = link->time_ns < oldest->time_ns ? link : oldest;
    }
    if (rq->link_count == MAX_LINKS)
        remove_link(rq, oldest);
    rq->links[rq->link_count++] = (struct wakeup_link){{waker, woken}, rq->now_ns};
    waker->links++;
    woken->links++;
}

/* Lists the runner and all that it is linked with, and marks each. */
static size_t find_linked(const struct runqueue *rq, struct workload_rq **linked)
{
    size_t count = 1;

    linked[0]->is_linked = true;
    for (size_t before = 0; before < count && count <= rq->link_count;) {
        before = count;
        for (const struct wakeup_link *link = rq->links; link < rq->links + rq->link_count;
             link++) {
            if (link->ends[0]->is_linked == link->ends[1]->is_linked)
                continue;
            linked[count] = link->ends[link->ends[0]->is_linked];
            linked[count++]->is_linked = true;
        }
    }
    return count;
}

/* `delayed_ns` is when the workload began to wait, which may be before this stretch. */
static void note_handoff(struct runqueue *rq, culprit_key runner, struct held_wait wait,
                         uint64_t delayed_ns)
{
    struct account *waiter = wait.workload->account;
    uint64_t from_ns = max_u64(wait.from_ns, rq->run_began_ns);
    uint64_t to_ns =
        min_u64(min_u64(wait.to_ns, max_u64(delayed_ns, wait.workload->ran_ns) + WAIT_NS),
                max_u64(delayed_ns, rq->turn_began_ns) + TURN_NS);

    if (from_ns >= to_ns || wait.is_doubted)
        return;
    uint64_t ns = (to_ns - from_ns) * rq->weight;
    account_add_handoff(waiter, runner, ns);
    if (UNLIKELY(rq->matrix->timeline))
        timeline_add(rq,
                     (struct span){from_ns, to_ns, ns, waiter->number, runner >> 1,
                                   .kind = SPAN_HANDOFF, .flags = runner & 1 ? SPAN_REALTIME : 0});
}

void handoffs_end_run(struct runqueue *rq, const struct group_rq *group, culprit_key runner)
{
    struct workload_rq *linked[MAX_LINKS + 1];

    handoffs_expire(rq);
    linked[0] = rq->link_count ? local_workload(rq, group, rq->runner_tid) : NULL;
    if (!linked[0] || !linked[0]->links)
        return;
    size_t count = find_linked(rq, linked);

    linked[0]->ran_ns = rq->now_ns;
    for (size_t i = 0; i < rq->wait_count; i++)
        if (UNLIKELY(rq->waits[i].to_ns > rq->run_began_ns) && rq->waits[i].workload->is_linked)
            note_handoff(rq, runner, rq->waits[i], rq->waits[i].from_ns);
    for (size_t i = 0; i < count; i++) {
        linked[i]->is_linked = false;
        if (linked[i]->state == WAITING)
            note_handoff(rq, runner,
                         (struct held_wait){linked[i], linked[i]->since_ns, rq->now_ns, false},
                         linked[i]->delayed_ns);
    }
}
