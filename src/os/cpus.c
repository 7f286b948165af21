#include "os/cpus.h"

#include "os/file_bytes.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define CPU_DIRECTORY "/sys/devices/system/cpu"

static int take_number(const char **text)
{
    char *end;

    if (**text < '0' || **text > '9')
        return -1;
    unsigned long number = strtoul(*text, &end, 10);
    *text = end;
    return number < CPU_LIST_MAX ? (int)number : -1;
}

bool cpus_parse(const char *text, struct cpu_list *list)
{
    memset(list, 0, sizeof(*list));
    for (;; text++) {
        int first = take_number(&text), last = first;
        if (*text == '-') {
            text++;
            last = take_number(&text);
        }
        if (first < 0 || last < first)
            return false;
        for (int cpu = first; cpu <= last; cpu++) {
            list->count += !list->has[cpu];
            list->has[cpu] = true;
        }
        if (last >= list->limit)
            list->limit = last + 1;
        if (*text != ',')
            return !*text || strcmp(text, "\n") == 0;
    }
}

int cpus_read(const char *which, struct cpu_list *list, struct error *error)
{
    char path[64], text[4097];

    memset(list, 0, sizeof(*list));
    snprintf(path, sizeof(path), CPU_DIRECTORY "/%s", which);
    if (!file_read_setting(path, text, sizeof(text)))
        return fail(error, ERROR_FAILED, "cannot read %s: %s; is sysfs mounted on /sys?", path,
                    strerror(errno));
    if (cpus_parse(text, list))
        return 0;
    memset(list, 0, sizeof(*list));
    return fail(error, ERROR_BAD_INPUT, "%s is not a list of CPUs below %d", path, CPU_LIST_MAX);
}

int cpus_online_count(void)
{
    struct cpu_list online;
    struct error ignored;

    return cpus_read("online", &online, &ignored) ? 1 : online.count;
}

int cpus_possible(struct error *error)
{
    struct cpu_list possible;

    return cpus_read("possible", &possible, error) ? -1 : possible.limit;
}

/* topology_add_dev() creates this directory, with a new inode, each time the CPU comes online. */
uint64_t cpu_incarnation(int cpu)
{
    char path[64];
    struct stat status;

    snprintf(path, sizeof(path), CPU_DIRECTORY "/cpu%d/topology", cpu);
    return stat(path, &status) ? 0 : status.st_ino;
}
