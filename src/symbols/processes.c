#include "symbols/processes.h"

#include "base/memory.h"
#include "os/files.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_FAILED_OPENS 16
#define MAX_THREADS_TRIED 4
#define MAX_INHERITED_MAPPINGS 1024 /* a larger child is read from /proc if it is ever needed */

struct process_maps {
    struct mappings mappings;
    uint64_t generation; /* changes at each exec, and when the pid is reused */
    uint32_t parent_pid;
    uint32_t live_tid; /* a thread to read /proc by once the leader has exited */
    bool is_complete;  /* seen since its exec, or read from /proc */
    unsigned sweeps_since_exit, failed_opens;
};

static bool drop_process(void *context, struct index_cell *cell)
{
    struct process_maps *process = cell->pointer;

    (void)context;
    free(process->mappings.items);
    free(process);
    return false;
}

void processes_free(struct processes *processes)
{
    index_filter(&processes->by_pid, drop_process, NULL);
    index_free(&processes->by_pid);
    index_free(&processes->exited);
    modules_free(&processes->modules);
}

static struct process_maps *process_of(struct processes *processes, uint32_t pid)
{
    struct index_cell *cell = index_put(&processes->by_pid, (uint64_t)pid + 1);

    if (!cell->pointer) {
        cell->pointer = allocate(1, sizeof(struct process_maps));
        ((struct process_maps *)cell->pointer)->generation = ++processes->generation;
    }
    return cell->pointer;
}

void processes_map(struct processes *processes, uint32_t pid, const struct mapped_code *code)
{
    struct process_maps *process = process_of(processes, pid);
    uint32_t module = modules_add(&processes->modules, code, process->generation);
    uint64_t offset = processes->modules.all[module]->is_jit ? code->start : code->offset;

    mappings_add(&process->mappings, (struct mapping){code->start, code->end, offset, module});
}

struct maps_job {
    uint32_t pid, tries;
    uint32_t tid;        /* the thread that showed them */
    struct encoder code; /* the executable lines, each with a NUL */
};

/* False if the thread shows no memory. */
static bool read_maps_of(struct maps_job *job, uint32_t tid)
{
    char path[40], *line = NULL;
    size_t room = 0;
    struct mapped_code code;

    snprintf(path, sizeof(path), "/proc/%u/maps", tid);

    FILE *file = fopen(path, "re");

    if (!file)
        return false;
    for (size_t kept = 0; kept < MAPPINGS_MAX && getline(&line, &room, file) > 0; job->tid = tid) {
        if (mapped_code_parse(line, &code)) {
            encode_bytes(&job->code, line, strlen(line) + 1);
            kept++;
        }
    }
    free(line);
    fclose(file);
    return job->tid;
}

static bool try_thread(void *context, int directory, const char *name)
{
    struct maps_job *job = context;

    (void)directory;
    return !read_maps_of(job, (uint32_t)strtoul(name, NULL, 10)) &&
           ++job->tries < MAX_THREADS_TRIED;
}

/* /proc/PID/maps is empty once the leader has exited, but the other threads still show it. */
static void find_maps(void *maps_job)
{
    struct maps_job *job = maps_job;
    char path[40];

    snprintf(path, sizeof(path), "/proc/%u/task", job->pid);
    if (!read_maps_of(job, job->pid))
        directory_list(open(path, O_PATH | O_DIRECTORY | O_CLOEXEC), try_thread, job);
}

static void read_maps(struct processes *processes, uint32_t pid)
{
    struct process_maps *process = process_of(processes, pid);
    struct maps_job job = {.pid = pid};
    struct mapped_code code;

    process->is_complete = processes->has_no_proc ||
                           timed_call(&processes->modules.calls, pid, find_maps, &job, sizeof(job));
    process->live_tid = job.tid;
    for (size_t at = 0; at < job.code.size; at += strlen((char *)job.code.bytes + at) + 1) {
        if (mapped_code_parse((char *)job.code.bytes + at, &code))
            processes_map(processes, pid, &code);
    }
    encoder_free(&job.code);
}

struct memory_job {
    uint32_t tid;
    uint64_t address;
    size_t size;
    uint8_t bytes[];
};

static void read_memory(void *memory_job)
{
    struct memory_job *job = memory_job;
    char path[40];

    snprintf(path, sizeof(path), "/proc/%u/mem", job->tid);

    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = pread(fd, job->bytes, job->size, (off_t)job->address);

    job->size = size < 0 ? 0 : (size_t)size;
    close_if_open(fd);
}

size_t processes_read(struct processes *processes, uint32_t pid, uint64_t address, void *bytes,
                      size_t size)
{
    struct process_maps *process = process_of(processes, pid);
    struct memory_job *job = allocate(1, sizeof(*job) + size);

    if (!process->is_complete)
        read_maps(processes, pid);
    *job = (struct memory_job){process->live_tid ? process->live_tid : pid, address, size};
    if (processes->has_no_proc ||
        !timed_call(&processes->modules.calls, pid, read_memory, job, sizeof(*job) + size))
        job->size = 0;
    size = job->size;
    memcpy(bytes, job->bytes, size);
    free(job);
    return size;
}

void processes_exec(struct processes *processes, uint32_t pid)
{
    struct process_maps *process = process_of(processes, pid);

    process->mappings.count = process->live_tid = 0;
    process->generation = ++processes->generation;
    process->is_complete = true;
    process->sweeps_since_exit = process->failed_opens = 0;
}

void processes_fork(struct processes *processes, uint32_t pid, uint32_t parent_pid)
{
    struct process_maps *parent = process_of(processes, parent_pid),
                        *child = process_of(processes, pid);

    if (!parent->is_complete)
        read_maps(processes, parent_pid);
    processes_exec(processes, pid);
    child->parent_pid = parent_pid;
    child->is_complete = parent->mappings.count && parent->mappings.count <= MAX_INHERITED_MAPPINGS;
    for (size_t i = 0; child->is_complete && i < parent->mappings.count; i++)
        mappings_add(&child->mappings, parent->mappings.items[i]);
}

void processes_exit(struct processes *processes, uint32_t pid)
{
    process_of(processes, pid)->sweeps_since_exit = 1;
    index_put(&processes->exited, pid);
}

static bool keep_living(void *context, struct index_cell *cell)
{
    struct process_maps *process = cell->pointer;

    if (!process->sweeps_since_exit || ++process->sweeps_since_exit <= 2)
        return true;
    return drop_process(context, cell);
}

void processes_sweep(struct processes *processes)
{
    index_filter(&processes->by_pid, keep_living, NULL);
}

void processes_forget_all(struct processes *processes)
{
    index_filter(&processes->by_pid, drop_process, NULL);
}

bool processes_locate(struct processes *processes, uint32_t pid, uint64_t address,
                      struct code_location *location)
{
    struct process_maps *process = process_of(processes, pid);

    if (!process->is_complete)
        read_maps(processes, pid);
    if (process->sweeps_since_exit)
        process->sweeps_since_exit = 1; /* other threads live on */

    const struct mapping *mapping = mappings_find(&process->mappings, address);

    if (!mapping)
        return false;

    struct module *module = processes->modules.all[mapping->module];

    if (!module->is_opened && process->failed_opens < MAX_FAILED_OPENS) {
        uint32_t living = process->live_tid ? process->live_tid : pid;
        bool has_proc = !processes->has_no_proc;

        module_open(&processes->modules, module, mapping, has_proc ? living : 0,
                    has_proc ? process->parent_pid : 0);
        process->failed_opens += !module->is_opened;
    }
    *location = (struct code_location){mapping->module, address - mapping->start + mapping->offset};
    return true;
}
