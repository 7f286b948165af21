#include "check.h"
#include "sketch.h"
#include "top/keys.h"
#include "top/view.h"

#include <stdlib.h>

static struct query query;
static struct top_view view;
static struct memstream text;

static void begin(void)
{
    view_free(&view);
    query = (struct query){.thresholds = DEFAULT_THRESHOLDS};
    view = (struct top_view){.query = &query};
}

static void show(double cart_lost_ms, double search_lost_ms)
{
    struct interval *interval = sketch_new();
    struct row *cart =
        sketch_row(interval, sketch_container(interval, "shop", "cart-a", "app"), 1000);
    struct row *search =
        sketch_row(interval, sketch_container(interval, "shop", "search-a", "app"), 4000);
    struct row *job =
        sketch_row(interval, sketch_container(interval, "batch", "job-a", "app"), 5000);

    sketch_blame(cart, job->party, cart_lost_ms);
    search->throttled_ns = MS(search_lost_ms);
    view_update(&view, interval);
}

static void press(const char *bytes)
{
    while (*bytes) {
        int key;

        bytes += key_decode(bytes, strlen(bytes), &key);
        CHECK(view_press(&view, key));
    }
}

static const char *drawn(unsigned width, unsigned height)
{
    free(text.bytes);
    view_draw(&view, &(struct page){memstream_begin(&text), width, false}, height);
    return memstream_end(&text);
}

#define CHECK_SHOWS(part) CHECK_CONTAINS(drawn(80, 24), part)

TEST(a_line_has_a_bar_and_a_sparkline)
{
    begin();
    show(1, 0);
    show(1000, 0);
    show(3000, 1000);
    CHECK_SHOWS(
        "  WORKLOAD                          LOST  SHARE  DEMAND      HISTORY   VERDICT  \n"
        "> shop/cart-a/app                  3.0 s    75%  ########..       _58  neighbors\n"
        "  shop/search-a/app                1.0 s    20%  xx........       __2  throttled\n"
        "  batch/job-a/app                      0     0%  ..........       ___  healthy  \n");
}

TEST(the_cursor_stays_with_its_workload)
{
    begin();
    show(3000, 1000);
    press("\033[B");
    show(1000, 3000);
    CHECK_SHOWS("> shop/search-a/app");
    press("\r");
    show(3000, 1000);
    CHECK_SHOWS("shop/search-a/app spent 20%");
    view_update(&view, sketch_new());
    CHECK_SHOWS("shop/search-a/app was not seen");
}

TEST(keys_sort_filter_roll_up_flip_and_pause)
{
    begin();
    show(1000, 2000);
    CHECK_SHOWS("> shop/search-a/app");
    press("s");
    CHECK_SHOWS("> shop/cart-a/app");
    press("/jobq\x7f\r");
    CHECK_SHOWS("> batch/job-a/app");
    CHECK(!strstr(text.bytes, "shop"));
    press("\033/cart\rc");
    CHECK_SHOWS("> batch/job-a/app");
    press("\r");
    CHECK_SHOWS("shop/cart-a/app");
    press("cbb");
    press("\033");
    CHECK_SHOWS("> shop     ");
    press("p");
    view_update(&view, sketch_new());
    CHECK_SHOWS("PAUSED");
    CHECK_SHOWS("> shop     ");
    press("?");
    CHECK_SHOWS("unknown    it cannot be measured");
    CHECK(!view_press(&view, 'q'));
}

TEST(unknown_sequences_are_swallowed_whole)
{
    int key;

    CHECK_EQUAL(key_decode("\033[15~q", 6, &key), 5);
    CHECK_EQUAL(key, PRESS_NONE);
    CHECK_EQUAL(key_decode("\033[1;5Aq", 7, &key), 6);
    CHECK_EQUAL(key, PRESS_UP);
    CHECK_EQUAL(key_decode("\033[6~", 4, &key), 4);
    CHECK_EQUAL(key, PRESS_PAGE_DOWN);
    CHECK_EQUAL(key_decode("\033[12", 4, &key), 4);
}

TEST(any_keys_at_any_size_fill_the_screen_with_plain_text)
{
    static const char *const keys[] = {"j",  "j",    "k", "G", "g", "\033[6~", "\033[5~", "\r",
                                       "\r", "\033", "s", "b", "c", "p",       "?",       "/a1\r"};
    uint64_t seed = 5;

    begin();
    for (int step = 0; step < 1500; step++) {
        unsigned width = step % 3 ? 80 : 1 + test_random(&seed) % 200;
        unsigned height = 1 + test_random(&seed) % 50;

        if (step % 20 == 19)
            view_update(&view, sketch_crowd(&seed, test_random(&seed) % 50));
        press(keys[test_random(&seed) % COUNT_OF(keys)]);

        size_t column = 0;
        for (const char *at = drawn(width, height); *at; at++) {
            column = *at == '\n' ? 0 : column + 1;
            if (column > max_u64(width, 80) || (*at != '\n' && (*at < ' ' || *at > '~')))
                FAIL("column %zu of %u:\n%s", column, width, text.bytes);
        }
        CHECK_EQUAL(count_lines(text.bytes), max_u64(height, 6));
    }
}
