/* The shell of a page that works offline and loads nothing. */
#pragma once

#include "base/embed.h"
#include "base/error.h"

#include <stdio.h>

struct html_page {
    const char *title;             /* any bytes */
    const struct embedded *style;  /* follows the shared html.css; may be NULL */
    const struct embedded *script; /* follows the shared html.js, which gives it `page` */
    /* Writes one JSON value, which the script finds in `page.data`. It is escaped afterwards. */
    void (*write_data)(FILE *out, const void *context);
    const void *context;
};

void html_print(FILE *out, const struct html_page *page);
/* The same into a file opened by output_stream_open(). */
int html_save(const char *path, const struct html_page *page, struct error *error);
