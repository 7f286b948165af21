/* The "interval" object of docs/json.md. */
#pragma once

#include "model/findings.h"
#include "output/json.h"

/* One whole line. */
void interval_write_json(FILE *out, const struct findings *findings);

/* Its members alone, for a caller that opens the line and adds members of its own. */
void interval_json_members(struct json *json, const struct findings *findings);
