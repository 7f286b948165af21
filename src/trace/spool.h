/* Writes to a descriptor from a thread of its own, so that a slow reader never stalls a tracer. */
#pragma once

#include "base/error.h"

#include <stdio.h>

struct spool;

struct spool *spool_open(int fd, struct error *error);

/* Queues a copy, and never waits. The caller bounds the queue by asking spool_backlog() first. */
void spool_write(struct spool *spool, const void *bytes, size_t size);
/* The same as a buffered stream. Flush it, and do not close it. */
FILE *spool_stream(struct spool *spool);
/* Bytes not yet written. */
size_t spool_backlog(struct spool *spool);
/* The errno of the write that failed, or 0. What is queued after a failure is thrown away. */
int spool_failure(struct spool *spool);

/* Waits until everything is written, and returns spool_failure(). */
int spool_close(struct spool *spool);
