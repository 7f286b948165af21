#include "workloads/mounts.h"

#include "base/text.h"

#include <stdlib.h>

static bool has_word(const char *list, size_t length, const char *word)
{
    for (const char *end = list + length; list < end; list += strcspn(list, ",:") + 1) {
        if (strcspn(list, ",:") == strlen(word) && text_after(list, word))
            return true;
    }
    return false;
}

int v1_hierarchy_id(const char *lines, const char *controller)
{
    for (const char *line = lines; *line; line += strspn(line, "\n")) {
        const char *list = line + strspn(line, DIGITS);

        if (*list == ':' && has_word(list + 1, strcspn(list + 1, ":\n"), controller))
            return (int)strtol(line, NULL, 10);
        line += strcspn(line, "\n");
    }
    return 0;
}

/* mountinfo writes a space as \040. */
static void unescape_octal(char *text)
{
    char *out = text;

    for (; *text; out++) {
        if (text[0] == '\\' && strspn(text + 1, "01234567") >= 3) {
            *out = (char)((text[1] & 7) << 6 | (text[2] & 7) << 3 | (text[3] & 7));
            text += 4;
        } else {
            *out = *text++;
        }
    }
    *out = '\0';
}

bool cgroup_mount_parse(char *line, struct cgroup_mount *mount)
{
    char *tail = strstr(line, " - cgroup"), *point = NULL;

    if (!tail)
        return false;
    for (int field = 0; field < 5 && line; field++)
        point = strsep(&line, " ");
    if (!line || line > tail)
        return false;
    unescape_octal(point);

    const char *options = strrchr(tail, ' ') + 1;
    bool is_v1 = text_after(tail, " - cgroup ");
    *mount = (struct cgroup_mount){
        .point = point,
        .is_v2 = text_after(tail, " - cgroup2 "),
        .has_cpu = is_v1 && has_word(options, strlen(options), "cpu"),
        .has_freezer = is_v1 && has_word(options, strlen(options), "freezer"),
        .is_systemd = is_v1 && has_word(options, strlen(options), "name=systemd"),
    };
    return is_v1 || mount->is_v2;
}
