#include "check/checklist.h"

#include "base/memory.h"
#include "output/json.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#define STATUS_WIDTH 6
#define SUBJECT_WIDTH 11
#define DETAIL_COLUMN (STATUS_WIDTH + SUBJECT_WIDTH)

static const struct {
    const char *word, *json;
    enum style style;
} statuses[] = {
    [STATUS_OK] = {"ok", "ok", STYLE_GREEN},
    [STATUS_NOTE] = {"note", "note", STYLE_YELLOW},
    [STATUS_FAILED] = {"FAIL", "failed", STYLE_RED},
    [STATUS_SKIPPED] = {"-", "skipped", STYLE_DIM},
};

void checklist_add(struct checklist *list, const char *subject, enum check_status status,
                   const char *format, ...)
{
    struct memstream detail;
    va_list arguments;

    va_start(arguments, format);
    vfprintf(memstream_begin(&detail), format, arguments);
    va_end(arguments);
    *APPEND(list->lines, list->count, list->capacity) =
        (struct check_line){subject, status, memstream_end(&detail), NULL};
}

void checklist_cure(struct checklist *list, const char *cure)
{
    list->lines[list->count - 1].cure = copy_string(cure);
}

void checklist_fail(struct checklist *list, const char *subject, const struct error *error)
{
    /* The verifier's log has semicolons of its own. */
    const char *cure = error->kind == ERROR_VERIFIER ? NULL : strstr(error->text, "; ");
    size_t length = cure ? (size_t)(cure - error->text) : strlen(error->text);

    checklist_add(list, subject, STATUS_FAILED, "%.*s", (int)length, error->text);
    if (cure)
        checklist_cure(list, cure + strlen("; "));
}

void checklist_free(struct checklist *list)
{
    for (size_t i = 0; i < list->count; i++) {
        free(list->lines[i].detail);
        free(list->lines[i].cure);
    }
    free(list->lines);
}

bool checklist_passed(const struct checklist *list)
{
    for (size_t i = 0; i < list->count; i++) {
        if (list->lines[i].status == STATUS_FAILED)
            return false;
    }
    return true;
}

static void print_line(const struct check_line *line, const struct page *page)
{
    char *detail = copy_string(line->detail), *rest = detail;

    page_style(page, statuses[line->status].style);
    fprintf(page->out, "%-*s", STATUS_WIDTH, statuses[line->status].word);
    page_style(page, STYLE_PLAIN);
    fprintf(page->out, "%-*s", SUBJECT_WIDTH, line->subject);
    page_hanging(page, DETAIL_COLUMN, strsep(&rest, "\n"));
    while (rest)
        page_paragraph(page, DETAIL_COLUMN, STYLE_PLAIN, "%s", strsep(&rest, "\n"));
    if (line->cure)
        page_paragraph(page, DETAIL_COLUMN, STYLE_BOLD, "Cure: %s", line->cure);
    free(detail);
}

void checklist_print(const struct checklist *list, const struct page *page)
{
    struct utsname system = {0};

    uname(&system);
    page_paragraph(page, 0, STYLE_PLAIN, "schedblame " VERSION " on %s, Linux %s %s",
                   system.nodename, system.release, system.machine);
    putc('\n', page->out);
    for (size_t i = 0; i < list->count; i++)
        print_line(&list->lines[i], page);
}

void checklist_print_json(const struct checklist *list, FILE *out)
{
    struct json json = {.out = out};
    struct utsname system = {0};

    uname(&system);
    json_begin_line(&json, "check");
    json_string(&json, "host", system.nodename);
    json_string(&json, "kernel", system.release);
    json_string(&json, "version", VERSION);
    json_bool(&json, "ok", checklist_passed(list));
    json_begin_array(&json, "checks");
    for (const struct check_line *line = list->lines; line < list->lines + list->count; line++) {
        json_begin_object(&json, NULL);
        json_string(&json, "name", line->subject);
        json_string(&json, "status", statuses[line->status].json);
        json_string(&json, "detail", line->detail);
        json_string(&json, "cure", line->cure);
        json_end_object(&json);
    }
    json_end_array(&json);
    json_end_line(&json);
}

void phrase_append(char **phrase, const char *separator, const char *item)
{
    char *longer = *phrase ? format_string("%s%s%s", *phrase, separator, item) : copy_string(item);

    free(*phrase);
    *phrase = longer;
}
