#include "why/json.h"

#include <stdlib.h>

static void put_owned(struct json *json, const char *key, char *text)
{
    json_string(json, key, text);
    free(text);
}

/* An id is null for a task outside our PID namespace. */
static void put_ids(struct json *json, const struct why_task *task)
{
    json_uint_or_null(json, "tid", task->tid, task->tid);
    json_uint_or_null(json, "pid", task->pid, task->pid);
    json_uint(json, "host_tid", task->host_tid);
    json_string(json, "comm", task->host_pid ? task->comm : NULL);
    json_string(json, "process", task->host_pid ? task->process : NULL);
}

static void put_workload(struct json *json, const struct capture_info *info,
                         const struct exec_context *exec)
{
    struct exec_owner who = exec_owner(&info->names, exec);

    json_string(json, "name", who.name);
    json_string(json, "cgroup", who.cgroup);
    json_string(json, "kind", exec->kind == EXEC_IDLE ? "idle" : party_kind_name(who.kind));
    if (exec->kind == EXEC_INTERRUPT)
        json_string(json, "handler", interrupt_name(&exec->interrupt).text);
}

static void put_exec(struct json *json, const char *key, const struct capture_info *info,
                     const struct exec_context *exec)
{
    json_begin_object(json, key);
    put_workload(json, info, exec);
    if (exec->kind == EXEC_TASK)
        put_ids(json, &exec->task);
    json_end_object(json);
}

static void put_causes(struct json *json, const char *key, const uint64_t *values)
{
    json_begin_object(json, key);
    for (enum cause cause = 0; cause < CAUSE_COUNT; cause++)
        json_uint(json, cause_key(cause), values[cause]);
    json_end_object(json);
}

static void put_phase(struct json *json, const struct capture_info *info,
                      const struct episode *episode, const struct phase *phase)
{
    json_uint(json, "start_ns", phase->start_ns - episode->wake_ns);
    json_uint(json, "end_ns", phase->end_ns - episode->wake_ns);
    json_string(json, "cause", cause_key(rule_cause(phase->rule)));
    json_string(json, "reason", rule_key(phase->rule));
    json_uint(json, "cpu", phase->cpu);
    put_exec(json, "ran", info, &phase->ran);
}

static void put_hierarchy(struct json *json, const struct capture_info *info,
                          const struct episode *episode)
{
    int lost_level = episode_lost_level(episode);

    json_begin_object(json, "hierarchy");
    json_uint_or_null(json, "lost_level", (uint64_t)lost_level, lost_level >= 0);
    json_bool(json, "truncated", episode->depth >= WHY_LEVELS);
    json_begin_array(json, "levels");
    for (unsigned i = 0; i <= episode->depth && i < WHY_LEVELS && !episode->tainted; i++) {
        json_begin_object(json, NULL);
        json_uint(json, "level", i);
        put_owned(json, "queue", cfs_rq_path(&info->names, episode->group, i, episode->depth));
        put_owned(json, "entity", describe_entity(info, episode->group, i, episode->depth));
        json_uint(json, "lost_ns", episode->levels[i].lost_ns);
        json_uint(json, "ineligible", episode->levels[i].ineligible);
        json_uint(json, "later_deadline", episode->levels[i].later_deadline);
        json_uint(json, "other", episode->levels[i].other);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

static void put_pick(struct json *json, const struct capture_info *info,
                     const struct why_snapshot *snap)
{
    const struct why_pick_state *pick = &snap->pick;
    struct entity_comparison cmp = compare_entities(snap);

    json_uint(json, "vruntime", pick->se.vruntime);
    json_uint(json, "weight", shown_weight(&pick->se));
    json_uint(json, "rival_vruntime", pick->curr.vruntime);
    json_uint(json, "rival_weight", shown_weight(&pick->curr));
    if (!(info->start.abilities & WHY_IS_EEVDF))
        return;
    json_uint(json, "average_vruntime", cmp.average);
    json_int(json, "lag_ns", cmp.lag);
    json_uint(json, "deadline", pick->se.deadline);
    json_uint(json, "rival_deadline", pick->curr.deadline);
    json_int(json, "deadline_gap_ns", cmp.deadline_gap);
}

static void put_state(struct json *json, const struct capture_info *info, const struct proof *proof)
{
    const struct why_snapshot *snap = &proof->snap;
    const struct exec_context *ran = &proof->phase.ran;

    json_begin_object(json, "state");
    if (snap->flags & SNAP_FOUND) {
        json_uint(json, "level", snap->level);
        put_owned(json, "queue", cfs_rq_path(&info->names, snap->group, snap->level, snap->depth));
    }
    if (snap->flags & SNAP_FOUND && snap->flags & SNAP_QUOTA) {
        json_uint(json, "quota_ns", snap->limit.quota_ns);
        json_uint(json, "period_ns", snap->limit.period_ns);
        json_int(json, "remaining_ns", snap->limit.remaining_ns);
    } else if (has_pick_state(snap) && proof->phase.rule != UNRESOLVED_NO_FIELDS) {
        put_pick(json, info, snap);
    } else if (proof->phase.rule == RULE_MIGRATED) {
        json_uint(json, "from_cpu", proof->from_cpu);
    } else if (proof->phase.rule == RULE_HIGHER_CLASS && ran->kind == EXEC_TASK) {
        json_string(json, "policy", policy_name(ran->task.policy));
        json_int(json, "priority", realtime_priority(&ran->task));
    } else if (proof->phase.rule == RULE_INTERRUPT && ran->kind == EXEC_INTERRUPT) {
        json_string(json, "handler", interrupt_name(&ran->interrupt).text);
        json_uint(json, ran->interrupt.kind == WHY_DEVICE ? "irq" : "vector",
                  ran->interrupt.number);
    }
    json_end_object(json);
}

static void put_proofs(struct json *json, const struct capture_info *info,
                       const struct episode *episode)
{
    enum cause ranked[CAUSE_COUNT];
    size_t count = episode->tainted ? 0 : rank_causes(episode->causes_ns, ranked);

    json_begin_array(json, "proof");
    for (size_t i = 0; i < count; i++) {
        const struct proof *proof = &episode->proofs[ranked[i]];

        json_begin_object(json, NULL);
        put_phase(json, info, episode, &proof->phase);
        json_string(json, "evidence", evidence_key(rule_evidence(proof->phase.rule, &proof->snap)));
        put_state(json, info, proof);
        for (enum proof_step step = 0; step < STEP_COUNT; step++)
            put_owned(json, step_key(step), describe_step(info, episode, ranked[i], step));
        json_end_object(json);
    }
    json_end_array(json);
}

static void put_runners(struct json *json, const struct capture_info *info,
                        const struct runners *runners, bool by_thread)
{
    json_begin_array(json, "ran");
    for (size_t i = 0; i < runners->count; i++) {
        const struct exec_context *who = &runners->items[i].who;

        json_begin_object(json, NULL);
        put_workload(json, info, who);
        if (who->kind == EXEC_TASK && by_thread)
            put_ids(json, &who->task);
        else if (who->kind == EXEC_TASK)
            json_string(json, "process", who->task.process);
        json_uint(json, "ns", runners->items[i].ns);
        json_end_object(json);
    }
    json_end_array(json);
}

void episode_json(struct json *json, const struct capture_info *info, const struct episode *episode)
{
    static const char *const beginnings[] = {
        [BEGAN_BY_WAKEUP] = "wakeup",
        [BEGAN_AS_NEW_THREAD] = "new_thread",
        [BEGAN_BY_PREEMPTION] = "preemption",
        [BEGAN_EARLIER] = "earlier",
        [BEGAN_UNSEEN] = "unseen",
    };
    struct exec_context thread = exec_of_task(&episode->thread);
    struct exec_owner who = exec_owner(&info->names, &thread);

    put_ids(json, &episode->thread);
    json_string(json, "workload", who.workload ? who.name : NULL);
    json_string(json, "cgroup", who.cgroup);
    json_uint_or_null(json, "waking_ns", episode->waking_ns, episode->waking_ns);
    json_uint(json, "wake_ns", episode->wake_ns);
    json_uint(json, "run_ns", episode->run_ns);
    json_uint(json, "total_ns", episode_total_ns(episode));
    put_causes(json, "causes_ns", episode->causes_ns);
    json_uint_or_null(json, "run_delay_ns", episode->run_delay_ns, episode->has_run_delay);
    json_bool(json, "tainted", episode->tainted);
    json_bool(json, "unfinished", episode->unfinished);
    json_string(json, "began", beginnings[episode->beginning]);
    if (episode->beginning <= BEGAN_AS_NEW_THREAD)
        put_exec(json, "waker", info, &episode->waker);
    else
        json_null(json, "waker");
    json_uint(json, "cpu", episode->cpu);
    json_uint(json, "migrations", episode->migrations);
    json_uint(json, "repeated_wakeups", episode->repeated_wakeups);
    put_runners(json, info, &episode->runners, true);
    json_bool(json, "timeline_truncated", episode->joined_count);
    json_begin_array(json, "timeline");
    for (size_t i = 0; i < episode->phase_count; i++) {
        json_begin_object(json, NULL);
        put_phase(json, info, episode, &episode->timeline[i]);
        json_end_object(json);
    }
    json_end_array(json);
    put_hierarchy(json, info, episode);
    put_proofs(json, info, episode);
}

void summary_json(struct json *json, const struct capture_info *info)
{
    const struct totals *totals = &info->totals;
    const struct why_health *health = &info->health;

    json_string(json, "host", info->start.host);
    json_string(json, "kernel", info->start.release);
    json_string(json, "scheduler", info->start.abilities & WHY_IS_EEVDF ? "eevdf" : "cfs");
    json_string(json, "target", info->start.target);
    json_time(json, "start_time", info->start.wall_ns);
    json_uint(json, "start_ns", info->start.time_ns);
    json_uint(json, "duration_ns", info->end_ns - info->start.time_ns);
    json_uint(json, "episodes", totals->count);
    json_uint(json, "total_ns", totals->total_ns);
    json_uint_or_null(json, "p50_ns", totals_percentile_ns(totals, 50), totals->count);
    json_uint_or_null(json, "p90_ns", totals_percentile_ns(totals, 90), totals->count);
    json_uint_or_null(json, "p99_ns", totals_percentile_ns(totals, 99), totals->count);
    json_uint_or_null(json, "longest_ns", totals->longest_ns, totals->count);
    put_causes(json, "causes_ns", totals->causes_ns);
    put_causes(json, "episodes_by_main_cause", totals->led_count);
    put_runners(json, info, &totals->runners, false);

    json_begin_object(json, "evidence");
    json_bool(json, "direct", info->start.abilities & WHY_HOOKS_ELIGIBILITY);
    json_uint(json, "compared", health->verdicts_compared);
    json_uint(json, "agreed", health->verdicts_agreed);
    json_end_object(json);

    json_begin_object(json, "health");
    json_uint(json, "tainted_episodes", totals->tainted_count);
    json_uint(json, "tainted_ns", totals->tainted_ns);
    json_uint(json, "unfinished_episodes", totals->unfinished_count);
    json_uint(json, "earlier_episodes", health->earlier_episodes);
    json_uint(json, "earlier_ns", health->earlier_ns);
    json_uint(json, "lost_episodes", health->lost_episodes);
    json_uint(json, "lost_records", health->lost_records);
    json_uint(json, "malformed_records", health->malformed_records);
    json_uint(json, "silent_switches", health->silent_switches);
    json_uint(json, "failed_sums", health->failed_sums);
    json_end_object(json);
}
