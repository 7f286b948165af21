#include "watch/capture_output.h"

#include "os/output_files.h"
#include "output/message.h"
#include "trace/spool.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

/* Some seconds of a busy host. */
#define LONGEST_BACKLOG (64 << 20)

int capture_output_open(struct capture_output *output, struct error *error)
{
    output->fd = output_file_open(output->path, error);
    if (output->fd < 0)
        return -1;
    output->spool = spool_open(output->fd, error);
    if (!output->spool)
        close(output->fd);
    return output->spool ? 0 : -1;
}

static void stop(struct capture_output *output, const char *cause)
{
    if (!output->has_stopped)
        print_message("cannot write all of %s: %s", output->path, cause);
    output->has_stopped = true;
}

void capture_output_on_event(void *context, const struct blame_event *event)
{
    struct capture_output *output = context;
    struct encoder *file = &output->writer.file;

    if (output->has_stopped)
        return;
    event_writer_put(&output->writer, event);
    if (!output->spool || !file->size)
        return;
    if (spool_failure(output->spool))
        stop(output, strerror(spool_failure(output->spool)));
    else if (spool_backlog(output->spool) > LONGEST_BACKLOG)
        stop(output, "the disk is 64 MiB behind; use a faster one, or --sample");
    else
        spool_write(output->spool, file->bytes, file->size);
    file->size = 0;
}

bool capture_output_close(struct capture_output *output)
{
    if (output->spool) {
        capture_output_on_event(output, &(struct blame_event){.kind = BLAME_END});

        int failure = spool_close(output->spool);
        if (close(output->fd) < 0 && !failure)
            failure = errno;
        if (failure)
            stop(output, strerror(failure));
    }
    event_writer_free(&output->writer);
    return !output->has_stopped;
}
