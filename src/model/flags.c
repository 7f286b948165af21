#include "model/flags.h"

#include "base/text.h"
#include "model/entitlement.h"
#include "model/rollup.h"
#include "model/select.h"
#include "model/verdict.h"
#include "model/what_if.h"

static int parse_id(const char *text, void *field, struct error *error)
{
    unsigned id = 0;

    if (parse_count(text, &id, error) < 0)
        return -1;
    LIST_ADD((struct id_list *)field, (int)id);
    return 0;
}

static int parse_qos(const char *text, void *field, struct error *error)
{
    static const char *const classes[] = {"guaranteed", "burstable", "besteffort", NULL};
    int position = parse_word(text, classes, error);

    return position < 0 ? -1 : parse_text_list(classes[position], field, error);
}

static int parse_grouping(const char *text, void *field, struct error *error)
{
    static const char *const words[] = {[BY_CONTAINER] = "container",
                                        [BY_POD] = "pod",
                                        [BY_NAMESPACE] = "namespace",
                                        [BY_WORKLOAD] = "workload",
                                        NULL};
    int position = parse_word(text, words, error);

    if (position < 0)
        return -1;
    *(enum grouping *)field = (enum grouping)position;
    return 0;
}

int parse_what_if(const char *text, void *field, struct error *error)
{
    const char *limit = text_after(text, "limit="), *weight = text_after(text, "weight=");
    const char *name = text_after(text, "without=");
    struct what_if *change = field;
    unsigned number = 0;
    double cpus = 0;

    if (limit && parse_cpus(limit, &cpus, error) == 0)
        change->limit = settings_with_limit((struct cpu_settings){0}, cpus);
    else if (weight && parse_count(weight, &number, error) == 0 && number <= MOST_SHARES)
        change->weight = number;
    else if (name && *name && !change->culprit_name)
        change->culprit_name = name;
    else
        return fail(error, ERROR_USAGE,
                    "limit=CPUS, such as 0.5 or 500m; weight=N, up to 262144; or one without=NAME");
    return 0;
}

const struct flag process_flags[] = {
    {"pid", 'p', "PID", "choose by process", parse_id, offsetof(struct selector, pids)},
    {"tid", 't', "TID", "choose by thread", parse_id, offsetof(struct selector, tids)},
    {0},
};

const struct flag selector_flags[] = {
    {"namespace", 'n', "NAME", "only this Kubernetes namespace", parse_text_list,
     offsetof(struct selector, namespaces)},
    {"qos", 0, "CLASS", "only guaranteed, burstable or besteffort pods", parse_qos,
     offsetof(struct selector, qos_classes)},
    {"cgroup", 0, "PATH", "only this cgroup and those below it", parse_text_list,
     offsetof(struct selector, cgroups)},
    {0},
};

const struct flag grouping_flags[] = {
    {"by", 0, "LEVEL", "roll up by container, pod, namespace or workload", parse_grouping, 0},
    {0},
};

const struct flag threshold_flags[] = {
    {"min-share", 0, "PERCENT", "a victim lost this much of its demand (default 5)", parse_percent,
     offsetof(struct thresholds, share)},
    {"min-lost", 0, "TIME", "and this much time a second (default 10ms)", parse_duration_or_zero,
     offsetof(struct thresholds, lost_ns_per_s)},
    {"long-wait", 0, "TIME", "or once waited longer than this (default 50ms)", parse_duration,
     offsetof(struct thresholds, long_wait_ns)},
    {0},
};
