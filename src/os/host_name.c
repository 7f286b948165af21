#include "os/host_name.h"

#include "base/memory.h"
#include "base/text.h"
#include "os/files.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/utsname.h>

#define MOST_BYTES 4096
#define BLANKS " \t\r\n"

const char *given_host_name(void)
{
    const char *name = getenv("SCHEDBLAME_NODE");

    return name && *name ? name : NULL;
}

void host_name(const char *root, char name[HOST_NAME_SIZE])
{
    if (given_host_name()) {
        text_copy(name, HOST_NAME_SIZE, given_host_name());
        return;
    }
    char *path = root ? format_string("%s/etc/hostname", root) : NULL;
    char *text = path ? file_read_all(AT_FDCWD, path, MOST_BYTES, NULL) : NULL;
    const char *line = text ? text + strspn(text, BLANKS) : "";
    struct utsname system = {0};

    while (*line == '#') {
        line += strcspn(line, "\n");
        line += strspn(line, BLANKS);
    }
    text_copy_part(name, HOST_NAME_SIZE, line, strcspn(line, BLANKS));
    /* Images ship with that, and get their real name from DHCP. */
    if (!*name || !strcmp(name, "localhost") || !strcmp(name, "localhost.localdomain")) {
        uname(&system);
        text_copy(name, HOST_NAME_SIZE, system.nodename);
    }
    free(text);
    free(path);
}
