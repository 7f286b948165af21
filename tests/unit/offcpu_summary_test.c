/* What offcpu concludes from stacks, which are shortened from those of real programs. */
#include "base/memory.h"
#include "base/units.h"
#include "check.h"
#include "offcpu/durations.h"
#include "offcpu/function_roles.h"
#include "offcpu/outputs.h"

#include <stdlib.h>

#define WINDOW_MS 1000
#define START "_start;libc.so.6!__libc_start_main;main;"
#define THREAD "libc.so.6!clone3;libc.so.6!start_thread;"
#define CONDITION "libc.so.6!pthread_cond_wait;!do_futex"
#define EPOLL "libc.so.6!epoll_wait;!ep_poll"
#define MUTEX "libc.so.6!pthread_mutex_lock;!do_futex"
#define JAVA_POOL THREAD "=java.util.concurrent.ThreadPoolExecutor.runWorker;"
#define PYTHON(minor) THREAD "python3." #minor "!_PyEval_EvalFrameDefault;python3." #minor "!"

static struct profile profile;
static size_t entry_room, function_room;
static uint64_t last_thread;

/* "file!name", "!name" in the kernel, "=name" in a JIT's map, or a name in the program. */
static uint32_t function_of(char *text)
{
    char generated[200];

    if (text[0] == '=') {
        snprintf(generated, sizeof(generated), "[jit]!%s", text + 1);
        text = generated;
    }

    char *mark = strchr(text, '!');
    struct profile_function function = {
        copy_string(mark ? mark + 1 : text),
        mark ? format_string("%.*s", (int)(mark - text), text) : copy_string("app"),
        mark == text ? FUNCTION_KERNEL : FUNCTION_APPLICATION, .has_file = text[0] != '['};

    for (uint32_t i = 0; i < profile.function_count; i++) {
        if (strcmp(profile.functions[i].name, function.name) == 0) {
            free(function.name);
            free(function.module);
            return i;
        }
    }
    function_recognise(&function);
    *APPEND(profile.functions, profile.function_count, function_room) = function;
    return (uint32_t)profile.function_count - 1;
}

/* A new process, each of whose threads waits once. */
static struct profile_entry *add(const char *comm, const char *stack, unsigned threads, uint64_t ms)
{
    struct profile_entry *entry = APPEND(profile.entries, profile.entry_count, entry_room);
    char *text = copy_string(stack);

    *entry = (struct profile_entry){
        .thread = {.pid = 100 + (uint32_t)last_thread, .frames = allocate(32, sizeof(uint32_t))}};
    snprintf(entry->thread.comm, sizeof(entry->thread.comm), "%s", comm);
    for (char *rest = text; rest;)
        entry->thread.frames[entry->thread.depth++] = function_of(strsep(&rest, ";"));
    durations_count(&entry->durations, ms * NS_PER_MS, threads);
    while (threads--)
        index_put(&entry->threads, ++last_thread);
    free(text);
    return entry;
}

static void conclude(void)
{
    profile.subject = copy_string("a test");
    profile.window_ns = WINDOW_MS * NS_PER_MS;
    profile.options = (struct profile_options){BLOCKED_STATES, UNWIND_DWARF, 1};
    profile_conclude(&profile);
}

static void forget(void)
{
    profile_free(&profile);
    profile = (struct profile){0};
    entry_room = function_room = last_thread = 0;
}

/* With one space for each run of blanks. It lasts until the next call. */
static const char *summary(bool with_idle)
{
    static char words[8192];
    struct memstream stream;
    size_t length = 0;

    conclude();
    profile_print_summary(&(struct page){memstream_begin(&stream), .width = 80}, &profile, 5,
                          with_idle);
    for (char *word = strtok(memstream_end(&stream), " \n"); word; word = strtok(NULL, " \n"))
        length += (size_t)sprintf(words + length, "%s ", word);
    free(stream.bytes);
    forget();
    return words;
}

TEST(waiting_for_work_is_told_from_waiting_during_it)
{
    static const struct {
        enum idleness idleness;
        unsigned waits; /* that fill the window */
        const char *stack;
    } cases[] = {
        {WAITS_FOR_WORK, 1, START "aeMain;aeProcessEvents;" EPOLL},
        {WAITS_FOR_WORK, 1, START "serve;listen_loop;next_client;libc.so.6!accept4"},
        {WAITS_FOR_WORK, 9, THREAD "worker;take_job;" CONDITION},
        {WAITS_FOR_WORK, 9, THREAD "heartbeat;sleep_ms;libc.so.6!nanosleep"},
        {WAITS_FOR_WORK, 1,
         START "PostmasterMain;fork_it;PostgresMain;pq_getbyte;secure_read;"
               "WaitEventSetWait;" EPOLL},
        {WAITS_FOR_WORK, 1, "runtime.mcall;runtime.schedule;runtime.findRunnable;runtime.futex"},
        {WAITS_FOR_WORK, 1,
         JAVA_POOL "=java.util.concurrent.ThreadPoolExecutor.getTask;" CONDITION},
        {WAITS_FOR_WORK, 1, START "libglib-2.0.so!g_main_loop_run;libc.so.6!poll"},
        {WAITS_LIKELY_IDLE, 9, THREAD "libjvm.so!JavaCalls::call_helper;=[jit];" CONDITION},
        {WAITS_LIKELY_IDLE, 9, THREAD "worker;loop;queue;next;" CONDITION},
        {WAITS_LIKELY_IDLE, 9,
         JAVA_POOL "=Interpreter;=java.util.concurrent.LinkedBlockingQueue.take;" CONDITION},
        {WAITS_LIKELY_IDLE, 9, THREAD "serve;handle;query;await_reply;" EPOLL},
        {WAITS_LIKELY_IDLE, 9, THREAD "=[jit];" EPOLL},
        {WAITS_LIKELY_IDLE, 9, PYTHON(9) "PyThread_acquire_lock_timed"},
        {WAITS_LIKELY_IDLE, 1, THREAD "serve;handle;query;libc.so.6!recv"},
        {WAITS_LIKELY_IDLE, 1, THREAD "worker;<std::sync::Mutex>::lock_contended"},
        {WAITS_DURING_WORK, 9, THREAD "worker;<std::sync::Mutex>::lock_contended"},
        {WAITS_DURING_WORK, 9, THREAD "serve;handle;query;libc.so.6!recv"},
        {WAITS_DURING_WORK, 9, THREAD "serve;handle;order;save;query;borrow;" CONDITION},
        {WAITS_DURING_WORK, 1, JAVA_POOL "=Interpreter;=io.shop.Pool.borrow;" CONDITION},
        {WAITS_DURING_WORK, 1,
         THREAD "=py::_WorkItem.run:/usr/lib/python3.12/thread.py;"
                "=py::save:/v/lib/python3.12/site-packages/shop.py;" CONDITION},
        {WAITS_DURING_WORK, 1,
         START "PostgresMain;heap_update;LockAcquire;ProcSleep;WaitLatch;"
               "WaitEventSetWait;" EPOLL},
        {WAITS_DURING_WORK, 1, START "libglib-2.0.so!g_main_loop_run;on_request;" MUTEX},
        {WAITS_DURING_WORK, 1, THREAD "IOThreadMain;writeToClient;zmalloc;" MUTEX},
        {WAITS_DURING_WORK, 1, START "aeMain;debugCommand;libc.so.6!nanosleep"},
        {WAITS_DURING_WORK, 1, START "aeMain;libc.so.6!epoll_wait;!do_freezer_trap"},
        {WAITS_DURING_WORK, 1, START "libc.so.6!read;!vfs_read;!request_wait_answer"},
        {WAITS_DURING_WORK, 1, START "libc.so.6!write;!anon_pipe_write"},
        {WAITS_DURING_WORK, 1, START "libc.so.6!fcntl;!fcntl_setlk"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        add("app", cases[i].stack, cases[i].waits, WINDOW_MS / cases[i].waits);
        conclude();
        if (profile.entries[0].idleness != cases[i].idleness)
            FAIL("%d for %s", profile.entries[0].idleness, cases[i].stack);
        forget();
    }
}

TEST(a_thread_does_not_wait_for_work_in_two_ways)
{
    add("pool", THREAD "worker;libc.so.6!read", 1, 100);
    index_put(&add("pool", THREAD "worker;" CONDITION, 8, 400)->threads, 1);
    CHECK_CONTAINS(summary(false), "pool waits most in worker: 3.3 s in 9 threads");
}

TEST(of_waits_in_doubt_the_busiest_leads)
{
    add("finalizer", THREAD "=[jit];libjvm.so!JVM_MonitorWait", 20, WINDOW_MS);
    add("holder", THREAD "=[jit];libjvm.so!JVM_Sleep", 10, 100);
    add("pool", THREAD "=[jit];" CONDITION, 10, 300);
    CHECK_CONTAINS(summary(false), "pool waits most in pthread_cond_wait: 3.0 s");
}

TEST(a_stopped_service_and_an_idle_one_are_called_so)
{
    add("app", START "aeMain;libc.so.6!epoll_wait;!do_signal_stop", 1, WINDOW_MS);
    CHECK_CONTAINS(summary(false), "100% of the window. It is stopped");
    add("app", START "aeMain;" EPOLL, 1, WINDOW_MS - 1);
    add("app", START "aeMain;log;" MUTEX, 1, 1);
    CHECK_CONTAINS(summary(false), "a test Nearly every wait looks like waiting for work.");
}

static void add_pool_and_lock(void)
{
    add("pool", THREAD "worker;" CONDITION, 200, WINDOW_MS);
    add("timer", THREAD "worker;loop;queue;next;" CONDITION, 30, WINDOW_MS);
    add("pool", THREAD "worker;checkout;libc.so.6!pthread_mutex_lock", 2, 100);
}

TEST(a_short_wait_during_work_leads_and_idle_threads_are_one_line)
{
    add_pool_and_lock();

    const char *text = summary(false);

    CHECK_CONTAINS(text, "pool waits most in checkout: 200 ms in 2 threads, 20% of the window. b");
    CHECK_CONTAINS(
        text,
        "perhaps waiting for work 30 s in 30 threads waiting for work 3.3 min in 200 threads");
    CHECK_CONTAINS(text, "200 ms in 2 threads, 100%, blocked: pool");
    CHECK(strstr(text, "checkout >") < strstr(text, "threads, perhaps waiting for work: timer"));
    CHECK(!strstr(text, "waiting for work: pool"));
    add_pool_and_lock();
    CHECK_CONTAINS(summary(true), "on average 200.0 at once. That is waiting for work.");
}

TEST(the_processes_of_a_pool_share_one_stack)
{
    add("worker 1", START "serve;save;libc.so.6!fsync", 1, 300);
    add("worker 2", START "serve;save;libc.so.6!fsync", 1, 200);

    const char *text = summary(false);

    CHECK_CONTAINS(text, "500 ms in 2 threads, 100%, blocked: worker 1 (pid 100 and 1 more)");
    CHECK(!strstr(strstr(text, "> fsync") + 1, "> fsync"));
}

TEST(a_call_that_waits_in_two_ways_leads_by_their_sum)
{
    add("app", START "serve;look_up;libc.so.6!pthread_mutex_lock", 1, 400);
    add("app", START "serve;save;libc.so.6!fsync;!wait_for_journal", 1, 250);
    add("app", START "serve;save;libc.so.6!fsync;!wait_for_disk", 1, 300);

    const char *text = summary(false);

    CHECK_CONTAINS(text, "app waits most in save: 550 ms");
    CHECK(strstr(text, "wait_for_disk") < strstr(text, "pthread_mutex_lock"));
}

TEST(without_user_names_the_place_is_the_kernels_innermost)
{
    add("app", "app+0x10;!entry_SYSCALL_64;!do_mmap;!folio_wait_bit", 1, 400);
    CHECK_CONTAINS(summary(false), "app waits most in folio_wait_bit:");
}

TEST(a_caller_is_not_taken_for_the_unnamed_function_that_waits)
{
    add("app", START "serve;Interpreter;libc.so.6!fsync", 1, 400);
    CHECK_CONTAINS(summary(false), "app waits most below serve:");
}

TEST(missing_names_come_with_their_cure)
{
    static const char *const cases[][2] = {
        {THREAD "libjvm.so!call;[jit];libc.so.6!fsync", "`jcmd 100 Compiler.perfmap`"},
        {THREAD "libjvm.so!call;Interpreter;libc.so.6!fsync", "add -Xcomp"},
        {START "node!node::Start;[jit];libc.so.6!fsync", "node (pid 100) with --perf-basic-prof"},
        {THREAD "libcoreclr.so!run;[jit];libc.so.6!fsync", "DOTNET_PerfMapEnabled=1"},
        {PYTHON(12) "take_gil", "python (pid 100) with -X perf"},
        {PYTHON(9) "take_gil", "The Python functions of pid 100 cannot be seen"},
        {START "[jit];libc.so.6!fsync", "write /tmp/perf-PID.map"},
        {START "app+0x10;libc.so.6!fsync", "app is stripped"},
        {START "save;libc.so.6!fsync", "Nothing lost."},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        add("app", cases[i][0], 1, 400);
        CHECK_CONTAINS(summary(false), cases[i][1]);
    }
}
