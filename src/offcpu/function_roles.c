#include "offcpu/function_roles.h"

#include "base/memory.h"
#include "base/text.h"

#include <fnmatch.h>

/* These are lists of shell patterns, each with a space after it. */
static const char library_modules[] =
    "libc.so* libc-* libpthread* librt.* librt-* ld-* libstdc++* libc++* libgcc_s* libjemalloc* "
    "libtcmalloc* libuv.* libglib-* libevent* ?vdso? ";
static const char *const language_modules[LANGUAGES] = {
    [LANGUAGE_JAVA] = "java libjvm.so libjava.so libjli.so libnio.so libnet.so ",
    [LANGUAGE_NODE] = "node nodejs libnode.so* ",
    [LANGUAGE_DOTNET] = "dotnet libcoreclr.so libclrjit.so libhost*.so libSystem.*Native*.so ",
    [LANGUAGE_PYTHON] = "python python[23]* libpython* *.cpython-*.so ",
};
/* In a static binary or a JIT's map, a library can be recognised only by its names. */
static const char compiled_library[] =
    "__* _IO_* _start pthread_* futex* sem_* syscall* clone* start_thread "
    "std::* core::* alloc::* <std::* <core::* <alloc::* <*?as?core::ops::function::* "
    "read readv write writev pread* pwrite* open open64 close fsync fdatasync ioctl accept accept4 "
    "connect recv recvfrom recvmsg send sendto sendmsg poll ppoll select pselect epoll_* sleep "
    "usleep nanosleep clock_* pause sigsuspend sigtimedwait wait4 waitpid vfork sched_yield "
    "runtime.* runtime/* internal/* sync.* os.* os/* io.* net.* time.* bufio.* _cgo_* *._Cfunc_* "
    "golang.org/x/sys/* WaitEventSetWait* WaitLatch* pq_getbyte pq_recvbuf secure_read ";
static const char generated_library[] =
    "java.* jdk.* sun.* com.sun.* System.* *[Ss]tub StubRoutines* *?adapters *_Java resolve_*_call "
    "Builtin:* BytecodeHandler:* *?node:* py::*/lib/python3* py::*<frozen* ";

/* The first that matches applies. */
static const struct {
    enum function_role role;
    const char *patterns;
} roles[] = {
    {ROLE_AWAITS_WORK,
     "accept accept4 *_sys_accept* *SocketImpl.accept *sigsuspend *sigtimedwait sigwait* pause "
     "*_sys_pause *ThreadPoolExecutor.getTask *ForkJoinPool.awaitWork *ReferenceQueue.remove* "
     "*[wW]aitForReferencePendingList *LowLevelLifoSem* *SimpleQueue_get "
     "runtime.find[rR]unnable runtime.stopm runtime.sysmon *.signal_recv "
     "IOThreadMain WalSndWait* CheckpointWriteDelay "},
    {ROLE_WORKS, "request_wait_answer handle_mm_fault fcntl_setlk *_sys_flock *_sys_connect "
                 "*pipe_write tty_write *sys_sendto *sys_sendmsg sock_write_iter take_gil "
                 "*SyncProcessRunner* "},
    {ROLE_STOPS, "do_signal_stop ptrace_stop do_freezer_trap __refrigerator "},
    {ROLE_DISPATCHES, "uv_run uv__io_poll aeMain ngx_process_events_and_timers event_base_loop "
                      "g_main_loop_run *ThreadPoolExecutor.runWorker *.TimerThread.mainLoop "
                      "*Filter*Chain.doFilter net/http.*.ServeHTTP py::_WorkItem.run:* "
                      "py::*.handle_one_request:* "},
    {ROLE_STARTS, "[A-Z]*Main StartAutoVacLauncher runtime.goexit runtime.mstart runtime.mcall "},
    {ROLE_HIDES_CALLERS, "?jit? Interpreter *PyEval_EvalFrame* "},
    {ROLE_WAITS_FOR_EVENT, "epoll_*wait* ep_poll *SelectorImpl.select "},
    {ROLE_WAITS_FOR_CONDITION,
     "pthread_cond_* *pthread_*join* sem_*wait do_futex poll ppoll select pselect do_sys_poll "
     "do_select wait4 waitpid do_wait io_cqring_wait WaitEventSetWait *Queue.take *Queue.poll "
     "*.await* *.LockSupport.park* *Object.wait* py::Condition.wait:* py::Thread.join:* "
     "JVM_MonitorWait "},
    {ROLE_SLEEPS,
     "*nanosleep runtime.usleep time.Sleep *Thread.sleep* JVM_Sleep* *Thread::Sleep* "},
    {ROLE_READS, "read recv recvfrom recvmsg *pipe_read sock_recvmsg sock_read_iter tty_read "},
    {ROLE_LOCKS, "*Lock* *[_:.]lock *[_:.]lock[_A-Z]* lock_* *[Mm]utex* *rwlock* *monitor_locking* "
                 "*monitorenter* ObjectMonitor::[eE]nter* *Monitor*Enter* *Semaphore.acquire* "
                 "ProcSleep *AtomicsWait* *FutexEmulation* uv__fs_* "},
};

static const char tracer_functions[] = "*bpf_prog_* bpf_trace_run* __bpf_trace_* __traceiter_* ";
static const char softirq_entries[] = "do_softirq* __do_softirq handle_softirqs ";
/* asm_call_on_stack only changes stacks, for a softirq too. */
static const char interrupt_entries[] =
    "asm_[!c]* *_interrupt ret_from_intr do_IRQ el1h_64_irq* el0t_64_irq* el1_irq el0_irq* ";

static bool is_among(const char *name, const char *patterns)
{
    char pattern[48];

    for (size_t length; patterns && (length = strcspn(patterns, " ")); patterns += length + 1) {
        text_copy_part(pattern, sizeof(pattern), patterns, length);
        if (fnmatch(pattern, name, 0) == 0)
            return true;
    }
    return false;
}

static void recognise_user_function(struct profile_function *function)
{
    const char *file = module_file(function);
    bool is_library =
        is_among(function->name, strcmp(file, "[jit]") == 0 ? generated_library : compiled_library);
    bool is_pip_package = strstr(function->name, "-packages/");

    for (enum language language = 0; language < LANGUAGES; language++) {
        if (is_among(file, language_modules[language]))
            function->language = language;
    }
    if (text_after(function->name, "runtime."))
        function->language = LANGUAGE_GO;
    if (function->language || is_among(file, library_modules) || (is_library && !is_pip_package))
        function->kind = FUNCTION_RUNTIME;
    function->is_unnamed = is_among(function->name, "?jit? Interpreter *+0x* ");
}

void function_recognise(struct profile_function *function)
{
    for (size_t i = 0; i < COUNT_OF(roles) && !function->role; i++) {
        if (is_among(function->name, roles[i].patterns))
            function->role = roles[i].role;
    }
    if (function->kind != FUNCTION_KERNEL) {
        recognise_user_function(function);
        return;
    }
    function->is_tracer = is_among(function->name, tracer_functions);
    function->enters_softirq = is_among(function->name, softirq_entries);
    function->enters_interrupt = is_among(function->name, interrupt_entries);
}
