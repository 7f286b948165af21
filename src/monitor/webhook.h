/* Posts JSON to an HTTP receiver. It blocks, so call it on a sink's thread. */
#pragma once

#include "monitor/http.h"

#include <stdint.h>

struct webhook {
    const char *name; /* in messages */
    struct http_url url;
    uint64_t timeout_ns; /* for one attempt, not counting the name's look-up */
    uint64_t pause_ns;   /* before the second attempt; twice that before the third and last */
};

/* Retries after a network error, and after status 408, 429 or 5xx. */
int webhook_post(const struct webhook *webhook, const char *body, struct error *error);
