#include "monitor/config.h"

#include "os/file_bytes.h"
#include "os/files.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* Includes what editors and web pages add: a BOM, a no-break space and a zero-width space. */
static const char *const blanks[] = {" ", "\t", "\xef\xbb\xbf", "\xc2\xa0", "\xe2\x80\x8b"};

static size_t blank_at(const char *text)
{
    for (size_t i = 0; i < COUNT_OF(blanks); i++)
        if (strncmp(text, blanks[i], strlen(blanks[i])) == 0)
            return strlen(blanks[i]);
    return 0;
}

static char *skip_blanks(char *text)
{
    while (blank_at(text))
        text += blank_at(text);
    return text;
}

/* Drops the blanks around the text, and a comment that follows a blank. */
static char *trim(char *text)
{
    char *start = skip_blanks(text), *end = start;

    for (char *at = start; *at && !(*at == '#' && (at > end || at == start)); at = skip_blanks(at))
        end = ++at;
    *end = '\0';
    return start;
}

/* NULL if a quote is not closed, or more than a comment follows it. */
static char *unquote(char *text)
{
    text = skip_blanks(text);
    if (*text != '"' && *text != '\'')
        return trim(text);

    char *close = strchr(text + 1, *text);
    if (!close || *trim(close + 1))
        return NULL;
    *close = '\0';
    return text + 1;
}

/* "--max-size", "max_size" and "MAX-SIZE" are all "max-size". */
static char *flag_name(char *text)
{
    text = trim(text);
    for (char *at = text; *at; at++)
        *at = (char)(*at == '_' ? '-' : tolower((unsigned char)*at));
    return text + strspn(text, "-");
}

static int parse_line(char *line, const struct flag_group *groups, struct error *error)
{
    line = skip_blanks(line);
    if (!*line || *line == '#')
        return 0;

    char *equals = line + strcspn(line, "=#");
    if (*equals != '=')
        return fail(error, ERROR_USAGE, "write a setting as 'name = value', such as 'json = true'");
    *equals = '\0';
    const char *value = unquote(equals + 1);
    if (!value)
        return fail(error, ERROR_USAGE, "a value that opens with a quote must end with one");
    return options_set(groups, flag_name(line), value, error);
}

static int parse_lines(const char *path, char *text, size_t size, const struct flag_group *groups,
                       struct error *error)
{
    unsigned number = 1;

    if (memchr(text, '\0', size))
        return fail(error, ERROR_USAGE, "%s: this is UTF-16, or not text; save it as UTF-8", path);
    for (char *line = text; *line; number++) {
        char *end = line + strcspn(line, "\r\n");
        char *next = end + (strncmp(end, "\r\n", 2) == 0 ? 2 : *end != '\0');
        struct error cause;

        *end = '\0';
        if (parse_line(line, groups, &cause) < 0)
            return fail(error, ERROR_USAGE, "%s:%u: %s", path, number, cause.text);
        line = next;
    }
    return 0;
}

/* Not file_read_all(), which refuses the symbolic links by which Kubernetes mounts a ConfigMap. */
static char *read_text(const char *path, size_t *size, struct error *error)
{
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat status;

    if (fd < 0) {
        fail(error, ERROR_FAILED, "cannot open %s: %s", path, strerror(errno));
        return NULL;
    }
    bool is_regular = fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
    char *text = is_regular ? file_read_to_end(fd, 0, CONFIG_SIZE_LIMIT, size) : NULL;

    close_keeping_errno(fd);
    if (!is_regular)
        fail(error, ERROR_FAILED, "%s is not a regular file; check the path", path);
    else if (!text && errno == EFBIG)
        fail(error, ERROR_USAGE, "%s: a configuration may be at most %d KiB; check the path", path,
             CONFIG_SIZE_LIMIT / 1024);
    else if (!text)
        fail(error, ERROR_FAILED, "cannot read %s: %s", path, strerror(errno));
    return text;
}

char *config_read(const char *path, const struct flag_group *groups, struct error *error)
{
    size_t size;
    char *text = read_text(path, &size, error);

    if (text && parse_lines(path, text, size, groups, error) == 0)
        return text;
    free(text);
    return NULL;
}
