#include "report/page.h"

#include "output/html.h"
#include "report/objects.h"
#include "report/page_moments.h"
#include "report/when.h"

#include <stdlib.h>

#define MOST_COMPARED 100
#define MOST_SETTING_CHANGES 500

extern const struct embedded embedded_report_page_css, embedded_report_page_js;

struct page_data {
    struct host_scan *scan;
    const struct changes *changes;
    struct page_timeline timeline;
};

static void write_setting_changes(struct json *json, const struct setting_changes *changes)
{
    json_begin_array(json, "setting_changes");
    for (size_t i = changes->count - min_u64(changes->count, MOST_SETTING_CHANGES);
         i < changes->count; i++) {
        const struct setting_change *change = &changes->items[i];
        char *words = setting_change_words(change);

        json_begin_object(json, NULL);
        json_int(json, "time_ms", change->time_ms);
        json_string(json, "when", format_local(change->time_ms).text);
        json_string(json, "host", change->host);
        json_string(json, "name", change->name);
        json_string(json, "cgroup", change->cgroup);
        json_string(json, "words", words);
        json_end_object(json);
        free(words);
    }
    json_end_array(json);
}

static void write_texts(struct json *json, const struct fleet *fleet, size_t unreadable_files)
{
    struct string_list caveats = fleet_caveats(fleet, unreadable_files);

    json_string(json, "window", format_window(fleet->window).text);
    json_string(json, "zone", format_local_as(fleet->window.until_ms, "%Z (%z)").text);
    json_string(json, "host", fleet->first_host);
    json_uint(json, "host_count", fleet->host_count);
    json_uint(json, "incident_count", fleet->incident_count);
    json_bool(json, "exact", !fleet->abridged);
    json_begin_array(json, "caveats");
    for (size_t i = 0; i < caveats.count; i++) {
        json_string(json, NULL, caveats.items[i]);
        free((char *)caveats.items[i]);
    }
    json_end_array(json);
    free(caveats.items);
}

static void write_data(FILE *out, const void *context)
{
    const struct page_data *data = context;
    const struct fleet *fleet = data->timeline.fleet;
    const struct changes *changes = data->changes;
    struct json json = {.out = out};

    json_begin_object(&json, NULL);
    write_texts(&json, fleet, data->scan->set->unreadable_count);
    page_timeline_write(&json, &data->timeline);
    page_moments_write(&json, data->scan, &data->timeline);
    write_setting_changes(&json, &fleet->changes);
    if (changes) {
        json_string(&json, "baseline", format_window(changes->before->window).text);
        objects_write_changes(&json, changes, min_u64(changes->notable_count, MOST_COMPARED));
    }
    json_end_object(&json);
}

int report_page_save(const char *path, struct host_scan *scan, const struct fleet *fleet,
                     const struct changes *changes, struct error *error)
{
    struct page_data data = {scan, .changes = changes};
    struct window_text window = format_window(fleet->window);
    char *title = fleet->host_count > 1
                      ? format_string("CPU waits on %zu hosts, %s", fleet->host_count, window.text)
                      : format_string("CPU waits on %s, %s", fleet->first_host, window.text);

    page_timeline_read(&data.timeline, scan, fleet);
    int result = html_save(path,
                           &(struct html_page){title, &embedded_report_page_css,
                                               &embedded_report_page_js, write_data, &data},
                           error);
    free(title);
    page_timeline_free(&data.timeline);
    return result;
}
