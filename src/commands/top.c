/* The default answer, live: this file joins the watch, the screen and the view. */
#include "commands/rhythm.h"
#include "confine/asked.h"
#include "confine/confine.h"
#include "host/clock.h"
#include "host/screen.h"
#include "host/signals.h"
#include "host/terminal.h"
#include "host/thread.h"
#include "host/watch.h"
#include "output/message.h"
#include "top/keys.h"
#include "top/view.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define REDRAW_RETRY_NS (50 * NS_PER_MS)

struct settings {
    struct collector_options collector;
    struct question question;
    struct rhythm rhythm;
};

static bool draw(struct view *view)
{
    struct page page = terminal_page(stdout);
    struct capture text;

    page.out = capture_begin(&text);
    view_draw(view, &page, screen_height());

    bool drawn = screen_draw(capture_end(&text));
    free(text.bytes);
    return drawn;
}

/* False once the user has quit, or the terminal has gone. */
static bool read_keys(struct view *view, short events)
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

static int interact(struct view *view, struct watch *watch, struct rhythm *rhythm,
                    struct error *error)
{
    /* The last interval needs its turn on the screen too. */
    rhythm->count += rhythm->count > 0;
    rhythm_start(rhythm, clock_monotonic_ns());
    while (!signals_stop_requested()) {
        struct pollfd watched[] = {signals_watch(), {.fd = STDIN_FILENO, .events = POLLIN}};
        uint64_t retry_ns = draw(view) ? UINT64_MAX : clock_monotonic_ns() + REDRAW_RETRY_NS;

        if (watch_wait(watch, min_u64(rhythm->deadline_ns, retry_ns), watched, COUNT_OF(watched),
                       error) < 0)
            return -1;
        if (watched[1].revents && !read_keys(view, watched[1].revents))
            break;
        for (int number; (number = signals_next());)
            if (screen_on_signal(number, error) < 0)
                return -1;
        if (clock_monotonic_ns() < rhythm->deadline_ns)
            continue;
        if (!rhythm_advance(rhythm, clock_monotonic_ns()))
            break;

        struct interval *interval = watch_take(watch, error);
        if (!interval)
            return -1;
        view_update(view, interval);
    }
    return 0;
}

static int run_with(struct settings *settings)
{
    struct error error;

    confine_start(POLICY_TOP, MAY(FALLBACK) | asked_for_host(&settings->collector,
                                                             &settings->question.selector));
    thread_claim_priority();
    if (screen_check(&error) < 0 || signals_open(&error) < 0)
        return print_error(&error);

    struct watch *watch = watch_open(&settings->collector, &settings->question, &error);
    if (!watch)
        return print_error(&error);

    const struct error *refusal = watch_refusal(watch);
    struct view view = {.question = &settings->question, .notice = refusal ? refusal->text : NULL};
    bool failed = screen_open(&error) < 0 || interact(&view, watch, &settings->rhythm, &error) < 0;
    screen_close();

    int status = failed ? print_error(&error) : refusal ? print_error(refusal) : EXIT_DONE;
    view_free(&view);
    watch_close(watch);
    return status;
}

static int run(int argc, char **argv)
{
    struct settings settings = {.question.thresholds = DEFAULT_THRESHOLDS,
                                .rhythm.interval_ns = NS_PER_S};
    struct question *question = &settings.question;
    const struct flag_group groups[] = {
        {duration_flags, &settings.rhythm.duration_ns},
        {process_flags, &question->selector},
        {selector_flags, &question->selector},
        {grouping_flags, &question->by},
        {threshold_flags, &question->thresholds},
        COLLECTOR_FLAG_GROUPS(&settings.collector),
        {0},
    };
    int status = options_parse(&top_command, groups, argc, argv, &question->selector.names);

    if (status == OPTIONS_PARSED)
        status = rhythm_take(&settings.rhythm, &top_command, &question->selector.names);
    if (status == OPTIONS_PARSED)
        status = run_with(&settings);
    selector_free(&question->selector);
    return status;
}

const struct command top_command = {
    .name = "top",
    .arguments = "[NAME...] [interval [count]]",
    .summary = "who is waiting now, live and interactive; ? lists the keys",
    .run = run,
    .details = "It shows a new interval every second, unless you give another length.\n",
};
