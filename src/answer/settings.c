#include "answer/settings.h"

#include "base/text.h"
#include "model/entitlement.h"
#include "workloads/classify.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>

#define UNIT_ALPHABET "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ" DIGITS "-_.@:"

size_t change_path_length(const struct change *change)
{
    const char *path = change->identity->labels[LABEL_CGROUP];
    size_t length = 0;

    for (size_t level = 0; path && path[length] && level <= change->level; level++)
        length += 1 + strcspn(path + length + 1, "/");
    return length;
}

__attribute__((format(printf, 4, 5))) static void add_setting(struct file_settings *settings,
                                                              const struct change *change,
                                                              const char *file, const char *format,
                                                              ...)
{
    struct file_setting setting = {change->identity->labels[LABEL_CGROUP],
                                   change_path_length(change), .file = file};
    va_list values;

    va_start(values, format);
    vsnprintf(setting.value, sizeof(setting.value), format, values);
    va_end(values);
    LIST_ADD(settings, setting);
}

/* Version 1 checks each write against the parent's limit, so a longer period comes first. */
static void add_limit(struct file_settings *settings, const struct change *change)
{
    const struct cpu_settings *to = &change->to, *now = &change->identity->levels[change->level];

    if (to->flags & SETTING_V2) {
        add_setting(settings, change, "cpu.max", "%" PRIu64 " %u", to->quota_us, to->period_us);
        return;
    }
    /* On the way it must not fall below a child's either. */
    if (to->period_us != now->period_us && change->level + 1 < change->identity->level_count)
        add_setting(settings, change, "cpu.cfs_quota_us", "-1");
    if (to->period_us != now->period_us)
        add_setting(settings, change, "cpu.cfs_period_us", "%u", to->period_us);
    add_setting(settings, change, "cpu.cfs_quota_us", "%" PRIu64, to->quota_us);
}

/* The same change to a cgroup above, if that one would still hold it to less; else CHANGE_NONE. */
static struct change change_above(const struct change *change, size_t level)
{
    const struct cpu_settings *above = &change->identity->levels[level];
    double cpus = settings_limit_cpus(&change->to), above_cpus = settings_limit_cpus(above);
    struct change result = {change->kind, change->identity, level, .to = *above};

    if (change->kind == CHANGE_LIMIT && above->quota_us) {
        /* Those beside it keep what they have. */
        cpus += fmax(0, above_cpus - settings_limit_cpus(&change->identity->levels[change->level]));
        result.to = settings_with_limit(*above, cpus);
        result.kind =
            above_cpus < settings_limit_cpus(&change->to) || change->identity->labels[LABEL_POD_UID]
                ? CHANGE_LIMIT
                : CHANGE_NONE;
    } else if ((change->kind == CHANGE_BURST || change->kind == CHANGE_PERIOD) && above->quota_us &&
               above_cpus < 2 * cpus) {
        result.to.period_us = change->to.period_us;
        result.to = settings_with_limit(result.to, above_cpus);
        result.to.burst_us = (uint32_t)min_u64(change->to.burst_us, result.to.quota_us);
    } else {
        result.kind = CHANGE_NONE;
    }
    return result;
}

static void add_own(struct file_settings *settings, const struct change *change)
{
    bool is_v2 = change->to.flags & SETTING_V2;

    if (!change->kind || change->kind >= CHANGE_THREADS || !change_path_length(change) ||
        !(change->to.flags & (SETTING_V1 | SETTING_V2)))
        return;
    if (change->kind == CHANGE_IDLE ||
        (change->kind == CHANGE_WEIGHT &&
         change->identity->levels[change->level].flags & SETTING_IDLE))
        add_setting(settings, change, "cpu.idle", "%d", change->kind == CHANGE_IDLE);
    if (change->kind == CHANGE_WEIGHT)
        add_setting(settings, change, is_v2 ? "cpu.weight" : "cpu.shares", "%u", change->to.weight);
    else if (change->kind == CHANGE_BURST)
        add_setting(settings, change, is_v2 ? "cpu.max.burst" : "cpu.cfs_burst_us", "%u",
                    change->to.burst_us);
    else if (change->kind != CHANGE_IDLE)
        add_limit(settings, change);
}

void settings_add(struct file_settings *settings, const struct change *change)
{
    for (size_t level = 0; level < change->level; level++) {
        struct change above = change_above(change, level);

        add_own(settings, &above);
    }
    add_own(settings, change);
}

/* With backslashes and no quotes, so that a line can be continued anywhere. */
static void write_word(FILE *out, const char *text, size_t length)
{
    for (size_t i = 0; i < length && text[i]; i++)
        fprintf(out, strchr(UNIT_ALPHABET "/+=,", text[i]) ? "%c" : "\\%c", text[i]);
}

static bool is_printable(const char *text)
{
    for (; text && *text; text++)
        if (*text < ' ' || *text > '~')
            return false;
    return text;
}

static void write_file(FILE *out, const struct change *change, const char *file)
{
    fputs(change->to.flags & SETTING_V2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu", out);
    write_word(out, change->identity->labels[LABEL_CGROUP], change_path_length(change));
    fprintf(out, "/%s\n", file);
}

static void write_echoes(FILE *out, const struct change *change)
{
    struct file_settings settings = {0};

    add_own(&settings, change);
    for (size_t i = 0; i < settings.count; i++) {
        fprintf(out, "echo %s > ", settings.items[i].value);
        write_file(out, change, settings.items[i].file);
    }
    free(settings.items);
}

static bool is_limit(const struct change *change)
{
    return change->kind == CHANGE_LIMIT || change->kind == CHANGE_CULPRITS_LIMIT ||
           change->kind == CHANGE_PERIOD;
}

/* systemd takes a weight on either version, and whole percents before its release 246. */
static bool write_systemctl(FILE *out, const struct change *change, const char *unit, size_t length)
{
    const struct cpu_settings *to = &change->to;

    if (!is_limit(change) && change->kind != CHANGE_WEIGHT)
        return false;
    fputs("systemctl set-property ", out);
    write_word(out, unit, length);
    if (is_limit(change))
        fprintf(out, " CPUQuota=%.0f%%", ceil(100 * settings_limit_cpus(to) - 1e-6));
    else
        fprintf(out, " CPUWeight=%u",
                to->flags & SETTING_V2 ? to->weight : (to->weight * 100 + 1023) / 1024);
    if (change->kind == CHANGE_PERIOD)
        fprintf(out, " CPUQuotaPeriodSec=%ums", to->period_us / 1000);
    putc('\n', out);
    return true;
}

/* Docker refuses --cpus for a container that was given a quota, and the other way round. */
static bool write_update(FILE *out, const struct change *change, const char *program)
{
    const struct cpu_settings *to = &change->to;
    const char *id = change->identity->labels[LABEL_CONTAINER_ID];
    bool takes_cpus = is_limit(change) && to->period_us == DEFAULT_PERIOD_US;

    if (change->kind == CHANGE_PERIOD || change->kind == CHANGE_BURST ||
        change->kind == CHANGE_IDLE || !text_is_all(id, UNIT_ALPHABET))
        return false;
    fprintf(out, "%s update ", program);
    if (change->kind == CHANGE_AFFINITY)
        fprintf(out, "--cpuset-cpus 0-%u", change->count - 1);
    else if (change->kind == CHANGE_WEIGHT)
        fprintf(out, "--cpu-shares %u", settings_shares(to));
    else if (takes_cpus)
        fprintf(out, "--cpus %g", settings_limit_cpus(to));
    else
        fprintf(out, "--cpu-quota %" PRIu64, to->quota_us);
    fprintf(out, " %.*s", SHORT_ID_LENGTH, id);
    if (takes_cpus && !strcmp(program, "docker") && identity_own_limit_cpus(change->identity) > 0)
        fprintf(out, " || docker update --cpu-quota %" PRIu64 " %.*s", to->quota_us,
                SHORT_ID_LENGTH, id);
    putc('\n', out);
    return true;
}

unsigned change_request(const struct change *change, const struct cpu_settings *settings)
{
    size_t pod = identity_pod_level(change->identity);

    /* A class of pods weighs what its pods request, and the cgroup of all pods is the kubelet's. */
    if (pod == SIZE_MAX || change->kind != CHANGE_WEIGHT || !change->level)
        return 0;
    uint64_t shares = settings_shares(settings);

    if (change->level < pod)
        shares += settings_shares(&change->identity->levels[pod]) -
                  min_u64(settings_shares(&change->identity->levels[change->level]),
                          shares + settings_shares(&change->identity->levels[pod]));
    if (change->level <= pod)
        shares -= min_u64(shares - 1, identity_sidecar_shares(change->identity));
    return (unsigned)fmax(
        ceil((double)shares * 1000 / 1024),
        identity_is_guaranteed(change->identity) ? ceil(1000 * change->new_limit_cpus - 1e-6) : 0);
}

/* In place, since nothing on a node says what kind of controller owns the pod. */
static bool write_kubectl(FILE *out, const struct change *change, const struct identity *container)
{
    const char *const *labels = container->labels;
    unsigned request = change_request(change, &change->to);
    unsigned limit = (unsigned)ceil(
        1000 * fmax(identity_own_limit_cpus(container), change->new_limit_cpus) - 1e-6);

    /* A resize cannot change a pod's class, and the kubelet resets the weight of a class. */
    if ((identity_is_best_effort(container) && request) || change->exceeds_node)
        return true;
    for (int label = LABEL_CONTAINER; label <= LABEL_NAMESPACE; label++)
        if (!labels[label] || !text_is_all(labels[label], UNIT_ALPHABET) || *labels[label] == '-')
            return false;
    if (identity_is_best_effort(container) || (!request && !is_limit(change)) ||
        change->kind == CHANGE_PERIOD)
        return false;
    if (!request)
        limit = (unsigned)ceil(1000 * settings_limit_cpus(&change->to) - 1e-6);
    else if (identity_is_guaranteed(container))
        limit = request;
    else
        limit = limit && limit <= request ? request + request / 4 + 1 : 0;
    request = identity_is_guaranteed(container) ? limit : request;
    fprintf(out,
            "kubectl -n %s patch pod %s --subresource resize -p '{\"spec\": {\"containers\": "
            "[{\"name\": \"%s\", \"resources\": {",
            labels[LABEL_NAMESPACE], labels[LABEL_POD], labels[LABEL_CONTAINER]);
    if (request)
        fprintf(out, "\"requests\": {\"cpu\": \"%um\"}%s", request, limit ? ", " : "");
    if (limit)
        fprintf(out, "\"limits\": {\"cpu\": \"%um\"}", limit);
    fputs("}}]}}'\n", out);
    return true;
}

/* Below a unit or a container, names belong to a tenant's own systemd or runtime. */
static bool write_as_its_owner(FILE *out, const struct change *change)
{
    const char *path = change->identity->labels[LABEL_CGROUP], *unit = path;
    const char *runtime = change->identity->labels[LABEL_RUNTIME];
    size_t length = change_path_length(change);
    struct lineage lineage;

    if (!path)
        return false;
    lineage_from_path(&lineage, path);
    if (lineage.count == 1 && lineage.layers->length == length &&
        change->identity->labels[LABEL_CONTAINER_ID] &&
        (same_string(runtime, "docker") || same_string(runtime, "podman")))
        return write_update(out, change, runtime);
    for (;;) {
        size_t size = strcspn(++unit, "/");
        bool is_slice = size > 6 && !strncmp(unit + size - 6, ".slice", 6);

        if (unit + size == path + length)
            return *unit != '-' && *unit != '_' &&
                   identity_pod_level(change->identity) == SIZE_MAX &&
                   (is_slice || (lineage.count && lineage.layers->runtime == RUNTIME_SYSTEMD &&
                                 lineage.layers->length == length)) &&
                   write_systemctl(out, change, unit, size);
        if (!is_slice)
            return false;
        unit += size;
    }
}

void commands_write(FILE *out, const struct change *change)
{
    const struct identity *identity = change->identity;

    if (!is_printable(identity->labels[LABEL_CGROUP]) || !identity->level_count ||
        !change_path_length(change))
        return;
    if (change->kind == CHANGE_AFFINITY && identity_weight(identity) &&
        identity->levels->flags & (SETTING_V1 | SETTING_V2) && !identity->labels[LABEL_POD_UID]) {
        struct change own = {CHANGE_AFFINITY, identity, identity->level_count - 1,
                             identity->levels[0], .count = change->count};

        if (write_as_its_owner(out, &own))
            return;
        fprintf(out, "xargs -n 1 taskset -apc 0-%u < ", change->count - 1);
        write_file(out, &own, "cgroup.procs");
    }
    if (change->kind >= CHANGE_THREADS || write_kubectl(out, change, identity))
        return;
    for (size_t level = 0; level <= change->level; level++) {
        struct change each = level < change->level ? change_above(change, level) : *change;

        /* Without the version, it is not known what a weight means. */
        if (each.kind &&
            (each.kind != CHANGE_WEIGHT || each.to.flags & (SETTING_V1 | SETTING_V2)) &&
            !write_as_its_owner(out, &each))
            write_echoes(out, &each);
    }
}
