/* The members of the "episode" and "summary" objects. The caller opens and closes each. */
#pragma once

#include "output/json.h"
#include "why/proof.h"

void episode_json(struct json *json, const struct capture_info *info,
                  const struct episode *episode);
void summary_json(struct json *json, const struct capture_info *info);
