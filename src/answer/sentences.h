/* Verdicts in words. Results are raw text, which the caller escapes and frees. */
#pragma once

#include "model/findings.h"

#include <stdio.h>

/* What happened to the workload itself. chain_text.h leads with its root cause. */
void say_verdict(FILE *out, const struct findings *findings, const struct finding *finding);

/* A victim's verdict as words that can follow "was", and the time that they cover. */
struct cause_words {
    char *text;
    uint64_t ns;
};

struct cause_words cause_words_of(const struct findings *findings, const struct finding *finding);
/* The sentences, if any, that explain those words. Each starts with a space. */
void say_circumstances(FILE *out, const struct findings *findings, const struct finding *finding);

/* Whether it is a victim of others because cpu.idle is set on it. */
bool yields_to_everyone(const struct finding *finding);

/* For a table: the top culprit, whose limit it was, or the reason. "" for the healthy. */
char *verdict_cause(const struct findings *findings, const struct finding *finding);

/* Names the victims that a roll-up hides in their group's sum; NULL if there are none. */
char *hidden_victims_sentence(const struct findings *findings);

/* What was lost or left out, if that could change an answer; else "". */
char *health_sentence(const struct interval *interval);

/* The limit that stopped a row: "2 CPUs, set on its pod". NULL if that is not known. */
char *limit_phrase(const struct findings *findings, const struct row *row);

/* A workload's name, cut in the middle if a tenant made it absurdly long. */
struct short_name {
    char text[128];
};

struct short_name name_of(const struct identity *identity);
