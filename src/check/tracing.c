#include "check/checks.h"

#include "base/memory.h"
#include "base/units.h"
#include "confine/confine.h"
#include "loader/system.h"
#include "os/clock.h"
#include "os/files.h"
#include "workloads/cgroups.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BRIEF_WATCH_NS (50 * NS_PER_MS)

static bool check_privilege(struct checklist *list)
{
    struct error error;

    if (loader_check_privilege(&error)) {
        checklist_fail(list, "privilege", &error);
        return false;
    }
    checklist_add(list, "privilege", STATUS_OK, "%s",
                  geteuid() ? "not root, but with the capabilities to trace" : "root");
    return true;
}

/*
 * Without securityfs, lockdown shows only as the reason why the start was refused. In that case
 * `refusal` is cleared, so that it is not reported twice.
 */
static void check_lockdown(struct checklist *list, struct error *refusal)
{
    struct error lockdown;
    char modes[128];

    fail_lockdown(&lockdown);
    file_read_small(AT_FDCWD, "/sys/kernel/security/lockdown", modes, sizeof(modes));
    bool was_the_cause = refusal->kind == ERROR_REFUSED && !strcmp(refusal->text, lockdown.text);
    if (was_the_cause)
        refusal->kind = ERROR_NONE;
    if (was_the_cause || strstr(modes, "[confidentiality]"))
        checklist_fail(list, "lockdown", &lockdown);
    else if (strstr(modes, "[integrity]"))
        checklist_add(list, "lockdown", STATUS_OK, "integrity mode, which allows tracing");
    else
        checklist_add(list, "lockdown", STATUS_OK, "%s", modes[0] ? "off" : "none reported");
}

/* How far a start got. Each stage is tried only if the one before it passed. */
enum start_stage {
    STAGE_BPF,
    STAGE_BTF,
    STAGE_OBJECT,
    STAGE_HOOKS,
    STAGE_GAPS,
    STAGE_COUNT
};

static const char *const subjects[STAGE_COUNT] = {"bpf", "btf", "object", "hooks", "gaps"};

struct start_attempt {
    enum start_stage reached;
    struct error error;   /* why it stopped; ERROR_NONE if another line reports that */
    struct kernel kernel; /* closed, but it still says what was chosen */
    struct collector *collector;
    bool is_last; /* nothing is loaded after it */
};

/* Hooks that attach but never run would make every host look quiet. */
static int watch_briefly(struct collector *collector, struct error *error)
{
    uint64_t run_ns = 0;

    if (collector_wait(collector, clock_monotonic_ns() + BRIEF_WATCH_NS, NULL, 0, error) < 0)
        return -1;
    struct interval *interval = collector_cut(collector, 0, error);
    if (!interval)
        return -1;
    for (size_t i = 0; i < interval->party_count; i++)
        run_ns += interval->parties[i].run_ns;
    interval_free(interval);
    if (!run_ns)
        return fail(error, ERROR_FAILED,
                    "they attach, but did not see even this process run; report this as a bug");
    return 0;
}

static int open_kernel(struct start_attempt *start, const char *btf_path, enum object_choice object)
{
    const struct trace_options options = {.btf_path = btf_path, .object = object};
    struct kernel kernel;

    if (kernel_open(&kernel, &options, &start->error))
        return -1;
    kernel_close(&kernel);
    start->kernel = kernel;
    return 0;
}

static enum start_stage try_to_start(struct start_attempt *start,
                                     const struct trace_options *options)
{
    struct cgroup_layout layout;

    if (loader_check_allowed(&start->error))
        return STAGE_BPF;
    if (open_kernel(start, options->btf_path, OBJECT_4_18))
        return start->error.kind == ERROR_REFUSED ? STAGE_BPF : STAGE_BTF;
    if (open_kernel(start, options->btf_path, options->object))
        return STAGE_OBJECT;
    if (cgroup_layout_read(&layout, options->root, &start->error)) {
        start->error.kind = ERROR_NONE;
        return STAGE_HOOKS;
    }
    start->collector = collector_open(options, &start->error);
    if (start->is_last)
        confine_end(UNTIL_ATTACHED);
    if (!start->collector || watch_briefly(start->collector, &start->error))
        return STAGE_HOOKS;
    return STAGE_COUNT;
}

static void describe_types(struct checklist *list, const struct start_attempt *start,
                           const char *path)
{
    if (!strcmp(start->kernel.types_origin, "kernel"))
        checklist_add(list, "btf", STATUS_OK, "the kernel's own");
    else
        checklist_add(list, "btf", STATUS_OK, "%s, proved on the running kernel",
                      path ? path : "embedded for this release");
}

static void describe_hooks(struct checklist *list, const struct collector_facts *facts)
{
    char *hooks = NULL;

    for (size_t i = 0; i < facts->hook_count; i++)
        phrase_append(&hooks, ", ", facts->hooks[i]);
    checklist_add(list, "hooks", STATUS_OK, "%s", hooks ? hooks : "none");
    free(hooks);
}

static void describe_gaps(struct checklist *list, const struct collector_facts *facts)
{
    const struct {
        bool applies;
        const char *effect, *needs;
    } gaps[] = {
        {!(facts->knowledge & KNOWS_IRQ_TIME), "interrupts count as time of the task they hit",
         "CONFIG_IRQ_TIME_ACCOUNTING (on x86, with a stable TSC)"},
        {!(facts->knowledge & KNOWS_STEAL_TIME),
         "time that a hypervisor steals counts as time of the task it hit",
         "CONFIG_PARAVIRT_TIME_ACCOUNTING (under a hypervisor that tells)"},
        {!(facts->knowledge & KNOWS_SINGLE_WAITS), "there are totals, but no single waits",
         "CONFIG_SCHEDSTATS"},
        {!strcmp(facts->throttle_clock, "pelt"), "the moment a throttle ends is approximate", NULL},
    };
    char *effects = NULL, *cure = NULL;

    for (size_t i = 0; i < COUNT_OF(gaps); i++) {
        if (gaps[i].applies)
            phrase_append(&effects, "; ", gaps[i].effect);
        if (gaps[i].applies && gaps[i].needs && cure)
            phrase_append(&cure, " and ", gaps[i].needs);
        else if (gaps[i].applies && gaps[i].needs)
            cure = format_string("a kernel built with %s", gaps[i].needs);
    }
    checklist_add(list, "gaps", effects ? STATUS_NOTE : STATUS_OK, "%s",
                  effects ? effects : "none: this kernel gives every figure");
    checklist_cure(list, cure);
    free(effects);
    free(cure);
}

static enum object_choice object_of(const struct start_attempt *start)
{
    return start->collector ? collector_facts(start->collector)->object : start->kernel.object;
}

static void describe_passed(struct checklist *list, const struct start_attempt *start,
                            const struct trace_options *options)
{
    if (start->reached > STAGE_BPF)
        checklist_add(list, "bpf", STATUS_OK, "bpf(2) is allowed");
    if (start->reached > STAGE_BTF)
        describe_types(list, start, options->btf_path);
    if (start->reached > STAGE_OBJECT)
        checklist_add(list, "object", STATUS_OK, "%s, chosen by %s",
                      object_of(start) == OBJECT_5_10 ? "5.10" : "4.18",
                      options->object == OBJECT_PROBED ? "probing features" : "--object");
    if (start->reached > STAGE_HOOKS) {
        describe_hooks(list, collector_facts(start->collector));
        describe_gaps(list, collector_facts(start->collector));
    }
}

static void describe_failure(struct checklist *list, const struct start_attempt *start)
{
    checklist_fail(list, subjects[start->reached], &start->error);
    if (start->error.kind == ERROR_VERIFIER && !start->kernel.is_probed &&
        start->kernel.object == OBJECT_5_10)
        checklist_cure(list, "try --object 4.18");
}

void check_tracing(struct checklist *list, const struct trace_options *options, bool is_last)
{
    struct start_attempt start = {.reached = STAGE_BPF, .is_last = is_last};

    if (check_privilege(list))
        start.reached = try_to_start(&start, options);
    check_lockdown(list, &start.error);
    describe_passed(list, &start, options);
    for (enum start_stage stage = start.reached; stage < STAGE_COUNT; stage++) {
        if (stage == start.reached && start.error.kind != ERROR_NONE)
            describe_failure(list, &start);
        else
            checklist_add(list, subjects[stage], STATUS_SKIPPED, "not tried");
    }
    if (start.collector)
        collector_close(start.collector);
}
