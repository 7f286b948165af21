/*
 * Chooses the threads that a tracer follows: the user's side of bpf/targets.h. Ids are those of our
 * own PID namespace. A process includes its later threads, and a cgroup whatever is below it.
 */
#pragma once

#include "model/select.h"
#include "trace/tracer.h"
#include "workloads/names.h"

struct targets;

/*
 * An empty selector chooses everyone. Fails if a process, a thread or a name does not exist.
 * The selector must outlive the result.
 */
struct targets *targets_open(const struct selector *selector, const struct trace_options *options,
                             struct error *error);
void targets_close(struct targets *targets);

/* Before object_load(). */
int targets_prepare(struct targets *targets, const struct kernel *kernel, struct object *object,
                    struct error *error);
/* After object_load(), and before attaching anything else. */
int targets_attach(struct targets *targets, struct object *object, struct error *error);

/* Call it about once a second: it picks up workloads that have started, or started again. */
int targets_refresh(struct targets *targets, struct error *error);
/* Whether only processes and threads were chosen, and all of them have ended. */
bool targets_have_ended(const struct targets *targets);

/* "thread 8172", "shop/checkout-7d9f-x2k/app and 2 more". It is not escaped. */
const char *targets_description(const struct targets *targets);
/* The name readers that the choice was made with. They last until targets_close(). */
struct names *targets_names(const struct targets *targets);
