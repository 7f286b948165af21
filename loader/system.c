#include "loader/system.h"

#include "os/cpus.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    SPARE_DESCRIPTORS = 256,
    DESCRIPTORS_PER_CPU = 4,
};

union bpf_attr *bpf_clear(union bpf_attr *attributes)
{
    return memset(attributes, 0, sizeof(*attributes));
}

int bpf_call(enum bpf_cmd command, union bpf_attr *attributes)
{
    long result = syscall(SYS_bpf, command, attributes, sizeof(*attributes));

    return result < 0 ? -errno : (int)result;
}

int bpf_load_program(union bpf_attr *attributes)
{
    int fd = -EAGAIN;

    /* The verifier gives up when a signal arrives. */
    for (int tries = 0; tries < 16 && fd == -EAGAIN; tries++)
        fd = bpf_call(BPF_PROG_LOAD, attributes);
    return fd;
}

void bpf_copy_name(char to[BPF_OBJ_NAME_LEN], const char *name)
{
    for (size_t i = 0; i < BPF_OBJ_NAME_LEN - 1 && name[i]; i++)
        to[i] = (char)(isalnum((unsigned char)name[i]) ? name[i] : '_');
}

int perf_open_on_cpu(struct perf_event_attr *attributes, int cpu)
{
    attributes->type = PERF_TYPE_SOFTWARE;
    attributes->size = sizeof(*attributes);
    long fd = syscall(SYS_perf_event_open, attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    return fd < 0 ? -errno : (int)fd;
}

static void raise_to_hard_limit(int resource)
{
    struct rlimit limit;

    if (getrlimit(resource, &limit) == 0 && limit.rlim_cur < limit.rlim_max) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(resource, &limit);
    }
}

void raise_limits(void)
{
    struct rlimit limit;

    /* Skips setrlimit() if the limit is lifted already: our seccomp filter may forbid it by now. */
    if (getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY &&
        setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY}) != 0)
        raise_to_hard_limit(RLIMIT_MEMLOCK);
    /* Each set of rings, and each perf event program, needs a descriptor for every CPU. */
    rlim_t wanted = SPARE_DESCRIPTORS + DESCRIPTORS_PER_CPU * (rlim_t)cpus_online_count();
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_max < wanted)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){wanted, wanted});
    raise_to_hard_limit(RLIMIT_NOFILE);
}
