#include "confine/grants.h"

#include "confine/capabilities.h"

#include <fcntl.h>
#include <linux/bpf.h>
#include <linux/capability.h>
#include <linux/perf_event.h>
#include <linux/seccomp.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>

/* clang-format off */
#define CAPABILITIES(...) .capabilities = (const struct capability_rule[]){__VA_ARGS__, {0}}
#define CALLS(...) .calls = (const struct call_rule[]){__VA_ARGS__ {0}}
#define PATHS(...) .paths = (const struct path_rule[]){__VA_ARGS__, {0}}

#define KEEP(capability, purpose) {#capability, capability, purpose, NULL}
#define KEEP_IF(is_needed, capability, purpose) {#capability, capability, purpose, is_needed}
#define READS(pattern) {pattern, "read"}
#define WRITES(pattern) {pattern, "write"}

/* The kernel uses only the low 32 bits of the arguments tested here, except for pointers. */
#define MASKED(argument, mask, value) {2 * (argument), (uint32_t)(mask), (uint32_t)(value)}
#define IS(argument, value) MASKED(argument, UINT32_MAX, value)
#define LACKS(argument, bits) MASKED(argument, bits, 0)
#define IS_NULL(argument) IS(argument, 0), {2 * (argument) + 1, UINT32_MAX, 0}

#define ANY(call) {.name = #call, .number = SYS_##call},
#define ONLY(call, text, ...) {#call, text, SYS_##call, {__VA_ARGS__}},
#define WITH(call, argument, value) {#call, #value, SYS_##call, {IS(argument, value)}},
#define SOCKET(family, type, protocol)                                                   \
    ONLY(socket, #family " " #type, IS(0, family),                                       \
         MASKED(1, ~(SOCK_CLOEXEC | SOCK_NONBLOCK), type), IS(2, protocol))

/* musl prefers these older calls where they exist. */
#ifdef SYS_open
#define LEGACY(...) __VA_ARGS__
#else
#define LEGACY(...)
#endif

#define WRITING_FLAGS (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC)
#define NAMESPACE_FLAGS (CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | \
                         CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET)

/* musl looks up the zone of an address such as fe80::1%eth0 with an ioctl on a socket. */
#define INTERFACE_NAMES \
    SOCKET(AF_UNIX, SOCK_DGRAM, 0) WITH(ioctl, 1, SIOCGIFINDEX) WITH(ioctl, 1, SIOCGIFNAME)
#define LISTENING                                                                        \
    SOCKET(AF_INET, SOCK_STREAM, 0) SOCKET(AF_INET6, SOCK_STREAM, 0)                     \
    ONLY(setsockopt, "SO_REUSEADDR", IS(1, SOL_SOCKET), IS(2, SO_REUSEADDR))             \
    ANY(bind) ANY(listen) ANY(getsockname) INTERFACE_NAMES

/* What resolve_thread() reads. */
#define PATHS_OF_A_TASK READS("/proc/PID/cgroup"), READS("/proc/PID/stat"), \
    READS("/proc/PID/status"), READS("/proc/PID/comm")

const struct grant grants[GRANT_COUNT] = {
    [GRANT_BASE] = {
        "base", "read files, use memory, and print", true,
        CAPABILITIES(
            KEEP(CAP_DAC_READ_SEARCH, "files and cgroups that other users own"),
            KEEP_IF(lacks_read_search, CAP_DAC_OVERRIDE, "only for want of CAP_DAC_READ_SEARCH")),
        CALLS(
            ANY(read) ANY(write) ANY(writev) ANY(readv) ANY(pread64) ANY(lseek) ANY(close)
            ANY(futex) ANY(ppoll) LEGACY(ANY(poll))
            ANY(clock_gettime) ANY(gettimeofday) ANY(restart_syscall)
            ONLY(openat, "read-only", LACKS(2, WRITING_FLAGS))
            LEGACY(ONLY(open, "read-only", LACKS(1, WRITING_FLAGS)))
            ANY(fstat) ANY(newfstatat) LEGACY(ANY(stat) ANY(lstat)) ANY(getdents64)
            WITH(fcntl, 1, F_GETFD) WITH(fcntl, 1, F_SETFD) WITH(fcntl, 1, F_GETFL)
            WITH(ioctl, 1, TIOCGWINSZ)
            ONLY(mmap, "not executable", LACKS(2, PROT_EXEC))
            ONLY(mprotect, "not executable", LACKS(2, PROT_EXEC))
            ANY(munmap) ANY(mremap) ANY(brk)
            WITH(madvise, 2, MADV_FREE) WITH(madvise, 2, MADV_DONTNEED)
            ANY(rt_sigaction) ANY(rt_sigprocmask) ANY(rt_sigreturn)
            ANY(getpid) ANY(geteuid) ANY(getrandom) ANY(uname) ANY(exit_group)),
        PATHS(READS("/etc/localtime"), READS("/usr/share/zoneinfo/*")),
    },
    [GRANT_LOAD] = {
        "load", "load and attach the BPF programs", false,
        CAPABILITIES(
            KEEP(CAP_BPF, "maps and programs"),
            KEEP(CAP_PERFMON, "tracepoints, and reading kernel memory"),
            KEEP(CAP_SYS_ADMIN, "both, where a kernel does not accept those two"),
            KEEP(CAP_SYS_RESOURCE, "raising its own limits on locked memory and open files"),
            KEEP(CAP_IPC_LOCK, "perf rings, if that limit stays"),
            KEEP(CAP_SYS_PTRACE, "a --btf file below /proc/PID/root")),
        CALLS(
            WITH(bpf, 0, BPF_MAP_CREATE) WITH(bpf, 0, BPF_PROG_LOAD)
            WITH(bpf, 0, BPF_RAW_TRACEPOINT_OPEN)
            WITH(ioctl, 1, PERF_EVENT_IOC_SET_BPF) WITH(ioctl, 1, PERF_EVENT_IOC_ENABLE)
            WITH(prctl, 0, PR_SET_NAME) WITH(prctl, 0, PR_GET_NAME) ANY(epoll_create1)
            ONLY(prlimit64, "its own", IS(0, 0))
            WITH(seccomp, 0, SECCOMP_SET_MODE_FILTER)),
        PATHS(READS("/sys/kernel/btf/vmlinux"), READS("BTF"), READS("/proc/loadavg"),
              READS("/sys/kernel/security/lockdown")),
    },
    [GRANT_PRIORITY] = {
        "priority", "keep its share of a crowded CPU", false,
        CAPABILITIES(KEEP(CAP_SYS_NICE, "the lowest nice value")),
        CALLS(
            ONLY(getpriority, "its own", IS(0, PRIO_PROCESS), IS(1, 0))
            ONLY(setpriority, "its own", IS(0, PRIO_PROCESS), IS(1, 0))),
    },
    [GRANT_HOST] = {
        "host", "follow this host's cgroups and CPUs, on several threads", true,
        CALLS(
            ONLY(clone, "threads", MASKED(0, CLONE_THREAD | NAMESPACE_FLAGS, CLONE_THREAD))
            ANY(exit) ANY(capget) ANY(capset) ANY(eventfd2) ANY(pipe2) ANY(getrusage)
            ANY(nanosleep) ANY(clock_nanosleep)
            ANY(statfs) ANY(faccessat) ANY(readlinkat) LEGACY(ANY(access) ANY(readlink))
            ONLY(kill, "itself", IS(0, OWN_PID))
            ONLY(kill, "signal 0", IS(1, 0)) ONLY(tgkill, "signal 0", IS(2, 0))),
        PATHS(READS("CGROUPS/*"), READS("/proc/self/*"), READS("/proc/thread-self/stat"),
              READS("/sys/devices/system/cpu/*")),
    },
    [GRANT_TRACE] = {
        "trace", "read and steer the attached programs; give a new CPU its ring", false,
        CAPABILITIES(
            KEEP(CAP_BPF, "its own maps, under unprivileged_bpf_disabled"),
            KEEP(CAP_PERFMON, "the ring of a CPU that comes online"),
            KEEP_IF(tracing_needs_admin, CAP_SYS_ADMIN,
                    "only where this kernel does not accept those two"),
            KEEP_IF(locked_memory_is_limited, CAP_IPC_LOCK,
                    "only if the limit on locked memory could not be lifted")),
        CALLS(
            WITH(bpf, 0, BPF_MAP_LOOKUP_ELEM) WITH(bpf, 0, BPF_MAP_UPDATE_ELEM)
            WITH(bpf, 0, BPF_MAP_DELETE_ELEM) WITH(bpf, 0, BPF_MAP_GET_NEXT_KEY)
            WITH(bpf, 0, BPF_OBJ_GET_INFO_BY_FD)
            ONLY(bpf, "the invalid command -1", IS(0, -1))
            WITH(setitimer, 0, ITIMER_VIRTUAL)
            ONLY(perf_event_open, "on a CPU", IS(1, -1), IS(3, -1))
            ANY(epoll_ctl) ONLY(prlimit64, "reading", IS_NULL(2))),
        PATHS(READS("/proc/stat")),
    },
    [GRANT_FALLBACK] = {
        "fallback", "measure from /proc instead", false,
        CAPABILITIES(KEEP(CAP_SYS_PTRACE, "processes that hidepid hides")),
        PATHS(READS("/proc"), READS("/proc/stat"), READS("/proc/PID/task/*"), PATHS_OF_A_TASK),
    },
    [GRANT_NAMES] = {
        "names", "name containers from their runtimes' files, also below --root", true,
        CAPABILITIES(KEEP(CAP_SYS_PTRACE, "the files of a runtime inside a container")),
        PATHS(READS("/var/log/containers"), READS("/var/log/pods/*"), READS("/etc/hostname"),
              READS("/run/containerd/*"), READS("/run/k3s/containerd/*"),
              READS("/run/k0s/containerd/*"), READS("/var/snap/microk8s/common/run/containerd/*"),
              READS("/etc/containers/storage.conf"), READS("/run/containers/storage/*"),
              READS("/var/lib/containers/storage/*"), READS("/etc/docker/daemon.json"),
              READS("/var/lib/docker/*"), READS("/var/snap/docker/common/var-lib-docker/*"),
              READS("/etc/pve/*"), READS("STORAGE/*"), READS("/proc/PID/root/*")),
    },
    [GRANT_HOMES] = {
        "homes", "name rootless containers", true,
        PATHS(READS("/etc/passwd"), READS("HOME/.local/share/containers/storage/*"),
              READS("HOME/.local/share/docker/*")),
    },
    [GRANT_PROCESSES] = {
        "processes", "look at other processes through /proc", true,
        CAPABILITIES(KEEP(CAP_SYS_PTRACE, "hidepid, and paths through /proc/PID/root")),
        PATHS(PATHS_OF_A_TASK, READS("/proc/PID/task"), READS("/proc/1/mountinfo")),
    },
    [GRANT_PROCESS_NAMES] = {
        "process-names", "find the processes that a NAME matches", false,
        PATHS(READS("/proc"), PATHS_OF_A_TASK),
    },
    [GRANT_TERMINAL] = {
        "terminal", "read single keys", false,
        CALLS(WITH(ioctl, 1, TCGETS) WITH(ioctl, 1, TCSETS)),
    },
    [GRANT_PROC_STACKS] = {
        "census", "take the stacks of threads that are already asleep", false,
        CAPABILITIES(KEEP(CAP_SYS_ADMIN, "/proc/PID/stack")),
        PATHS(READS("/proc/PID/stack")),
    },
    [GRANT_STACKS] = {
        "stacks", "unwind stacks and name their functions", false,
        CAPABILITIES(
            KEEP(CAP_SYS_PTRACE, "other processes' mappings and files"),
            KEEP(CAP_SYSLOG, "the addresses in /proc/kallsyms"),
            KEEP(CAP_CHECKPOINT_RESTORE, "mapped files that have been deleted"),
            KEEP_IF(lacks_checkpoint_restore, CAP_SYS_ADMIN,
                    "only for want of CAP_CHECKPOINT_RESTORE")),
        CALLS(ANY(dup) WITH(madvise, 2, MADV_NOHUGEPAGE)),
        PATHS(READS("/proc/kallsyms"), READS("/proc/PID/maps"), READS("/proc/PID/task"),
              PATHS_OF_A_TASK, READS("/proc/PID/map_files/*"), READS("/proc/PID/mem"),
              READS("MAPPED"), READS("/tmp/perf-*.map"), READS("/usr/lib/debug/.build-id/*"),
              READS("DEBUG/.build-id/*")),
    },
    [GRANT_REPLAY] = {
        "replay", "read what was recorded", false,
        PATHS(READS("INPUT/*")),
    },
    [GRANT_CREATE] = {
        "create", "create or overwrite the named files", false,
        CAPABILITIES(KEEP(CAP_DAC_OVERRIDE, "a directory that another user owns")),
        CALLS(
            ONLY(openat, "writing, never through a link",
                 MASKED(2, O_WRONLY | O_NOFOLLOW, O_WRONLY | O_NOFOLLOW))
            ANY(readlinkat) ANY(fchmod) ANY(ftruncate)),
        PATHS(WRITES("OUTPUT")),
    },
    [GRANT_STORE] = {
        "store", "keep recordings and the textfile", true,
        CAPABILITIES(KEEP(CAP_DAC_OVERRIDE, "a directory that another user owns")),
        CALLS(
            ONLY(openat, "new files", MASKED(2, O_CREAT | O_EXCL, O_CREAT | O_EXCL))
            ANY(mkdirat) ANY(unlinkat) ANY(renameat) ANY(fchmod) ANY(ftruncate) ANY(fdatasync)
            ANY(flock)),
        PATHS(WRITES("DIR/*"), WRITES("TEXTFILE"), READS("/etc/machine-id"),
              READS("/proc/sys/kernel/random/boot_id")),
    },
    [GRANT_BIND] = {
        "bind", "open the port for metrics", false,
        CAPABILITIES(KEEP(CAP_NET_BIND_SERVICE, "a port below 1024")),
        CALLS(LISTENING),
    },
    [GRANT_SERVE] = {
        "serve", "answer on that port", true,
        /* musl tries accept() after EINVAL, as when `ss --kill` has closed the port. */
        CALLS(
            ANY(accept4) ANY(accept) ANY(recvfrom) WITH(shutdown, 1, SHUT_WR)
            ONLY(sendmsg, "without connecting", LACKS(2, MSG_FASTOPEN))),
    },
    [GRANT_WEBHOOK] = {
        "webhook", "post incidents", true,
        CALLS(
            SOCKET(AF_INET, SOCK_STREAM, 0) SOCKET(AF_INET6, SOCK_STREAM, 0)
            ANY(connect) ANY(sendto) ANY(recvfrom)),
    },
    [GRANT_RESOLVE] = {
        "resolve", "look up the receiver's host", true,
        CALLS(
            SOCKET(AF_INET, SOCK_DGRAM, 0) SOCKET(AF_INET6, SOCK_DGRAM, 0)
            SOCKET(AF_INET, SOCK_DGRAM, IPPROTO_UDP) SOCKET(AF_INET6, SOCK_DGRAM, IPPROTO_UDP)
            ONLY(setsockopt, "IPV6_V6ONLY", IS(1, IPPROTO_IPV6), IS(2, IPV6_V6ONLY))
            ONLY(setsockopt, "TCP options", IS(1, IPPROTO_TCP))
            ANY(bind) ANY(getsockname) ANY(sendmsg) ANY(recvmsg) INTERFACE_NAMES),
        PATHS(READS("/etc/hosts"), READS("/etc/resolv.conf")),
    },
    [GRANT_JOURNAL] = {
        "journal", "send incidents to the journal", true,
        CALLS(SOCKET(AF_UNIX, SOCK_DGRAM, 0) ANY(connect) ANY(sendto)),
        PATHS({"/run/systemd/journal/socket", "connect"}),
    },
    [GRANT_RELOAD] = {
        "reload", "read the settings again, which may turn on any output or move the port", true,
        CAPABILITIES(KEEP(CAP_NET_BIND_SERVICE, "a port below 1024")),
        CALLS(LISTENING),
        PATHS(READS("CONFIG")),
    },
    [GRANT_SELF_TEST] = {
        "self-test", "run three loads in cgroups of their own", true,
        CAPABILITIES(
            KEEP(CAP_DAC_OVERRIDE, "the top cgroup, which nobody has the right to write to"),
            KEEP(CAP_SYS_NICE, "giving the loads the ordinary policy")),
        CALLS(
            LEGACY(ANY(fork) ANY(mkdir) ANY(rmdir) ANY(pause))
            ONLY(clone, "fork", IS(0, SIGCHLD)) ANY(gettid) ANY(set_tid_address) ANY(setsid)
            ANY(wait4) WITH(kill, 1, SIGKILL) WITH(prctl, 0, PR_SET_PDEATHSIG)
            WITH(prctl, 0, PR_SET_NAME)
            ANY(mkdirat) WITH(unlinkat, 2, AT_REMOVEDIR)
            ONLY(openat, "existing files", LACKS(2, O_CREAT | O_TRUNC))
            LEGACY(ONLY(open, "existing files", LACKS(1, O_CREAT | O_TRUNC)))
            WITH(socketpair, 0, AF_UNIX) ANY(sendto) ANY(getcpu) ANY(sched_getaffinity)
            ONLY(sched_setaffinity, "its own", IS(0, 0))
            ONLY(sched_setscheduler, "its own", IS(0, 0))),
        PATHS(WRITES("CGROUPS/schedblame-*")),
    },
};
/* clang-format on */
