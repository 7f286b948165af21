#include "os/signals.h"

#include "base/units.h"
#include "os/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

/* A pipe rather than a signalfd, which would need every thread to block these signals. */
static int ends[2] = {-1, -1};
static _Atomic uint64_t first_stop_ns;
static atomic_int stop_number;

static void pass_on(int number)
{
    int saved_errno = errno;
    unsigned char byte = (unsigned char)number;

    /* If the pipe is full, the reader will wake anyway. */
    if (write(ends[1], &byte, 1) < 0)
        errno = saved_errno;
}

static void request_stop(int number)
{
    uint64_t now_ns = clock_monotonic_ns(), first_ns = 0;

    stop_number = number;
    /* A repeat kills the process, but not within 1 s: timeout(1) and sudo can signal twice. */
    if (!atomic_compare_exchange_strong(&first_stop_ns, &first_ns, now_ns) &&
        now_ns >= first_ns + NS_PER_S) {
        signal(number, SIG_DFL);
        signals_raise(number);
    }
    pass_on(number);
}

static void handle(int number, void (*handler)(int))
{
    sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART}, NULL);
}

int signals_open(struct error *error)
{
    struct sigaction hangup;

    if (ends[0] < 0 && pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return fail(error, ERROR_FAILED, "cannot make a pipe: %s; raise ulimit -n",
                    strerror(errno));
    handle(SIGINT, request_stop);
    handle(SIGTERM, request_stop);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        handle(SIGHUP, request_stop);
    handle(SIGPIPE, SIG_IGN);
    return 0;
}

void signals_catch(int number)
{
    handle(number, pass_on);
}

/* raise() uses tkill(2), which a seccomp filter cannot restrict to this process's threads. */
void signals_raise(int number)
{
    kill(getpid(), number);
}

struct pollfd signals_watch(void)
{
    return (struct pollfd){.fd = ends[0], .events = POLLIN};
}

struct pollfd closed_stdout_watch(void)
{
    /* poll() reports POLLERR and POLLHUP even with no events requested. */
    return (struct pollfd){.fd = STDOUT_FILENO};
}

int signals_next(void)
{
    unsigned char byte;

    return read(ends[0], &byte, 1) == 1 ? byte : 0;
}

int signals_stop_number(void)
{
    return stop_number;
}

bool signals_stop_requested(void)
{
    return atomic_load(&first_stop_ns) != 0;
}
