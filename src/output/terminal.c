#include "output/terminal.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define DEFAULT_WIDTH 80
#define WIDEST 1000

static unsigned width_of(int fd)
{
    const char *columns = getenv("COLUMNS");
    unsigned long width = columns ? strtoul(columns, NULL, 10) : 0;
    struct winsize size;

    if (ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_col)
        width = size.ws_col;
    return !width ? DEFAULT_WIDTH : width < WIDEST ? (unsigned)width : WIDEST;
}

struct page terminal_page(FILE *out)
{
    const char *no_colour = getenv("NO_COLOR"), *type = getenv("TERM");
    bool plain = (no_colour && *no_colour) || (type && strcmp(type, "dumb") == 0);

    return (struct page){out, width_of(fileno(out)), isatty(fileno(out)) && !plain};
}
