/* Incidents as alerts, for version 2 of Alertmanager's API. */
#pragma once

#include "monitor/webhook.h"
#include "recording/incident.h"

/* Adds the API's path, unless the URL has it. */
void alertmanager_complete_url(struct http_url *url);

/*
 * Whether to send it now. Alertmanager forgets an alert that is not repeated, so this keeps the
 * time of the last in `alerted_wall_ns`, which is NULL at an incident's end.
 */
bool alert_is_due(const struct incident *incident, int64_t *alerted_wall_ns);

/* For an incident that was due. It blocks. */
int alertmanager_post(const struct webhook *webhook, const struct incident *incident,
                      struct error *error);
