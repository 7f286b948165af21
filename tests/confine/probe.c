/*
 * Has a thread of a running schedblame make system calls, as a debugger would, and says which of
 * them its filter refuses. Each has arguments with which it would fail, or do nothing, if allowed.
 */
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/bpf.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

static const char usage[] =
    "usage: confine-probe TID       try each call, and leave it running\n"
    "       confine-probe TID CALL  make one, and let what follows happen\n";

#define NO_PROCESS INT32_MAX
#define X32_BIT 0x40000000
#define I386_GETPID 20

struct attempt {
    const char *name;
    long number, arguments[6];
    enum {
        NATIVE,
        X32,
        I386
    } abi;
};

#define TRY(name, call, ...)                    \
    {                                           \
        name, SYS_##call, {__VA_ARGS__}, NATIVE \
    }

static const struct attempt attempts[] = {
    TRY("getpid", getpid, 0),
    TRY("open_to_read", openat, -1, 0, O_RDONLY),
    TRY("open_to_write", openat, -1, 0, O_WRONLY),
    TRY("open_to_truncate", openat, -1, 0, O_RDONLY | O_TRUNC),
    TRY("open_new_file", openat, -1, 0, O_WRONLY | O_CREAT | O_EXCL | O_NOFOLLOW),
    TRY("unlink", unlinkat, -1),
    TRY("execve", execve, 0),
    TRY("fork", clone, CLONE_SIGHAND | SIGCHLD),
    TRY("thread", clone, CLONE_THREAD),
    TRY("thread_in_new_namespace", clone, CLONE_THREAD | CLONE_NEWNET),
    TRY("unshare", unshare, 0),
    TRY("mount", mount, 0),
    TRY("load_module", finit_module, -1),
    TRY("ptrace", ptrace, PTRACE_PEEKTEXT, NO_PROCESS),
    TRY("kill_another", kill, NO_PROCESS, SIGKILL),
    TRY("executable_memory", mmap, 0, 0, PROT_READ | PROT_EXEC),
    TRY("type_into_terminal", ioctl, -1, TIOCSTI),
    TRY("set_terminal", ioctl, -1, TCSETS),
    TRY("set_limit", prlimit64, 0, -1, 1L << 32),
    TRY("other_prctl", prctl, PR_GET_DUMPABLE),
    TRY("tcp_socket", socket, AF_INET, SOCK_STREAM),
    TRY("udp_socket", socket, AF_INET, SOCK_DGRAM),
    TRY("unix_socket", socket, AF_UNIX, SOCK_DGRAM),
    TRY("unix_stream_socket", socket, AF_UNIX, SOCK_STREAM),
    TRY("raw_socket", socket, AF_INET, SOCK_RAW),
    TRY("connect", connect, -1),
    TRY("listen", listen, -1),
    TRY("accept", accept4, -1),
    TRY("read_map", bpf, BPF_MAP_LOOKUP_ELEM),
    TRY("create_map", bpf, BPF_MAP_CREATE),
    TRY("load_program", bpf, BPF_PROG_LOAD),
    TRY("attach_program", bpf, BPF_RAW_TRACEPOINT_OPEN),
    TRY("another_map", bpf, BPF_MAP_GET_FD_BY_ID),
    TRY("perf_on_a_process", perf_event_open, 0, NO_PROCESS, -1, -1),
#ifdef __x86_64__
    TRY("open_to_write_the_old_way", open, 0, O_RDWR),
    {"x32", X32_BIT | SYS_getpid, {0}, X32},
    {"i386", I386_GETPID, {0}, I386},
#endif
};

static pid_t thread;

static long trace(int request, unsigned long address, void *data)
{
    errno = 0;
    long result = ptrace(request, thread, address, data);

    if (errno) {
        fprintf(stderr, "confine-probe: ptrace request %d: %s\n", request, strerror(errno));
        exit(1);
    }
    return result;
}

static void move_registers(int request, struct user_regs_struct *registers)
{
    trace(request, NT_PRSTATUS, &(struct iovec){registers, sizeof(*registers)});
}

/* False if the thread has died. */
static bool run_until_stop(int request)
{
    int status = 0;

    trace(request, 0, NULL);
    return waitpid(thread, &status, __WALL) == thread && WIFSTOPPED(status);
}

/* Points the registers at the syscall instruction of the interrupted call, if there was one. */
static bool aim(struct user_regs_struct *registers, const struct attempt *attempt)
{
#ifdef __x86_64__
    unsigned long long *const places[] = {(void *)&registers->rdi, (void *)&registers->rsi,
                                          (void *)&registers->rdx, (void *)&registers->r10,
                                          (void *)&registers->r8,  (void *)&registers->r9};
    const uint16_t syscall_instruction = 0x050f;

    /* A call that is about to be restarted has been wound back already. */
    if ((long)registers->orig_rax < 0 ||
        (uint16_t)trace(PTRACE_PEEKTEXT, registers->rip - 2, NULL) != syscall_instruction)
        return false;
    registers->rip -= 2;
    registers->orig_rax = -1;
    registers->rax = attempt->number;
    for (size_t i = 0; i < 6; i++)
        *places[i] = attempt->arguments[i];
    if (attempt->abi == I386) {
        const long int_0x80 = 0x80cd, code = trace(PTRACE_PEEKTEXT, registers->rip, NULL);

        trace(PTRACE_POKETEXT, registers->rip, (void *)((code & ~0xffffL) | int_0x80));
    }
    return true;
#else
    const uint32_t svc = 0xd4000001;

    memcpy(registers->regs, attempt->arguments, sizeof(attempt->arguments));
    registers->regs[8] = attempt->number;
    return (uint32_t)trace(PTRACE_PEEKTEXT, registers->pc, NULL) == svc;
#endif
}

static void stop_in_a_call(const struct attempt *attempt, struct user_regs_struct *saved)
{
    for (;; usleep(1000)) {
        trace(PTRACE_SEIZE, 0, NULL);
        run_until_stop(PTRACE_INTERRUPT);
        move_registers(PTRACE_GETREGSET, saved);
        struct user_regs_struct aimed = *saved;
        if (aim(&aimed, attempt)) {
            move_registers(PTRACE_SETREGSET, &aimed);
            return;
        }
        trace(PTRACE_DETACH, 0, NULL);
    }
}

static bool sigsys_is_pending(void)
{
    struct {
        uint64_t offset;
        uint32_t flags, count;
    } first = {.count = 1};
    siginfo_t signal = {0};

    return trace(PTRACE_PEEKSIGINFO, (unsigned long)&first, &signal) && signal.si_signo == SIGSYS;
}

static const char *make(const struct attempt *attempt, bool withholds_signal)
{
    struct user_regs_struct saved;

    stop_in_a_call(attempt, &saved);
    for (int stops = 0; stops < 2; stops++) /* syscall entry and exit */
        if (!run_until_stop(PTRACE_SYSCALL))
            return "killed";
    bool refused = sigsys_is_pending();
    if (refused && withholds_signal)
        run_until_stop(PTRACE_CONT);
    move_registers(PTRACE_SETREGSET, &saved);
    trace(PTRACE_DETACH, 0, NULL);
    return refused ? "refused" : "allowed";
}

int main(int argc, char **argv)
{
    bool found = false;

    thread = argc == 2 || argc == 3 ? (pid_t)strtol(argv[1], NULL, 10) : 0;
    for (size_t i = 0; thread > 0 && i < sizeof(attempts) / sizeof(*attempts); i++) {
        if (argc == 3 ? strcmp(argv[2], attempts[i].name) != 0 : attempts[i].abi != NATIVE)
            continue;
        printf("%s %s\n", attempts[i].name, make(&attempts[i], argc == 2));
        found = true;
    }
    if (!found)
        fputs(usage, stderr);
    return found ? 0 : 2;
}
