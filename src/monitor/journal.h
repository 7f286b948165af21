/* Incidents as entries of the systemd journal, with fields that journalctl can match. */
#pragma once

#include "base/error.h"
#include "recording/incident.h"

#define JOURNAL_SOCKET "/run/systemd/journal/socket"

/* `root` is the host's filesystem, or NULL. This only looks: it sends nothing. */
int journal_check(const char *root, struct error *error);
/* Waits while the journal is behind, so it belongs on a sink's thread. */
int journal_send(const char *root, const struct incident *incident, struct error *error);
