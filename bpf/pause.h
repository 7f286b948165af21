#pragma once

/* A CPU whose timer fires this late was not executing at all, as when its VM is paused. */
#define LEAST_PAUSE_NS 100000000
