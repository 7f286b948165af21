#include "trace/options.h"

#include "confine/confine.h"
#include "output/message.h"
#include "workloads/stores.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static int parse_object(const char *text, void *field, struct error *error)
{
    static const char *const words[] = {
        [OBJECT_PROBED] = "auto", [OBJECT_4_18] = "4.18", [OBJECT_5_10] = "5.10", NULL};
    int position = parse_word(text, words, error);

    if (position < 0)
        return -1;
    *(enum object_choice *)field = (enum object_choice)position;
    return 0;
}

static int parse_names(const char *text, void *field, struct error *error)
{
    int position = parse_word(text, (const char *const[]){"auto", "paths", "homes", NULL}, error);

    if (position < 0)
        return -1;
    *(enum name_mode *)field = (enum name_mode)position;
    return 0;
}

const struct flag host_flags[] = {
    {"root", 0, "DIR", "the host's filesystem, from a debug container", parse_text,
     offsetof(struct trace_options, root)},
    {"names", 0, "auto|paths|homes", "read no runtime's files, or rootless ones too", parse_names,
     offsetof(struct trace_options, names)},
    {"btf", 0, "FILE", "take the kernel's types from this file", parse_text,
     offsetof(struct trace_options, btf_path)},
    {"object", 0, "4.18|5.10", "load this BPF object, not the best that fits", parse_object,
     offsetof(struct trace_options, object)},
    {"debug", 0, NULL, "say on stderr what was chosen at the start, and why", parse_switch,
     offsetof(struct trace_options, debug)},
    {0},
};

const struct flag collector_flags[] = {
    {"sample", 0, "P", "read this share of the log, and estimate (default 1)", parse_probability,
     offsetof(struct trace_options, sample)},
    {"buffer", 0, "KIB", "each CPU's buffer; raise it if records are lost", parse_count,
     offsetof(struct trace_options, buffer_kib)},
    {"max-groups", 0, "N",
     "follow at most this many cgroups that want one CPU at once (default and limit 1280)",
     parse_count, offsetof(struct trace_options, max_groups)},
    {0},
};

void trace_start(const struct trace_options *options, const struct selector *selector,
                 enum policy_id policy, unsigned asked)
{
    bool chooses_tasks = selector && (selector->pids.count || selector->tids.count);

    debug_printer = options->debug ? print_message_once : NULL;
    confine_start(policy, asked | (options->names == NAMES_PATHS ? 0 : MAY(NAMES)) |
                              (options->names == NAMES_HOMES ? MAY(HOMES) : 0) |
                              (options->root || chooses_tasks ? MAY(PROCESSES) : 0));
}

static bool runs_in_container(const struct cgroup_layout *layout)
{
    struct task_cgroups own;
    struct lineage lineage;
    struct error ignored;

    if (cgroups_of_task(layout, getpid(), &own, &ignored) < 0)
        return false;
    lineage_from_path(&lineage, own.cpu);
    return lineage.count && layer_has_container_id(&lineage.layers[lineage.count - 1]);
}

static bool sees_runtime_files(void)
{
    struct stores *stores = stores_open(open("/", O_PATH | O_CLOEXEC), STORES_OF_HOST);
    size_t directories = 0;
    bool denied;

    for (enum name_source source = 0; source < SOURCE_COUNT; source++)
        directories += stores_probe(stores, source, &denied);
    stores_close(stores);
    return directories;
}

static void suggest_root(void)
{
    print_message_once("containers show as ids, since their names are on the host; %spass --root "
                       "/host",
                       access("/host/var", F_OK) ? "mount its / on /host, and " : "");
}

struct names *trace_open_names(const struct trace_options *options, struct error *error)
{
    struct cgroup_layout layout;

    if (cgroup_layout_read(&layout, options->root, error))
        return NULL;
    if (layout.is_subtree)
        print_message_once("this host is itself a container, so workloads outside it have no "
                           "names and count as unknown");
    if (!options->root && options->names != NAMES_PATHS && runs_in_container(&layout) &&
        !sees_runtime_files()) {
        /* `kubectl debug -it` attaches too late for what comes before the answer. */
        if (isatty(STDERR_FILENO))
            atexit(suggest_root);
        else
            suggest_root();
    }
    return names_open(&layout, options->root, options->names);
}
