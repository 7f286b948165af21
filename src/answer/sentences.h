/* Verdicts in words. Results are raw text, which the caller escapes and frees. */
#pragma once

#include "model/findings.h"

/* What happened to the workload. */
char *verdict_sentence(const struct findings *findings, const struct finding *finding);
/* What would help. The result is a constant: do not free it. */
const char *verdict_advice(const struct finding *finding);
/* The command that tells more, safe to paste into a shell; NULL if there is none. */
char *verdict_next_command(const struct findings *findings, const struct finding *finding);

/* For a table: the top culprit, whose limit it was, or the reason. "" for the healthy. */
char *verdict_cause(const struct findings *findings, const struct finding *finding);

/* Names the victims that a roll-up hides in their group's sum; NULL if there are none. */
char *hidden_victims_sentence(const struct findings *findings);

/* What was lost or left out, or that nothing was. */
char *health_sentence(const struct interval *interval);

/* The limit that stopped a row: "2 CPUs, set on its pod". NULL if that is not known. */
char *limit_phrase(const struct findings *findings, const struct row *row);

/* A workload's name, cut in the middle if a tenant made it absurdly long. */
struct short_name {
    char text[128];
};

struct short_name name_of(const struct identity *identity);
