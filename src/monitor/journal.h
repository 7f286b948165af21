/* Incidents as entries of the systemd journal, with fields that journalctl can match. */
#pragma once

#include "base/error.h"
#include "recording/incident.h"

#define JOURNAL_SOCKET "/run/systemd/journal/socket"

/* Checks that the socket accepts a connection. `root` is the host's filesystem, or NULL. */
int journal_check(const char *root, struct error *error);
/* Blocks while journald's queue is full, so call it on a sink's thread. */
int journal_send(const char *root, const struct incident *incident, struct error *error);
