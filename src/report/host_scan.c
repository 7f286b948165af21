#include "report/host_scan.h"

#include "report/namesakes.h"

/* Up to this size every record's CRC is checked, so damage is found even where it did no harm. */
#define MOST_BYTES_CHECKED (UINT64_C(128) << 20)
/* Past this, only matching workloads are remembered; the others just supply suggestions. */
#define MOST_SEEN 20000

static bool is_asked_for(const struct selector *selector, const struct identity *identity)
{
    for (size_t i = 0; i < selector->names.count; i++)
        if (name_matches(selector->names.items[i], identity))
            return true;
    return selector_matches(selector, identity);
}

static void remember(struct host_scan *scan, const struct identity *identity)
{
    bool asked_for = is_asked_for(&scan->query->selector, identity);
    uint64_t key = hash_string(asked_for, identity->labels[LABEL_NAME]);

    if (!is_placeholder(identity) && scan->seen.count < (size_t)MOST_SEEN * (1 + asked_for) &&
        !index_put(&scan->seen_names, key)->number++)
        LIST_ADD(&scan->seen, identity_hold(identity));
}

static bool visit_host(struct host_scan *scan, const struct scan_pass *pass,
                       struct host_window *host)
{
    struct query query = *scan->query;
    const struct interval *interval = host->interval;

    if (!interval)
        return pass->visit(pass->context, host, NULL);
    query.existing = host->existing.items;
    query.existing_count = host->existing.count;
    for (size_t i = 0; i < host->existing.count; i++)
        remember(scan, host->existing.items[i]);
    for (size_t i = 0; !selector_is_empty(&query.selector) && i < interval->party_count; i++)
        remember(scan, interval->parties[i].identity);

    struct findings *findings = findings_new(interval, &query);
    bool go_on = pass->visit(pass->context, host, findings);
    findings_free(findings);
    return go_on;
}

size_t host_scan_run(struct host_scan *scan, const struct scan_pass *pass)
{
    struct file_set *set = scan->set;
    bool thorough = file_set_bytes(set, pass->window) <= MOST_BYTES_CHECKED, go_on = true;
    struct record_sum *sum = record_sum_new();
    size_t answered = 0;

    for (size_t i = 0; go_on && i < set->host_count; i++) {
        struct host_cursor cursor = {.host = &set->hosts[i],
                                     .sum = sum,
                                     .selector = &scan->query->selector,
                                     .thorough = thorough};

        if (pass->only && pass->only != cursor.host)
            continue;
        for (struct window part = pass->window; go_on && part.since_ms < pass->window.until_ms;
             part.since_ms = part.until_ms) {
            if (pass->step_ms)
                part.until_ms = (int64_t)min_u64(
                    (part.since_ms / pass->step_ms + 1) * pass->step_ms, pass->window.until_ms);

            struct host_window host = host_window_read(&cursor, part, pass->detail);
            if (scan->is_for_people && host.interval)
                tell_namesakes_apart(&host, &cursor.host->shared_names);
            answered += host.interval != NULL;
            go_on = visit_host(scan, pass, &host);
            host_window_free(&host);
        }
        host_cursor_close(&cursor);
    }
    record_sum_free(sum);
    return answered;
}

int host_scan_check(const struct host_scan *scan, struct error *error)
{
    return selector_check(&scan->query->selector, scan->seen.items, scan->seen.count, error);
}

void host_scan_free(struct host_scan *scan)
{
    identity_list_free(&scan->seen);
    index_free(&scan->seen_names);
}

bool findings_say_anything(const struct findings *findings)
{
    return selector_is_empty(&findings->query->selector) ||
           findings->chosen_count + findings->runner_count + findings->idle_count;
}
