#include "tests/loader/probe.h"

#include "base/memory.h"
#include "loader/btf.h"
#include "loader/system.h"
#include "os/file_bytes.h"
#include "output/message.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static const char usage[] =
    "usage: loader-probe [--btf FILE] [--object 4.18|5.10] COMMAND\n"
    "  open                 say which types and which object were chosen\n"
    "  load OBJECT          load it, with every constant unset\n"
    "  features LIVE        use the clock, maps and absent hooks of the live fixture\n"
    "  rings LIVE SHELL...  after each shell command, greet from every online CPU\n"
    "  hold LIVE            attach, and wait to be killed\n"
    "  steps OBJECT...      print what each program costs the verifier\n"
    "or: loader-probe rules BTF OBJECT...   check against the rules of Linux 4.18\n"
    "    loader-probe loaded                list the kernel's programs and maps\n"
    "    loader-probe block bpf|perf COMMAND...   run it under a seccomp filter\n"
    "    loader-probe drop CAPABILITY COMMAND...  run it without that capability's number\n";

struct error failure;

void give_up(void)
{
    exit(print_error(&failure));
}

struct object *open_object_file(const char *path)
{
    struct file_bytes file;

    if (file_bytes_open(&file, path))
        require(!fail(&failure, ERROR_FAILED, "cannot read %s", path));
    struct object *object = object_open(file.bytes, file.size, &failure);
    require(object);
    return object;
}

static void probe_open(const struct kernel *kernel, char **words)
{
    (void)words;
    printf("%s %s\n", kernel->types_origin, kernel->object == OBJECT_5_10 ? "5.10" : "4.18");
}

static void probe_load(const struct kernel *kernel, char **words)
{
    require(!object_load(open_object_file(words[0]), kernel->types, &failure));
}

static void list_ids(const char *kind, enum bpf_cmd command)
{
    union bpf_attr attributes;

    for (bpf_clear(&attributes); bpf_call(command, &attributes) == 0;) {
        uint32_t id = attributes.next_id;
        printf("%s %u\n", kind, id);
        bpf_clear(&attributes)->start_id = id;
    }
}

/* As container runtimes do by default. */
static int block(const char *call)
{
    uint32_t number = strcmp(call, "bpf") == 0 ? SYS_bpf : SYS_perf_event_open;
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, number, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };

    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT_OF(code), code});
}

static int run_confined(char **words)
{
    int status = strcmp(words[0], "block") == 0
                     ? block(words[1])
                     : prctl(PR_CAPBSET_DROP, strtol(words[1], NULL, 10));
    if (!status)
        execvp(words[2], words + 2);
    perror(words[0]);
    return 1;
}

static int run_with_kernel(char **words)
{
    static const struct {
        const char *name;
        void (*run)(const struct kernel *kernel, char **words);
    } commands[] = {
        {"open", probe_open},   {"load", probe_load}, {"features", probe_features},
        {"rings", probe_rings}, {"hold", probe_hold}, {"steps", probe_steps},
    };
    struct trace_options options = {0};
    struct kernel kernel;

    for (; words[0] && words[1] && words[0][0] == '-'; words += 2) {
        if (strcmp(words[0], "--btf") == 0)
            options.btf_path = words[1];
        else
            options.object = strcmp(words[1], "5.10") == 0 ? OBJECT_5_10 : OBJECT_4_18;
    }
    for (size_t i = 0; words[0] && i < COUNT_OF(commands); i++) {
        if (strcmp(words[0], commands[i].name) == 0) {
            require(!kernel_open(&kernel, &options, &failure));
            commands[i].run(&kernel, words + 1);
            return 0;
        }
    }
    fputs(usage, stderr);
    return 2;
}

int main(int argc, char **argv)
{
    if (argc > 3 && (strcmp(argv[1], "block") == 0 || strcmp(argv[1], "drop") == 0))
        return run_confined(argv + 1);
    if (argc > 3 && strcmp(argv[1], "rules") == 0) {
        struct kernel kernel = {.types = btf_open_file(argv[2], &failure)};
        require(kernel.types);
        probe_rules(&kernel, argv + 3);
    } else if (argc == 2 && strcmp(argv[1], "loaded") == 0) {
        list_ids("prog", BPF_PROG_GET_NEXT_ID);
        list_ids("map", BPF_MAP_GET_NEXT_ID);
    } else {
        return run_with_kernel(argv + 1);
    }
    return 0;
}
