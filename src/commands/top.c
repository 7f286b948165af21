/* The default answer, live: this file joins the watch, the screen and the view. */
#include "cli/interval_timer.h"
#include "commands/command.h"
#include "confine/confine.h"
#include "confine/thread.h"
#include "model/flags.h"
#include "os/clock.h"
#include "os/signals.h"
#include "output/message.h"
#include "output/terminal.h"
#include "top/keys.h"
#include "top/screen.h"
#include "top/view.h"
#include "watch/watch.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define REDRAW_RETRY_NS (50 * NS_PER_MS)

struct top_settings {
    struct trace_options trace;
    struct query query;
    struct interval_timer timer;
};

static bool draw(struct top_view *view)
{
    struct page page = terminal_page(stdout);
    struct memstream text;

    page.out = memstream_begin(&text);
    view_draw(view, &page, screen_height());

    bool drawn = screen_draw(memstream_end(&text));
    free(text.bytes);
    return drawn;
}

/* False once the user has quit, or the terminal has gone. */
static bool read_keys(struct top_view *view, short events)
{
    char bytes[256];
    ssize_t size = read(STDIN_FILENO, bytes, sizeof(bytes));

    if ((events & (POLLHUP | POLLERR | POLLNVAL)) ||
        (size < 0 && errno != EINTR && errno != EAGAIN))
        return false;
    for (ssize_t at = 0; at < size;) {
        int key;

        at += (ssize_t)key_decode(bytes + at, (size_t)(size - at), &key);
        if (!view_press(view, key))
            return false;
    }
    return true;
}

static int interact(struct top_view *view, struct watch *watch, struct interval_timer *timer,
                    struct error *error)
{
    /* One extra interval, so that the last one stays on the screen for its full length. */
    timer->count += timer->count > 0;
    interval_timer_start(timer, clock_monotonic_ns());
    while (!signals_stop_requested()) {
        struct pollfd watched[] = {signals_watch(), {.fd = STDIN_FILENO, .events = POLLIN}};
        uint64_t retry_ns = draw(view) ? UINT64_MAX : clock_monotonic_ns() + REDRAW_RETRY_NS;

        if (watch_wait(watch, min_u64(timer->deadline_ns, retry_ns), watched, COUNT_OF(watched),
                       error) < 0)
            return -1;
        if (watched[1].revents && !read_keys(view, watched[1].revents))
            break;
        for (int number; (number = signals_next());)
            if (screen_on_signal(number, error) < 0)
                return -1;
        if (clock_monotonic_ns() < timer->deadline_ns)
            continue;
        if (!interval_timer_advance(timer, clock_monotonic_ns()))
            break;

        struct interval *interval = watch_take(watch, error);
        if (!interval)
            return -1;
        view_update(view, interval);
    }
    return 0;
}

static int run_with(struct top_settings *settings)
{
    struct error error;

    trace_start(&settings->trace, &settings->query.selector, POLICY_TOP,
                MAY(FALLBACK) | (settings->query.selector.names.count ? MAY(PROCESS_NAMES) : 0));
    thread_raise_priority();
    if (screen_check(&error) < 0 || signals_open(&error) < 0)
        return print_error(&error);

    struct watch *watch = watch_open(&settings->trace, &settings->query,
                                     &(struct watch_outputs){.has_chains = true}, &error);
    if (!watch)
        return print_error(&error);

    const struct error *refusal = watch_refusal(watch);
    struct top_view view = {.query = &settings->query, .notice = refusal ? refusal->text : NULL};
    bool failed = screen_open(&error) < 0 || interact(&view, watch, &settings->timer, &error) < 0;
    screen_close();

    int status = failed ? print_error(&error) : refusal ? print_error(refusal) : EXIT_DONE;
    view_free(&view);
    watch_close(watch);
    return status;
}

static int run(int argc, char **argv)
{
    struct top_settings settings = {.query.thresholds = DEFAULT_THRESHOLDS,
                                    .timer.interval_ns = NS_PER_S};
    struct query *query = &settings.query;
    const struct flag_group groups[] = {
        {duration_flags, &settings.timer.duration_ns},
        {process_flags, &query->selector},
        {selector_flags, &query->selector},
        {grouping_flags, &query->by},
        {threshold_flags, &query->thresholds},
        {host_flags, &settings.trace},
        {collector_flags, &settings.trace},
        {0},
    };
    int status = options_parse(&top_command, groups, argc, argv, &query->selector.names);

    if (status == OPTIONS_PARSED)
        status = interval_timer_take(&settings.timer, &top_command, &query->selector.names);
    if (status == OPTIONS_PARSED)
        status = run_with(&settings);
    selector_free(&query->selector);
    return status;
}

const struct command top_command = {
    .name = "top",
    .arguments = "[NAME...] [interval [count]]",
    .summary = "who is waiting now, live and interactive; ? lists the keys",
    .run = run,
    .details = "It shows a new interval every second, unless you give another length.\n",
};
