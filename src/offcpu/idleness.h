/* Tells waiting for work from waiting during work, by the stacks. Pure. */
#pragma once

#include "offcpu/profile.h"

/* Fills in each entry's `idleness`. */
void profile_find_idleness(struct profile *profile);
