/* The command that tells more about a finding's root cause. */
#pragma once

#include "model/findings.h"

/* Safe to paste into a shell; NULL if there is none. The caller frees it. */
char *next_command(const struct findings *findings, const struct finding *finding);
/* Whether a shell would take it as one operand, unchanged. NULL is not. */
bool is_plain_word(const char *text);
