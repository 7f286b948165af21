/* Recordings and their captures as a tar archive, for a host that has no tar of its own. */
#pragma once

#include "report/file_set.h"

#include <stdio.h>

/* Each file that may hold something of the window, as HOST/NAME. Fails if any was left out. */
int archive_write(FILE *out, const struct file_set *set, struct window window, struct error *error);
