#include "check/checks.h"

#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"
#include "confine/thread.h"
#include "output/format.h"
#include "workloads/names.h"
#include "workloads/stores.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#define TIMEOUT_MS 2000

struct census {
    size_t services, ungrouped_services;
    size_t containers, unnamed_containers, unnamed_rootless;
};

static bool has_cpu_group(const struct identity *identity)
{
    return identity->kind == KIND_WORKLOAD &&
           (!identity->level_count || identity->levels[identity->level_count - 1].weight);
}

static struct census take_census(const struct workload_list *workloads)
{
    struct census census = {0};

    for (size_t i = 0; i < workloads->count; i++) {
        const struct identity *identity = workloads->identities[i];
        struct lineage lineage;

        lineage_from_path(&lineage, identity->labels[LABEL_CGROUP]);
        if (!lineage.count)
            continue;
        const struct layer *layer = &lineage.layers[lineage.count - 1];
        if (layer->runtime == RUNTIME_SYSTEMD && text_ends_with(layer->id, ".service")) {
            census.services++;
            census.ungrouped_services += !has_cpu_group(identity);
        } else if (layer_has_container_id(layer)) {
            bool is_unnamed = !identity->labels[LABEL_CONTAINER];

            census.containers++;
            census.unnamed_containers += is_unnamed;
            census.unnamed_rootless += is_unnamed && layer_user(&lineage.layers[0]) > 0;
        }
    }
    return census;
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
                             const struct census *census)
{
    const struct hierarchy *cpu = &layout->cpu, *units = &layout->units;
    char *where = cpu->present && !cpu->is_v2
                      ? format_string("v1, cpu at %s, units %s%s", cpu->mount,
                                      units->present ? "at " : "not mounted", units->mount)
                      : format_string("v%d at %s", units->is_v2 ? 2 : 1, units->mount);

    if (!has_cpu_controller(cpu)) {
        checklist_add(list, "cgroups", OUTCOME_NOTE,
                      "%s; the cpu controller is off, so no workload has a CPU group of its own",
                      where);
        checklist_cure(list, "give a unit or container a CPU weight, which turns it on");
    } else if (census->ungrouped_services) {
        checklist_add(list, "cgroups", OUTCOME_NOTE,
                      "%s; %zu of %zu service%s can be named as culprits, but have no CPU group "
                      "to count their own waiting in",
                      where, census->ungrouped_services, census->services,
                      plural(census->services));
        checklist_cure(list, "ask for one by name, or run `systemctl set-property UNIT "
                             "CPUWeight=100`");
    } else {
        checklist_add(list, "cgroups", OUTCOME_OK, "%s", where);
    }
    free(where);
}

enum presence {
    SOURCE_ABSENT,
    SOURCE_READABLE,
    SOURCE_DENIED
};

struct survey {
    char *root;
    int answers; /* takes one byte, an enum presence, for each source in turn */
};

static void *run_survey(void *argument)
{
    struct survey *survey = argument;
    struct stores *stores = stores_open(open(survey->root, O_PATH | O_CLOEXEC), false);

    for (enum source source = 0; source < SOURCE_COUNT; source++) {
        bool denied;
        size_t directories = stores_survey(stores, source, &denied);
        char presence = (char)(denied ? SOURCE_DENIED : directories ? SOURCE_READABLE : 0);

        if (write(survey->answers, &presence, 1) != 1)
            break;
    }
    stores_close(stores);
    close(survey->answers);
    free(survey->root);
    free(survey);
    return NULL;
}

/* On a thread, since a dead mount never answers. Returns the descriptor to read, or -1. */
static int start_survey(const char *root)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC))
        return -1;
    struct survey *survey = allocate(1, sizeof(*survey));
    *survey = (struct survey){copy_string(root ? root : "/"), ends[1]};
    if (!thread_start_detached(run_survey, survey)) {
        close(ends[1]);
        free(survey->root);
        free(survey);
    }
    return ends[0];
}

struct sources {
    char *readable, *denied; /* phrases, or NULL */
    const char *hung;
};

static struct sources survey_sources(const char *root)
{
    struct pollfd answers = {.fd = start_survey(root), .events = POLLIN};
    struct sources sources = {0};

    for (enum source source = 0; source < SOURCE_COUNT && !sources.hung; source++) {
        /* The two share their directories, so these say nothing of which is in use. */
        bool is_storage = source == SOURCE_CRIO || source == SOURCE_PODMAN;
        const char *name = is_storage ? "cri-o or podman" : source_name(source);
        char presence;

        if (poll(&answers, 1, TIMEOUT_MS) != 1 || read(answers.fd, &presence, 1) != 1)
            sources.hung = name;
        else if (presence != SOURCE_ABSENT && source != SOURCE_CRIO)
            phrase_append(presence == SOURCE_DENIED ? &sources.denied : &sources.readable, ", ",
                          name);
    }
    if (answers.fd >= 0)
        close(answers.fd);
    return sources;
}

static const char *cure_for_names(const struct trace_options *options,
                                  const struct sources *sources, const struct census *census)
{
    if (sources->hung)
        return "repair that mount, or pass --names=paths";
    if (sources->denied)
        return "run as root";
    if (!census->unnamed_containers)
        return NULL;
    if (census->unnamed_rootless && options->names != NAMES_HOMES)
        return "pass --names=homes, which also reads rootless runtimes' files";
    return options->root ? "mount the host's / with its submounts, /run and /var among them"
                         : "from a container, mount the host's / and pass --root";
}

static void describe_names(struct checklist *list, const struct trace_options *options,
                           const struct census *census)
{
    struct sources sources = survey_sources(options->root);
    const char *cure = cure_for_names(options, &sources, census);
    struct memstream detail;
    FILE *out = memstream_begin(&detail);

    fputs("from cgroup paths", out);
    if (sources.readable)
        fprintf(out, " and the files of %s", sources.readable);
    if (sources.denied)
        fprintf(out, "; no permission to read those of %s", sources.denied);
    if (sources.hung)
        fprintf(out, "; reading those of %s hangs", sources.hung);
    if (census->containers)
        fprintf(out, "; %zu of %zu container%s named",
                census->containers - census->unnamed_containers, census->containers,
                plural(census->containers));
    else
        fputs("; no container to look up", out);
    checklist_add(list, "names", cure ? OUTCOME_NOTE : OUTCOME_OK, "%s", memstream_end(&detail));
    checklist_cure(list, cure);
    free(detail.bytes);
    free(sources.readable);
    free(sources.denied);
}

static int count_workloads(struct census *census, const struct cgroup_layout *layout,
                           const struct trace_options *options, struct error *error)
{
    struct names *names = names_open(layout, options->root, options->names);
    struct workload_list workloads;

    int status = workloads_list(&workloads, names, TIMEOUT_MS * NS_PER_MS, error);
    *census = take_census(&workloads);
    workloads_free(&workloads);
    names_close(names);
    return status;
}

void check_workloads(struct checklist *list, const struct trace_options *options)
{
    struct cgroup_layout layout;
    struct census census;
    struct error error;

    if (cgroup_layout_read(&layout, options->root, &error) ||
        count_workloads(&census, &layout, options, &error)) {
        checklist_fail(list, "cgroups", &error);
        checklist_add(list, "names", OUTCOME_SKIPPED, "not tried");
        return;
    }
    describe_cgroups(list, &layout, &census);
    if (options->names == NAMES_PATHS)
        checklist_add(list, "names", OUTCOME_OK, "from cgroup paths alone, as --names asks");
    else
        describe_names(list, options, &census);
}
