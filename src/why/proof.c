#include "why/proof.h"

#include "base/memory.h"
#include "output/page.h"

#include <inttypes.h>
#include <sched.h>
#include <stdlib.h>

/* The rule, then what follows from it. For an unresolved decision, the second says why. */
static const char *const wording[RULE_COUNT][2] = {
    [RULE_QUOTA] = {"A group that has used its quota, and all below it, may not run until the "
                    "next period.",
                    "The thread was held back, whoever had the CPU."},
    [RULE_CLASS_BUDGET] = {"Real-time and deadline threads may not run past their budget for "
                           "the period.",
                           "The thread was held back, whoever had the CPU."},
    [RULE_MIGRATED] = {"A moved thread joins the other CPU's queue, and waits for a switch there.",
                       "It waited for that switch. Whether staying would have been faster is not "
                       "known."},
    [RULE_INTERRUPT] = {"Interrupts come before every thread.",
                        "No thread could run until the handler returned."},
    [RULE_HIGHER_CLASS] = {"Deadline comes before real-time, and real-time before fair. Within a "
                           "class, an equal is not preempted.",
                           "The thread could not be picked."},
    [RULE_INELIGIBLE] = {"EEVDF picks only among entities whose lag is not negative.",
                         "It had had more than its share, and was not eligible."},
    [RULE_LATER_DEADLINE] = {"Among eligible entities, EEVDF picks the earliest virtual deadline.",
                             "It was eligible, and lost to the earlier deadline."},
    [RULE_PROTECTED_SLICE] = {"EEVDF lets the running entity finish its slice while it is "
                              "eligible.",
                              "Its deadline was the earlier, but it did not preempt."},
    [RULE_MORE_VRUNTIME] = {"CFS runs the entity with the least vruntime, which grows faster "
                            "with a lower weight.",
                            "It was not the one with the least."},
    [RULE_IDLE_EXIT] = {"An idle CPU must be roused, and leave its idle state, before it can "
                        "switch.",
                        "Nobody was preferred to the thread."},
    [UNRESOLVED_NOT_PREEMPTED] = {"The running task keeps the CPU until the scheduler next picks.",
                                  "Unresolved: the fields do not favour the running task, and no "
                                  "pick had been made since."},
    [UNRESOLVED_PASSED_OVER] = {"The fair class can prefer a buddy, or pass over a thread that "
                                "has yielded.",
                                "Unresolved: the fields do not favour the task that was picked."},
    [UNRESOLVED_NOT_READ] = {"The fair class shares the CPU by weight.",
                             "Unresolved: its queue had not been read since the last switch or "
                             "unthrottle. Where many groups wait on one CPU, they take turns."},
    [UNRESOLVED_TOO_DEEP] = {"The fair class shares the CPU by weight.",
                             "Unresolved: it lost more than eight levels above its own queue."},
    [UNRESOLVED_NO_FIELDS] = {"The fair class shares the CPU by weight.",
                              "Unresolved: this kernel's run queues lack the fields that are "
                              "compared."},
    [UNRESOLVED_OTHER_CLASS] = {"A task is preempted only where the kernel allows it.",
                                "Unresolved: the thread is not in the fair class, and the running "
                                "task does not outrank it."},
    [UNRESOLVED_NO_OCCUPANT] =
        {"Who has a CPU is learnt at its next switch or tick.",
         "Unresolved: the capture ended first, or the kernel did not report the switch."},
};

const char *step_key(enum proof_step step)
{
    return (const char *const[]){"observed", "rule", "decision", "effect"}[step];
}

static struct figure magnitude(int64_t ns)
{
    return format_duration(ns < 0 ? -(uint64_t)ns : (uint64_t)ns);
}

char *describe_entity(const struct capture_info *info, uint32_t group, unsigned level,
                      unsigned depth)
{
    return level ? cfs_rq_path(&info->names, group, level - 1, depth) : copy_string("the thread");
}

static void write_limit(FILE *out, const struct capture_info *info, const struct why_snapshot *snap)
{
    if (!(snap->flags & SNAP_QUOTA && snap->flags & SNAP_FOUND)) {
        fputs("Its group was throttled; the limit that did it was not read.", out);
        return;
    }
    char *queue = cfs_rq_path(&info->names, snap->group, snap->level, snap->depth);
    fprintf(out, "%s, %s, has a quota of %s every %s, and %s%s left on this CPU.", queue,
            snap->level ? "an ancestor" : "its own group",
            format_duration(snap->limit.quota_ns).text, format_duration(snap->limit.period_ns).text,
            snap->limit.remaining_ns < 0 ? "-" : "", magnitude(snap->limit.remaining_ns).text);
    free(queue);
}

static void write_comparison(FILE *out, const struct capture_info *info,
                             const struct why_snapshot *snap)
{
    const struct why_pick_state *pick = &snap->pick;
    struct entity_comparison cmp = compare_entities(snap);
    char *queue = cfs_rq_path(&info->names, snap->group, snap->level, snap->depth);
    char *entity = describe_entity(info, snap->group, snap->level, snap->depth);

    fprintf(out, " On the queue of %s, %s had weight %" PRIu64 " and vruntime %" PRIu64, queue,
            entity, shown_weight(&pick->se), pick->se.vruntime);
    if (info->start.abilities & WHY_IS_EEVDF)
        fprintf(out,
                ". The average was %" PRIu64 ", so its lag was %s%s. The running entity had "
                "weight %" PRIu64 ", and a deadline %s %s%s.",
                cmp.average, cmp.lag < 0 ? "-" : "", magnitude(cmp.lag).text,
                shown_weight(&pick->curr), magnitude(cmp.deadline_gap).text,
                cmp.deadline_gap < 0 ? "later" : "earlier",
                cmp.curr_eligible ? "" : "; it was not eligible itself");
    else
        fprintf(out, ". The running entity had weight %" PRIu64 " and vruntime %" PRIu64 ", %s %s.",
                shown_weight(&pick->curr), pick->curr.vruntime, magnitude(cmp.vruntime_gap).text,
                cmp.vruntime_gap < 0 ? "more" : "less");
    free(entity);
    free(queue);
}

static void write_class(FILE *out, const struct why_task *task)
{
    fputs(policy_name(task->policy), out);
    if (realtime_priority(task))
        fprintf(out, " at priority %d", realtime_priority(task));
    if (runs_as_realtime(task) && task->policy != SCHED_FIFO && task->policy != SCHED_RR &&
        task->policy != SCHED_DEADLINE)
        fputs(", boosted while it holds a lock", out);
}

static void write_running(FILE *out, const struct capture_info *info, const struct phase *phase)
{
    char *who = describe_exec(&info->names, &phase->ran);

    if (phase->ran.kind == EXEC_IDLE)
        fprintf(out, "CPU %" PRIu32 " was idle.", phase->cpu);
    else if (phase->ran.kind == EXEC_UNKNOWN)
        fprintf(out, "It was queued on CPU %" PRIu32 ".", phase->cpu);
    else
        fprintf(out, "CPU %" PRIu32 " ran %s.", phase->cpu, who);
    free(who);
}

static char *observation(const struct capture_info *info, const struct episode *episode,
                         const struct proof *proof)
{
    enum sched_rule rule = proof->phase.rule;
    struct memstream text;
    FILE *out = memstream_begin(&text);

    if (rule == RULE_QUOTA) {
        write_limit(out, info, &proof->snap);
        return memstream_end(&text);
    }
    if (rule == RULE_CLASS_BUDGET) {
        fputs("The thread is ", out);
        write_class(out, &episode->thread);
        fputs(", and its runtime was used up.", out);
        return memstream_end(&text);
    }
    if (rule == RULE_MIGRATED)
        fprintf(out, "It was moved from CPU %" PRIu32 " while it waited. ", proof->from_cpu);
    write_running(out, info, &proof->phase);
    if (rule == RULE_HIGHER_CLASS && proof->phase.ran.kind == EXEC_TASK) {
        fputs(" That is ", out);
        write_class(out, &proof->phase.ran.task);
        fputs("; the thread is ", out);
        write_class(out, &episode->thread);
        putc('.', out);
    } else if (has_pick_state(&proof->snap) && rule != UNRESOLVED_NO_FIELDS) {
        write_comparison(out, info, &proof->snap);
    }
    return memstream_end(&text);
}

char *describe_step(const struct capture_info *info, const struct episode *episode,
                    enum cause cause, enum proof_step step)
{
    const struct proof *proof = &episode->proofs[cause];
    uint64_t ns = episode->causes_ns[cause], own_ns = proof->phase.end_ns - proof->phase.start_ns;
    struct figure share = format_share(ns, episode_total_ns(episode));

    if (step == STEP_OBSERVED)
        return observation(info, episode, proof);
    if (step != STEP_EFFECT)
        return copy_string(wording[proof->phase.rule][step - STEP_RULE]);
    if (own_ns == ns)
        return format_string("It waited %s, %s of the episode.", format_duration(ns).text,
                             share.text);
    return format_string("It waited %s in this phase, and %s for this cause: %s of the episode.",
                         format_duration(own_ns).text, format_duration(ns).text, share.text);
}

char *describe_beginning(const struct capture_info *info, const struct episode *episode)
{
    if (episode->beginning == BEGAN_BY_PREEMPTION)
        return copy_string("switched out while runnable");
    if (episode->beginning == BEGAN_EARLIER)
        return copy_string("already waiting when the capture began");
    if (episode->beginning == BEGAN_UNSEEN)
        return copy_string("its start was not seen");

    char *waker = describe_exec(&info->names, &episode->waker);
    char *text = format_string("%s by %s",
                               episode->beginning == BEGAN_BY_WAKEUP ? "woken" : "created", waker);
    free(waker);
    return text;
}

char *describe_left_out(const struct capture_info *info)
{
    const struct why_health *health = &info->health;

    if (!health->earlier_episodes)
        return NULL;
    return format_string("Left out: the last %s of %" PRIu64
                         " wait%s that began before the capture.",
                         format_duration(health->earlier_ns).text, health->earlier_episodes,
                         plural(health->earlier_episodes));
}

const char *describe_no_waits(const struct capture_info *info)
{
    const struct why_health *health = &info->health;

    if (health->earlier_episodes || health->lost_episodes || health->lost_records ||
        health->malformed_records)
        return "That does not mean that there was none: some of its time was missed.";
    return "A thread that sleeps, or that keeps its CPU, is not waiting for one; 'schedblame "
           "offcpu' shows where threads block. A thread that waited throughout can be missed if it "
           "is real-time or throttled, or the capture is short: ps shows it in state R.";
}

char *describe_losses(const struct capture_info *info)
{
    const struct why_health *health = &info->health;
    const struct totals *totals = &info->totals;
    struct memstream text;
    FILE *out = memstream_begin(&text);

    if (totals->tainted_count)
        fprintf(out, "%" PRIu64 " wait%s, %s in all, lost a boundary: counted, not explained. ",
                totals->tainted_count, plural(totals->tainted_count),
                format_duration(totals->tainted_ns).text);
    if (health->lost_episodes)
        fprintf(out, "The end of %" PRIu64 " wait%s was lost. ", health->lost_episodes,
                plural(health->lost_episodes));
    if (health->lost_records)
        fprintf(out,
                "%" PRIu64 " record%s lost, and whole waits may be missing with them; raise "
                "--buffer, or follow fewer threads. ",
                health->lost_records, health->lost_records == 1 ? " was" : "s were");
    if (health->malformed_records)
        fprintf(out, "%" PRIu64 " record%s came too late or made no sense. ",
                health->malformed_records, plural(health->malformed_records));
    if (health->failed_sums)
        fprintf(out, "The causes of %" PRIu64 " wait%s did not add up, which is a bug. ",
                health->failed_sums, plural(health->failed_sums));
    memstream_end(&text);
    if (!text.size) {
        free(text.bytes);
        return NULL;
    }
    text.bytes[text.size - 1] = '\0';
    return text.bytes;
}
