/* The parts of the cost benchmark that cannot be a script. */
#include "base/memory.h"
#include "loader/loader.h"
#include "loader/system.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    LIFETIME_S = 600
};

static const char usage[] =
    "usage: bench-tool floor TRACEPOINT...  attach an empty program to each\n"
    "       bench-tool timing               have the kernel time all BPF programs\n"
    "       bench-tool ring COUNTER TOKENS CGROUP...\n"
    "           a process in each cgroup passes bytes to the next through a pipe, and adds each\n"
    "           pass to the 64-bit number in the file COUNTER\n"
    "The first two print a line when ready, and stop when their input ends.\n";

static int must(int result, const char *what)
{
    if (result < 0) {
        fprintf(stderr, "bench-tool: %s: %s\n", what, strerror(errno));
        exit(1);
    }
    return result;
}

static int hold(void)
{
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    return 0;
}

static void attach_empty_program(const char *tracepoint)
{
    const struct bpf_insn code[] = {{.code = BPF_ALU64 | BPF_MOV}, {.code = BPF_JMP | BPF_EXIT}};
    union bpf_attr attributes;

    bpf_clear(&attributes)->prog_type = BPF_PROG_TYPE_RAW_TRACEPOINT;
    attributes.license = (uintptr_t) "Dual MIT/GPL";
    attributes.insns = (uintptr_t)code;
    attributes.insn_cnt = COUNT_OF(code);
    int program = must(bpf_load_program(&attributes), "an empty program");
    bpf_clear(&attributes)->raw_tracepoint.prog_fd = program;
    attributes.raw_tracepoint.name = (uintptr_t)tracepoint;
    must(bpf_call(BPF_RAW_TRACEPOINT_OPEN, &attributes), tracepoint);
}

static void join(const char *cgroup)
{
    char *path = format_string("%s/cgroup.procs", cgroup);
    int fd = must(open(path, O_WRONLY), path);

    must((int)write(fd, "0", 1), path);
    close(fd);
    free(path);
}

/* Each member starts the next, so that none holds more than its own two pipes. */
static int run_ring(const char *counter_path, long tokens, char **cgroups)
{
    int counter_fd = must(open(counter_path, O_RDWR), counter_path), closing[2], next[2];
    _Atomic uint64_t *counter =
        mmap(NULL, sizeof(*counter), PROT_READ | PROT_WRITE, MAP_SHARED, counter_fd, 0);
    char token = 0;

    must(counter == MAP_FAILED ? -1 : 0, counter_path);
    must(pipe(closing), "pipe");
    int from = closing[0], to = closing[1];
    for (join(*cgroups); *++cgroups; join(*cgroups)) {
        must(pipe(next), "pipe");
        if (must(fork(), "fork")) {
            close(to);
            close(next[0]);
            to = next[1];
            break;
        }
        close(from);
        close(next[1]);
        from = next[0];
    }
    alarm(LIFETIME_S);
    while (!*cgroups && tokens--)
        must((int)write(to, &token, 1), "write");
    while (read(from, &token, 1) == 1 && write(to, &token, 1) == 1)
        atomic_fetch_add_explicit(counter, 1, memory_order_relaxed);
    return 0;
}

int main(int argc, char **argv)
{
    struct error error;

    if (argc > 2 && strcmp(argv[1], "floor") == 0) {
        for (int i = 2; i < argc; i++)
            attach_empty_program(argv[i]);
        return hold();
    }
    if (argc == 2 && strcmp(argv[1], "timing") == 0) {
        if (loader_start_timing(&error) >= 0)
            return hold();
        fprintf(stderr, "bench-tool: %s\n", error.text);
        return 1;
    }
    if (argc > 5 && strcmp(argv[1], "ring") == 0)
        return run_ring(argv[2], strtol(argv[3], NULL, 10), argv + 4);
    fputs(usage, stderr);
    return 2;
}
