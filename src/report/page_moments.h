/* What the report's page can show in detail: incidents, and lasting victims' worst steps. */
#pragma once

#include "report/page_timeline.h"

/* The member `moments`. It reads the recordings, and the captures, of the worst. */
void page_moments_write(struct json *json, struct host_scan *scan,
                        const struct page_timeline *timeline);
