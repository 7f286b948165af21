/* Loads the `why` tracer and attaches whatever of it this kernel has hooks for. */
#pragma once

#include "trace/targets.h"

/* Returns the loaded object, with the kernel's `enum why_ability` bits. */
struct object *probes_load(const struct trace_options *options, struct targets *targets,
                           bool direct_evidence, unsigned *abilities, struct error *error);
/* Adds WHY_HOOKS_ELIGIBILITY if direct evidence was asked for and can be had. */
int probes_attach(struct object *object, bool direct_evidence, unsigned *abilities,
                  struct error *error);
