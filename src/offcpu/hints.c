#include "offcpu/hints.h"

#include "base/memory.h"
#include "base/text.h"

#include <stdlib.h>

/* A hint is given if it would name more than one part in this many of the time during work. */
#define NEGLIGIBLE_PART 20
#define FIRST_PYTHON_WITH_MAP 12
#define JAVA_FOR_ALL_METHODS \
    "To see interpreted and inlined Java methods too, at a cost in speed, add -Xcomp -XX:-Inline."

struct stack_names {
    enum language language;
    bool lacks_generated, ends_interpreted, has_python, is_truncated;
    unsigned long python_minor;
    const struct profile_function *stripped;
};

struct name_gap {
    uint64_t ns;
    uint32_t pid; /* these two are of its largest stack */
    struct stack_names names;
};

static struct stack_names names_in(const struct profile *profile,
                                   const struct profile_thread *thread)
{
    struct stack_names names = {.python_minor = FIRST_PYTHON_WITH_MAP};

    for (size_t i = 0; i < thread->depth; i++) {
        const struct profile_function *function = &profile->functions[thread->frames[i]];
        const char *python = strstr(module_file(function), "python3.");

        names.language = function->language ? function->language : names.language;
        names.lacks_generated |= strcmp(function->name, "[jit]") == 0;
        if (function->role == ROLE_HIDES_CALLERS || function->kind == FUNCTION_APPLICATION)
            names.ends_interpreted = function->role == ROLE_HIDES_CALLERS;
        names.has_python |= text_after(function->name, "py::") != NULL;
        names.is_truncated |= function->means_truncation;
        if (function->kind == FUNCTION_APPLICATION && function->is_unnamed && function->has_file)
            names.stripped = function;
        if (python)
            names.python_minor = strtoul(strchr(python, '.') + 1, NULL, 10);
    }
    return names;
}

static bool lacks_own_frames(const struct stack_names *names)
{
    if (names->language == LANGUAGE_PYTHON)
        return names->ends_interpreted && !names->has_python;
    return names->lacks_generated ||
           (names->language == LANGUAGE_JAVA && (names->ends_interpreted || names->is_truncated));
}

static char *cure_for(enum language language, const struct name_gap *gap)
{
    switch (language) {
    case LANGUAGE_JAVA:
        if (!gap->names.lacks_generated && !gap->names.is_truncated)
            return copy_string(JAVA_FOR_ALL_METHODS);
        return format_string(
            "To name Java methods, start the JVM (17 or later) with -XX:+PreserveFramePointer, and "
            "run `jcmd %u Compiler.perfmap`, with its pid then, just before each profile. %s",
            gap->pid, JAVA_FOR_ALL_METHODS);
    case LANGUAGE_NODE:
        return format_string("To name JavaScript functions, start node (pid %u) with "
                             "--perf-basic-prof --interpreted-frames-native-stack.",
                             gap->pid);
    case LANGUAGE_DOTNET:
        return format_string("To name .NET methods, start the program (pid %u) with "
                             "DOTNET_PerfMapEnabled=1 DOTNET_ReadyToRun=0 in its environment.",
                             gap->pid);
    case LANGUAGE_PYTHON:
        if (gap->names.python_minor < FIRST_PYTHON_WITH_MAP)
            return format_string("The Python functions of pid %u cannot be seen, only the "
                                 "interpreter's: that needs Python 3.12 or later, with -X perf.",
                                 gap->pid);
        return format_string("To name Python functions, start python (pid %u) with -X perf, or "
                             "with PYTHONPERFSUPPORT=1 in its environment.",
                             gap->pid);
    default:
        return format_string("[jit] is code that pid %u generated. To name it, have its runtime "
                             "write /tmp/perf-PID.map.",
                             gap->pid);
    }
}

static void widen(struct name_gap *gap, uint64_t ns, uint32_t pid, struct stack_names names)
{
    if (!gap->ns)
        *gap = (struct name_gap){0, pid, names};
    gap->ns += ns;
}

void profile_add_hints(struct profile *profile)
{
    struct name_gap gaps[LANGUAGES] = {0}, stripped = {0};
    uint64_t work_ns = 0, doubtful_ns = 0;
    bool has_go = false;

    for (size_t i = 0; i < profile->entry_count; i++) {
        const struct profile_entry *entry = &profile->entries[i];
        struct stack_names names = names_in(profile, &entry->thread);

        has_go |= names.language == LANGUAGE_GO;
        if (entry->idleness == WAITS_FOR_WORK)
            continue;

        uint64_t ns = weight_ns(profile, entry->idleness, &entry->durations);

        work_ns += ns;
        doubtful_ns += entry->idleness == WAITS_LIKELY_IDLE ? ns : 0;
        if (lacks_own_frames(&names))
            widen(&gaps[names.language], ns, entry->thread.pid, names);
        if (names.stripped)
            widen(&stripped, ns, entry->thread.pid, names);
    }
    for (enum language language = 0; language < LANGUAGES; language++) {
        if (gaps[language].ns > work_ns / NEGLIGIBLE_PART)
            profile_add_note(profile, cure_for(language, &gaps[language]));
    }
    if (stripped.ns > work_ns / NEGLIGIBLE_PART)
        profile_add_note(profile,
                         format_string("%s is stripped. To name all its functions, install "
                                       "its debug symbols, or give --debug-dir.",
                                       stripped.names.stripped->module));
    if (profile->options.unwind == UNWIND_FP && doubtful_ns > work_ns / NEGLIGIBLE_PART)
        profile_add_note(profile, copy_string("Code without frame pointers hides its callers, and "
                                              "so what its waits are for. Give --unwind dwarf."));
    if (has_go)
        profile_add_note(
            profile, copy_string("A goroutine that waits for a mutex, a channel, a timer or the "
                                 "network holds no thread, so is not here. Go's block and "
                                 "goroutine profiles show those."));
}
