/* A restarted container has the name of the one before it. People need to tell the two apart. */
#pragma once

#include "report/host_window.h"

/*
 * Adds the names that several of the window's cgroups have to `shared`. Wherever one of those is
 * in the window, it gets the start of its container's id, or the end of its path.
 */
void tell_namesakes_apart(struct host_window *host, struct index *shared);
