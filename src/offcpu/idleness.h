/* Tells waiting for work from waiting during work, by the stack. In doubt it is work. Pure. */
#pragma once

#include "offcpu/profile.h"

enum idleness idleness_of(const struct profile *profile, const struct profile_entry *entry);
