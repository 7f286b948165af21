#include "os/cpu_times.h"

#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"
#include "os/files.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define PROC_STAT_LIMIT (16 << 20)

enum proc_stat_column {
    USER,
    NICE,
    SYSTEM,
    IDLE,
    IOWAIT,
    IRQ,
    SOFTIRQ,
    STEAL,
    COLUMNS,
};

static struct cpu_times parse_columns(char *text)
{
    uint64_t tick_ns = NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK), ns[COLUMNS];

    for (int column = USER; column < COLUMNS; column++)
        ns[column] = strtoull(text, &text, 10) * tick_ns;
    return (struct cpu_times){ns[USER] + ns[NICE] + ns[SYSTEM] + ns[IRQ] + ns[SOFTIRQ], ns[SOFTIRQ],
                              ns[STEAL]};
}

uint32_t cpu_times_read(const char *proc, struct cpu_times *sum, struct cpu_times *each,
                        uint32_t capacity)
{
    char *path = format_string("%s/stat", proc);
    char *text = file_read_all(AT_FDCWD, path, PROC_STAT_LIMIT, NULL);
    char *rest = text && text_after(text, "cpu ") ? text + strlen("cpu ") : NULL;
    uint32_t count = 0;

    *sum = rest ? parse_columns(rest) : (struct cpu_times){0};
    for (; rest && (rest = strstr(rest, "\ncpu")); count++) {
        unsigned long cpu = strtoul(rest + strlen("\ncpu"), &rest, 10);
        if (cpu < capacity)
            each[cpu] = parse_columns(rest);
    }
    free(text);
    free(path);
    return count;
}
