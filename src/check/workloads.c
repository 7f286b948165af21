#include "check/checks.h"

#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"
#include "confine/thread.h"
#include "os/files.h"
#include "output/format.h"
#include "workloads/names.h"
#include "workloads/stores.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#define NAMES_TIMEOUT_MS 2000

struct workload_counts {
    size_t services, ungrouped_services;
    size_t containers, unnamed_containers, unnamed_rootless;
};

static bool has_cpu_group(const struct identity *identity)
{
    return identity->kind == KIND_WORKLOAD &&
           (!identity->level_count || identity->levels[identity->level_count - 1].weight);
}

static struct workload_counts count_by_kind(const struct workload_list *workloads)
{
    struct workload_counts counts = {0};

    for (size_t i = 0; i < workloads->count; i++) {
        const struct identity *identity = workloads->identities[i];
        struct lineage lineage;

        lineage_from_path(&lineage, identity->labels[LABEL_CGROUP]);
        if (!lineage.count)
            continue;
        const struct layer *layer = &lineage.layers[lineage.count - 1];
        if (layer->runtime == RUNTIME_SYSTEMD && text_ends_with(layer->id, ".service")) {
            counts.services++;
            counts.ungrouped_services += !has_cpu_group(identity);
        } else if (layer_has_container_id(layer)) {
            bool is_unnamed = !identity->labels[LABEL_CONTAINER];

            counts.containers++;
            counts.unnamed_containers += is_unnamed;
            counts.unnamed_rootless += is_unnamed && layer_user(&lineage.layers[0]) > 0;
        }
    }
    return counts;
}

static bool has_cpu_controller(const struct hierarchy *cpu)
{
    char controllers[512];

    if (!cpu->present || !cpu->is_v2)
        return cpu->present;
    cgroup_read(cpu, "", "cgroup.subtree_control", controllers, sizeof(controllers));
    return strstr(controllers, "cpu ") || strstr(controllers, "cpu\n");
}

static void describe_cgroups(struct checklist *list, const struct cgroup_layout *layout,
                             const struct workload_counts *counts)
{
    const struct hierarchy *cpu = &layout->cpu, *units = &layout->units;
    char *where = cpu->present && !cpu->is_v2
                      ? format_string("v1, cpu at %s, units %s%s", cpu->mount,
                                      units->present ? "at " : "not mounted", units->mount)
                      : format_string("v%d at %s", units->is_v2 ? 2 : 1, units->mount);

    if (!has_cpu_controller(cpu))
        checklist_add(list, "cgroups", STATUS_OK,
                      "%s; the cpu controller is off, so every task is in the root group", where);
    else if (counts->ungrouped_services)
        checklist_add(list, "cgroups", STATUS_OK, "%s; %zu of %zu service%s in a shared CPU group",
                      where, counts->ungrouped_services, counts->services,
                      plural(counts->services));
    else
        checklist_add(list, "cgroups", STATUS_OK, "%s", where);
    free(where);
}

enum source_access {
    SOURCE_ABSENT,
    SOURCE_READABLE,
    SOURCE_DENIED
};

struct source_probe {
    char *root;
    int results; /* a pipe that gets one byte, an enum source_access, for each source */
};

static void *run_probe(void *argument)
{
    struct source_probe *probe = argument;
    struct stores *stores = stores_open(open(probe->root, O_PATH | O_CLOEXEC), STORES_OF_HOST);

    for (enum name_source source = 0; source < SOURCE_COUNT; source++) {
        bool denied;
        size_t directories = stores_probe(stores, source, &denied);
        char found = (char)(denied ? SOURCE_DENIED : directories ? SOURCE_READABLE : 0);

        if (write(probe->results, &found, 1) != 1)
            break;
    }
    stores_close(stores);
    close(probe->results);
    free(probe->root);
    free(probe);
    return NULL;
}

/* On a thread, since a hung mount would block for ever. Returns the descriptor to read, or -1. */
static int start_probe(const char *root)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC))
        return -1;
    struct source_probe *probe = allocate(1, sizeof(*probe));
    *probe = (struct source_probe){copy_string(root ? root : "/"), ends[1]};
    if (!thread_start_detached(run_probe, probe)) {
        close(ends[1]);
        free(probe->root);
        free(probe);
    }
    return ends[0];
}

struct source_summary {
    char *readable, *denied; /* phrases, or NULL */
    const char *hung;
};

static struct source_summary probe_sources(const char *root)
{
    struct pollfd results = {.fd = start_probe(root), .events = POLLIN};
    struct source_summary sources = {0};

    for (enum name_source source = 0; source < SOURCE_COUNT && !sources.hung; source++) {
        /* CRI-O and Podman share containers/storage, so finding it does not say which is used. */
        bool is_storage = source == SOURCE_CRIO || source == SOURCE_PODMAN;
        const char *name = is_storage ? "cri-o or podman" : source_name(source);
        char found;

        if (poll(&results, 1, NAMES_TIMEOUT_MS) != 1 || read(results.fd, &found, 1) != 1)
            sources.hung = name;
        else if (found != SOURCE_ABSENT && source != SOURCE_CRIO)
            phrase_append(found == SOURCE_DENIED ? &sources.denied : &sources.readable, ", ", name);
    }
    close_if_open(results.fd);
    return sources;
}

static const char *cure_for_names(const struct trace_options *options,
                                  const struct source_summary *sources,
                                  const struct workload_counts *counts)
{
    if (sources->hung)
        return "repair that mount, or pass --names=paths";
    if (sources->denied)
        return "run as root";
    if (!counts->unnamed_containers)
        return NULL;
    if (counts->unnamed_rootless && options->names != NAMES_HOMES)
        return "pass --names=homes, which also reads rootless runtimes' files";
    return options->root ? "mount the host's / with its submounts, /run and /var among them"
                         : "from a container, mount the host's / and pass --root";
}

static void describe_names(struct checklist *list, const struct trace_options *options,
                           const struct workload_counts *counts)
{
    struct source_summary sources = probe_sources(options->root);
    const char *cure = cure_for_names(options, &sources, counts);
    struct memstream detail;
    FILE *out = memstream_begin(&detail);

    fputs("from cgroup paths", out);
    if (sources.readable)
        fprintf(out, " and the files of %s", sources.readable);
    if (sources.denied)
        fprintf(out, "; no permission to read those of %s", sources.denied);
    if (sources.hung)
        fprintf(out, "; reading those of %s hangs", sources.hung);
    if (counts->containers)
        fprintf(out, "; %zu of %zu container%s named",
                counts->containers - counts->unnamed_containers, counts->containers,
                plural(counts->containers));
    else
        fputs("; no container to look up", out);
    checklist_add(list, "names", cure ? STATUS_NOTE : STATUS_OK, "%s", memstream_end(&detail));
    checklist_cure(list, cure);
    free(detail.bytes);
    free(sources.readable);
    free(sources.denied);
}

void check_workloads(struct checklist *list, const struct trace_options *options)
{
    struct workload_list workloads;
    struct error error;
    struct names *names = trace_open_names(options, &error);

    if (!names || workloads_list(&workloads, names, NAMES_TIMEOUT_MS * NS_PER_MS, &error)) {
        checklist_fail(list, "cgroups", &error);
        checklist_add(list, "names", STATUS_SKIPPED, "not tried");
        names_close(names);
        return;
    }
    struct workload_counts counts = count_by_kind(&workloads);

    workloads_free(&workloads);
    describe_cgroups(list, names_layout(names), &counts);
    names_close(names);
    if (options->names == NAMES_PATHS)
        checklist_add(list, "names", STATUS_OK, "from cgroup paths alone, as --names asks");
    else
        describe_names(list, options, &counts);
}
