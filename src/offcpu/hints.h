/* What to do so that a program's own functions show. Pure. */
#pragma once

#include "offcpu/profile.h"

/* Adds notes. The entries must be sorted, and know their idleness. */
void profile_add_hints(struct profile *profile);
