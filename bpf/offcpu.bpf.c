/*
 * Follows each chosen thread through its states, and adds up the time by stack.
 *
 *   running --switch out--> blocked --wakeup--> runqueue --switch in--> running
 *           --switch out--> preempted -------------------- switch in--> running
 *
 * A thread's entry in `threads` changes only under the rq->lock of the CPU that the thread is on.
 */
#include "bpf/offcpu_rows.h"
#include "bpf/offcpu_senders.h"

#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_DEAD 0x80
#define TASK_NOLOAD 0x400

LICENSE;

MAP(threads, MAP_HASH, uint64_t, struct offcpu_thread, 1, 0); /* by the task's address */
MAP(task_scan, MAP_ARRAY, uint32_t, struct task_scan, 1, 0);

INLINE bool call_begin(struct hook_call *call, void *context)
{
    call->context = context;
    call->copies_stacks = CONSTANT(offcpu_copy_quota) != 0;
    call->control = array_at(&control, 0);
    if (!call->control || call->control->is_over)
        return false;
    call->scratch = array_at(&scratches, 0);
    call->now_ns = monotonic_ns();
    return call->scratch;
}

INLINE struct offcpu_thread *find_thread(struct task_struct *task)
{
    return map_lookup(&threads, &task);
}

INLINE struct offcpu_thread *add_thread(struct task_struct *task)
{
    struct offcpu_thread blank = {.id = PEEK(task->pid), .wait.state = STATE_IGNORED};

    map_update(&threads, &task, &blank, ONLY_IF_NEW);

    struct offcpu_thread *thread = find_thread(task);

    if (!thread)
        count_shortage(SHORT_OF_THREADS);
    return thread;
}

INLINE bool is_chosen(enum trust how, struct task_struct *task)
{
    if (!GET(how, task->pid) || !task_is_target(how, task))
        return false;
    if (CONSTANT(offcpu_kernel_threads) == 0 && (GET(how, task->flags) & PF_KTHREAD))
        return false;
    return task_visible_pid(how, task) != CONSTANT(offcpu_self);
}

INLINE bool is_sampled(void)
{
    uint64_t below = CONSTANT(offcpu_sample_below);

    return below == 0 || random_u32() < below;
}

INLINE void read_ids(enum trust how, struct thread_snapshot *snapshot, struct task_struct *task)
{
    snapshot->pid = task_visible_pid(how, task);
    snapshot->tid = CONSTANT(offcpu_by_thread) != 0 ? task_visible_tid(how, task) : 0;
    read_kernel(snapshot->comm, sizeof(snapshot->comm), &task->comm);
}

/* TASK_IDLE (uninterruptible with TASK_NOLOAD) is an idle kworker, and counts as interruptible. */
INLINE uint32_t waiting_state(uint32_t kernel_state)
{
    if (!kernel_state)
        return STATE_PREEMPTED;
    return (kernel_state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD)) == TASK_UNINTERRUPTIBLE
               ? STATE_UNINTERRUPTIBLE
               : STATE_INTERRUPTIBLE;
}

INLINE uint64_t task_ran_ns(enum trust how, struct task_struct *task)
{
    return GET(how, ((struct task_struct___offcpu *)task)->se.sum_exec_runtime);
}

/* Counts the part of the thread's present state that lies in the window. */
INLINE void end_state(const struct hook_call *call, struct offcpu_thread *thread,
                      struct task_struct *task, uint64_t end_ns)
{
    uint64_t start_ns = call->control->start_ns;
    uint64_t from_ns = thread->since_ns > start_ns ? thread->since_ns : start_ns;

    thread->since_ns = end_ns;
    if (start_ns && end_ns > from_ns && (CONSTANT(offcpu_counted) >> thread->wait.state & 1))
        count_wait(call, thread, launder(call, (uint64_t)task), end_ns - from_ns);
}

INLINE void forget_waker(struct offcpu_thread *thread)
{
    if (CONSTANT(offcpu_wakers) == 0)
        return;
    thread->wait.flags &= ~(WAIT_WOKEN_BY_INTERRUPT | WAIT_WOKEN_BY_PACKET);
    thread->wait.waker = (struct thread_snapshot){0};
}

INLINE void begin_running(const struct hook_call *call, struct offcpu_thread *thread)
{
    thread->since_ns = call->now_ns - thread->unseen_ns;
    thread->unseen_ns = 0;
    thread->wait.state = CONSTANT(offcpu_times_runs) != 0 ? STATE_RUNNING : STATE_IGNORED;
    thread->wait.waiter.kernel_stack = thread->wait.waiter.user_stack = STACK_NONE;
    thread->copy_weight = 0;
    thread->wait.flags = 0;
    forget_waker(thread);
}

INLINE void begin_waiting(const struct hook_call *call, struct offcpu_thread *thread,
                          struct task_struct *task)
{
    struct thread_snapshot *snapshot = &thread->wait.waiter;

    thread->since_ns = call->now_ns;
    thread->ran_ns = task_ran_ns(TRUSTED, task);
    thread->wait.flags &= ~WAIT_IS_CERTAIN;
    thread->copy_weight = 0;
    if (!(CONSTANT(offcpu_with_stacks) >> thread->wait.state & 1))
        return;

    uint64_t registers = registers_address(TRUSTED, call, task);

    load_registers(call, registers);
    call->scratch->record.head.pid = snapshot->pid;
    call->scratch->record.head.task = (uint64_t)task;
    snapshot->kernel_stack = find_kernel_stack(call, registers);
    snapshot->user_stack = take_user_stack(call, true, &thread->copy_weight);
}

/*
 * For a task that is on a CPU. If its entry says that it waits, the kernel did not report the
 * switch to it, and sum_exec_runtime tells when the wait ended. That run is added to its next.
 */
INLINE void end_running(enum trust how, const struct hook_call *call, struct offcpu_thread *thread,
                        struct task_struct *task)
{
    uint64_t end_ns = call->now_ns;

    if (unlikely(thread->wait.state < STATE_ONCPU)) {
        count_shortage(SHORT_OF_EVENTS);
        thread->unseen_ns += task_ran_ns(how, task) - thread->ran_ns;
        end_ns -= task_ran_ns(how, task) - thread->ran_ns;
    }
    end_state(call, thread, task, end_ns);
    if (end_ns != call->now_ns)
        forget_waker(thread);
}

INLINE void switch_out(const struct hook_call *call, struct offcpu_thread *thread,
                       struct task_struct *task, uint32_t state)
{
    read_ids(TRUSTED, &thread->wait.waiter, task);
    end_running(TRUSTED, call, thread, task);
    thread->wait.state = state;
    if (task_state(TRUSTED, task) & TASK_DEAD)
        map_delete(&threads, &task);
    else if (state != STATE_IGNORED)
        begin_waiting(call, thread, task);
}

INLINE int on_switch(uint64_t *arguments, bool copies_stacks)
{
    struct task_struct *prev = (void *)arguments[1], *next = (void *)arguments[2];
    struct offcpu_thread *leaving = find_thread(prev), *arriving = find_thread(next);
    /* A preempted task stays runnable, whatever state it was about to sleep in. */
    uint32_t kernel_state = (uint8_t)arguments[0] ? 0 : task_state(TRUSTED, prev);
    uint32_t state = waiting_state(kernel_state);
    struct hook_call call;

    if (!(kernel_state & TASK_DEAD) && (CONSTANT(offcpu_followed) >> state & 1) && is_sampled() &&
        is_chosen(TRUSTED, prev)) {
        if (!leaving)
            leaving = add_thread(prev);
    } else {
        state = STATE_IGNORED;
        if (leaving && leaving->wait.state == STATE_IGNORED && !(kernel_state & TASK_DEAD))
            leaving = NULL;
    }
    if (arriving && arriving->wait.state == STATE_IGNORED)
        arriving = NULL;
    if (!leaving) {
        OPAQUE(arriving); /* or the compiler would test both pointers in one go */
        if (!arriving)
            return 0;
    }
    if (!call_begin(&call, arguments))
        return 0;
    call.copies_stacks = copies_stacks;
    state = launder(&call, state);
    if (arriving) {
        if (unlikely(arriving->wait.state <= STATE_UNINTERRUPTIBLE) && call.control->start_ns)
            count_shortage(SHORT_OF_WAKEUPS);
        end_state(&call, arriving, next, call.now_ns);
        begin_running(&call, arriving);
    }
    if (leaving)
        switch_out(&call, leaving, prev, state);
    return 0;
}

/* One program for both would be too long for 4.18. */
TRACEPOINT(sched_switch) int offcpu_switch_fp(uint64_t *arguments)
{
    return on_switch(arguments, false);
}

TRACEPOINT(sched_switch) int offcpu_switch_dwarf(uint64_t *arguments)
{
    return on_switch(arguments, true);
}

/* Unlike sched_waking, this cannot fire before the sched_switch that blocked the task. */
TRACEPOINT(sched_wakeup) int offcpu_wakeup(uint64_t *arguments)
{
    struct task_struct *task = (void *)arguments[0];
    struct offcpu_thread *thread = find_thread(task);
    struct hook_call call;

    /* Interrupts can be on here only if a task wakes itself. It is not blocked, so this returns. */
    if (!thread || thread->wait.state > STATE_UNINTERRUPTIBLE || !call_begin(&call, arguments))
        return 0;
    end_state(&call, thread, task, call.now_ns);
    if (CONSTANT(offcpu_follows_runqueue) != 0)
        thread->wait.state = STATE_RUNQUEUE;
    else
        begin_running(&call, thread);
    return 0;
}

/*
 * An interrupt runs on its own stack, unless it arrived in user mode. There it cannot be told from
 * a page fault, so both count as interrupts: in neither did the current task ask for the wakeup.
 */
INLINE bool is_in_interrupt(const struct hook_call *call, struct task_struct *current,
                            uint64_t registers)
{
    if (registers - stack_anchor(call) > call->control->registers_offset || !PEEK(current->pid))
        return true;
    return !(PEEK(current->flags) & PF_KTHREAD) && !IS_IN_SYSCALL(call->scratch->record.saved);
}

/* sched_waking runs in the waker's context; sched_wakeup may run on the woken task's CPU. */
TRACEPOINT(sched_waking) int offcpu_waking(uint64_t *arguments)
{
    struct task_struct *task = (void *)arguments[0], *current = (void *)current_task();
    struct offcpu_thread *thread = find_thread(task);
    struct hook_call call;
    uint64_t unused_weight;

    if (!thread || task == current)
        return 0;
    /* Without sampling, a thread that is still on its way off the CPU gets its waker too. */
    if (CONSTANT(offcpu_sample_below) != 0 && thread->wait.state > STATE_UNINTERRUPTIBLE)
        return 0;
    if (thread->wait.state == STATE_PREEMPTED || !call_begin(&call, arguments))
        return 0;

    struct thread_snapshot *waker = &thread->wait.waker;
    uint64_t registers = registers_address(UNTRUSTED, &call, current);

    load_registers(&call, registers);
    forget_waker(thread);
    waker->kernel_stack = walk_kernel_stack(&call, 0);
    if (is_in_interrupt(&call, current, registers)) {
        if (!delivers_own_packet()) {
            thread->wait.flags |= WAIT_WOKEN_BY_INTERRUPT;
            return 0;
        }
        thread->wait.flags |= WAIT_WOKEN_BY_PACKET;
    }
    read_ids(UNTRUSTED, waker, current);
    call.scratch->record.head.pid = waker->pid;
    call.scratch->record.head.task = 0;
    waker->user_stack = take_user_stack(&call, true, &unused_weight);
    return 0;
}

TRACEPOINT(sched_wakeup_new) int offcpu_new_task(uint64_t *arguments)
{
    struct task_struct *task = (void *)arguments[0];
    struct hook_call call;

    if (!is_sampled() || !is_chosen(UNTRUSTED, task) || !call_begin(&call, arguments))
        return 0;

    struct offcpu_thread *thread = add_thread(task);

    if (!thread)
        return 0;
    thread->since_ns = call.now_ns;
    thread->wait.state = STATE_RUNQUEUE;
    thread->wait.waiter.user_stack = STACK_NOT_STARTED;
    read_ids(UNTRUSTED, &thread->wait.waiter, task);
    if (CONSTANT(offcpu_wakers) != 0)
        read_ids(UNTRUSTED, &thread->wait.waker, (void *)current_task());
    return 0;
}

SECTION("perf_event") int offcpu_clock(void *context)
{
    struct task_struct *current = (void *)current_task();
    struct offcpu_thread sample = {.id = (uint32_t)current_pid_tgid(),
                                   .wait = {.state = STATE_ONCPU, .flags = WAIT_IS_CERTAIN}};
    struct thread_snapshot *snapshot = &sample.wait.waiter;
    struct hook_call call;

    if (!is_chosen(UNTRUSTED, current) || !call_begin(&call, context) || !call.control->start_ns)
        return 0;
    load_registers(&call, registers_address(UNTRUSTED, &call, current));
    read_ids(UNTRUSTED, snapshot, current);

    struct offcpu_thread *thread = find_thread(current);

    if (thread) {
        if (thread->wait.state == STATE_RUNNING)
            thread->wait.waiter = *snapshot;
        end_running(UNTRUSTED, &call, thread, current);
        begin_running(&call, thread);
    }
    call.scratch->record.head.pid = snapshot->pid;
    call.scratch->record.head.task = (uint64_t)current;
    snapshot->kernel_stack = launder(&call, walk_kernel_stack(&call, 0));
    snapshot->user_stack = launder(&call, take_user_stack(&call, false, &sample.copy_weight));
    call.now_ns++; /* sorts after the copy */
    count_wait(&call, &sample, (uint64_t)current, CONSTANT(offcpu_clock_ns));
    return 0;
}

INLINE struct task_struct *task_after(struct task_struct *task)
{
    struct task_struct___offcpu *more = (void *)task;
    struct signal_struct___offcpu *group = PEEK(more->signal);
    struct list_head *node = PEEK(more->thread_node.next);

    if (node != &group->thread_head)
        return (void *)CONTAINER_OF(node, struct task_struct___offcpu, thread_node);

    struct task_struct *leader = PEEK(task->group_leader);

    return CONTAINER_OF(PEEK(leader->tasks.next), struct task_struct, tasks);
}

/* Adds a thread that the scan found. Userspace fills in its new stack ids from /proc. */
INLINE bool add_existing_thread(const struct hook_call *call, struct task_struct *task,
                                struct thread_snapshot *snapshot)
{
    struct task_struct___offcpu *more = (void *)task;
    uint32_t kernel_state = task_state(UNTRUSTED, task);
    struct offcpu_thread thread = {.id = PEEK(task->pid),
                                   .since_ns = call->now_ns,
                                   .ran_ns = task_ran_ns(UNTRUSTED, task),
                                   .wait.flags = WAIT_IS_CERTAIN};

    if ((kernel_state & TASK_DEAD) || !PEEK(task->stack) || find_thread(task))
        return false;
    read_ids(UNTRUSTED, snapshot, task);
    snapshot->kernel_stack = mix(call->now_ns, (uint64_t)task);
    snapshot->user_stack = PEEK(more->mm) ? snapshot->kernel_stack + 1 : STACK_NONE;
    thread.wait.waiter = *snapshot;
    thread.wait.state = waiting_state(kernel_state);
    snapshot->tid = task_visible_tid(UNTRUSTED, task);
    if (map_update(&threads, &task, &thread, ONLY_IF_NEW) != 0 && !find_thread(task))
        count_shortage(SHORT_OF_THREADS);

    /* No lock is held, so the task may have run or woken before its entry existed. Check again. */
    struct offcpu_thread *added = find_thread(task);

    if (!added || added->since_ns != call->now_ns)
        return false;
    if (PEEK(more->on_cpu)) {
        begin_running(call, added);
        return false;
    }
    if (kernel_state && !task_state(UNTRUSTED, task))
        added->wait.state = STATE_RUNQUEUE;
    return true;
}

/* Finds the threads that may sleep through the whole window. 4.18 has no iterators. */
RAW_TRACEPOINT(signal_generate) int offcpu_scan(uint64_t *arguments)
{
    struct task_struct *current = (void *)current_task();
    struct task_scan *scan = array_at(&task_scan, 0);
    struct hook_call call;

    if (!scan || arguments[2] != (uint64_t)current ||
        task_visible_tid(UNTRUSTED, current) != CONSTANT(offcpu_self))
        return 0;

    struct task_struct *task = scan->next ? (void *)scan->next : current;

    scan->ran_ns = task_ran_ns(UNTRUSTED, task);
    if (!call_begin(&call, arguments) || call.control->start_ns)
        return 0;

    scan->task = (uint64_t)task;
    scan->now_ns = call.now_ns;
    scan->next = (uint64_t)task_after(task);
    scan->is_waiting =
        is_chosen(UNTRUSTED, task) && add_existing_thread(&call, task, &scan->snapshot);
    read_kernel(scan->saved, sizeof(scan->saved),
                (void *)registers_address(UNTRUSTED, &call, task));
    return 0;
}
