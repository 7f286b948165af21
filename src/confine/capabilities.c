#include "confine/capabilities.h"

#include "confine/grants.h"
#include "loader/system.h"

#include <errno.h>
#include <limits.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define BIT(capability) (UINT64_C(1) << (capability))

struct capability_sets {
    uint64_t effective, permitted;
};

static int read_sets(struct capability_sets *sets)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct halves[_LINUX_CAPABILITY_U32S_3] = {0};
    int cause = syscall(SYS_capget, &header, halves) ? errno : 0;

    sets->effective = halves[0].effective | (uint64_t)halves[1].effective << 32;
    sets->permitted = halves[0].permitted | (uint64_t)halves[1].permitted << 32;
    return cause;
}

/* The inheritable set is left empty, which makes capset(2) empty the ambient set too. */
static int write_sets(struct capability_sets sets)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    const struct __user_cap_data_struct halves[_LINUX_CAPABILITY_U32S_3] = {
        {.effective = (uint32_t)sets.effective, .permitted = (uint32_t)sets.permitted},
        {.effective = sets.effective >> 32, .permitted = sets.permitted >> 32},
    };

    return syscall(SYS_capset, &header, halves) ? errno : 0;
}

static bool holds(unsigned capability)
{
    struct capability_sets sets;

    return !read_sets(&sets) && sets.effective & BIT(capability);
}

bool lacks_read_search(void)
{
    return !holds(CAP_DAC_READ_SEARCH);
}

bool lacks_checkpoint_restore(void)
{
    return !holds(CAP_CHECKPOINT_RESTORE);
}

static bool is_refusal(int result)
{
    return result == -EPERM || result == -EACCES;
}

/* Uses an invalid map and CPU: the kernel checks privilege first, so nothing is created. */
static bool tracing_is_refused(void)
{
    struct perf_event_attr event = {.config = PERF_COUNT_SW_DUMMY};
    union bpf_attr element;

    bpf_clear(&element)->map_fd = UINT32_MAX;
    return is_refusal(bpf_call(BPF_MAP_LOOKUP_ELEM, &element)) ||
           is_refusal(perf_open_on_cpu(&event, INT_MAX));
}

/* Tests whether CAP_BPF and CAP_PERFMON suffice. Debian's perf_event_paranoid=3 needs more. */
bool tracing_needs_admin(void)
{
    struct capability_sets sets;

    if (!holds(CAP_BPF) || !holds(CAP_PERFMON) || read_sets(&sets) ||
        write_sets((struct capability_sets){sets.effective & ~BIT(CAP_SYS_ADMIN), sets.permitted}))
        return true;
    bool refused = tracing_is_refused();
    write_sets(sets);
    return refused;
}

bool locked_memory_is_limited(void)
{
    struct rlimit limit;

    return getrlimit(RLIMIT_MEMLOCK, &limit) || limit.rlim_cur != RLIM_INFINITY;
}

uint64_t capabilities_for(unsigned set)
{
    uint64_t needed = 0;

    for (enum grant_id id = 0; id < GRANT_COUNT; id++) {
        const struct capability_rule *rule = set >> id & 1 ? grants[id].capabilities : NULL;

        for (; rule && rule->name; rule++)
            if (!(needed & BIT(rule->number)) && (!rule->is_needed || rule->is_needed()))
                needed |= BIT(rule->number);
    }
    return needed;
}

int capabilities_keep(uint64_t wanted)
{
    struct capability_sets sets;
    int cause = read_sets(&sets);

    sets.effective &= wanted;
    sets.permitted = sets.effective;
    return cause ? cause : write_sets(sets);
}

int capabilities_empty_bounding_set(void)
{
    unsigned long capability = 0;

    if (!holds(CAP_SETPCAP))
        return 0;
    while (prctl(PR_CAPBSET_DROP, capability, 0UL, 0UL, 0UL) == 0)
        capability++;
    /* EINVAL means that the loop has passed this kernel's last capability. */
    return errno == EINVAL && capability ? 0 : errno;
}
