/* What to do about a finding's root cause. The caller escapes and frees the results. */
#pragma once

#include "model/findings.h"

/* What would help. */
char *advice_for(const struct finding *finding);
/* The command that tells more, safe to paste into a shell; NULL if there is none. */
char *advice_next_command(const struct findings *findings, const struct finding *finding);
