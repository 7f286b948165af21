/* Finds on this host whom a question is about: where its processes live, and who else exists. */
#pragma once

#include "model/findings.h"
#include "trace/options.h"

struct subjects;

/* Fails if a process or thread does not exist. The question must outlive the result. */
struct subjects *subjects_open(struct query *query, const struct trace_options *options,
                               struct error *error);
/* Call it once measuring has begun: on a busy host, reading names earlier would hold that up. */
void subjects_start_naming(struct subjects *subjects);
void subjects_close(struct subjects *subjects);

/*
 * Follows the chosen threads into other workloads. The first call fails if the question matches
 * neither a cgroup nor anyone in the interval, which also has processes and kernel threads.
 */
int subjects_update(struct subjects *subjects, const struct interval *interval,
                    struct error *error);
/* Just before an answer: tells the question which of those that it chose are frozen now. */
void subjects_find_frozen(struct subjects *subjects);
