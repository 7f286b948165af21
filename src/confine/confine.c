#include "confine/confine.h"

#include "base/text.h"
#include "confine/capabilities.h"
#include "confine/filter.h"
#include "loader/loader.h"
#include "output/message.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define MODE_VARIABLE "SCHEDBLAME_SECCOMP"
#define STDERR_TIMEOUT_MS 1000
/* SYS_SECCOMP, the si_code of a SIGSYS that a filter raised. Not every C library defines it. */
#define RAISED_BY_SECCOMP 1

static struct {
    const struct policy *policy;
    unsigned held;
    uint64_t worker_capabilities;
    bool only_logs, drops_capabilities, filters;
    char shortfall[160];
    void (*undo)(void);
} state;

/*
 * A forbidden call is a bug or an attack, so it ends the program. If it only returned an error, the
 * caller might take that for a removed cgroup or a missing file, and report that all is well.
 */
static void on_forbidden_call(int number, siginfo_t *details, void *context)
{
    char line[256];

    (void)number;
    (void)context;
    if (details->si_code != RAISED_BY_SECCOMP)
        return;
    const char *name = filter_call_name(details->si_syscall);
    int length = snprintf(line, sizeof(line),
                          "schedblame: stopped at system call %d%s%s%s, which its seccomp filter "
                          "forbids; report this as a bug (" MODE_VARIABLE "=log lets it pass)\n",
                          details->si_syscall, name ? " (" : "", name ? name : "", name ? ")" : "");

    if (state.undo)
        state.undo();
    if (poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, STDERR_TIMEOUT_MS))
        while (write(STDERR_FILENO, line, (size_t)length) < 0 && errno == EINTR)
            continue;
    _exit(EXIT_FAILED);
}

/* With SIGSYS blocked, the kernel would kill the process without running the handler. */
static void catch_forbidden_calls(void)
{
    const struct sigaction action = {.sa_sigaction = on_forbidden_call,
                                     .sa_flags = SA_SIGINFO | SA_RESTART};
    sigset_t only;

    sigaction(SIGSYS, &action, NULL);
    sigemptyset(&only);
    sigaddset(&only, SIGSYS);
    pthread_sigmask(SIG_UNBLOCK, &only, NULL);
}

static _Noreturn void die(const char *action, int cause)
{
    print_message("cannot %s: %s", action, strerror(cause));
    exit(EXIT_FAILED);
}

/* A step that the kernel lacks or a sandbox forbids gets a warning. Any other failure is fatal. */
static bool achieved(const char *action, int cause)
{
    if (!cause)
        return true;
    if (cause != ENOSYS && cause != EINVAL && cause != EPERM && cause != EACCES)
        die(action, cause);
    snprintf(state.shortfall, sizeof(state.shortfall), "cannot %s here: %s", action,
             strerror(cause));
    print_message("%s; going on without", state.shortfall);
    return false;
}

static bool drop_capabilities(void)
{
    return achieved("drop capabilities", capabilities_keep(capabilities_for(state.held)));
}

static bool add_filter(void)
{
    return achieved("install a seccomp filter", filter_install(state.held, state.only_logs));
}

static void read_mode(void)
{
    /* With file capabilities, the environment is that of someone less privileged. */
    const char *mode = secure_getenv(MODE_VARIABLE);

    if (!mode || !*mode)
        return;
    if (strcmp(mode, "log") != 0) {
        print_message(MODE_VARIABLE " can only be 'log', not '%s'", mode);
        exit(EXIT_USAGE);
    }
    state.only_logs = true;
    strcpy(state.shortfall, "with " MODE_VARIABLE "=log, forbidden system calls are only logged");
    print_message("%s", state.shortfall);
}

static unsigned grants_for_workers(void)
{
    unsigned set = 0;

    for (enum grant_id id = 0; id < GRANT_COUNT; id++)
        set |= (unsigned)grants[id].is_for_workers << id;
    return set;
}

unsigned input_file_grants(const char *path)
{
    return text_after(path, "/proc/") ? MAY(PROCESSES) : 0;
}

void confine_start(enum policy_id policy, unsigned asked)
{
    read_mode();
    loader_note_inherited_filter();
    state.policy = &policies[policy];
    state.held = policy_grants(state.policy, asked);
    state.worker_capabilities = capabilities_for(state.held & grants_for_workers());
    achieved("empty the bounding set", capabilities_empty_bounding_set());
    state.drops_capabilities = drop_capabilities();
    catch_forbidden_calls();
    state.filters =
        achieved("set no_new_privs", prctl(PR_SET_NO_NEW_PRIVS, 1UL, 0UL, 0UL, 0UL) ? errno : 0) &&
        add_filter();
}

void confine_give_up(unsigned set)
{
    set &= state.held;
    state.held &= ~set;
    if (set && state.drops_capabilities)
        drop_capabilities();
    if (state.filters && filter_is_affected_by(set))
        add_filter();
}

void confine_end(enum grant_lifetime lifetime)
{
    if (state.policy)
        confine_give_up(policy_grants_until(state.policy, lifetime));
}

void confine_worker(void)
{
    int cause = state.drops_capabilities ? capabilities_keep(state.worker_capabilities) : 0;

    if (cause)
        die("drop a thread's capabilities", cause);
    if (state.filters)
        catch_forbidden_calls();
}

const char *confine_shortfall(void)
{
    return state.shortfall[0] ? state.shortfall : NULL;
}

void confine_before_dying(void (*undo)(void))
{
    state.undo = undo;
}
