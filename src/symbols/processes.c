#include "symbols/processes.h"

#include "base/memory.h"
#include "os/files.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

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

/* False if the thread shows no memory. */
static bool read_maps_of(struct processes *processes, uint32_t pid, uint32_t tid)
{
    char path[40], *line = NULL;
    size_t room = 0, lines = 0;
    struct mapped_code code;

    snprintf(path, sizeof(path), "/proc/%u/maps", tid);

    FILE *file = fopen(path, "re");

    if (!file)
        return false;
    for (; getline(&line, &room, file) > 0; lines++) {
        if (mapped_code_parse(line, &code))
            processes_map(processes, pid, &code);
    }
    free(line);
    fclose(file);
    if (lines && tid != pid)
        process_of(processes, pid)->live_tid = tid;
    return lines;
}

struct thread_search {
    struct processes *processes;
    uint32_t pid, tries;
};

static bool try_thread(void *context, int directory, const char *name)
{
    struct thread_search *search = context;

    (void)directory;
    return !read_maps_of(search->processes, search->pid, (uint32_t)strtoul(name, NULL, 10)) &&
           ++search->tries < MAX_THREADS_TRIED;
}

/* /proc/PID/maps is empty once the leader has exited, but the other threads still show it. */
static void read_maps(struct processes *processes, uint32_t pid)
{
    char path[40];

    process_of(processes, pid)->is_complete = true;
    if (processes->has_no_proc || read_maps_of(processes, pid, pid))
        return;
    snprintf(path, sizeof(path), "/proc/%u/task", pid);
    directory_list(open(path, O_PATH | O_DIRECTORY | O_CLOEXEC), try_thread,
                   &(struct thread_search){processes, pid, 0});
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
