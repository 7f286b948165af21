/* Finds how deep our PID namespace lies, which the kernel tells no process inside it. */
#include "bpf/pid_namespace.h"

LICENSE;
MAP(found_level, MAP_ARRAY, uint32_t, uint32_t, 1, 0);

RAW_TRACEPOINT(sched_switch) int find_level(void *context __attribute__((unused)))
{
    struct pid___targets *pid = task_pid((void *)current_task());
    uint32_t level = PEEK(pid->level), zero = 0;

    if (pid_in_namespace(pid, level, CONSTANT(pid_namespace)))
        map_update(&found_level, &zero, &level, 0);
    return 0;
}
