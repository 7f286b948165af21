/* A remedy and a prediction in words. Raw text, which the caller escapes. */
#pragma once

#include "model/remedies.h"

#include <stdio.h>

void say_remedy(FILE *out, const struct interval *interval, const struct remedy *remedy);
/* "would lose about 2%, not 71%." */
void say_prediction(FILE *out, struct prediction after, double lost_share);
