#include "trace/spool.h"

#include "base/memory.h"
#include "confine/thread.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct spool {
    int fd;
    FILE *stream;
    char stream_buffer[1 << 16];
    pthread_t writer;
    pthread_mutex_t lock; /* guards everything below */
    pthread_cond_t changed;
    char *queued;
    size_t queued_size, queued_capacity;
    size_t writing_size;
    int failure;
    bool closing;
};

static int write_all(int fd, const char *bytes, size_t size)
{
    while (size) {
        ssize_t written = write(fd, bytes, size);

        if (written >= 0) {
            bytes += written;
            size -= (size_t)written;
        } else if (errno == EAGAIN) {
            /* Whoever shares the descriptor made it non-blocking. */
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            return errno;
        }
    }
    return 0;
}

static void *write_queue(void *argument)
{
    struct spool *spool = argument;

    pthread_mutex_lock(&spool->lock);
    while (spool->queued_size || !spool->closing) {
        if (!spool->queued_size) {
            pthread_cond_wait(&spool->changed, &spool->lock);
            continue;
        }
        char *bytes = spool->queued;
        size_t size = spool->writing_size = spool->queued_size;
        int failure = spool->failure;

        spool->queued = NULL;
        spool->queued_size = spool->queued_capacity = 0;
        pthread_mutex_unlock(&spool->lock);
        failure = failure ? failure : write_all(spool->fd, bytes, size);
        free(bytes);
        pthread_mutex_lock(&spool->lock);
        spool->writing_size = 0;
        spool->failure = failure;
    }
    pthread_mutex_unlock(&spool->lock);
    return NULL;
}

static ssize_t write_cookie(void *spool, const char *bytes, size_t size)
{
    spool_write(spool, bytes, size);
    return (ssize_t)size;
}

FILE *spool_stream(struct spool *spool)
{
    return spool->stream;
}

struct spool *spool_open(int fd, struct error *error)
{
    struct spool *spool = allocate(1, sizeof(*spool));

    spool->fd = fd;
    pthread_mutex_init(&spool->lock, NULL);
    pthread_cond_init(&spool->changed, NULL);
    spool->stream = fopencookie(spool, "w", (cookie_io_functions_t){.write = write_cookie});
    if (!spool->stream)
        fail(error, ERROR_FAILED, "out of memory; raise this process's memory limit");
    if (!spool->stream || thread_start(&spool->writer, write_queue, spool, error) < 0) {
        if (spool->stream)
            fclose(spool->stream);
        free(spool);
        return NULL;
    }
    setvbuf(spool->stream, spool->stream_buffer, _IOFBF, sizeof(spool->stream_buffer));
    return spool;
}

void spool_write(struct spool *spool, const void *bytes, size_t size)
{
    if (!size)
        return;
    pthread_mutex_lock(&spool->lock);
    spool->queued = reserve(spool->queued, &spool->queued_capacity, spool->queued_size + size, 1);
    memcpy(spool->queued + spool->queued_size, bytes, size);
    spool->queued_size += size;
    pthread_cond_signal(&spool->changed);
    pthread_mutex_unlock(&spool->lock);
}

size_t spool_backlog(struct spool *spool)
{
    pthread_mutex_lock(&spool->lock);
    size_t backlog = spool->queued_size + spool->writing_size;
    pthread_mutex_unlock(&spool->lock);
    return backlog;
}

int spool_failure(struct spool *spool)
{
    pthread_mutex_lock(&spool->lock);
    int failure = spool->failure;
    pthread_mutex_unlock(&spool->lock);
    return failure;
}

int spool_close(struct spool *spool)
{
    fclose(spool->stream);
    pthread_mutex_lock(&spool->lock);
    spool->closing = true;
    pthread_cond_signal(&spool->changed);
    pthread_mutex_unlock(&spool->lock);
    pthread_join(spool->writer, NULL);

    int failure = spool->failure;
    pthread_cond_destroy(&spool->changed);
    pthread_mutex_destroy(&spool->lock);
    free(spool);
    return failure;
}
