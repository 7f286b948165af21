#include "output/html.h"

#include "os/output_files.h"
#include "output/escape.h"
#include "output/page.h"

#include <stdlib.h>

extern const struct embedded embedded_output_html_css, embedded_output_html_js;

/* Nothing can be fetched, and with Trusted Types no script can turn a name into markup. */
#define POLICY                                                                    \
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; " \
    "img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"

static void print_assets(FILE *out, const char *tag, const struct embedded *shared,
                         const struct embedded *own)
{
    fprintf(out, "<%s>\n%s%s</%s>\n", tag, shared->bytes, own ? own->bytes : "", tag);
}

static void print_data(FILE *out, const struct html_page *page)
{
    struct memstream stream;

    page->write_data(memstream_begin(&stream), page->context);
    char *data = memstream_end(&stream);

    /* JSON has '<' only inside strings. Escaping it keeps a name from closing the <script>. */
    fputs("<script type=\"application/json\" id=\"data\">", out);
    for (const char *at = data; *at; at++) {
        if (*at == '<')
            fputs("\\u003c", out);
        else
            putc(*at, out);
    }
    fputs("</script>\n", out);
    free(data);
}

void html_print(FILE *out, const struct html_page *page)
{
    fputs("<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
          "<meta http-equiv=\"Content-Security-Policy\" content=\"" POLICY "\">\n"
          "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
          "<meta name=\"generator\" content=\"schedblame " VERSION "\">\n"
          "<link rel=\"icon\" href=\"data:,\">\n<title>",
          out);
    escape_html(out, page->title);
    fputs("</title>\n", out);
    print_assets(out, "style", &embedded_output_html_css, page->style);
    fputs("</head>\n<body>\n<noscript>This page is drawn by its own script. Save it and open it "
          "in a browser that runs JavaScript; it loads nothing.</noscript>\n"
          "<main id=\"page\"></main>\n",
          out);
    print_data(out, page);
    print_assets(out, "script", &embedded_output_html_js, page->script);
    fputs("</body>\n</html>\n", out);
}

int html_save(const char *path, const struct html_page *page, struct error *error)
{
    FILE *out = output_stream_open(path, error);

    if (!out)
        return -1;
    html_print(out, page);
    return output_stream_close(out, path, error);
}
