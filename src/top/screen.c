#include "top/screen.h"

#include "confine/confine.h"
#include "os/signals.h"
#include "output/page.h"
#include "trace/spool.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

/* The alternate screen, without a cursor and without wrapping. */
#define ENTER "\033[?1049h\033[?25l\033[?7l"
/* CAN (\030) first, to abort an escape sequence in a frame that was cut off. */
#define LEAVE "\030\033[0m\033[?7h\033[?25h\033[?1049l"
#define DEFAULT_HEIGHT 24
#define LONGEST_BACKLOG (1 << 16)

static struct termios saved;
static volatile sig_atomic_t needs_restore;
static struct spool *spool;

/* Safe in a signal handler. */
static void restore_terminal(void)
{
    if (!needs_restore)
        return;
    needs_restore = false;
    tcsetattr(STDIN_FILENO, TCSANOW, &saved);
    while (write(STDOUT_FILENO, LEAVE, sizeof(LEAVE) - 1) < 0 && errno == EINTR)
        continue;
}

static void restore_and_die(int number)
{
    restore_terminal();
    signals_raise(number);
}

static void guard_against_fatal_signals(void)
{
    const struct sigaction guard = {.sa_handler = restore_and_die, .sa_flags = SA_RESETHAND};
    struct sigaction current;

    for (int number = 1; number < NSIG; number++) {
        bool survivable =
            number == SIGCHLD || number == SIGURG || number == SIGTTIN || number == SIGTTOU;

        if (!survivable && sigaction(number, NULL, &current) == 0 && current.sa_handler == SIG_DFL)
            sigaction(number, &guard, NULL);
    }
}

static int set_up_terminal(struct error *error)
{
    struct termios keys = saved;

    keys.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    keys.c_iflag &= ~(tcflag_t)IXON;
    keys.c_cc[VMIN] = keys.c_cc[VTIME] = 0;
    if (!spool)
        spool = spool_open(STDOUT_FILENO, error);
    if (!spool)
        return -1;
    if (tcsetattr(STDIN_FILENO, TCSANOW, &keys) < 0)
        return fail(error, ERROR_FAILED, "cannot set up the terminal: %s", strerror(errno));
    needs_restore = true;
    spool_write(spool, ENTER, strlen(ENTER));
    return 0;
}

int screen_check(struct error *error)
{
    const char *type = getenv("TERM");

    if (isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) && !(type && strcmp(type, "dumb") == 0))
        return 0;
    return fail(error, ERROR_FAILED, "top needs a terminal; 'schedblame 1' prints every second");
}

int screen_open(struct error *error)
{
    if (tcgetattr(STDIN_FILENO, &saved) < 0)
        return fail(error, ERROR_FAILED, "cannot read the terminal's modes: %s", strerror(errno));
    signals_catch(SIGWINCH);
    signals_catch(SIGTSTP);
    signals_catch(SIGCONT);
    guard_against_fatal_signals();
    atexit(restore_terminal);
    confine_before_dying(restore_terminal);
    return set_up_terminal(error);
}

void screen_close(void)
{
    /* Restore termios first: the spool may never drain, and a second signal then kills us. */
    if (needs_restore)
        tcsetattr(STDIN_FILENO, TCSANOW, &saved);
    if (spool)
        spool_close(spool);
    spool = NULL;
    restore_terminal();
}

int screen_on_signal(int number, struct error *error)
{
    if (number == SIGTSTP) {
        screen_close();
        signal(SIGTSTP, SIG_DFL);
        signals_raise(SIGTSTP);
        signals_catch(SIGTSTP);
    }
    /* A shell's `kill` sends SIGCONT to a stopped job too, but does not give it the terminal. */
    if ((number != SIGTSTP && number != SIGCONT) || signals_stop_requested())
        return 0;
    return set_up_terminal(error);
}

unsigned screen_height(void)
{
    struct winsize size;

    return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row ? size.ws_row
                                                                       : DEFAULT_HEIGHT;
}

bool screen_draw(const char *lines)
{
    struct memstream frame;
    unsigned height = screen_height();

    if (!spool || spool_backlog(spool) > LONGEST_BACKLOG)
        return false;
    memstream_begin(&frame);
    for (unsigned row = 1; row <= height; row++) {
        size_t length = strcspn(lines, "\n");

        /* Erasing after a full line would take its last character too. */
        fprintf(frame.out, "\033[%u;1H\033[K%.*s", row, (int)length, lines);
        lines += length + (lines[length] != '\0');
    }
    memstream_end(&frame);
    spool_write(spool, frame.bytes, frame.size);
    free(frame.bytes);
    return true;
}
