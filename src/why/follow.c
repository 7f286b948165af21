#include "why/follow.h"

#include "base/units.h"
#include "os/clock.h"
#include "why/capture.h"
#include "why/charges.h"
#include "why/merge.h"
#include "workloads/cgroups.h"
#include "workloads/classify.h"

#include <stdlib.h>

/* Shorter than usual, so that a cut ends where the collector's does. */
#define CUT_DELAY_NS (5 * NS_PER_MS)
/* With more services than this, a record at each of their switches costs too much. */
#define MOST_SERVICES 16

struct follow {
    struct why_capture *capture;
    struct why_reducer *reducer;
    struct cgroup_names names;
    struct charges charges;
    struct selector services; /* by cgroup */
    struct index keys;
    struct why_health health; /* at the last cut */
    bool has_failed;
};

static void on_event(void *context, const struct why_event *event)
{
    struct follow *follow = context;

    if (event->kind == EVENT_START) {
        follow->reducer = why_reducer_new(&(struct why_reducer_options){
            .abilities = event->start->abilities,
            .start_ns = event->start->time_ns,
            .on_episode = charges_take_episode,
            .context = &follow->charges,
            .phases = {charges_take_phase, &follow->charges},
        });
    } else if (event->kind == EVENT_CGROUP) {
        cgroup_names_put(&follow->names, event->cgroup);
    } else if (event->kind == EVENT_RECORD) {
        why_reducer_take(follow->reducer, event->record);
    }
}

static bool has_cpu_group(const struct cgroup_layout *layout, const char *path)
{
    struct cpu_settings settings = {0};

    return layout->cpu.present && cgroup_read_settings(&layout->cpu, path, &settings) &&
           settings.weight;
}

static bool find_services(struct string_list *services, const struct query *query, const char *root)
{
    struct cgroup_layout layout;
    struct error ignored;

    if (selector_is_empty(&query->selector) || cgroup_layout_read(&layout, root, &ignored) < 0)
        return false;
    for (size_t i = 0; i < query->existing_count; i++) {
        const char *path = query->existing[i]->labels[LABEL_CGROUP];

        if (selector_matches(&query->selector, query->existing[i]) && !cgroup_is_shared(path) &&
            !has_cpu_group(&layout, path))
            LIST_ADD(services, copy_string(path));
    }
    return services->count && services->count <= MOST_SERVICES;
}

struct follow *follow_open(const struct query *query, const struct trace_options *options)
{
    struct follow *follow = allocate(1, sizeof(*follow));
    const struct why_capture_options capture = {&follow->services, options, false, on_event,
                                                follow};
    struct error ignored;

    follow->charges.names = &follow->names;
    if (find_services(&follow->services.cgroups, query, options->root))
        follow->capture = why_capture_open(&capture, &ignored);
    if (follow->capture && why_capture_start(follow->capture, &ignored) == 0)
        return follow;
    follow_close(follow);
    return NULL;
}

void follow_close(struct follow *follow)
{
    if (!follow)
        return;
    why_capture_close(follow->capture);
    why_reducer_free(follow->reducer);
    charges_free(&follow->charges);
    cgroup_names_free(&follow->names);
    index_free(&follow->keys);
    for (size_t i = 0; i < follow->services.cgroups.count; i++)
        free((char *)follow->services.cgroups.items[i]);
    selector_free(&follow->services);
    free(follow);
}

static void read_older_than(struct follow *follow, uint64_t delay_ns)
{
    struct error ignored;

    follow->has_failed |= why_capture_read(follow->capture, delay_ns, &ignored) < 0;
}

void follow_read(struct follow *follow)
{
    if (follow)
        read_older_than(follow, CAPTURE_DELAY_NS);
}

void follow_fill(struct follow *follow, struct interval *interval)
{
    if (!follow)
        return;

    uint64_t until_ns = clock_kernel_ns() - CUT_DELAY_NS;
    read_older_than(follow, CUT_DELAY_NS);
    why_reducer_catch_up(follow->reducer, until_ns);

    struct interval *followed = charges_cut(&follow->charges);
    const struct why_health *health = why_reducer_health(follow->reducer);
    bool is_whole = !follow->has_failed && charges_are_whole(followed, &follow->health, health);

    if (interval)
        merge_followed(interval, is_whole ? followed : NULL, &follow->services.cgroups,
                       &follow->keys);
    interval_free(followed);
    follow->health = *health;
    follow->has_failed = false;
}
