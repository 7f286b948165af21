/* The kernel fields that choosing threads needs, beyond kernel_types.h. */
#pragma once

#include "bpf/kernel_types.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct ns_common___targets {
    unsigned int inum;
};

struct pid_namespace___targets {
    struct ns_common___targets ns;
};

struct upid___targets {
    int nr;
    struct pid_namespace___targets *ns;
};

struct pid___targets {
    unsigned int level;
    struct upid___targets numbers[1];
};

struct task_struct___targets {
    struct pid___targets *thread_pid;
};

struct pid_link___targets {
    struct pid___targets *pid;
};

/* Upstream 4.18 and RHEL 8.0. */
struct task_struct___pid_links {
    struct pid_link___targets pids[1];
};

#pragma clang attribute pop
