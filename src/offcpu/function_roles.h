/* What a function's name and file say about it. All knowledge of other programs is here. Pure. */
#pragma once

#include "offcpu/profile.h"

/* Fills in the role, the language and the flags, and tells a runtime's functions from the rest. */
void function_recognise(struct profile_function *function);
