/* The kernel says EPERM for half a dozen reasons, each with a different cure. */
#include "loader/loader.h"
#include "loader/system.h"
#include "os/file_bytes.h"

#include <errno.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool has_own_filter, had_filter;

void loader_note_inherited_filter(void)
{
    had_filter = prctl(PR_GET_SECCOMP) > 0;
    has_own_filter = true;
}

static bool has_capability(unsigned capability)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};

    if (syscall(SYS_capget, &header, sets))
        return geteuid() == 0;
    return sets[CAP_TO_INDEX(capability)].effective >> capability % 32 & 1;
}

/* Only the initial user namespace maps every uid, and BPF needs capabilities in that one. */
static bool is_in_user_namespace(void)
{
    char map[256];

    return file_read_setting("/proc/self/uid_map", map, sizeof(map)) && !strstr(map, " 4294967295");
}

static bool is_locked_down(const char *selected_mode)
{
    char modes[128];

    return file_read_setting("/sys/kernel/security/lockdown", modes, sizeof(modes)) &&
           strstr(modes, selected_mode);
}

/* Makes an invalid call. The kernel answers EINVAL, unless something blocks the call first. */
static bool is_call_blocked(bool is_perf)
{
    long result = is_perf ? syscall(SYS_perf_event_open, NULL, -1, -1, -1, ~0UL)
                          : syscall(SYS_bpf, -1, NULL, 0);

    return result >= 0 || errno != EINVAL;
}

int loader_check_privilege(struct error *error)
{
    bool is_capable =
        has_capability(CAP_SYS_ADMIN) || (has_capability(CAP_BPF) && has_capability(CAP_PERFMON));

    if (!is_capable && geteuid() != 0)
        return fail(
            error, ERROR_REFUSED,
            "tracing the kernel needs root; run with sudo, or with CAP_BPF and CAP_PERFMON");
    if (is_in_user_namespace())
        return fail(error, ERROR_REFUSED,
                    "root in a user namespace cannot trace the kernel; run as the host's root, "
                    "outside any rootless container");
    if (!is_capable)
        return fail(
            error, ERROR_REFUSED,
            "this root lacks the capabilities to trace the kernel; add CAP_BPF and "
            "CAP_PERFMON, or CAP_SYS_ADMIN on older kernels, or run a privileged container");
    return 0;
}

int fail_lockdown(struct error *error)
{
    return fail(error, ERROR_REFUSED,
                "kernel lockdown in confidentiality mode forbids reading kernel memory; boot with "
                "lockdown=integrity, which allows it");
}

static int check_policy(struct error *error)
{
    if (loader_check_privilege(error))
        return -1;
    return is_locked_down("[confidentiality]") ? fail_lockdown(error) : 0;
}

static int fail_blocked(struct error *error, bool is_perf, int code)
{
    const char *call = is_perf ? "perf_event_open" : "bpf";

    if (has_own_filter ? had_filter : prctl(PR_GET_SECCOMP) > 0)
        return fail(error, ERROR_REFUSED,
                    "a seccomp filter blocks %s(2); allow that call in the container's profile or "
                    "the unit's SystemCallFilter",
                    call);
    if (code == ENOSYS)
        return fail(error, ERROR_UNSUPPORTED, "this kernel has no %s(2); use one built with %s",
                    call, is_perf ? "CONFIG_PERF_EVENTS" : "CONFIG_BPF_SYSCALL");
    return fail(error, ERROR_REFUSED,
                "kernel lockdown or a security module forbids every %s(2) call; see dmesg and the "
                "audit log for which",
                call);
}

static bool is_memory_limited(enum request request, unsigned long long *limit_kib)
{
    struct rlimit limit;

    if (request != REQUEST_BPF_MEMORY && request != REQUEST_PERF_MEMORY)
        return false;
    if (getrlimit(RLIMIT_MEMLOCK, &limit) || limit.rlim_cur == RLIM_INFINITY)
        return false;
    *limit_kib = limit.rlim_cur / 1024;
    return true;
}

static int fail_denied(struct error *error, enum request request, int code, const char *action,
                       const char *name)
{
    bool is_perf = request == REQUEST_PERF || request == REQUEST_PERF_MEMORY;
    unsigned long long limit_kib;

    if (check_policy(error))
        return -1;
    if (is_call_blocked(is_perf))
        return fail_blocked(error, is_perf, code);
    if (code == EPERM && is_memory_limited(request, &limit_kib))
        return fail(error, ERROR_REFUSED,
                    "cannot %s %s within the locked-memory limit of %llu KiB; raise it with "
                    "`ulimit -l unlimited` or LimitMEMLOCK=infinity, or add CAP_SYS_RESOURCE",
                    action, name, limit_kib);
    if (!has_capability(CAP_SYS_ADMIN))
        return fail(error, ERROR_REFUSED,
                    "cannot %s %s with CAP_BPF and CAP_PERFMON alone here; add CAP_SYS_ADMIN",
                    action, name);
    return fail(error, ERROR_REFUSED,
                "cannot %s %s: the kernel's policy or a security module forbids it; see dmesg and "
                "the audit log",
                action, name);
}

int fail_request(struct error *error, enum request request, int code, const char *action,
                 const char *name)
{
    const char *cure = "";

    if (code == EPERM || code == EACCES || code == ENOSYS)
        return fail_denied(error, request, code, action, name);
    if (code == ENOMEM)
        cure = "; free some memory, or raise this cgroup's memory limit";
    if (code == EMFILE)
        cure = "; raise the limit with `ulimit -n` or LimitNOFILE";
    return fail(error, ERROR_FAILED, "cannot %s %s: %s%s", action, name, strerror(code), cure);
}

int loader_check_allowed(struct error *error)
{
    if (check_policy(error))
        return -1;
    return is_call_blocked(false) ? fail_blocked(error, false, errno) : 0;
}
