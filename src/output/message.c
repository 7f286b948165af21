#include "output/message.h"

#include "base/index.h"
#include "output/escape.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

void print_message(const char *format, ...)
{
    char text[4096];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    char *safe = terminal_text(text);
    fprintf(stderr, "schedblame: %s\n", safe);
    free(safe);
}

void print_message_once(const char *format, ...)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct index printed;
    char text[4096];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    pthread_mutex_lock(&lock);
    bool is_new = !index_put(&printed, hash_string(0, text))->number++;
    pthread_mutex_unlock(&lock);
    if (is_new)
        print_message("%s", text);
}

int print_error(const struct error *error)
{
    struct error copy = *error;
    char *rest = copy.text;

    print_message("%s", error->kind == ERROR_VERIFIER ? strsep(&rest, "\n") : rest);
    while (error->kind == ERROR_VERIFIER && rest && *rest) {
        escape_terminal(stderr, strsep(&rest, "\n"));
        putc('\n', stderr);
    }
    return error->kind == ERROR_USAGE ? EXIT_USAGE : EXIT_FAILED;
}

int write_status(int errno_value)
{
    if (!errno_value || errno_value == EPIPE)
        return EXIT_DONE;
    print_message("cannot write the output: %s", strerror(errno_value));
    return EXIT_FAILED;
}

int finish_output(FILE *out)
{
    if (fflush(out) != 0)
        return write_status(errno);
    if (!ferror(out))
        return EXIT_DONE;
    /* The errno of an earlier write is gone, but a pipe still shows that its reader left. */
    struct pollfd end = {.fd = fileno(out)};
    return write_status(poll(&end, 1, 0) > 0 && (end.revents & (POLLERR | POLLHUP)) ? EPIPE : EIO);
}
