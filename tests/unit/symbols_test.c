#include "base/memory.h"
#include "check.h"
#include "symbols/jit_names.h"
#include "symbols/processes.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void check_name(const struct symbol_table *table, uint64_t address, const char *expected)
{
    const struct symbol *symbol = symbols_find(table, address);
    char *name = symbol ? symbol_name(symbol) : NULL;

    CHECK_TEXT(name ? name : "none", expected);
    free(name);
}

TEST(kallsyms)
{
    static const char text[] = "0000000000000000 T hidden\n"
                               "ffff1000 T real\nffff1000 T __irqentry_text_start\n"
                               "ffff1100 t __pfx_next\nffff1200 d data\n"
                               "ffff2000 t in_module\t[ext4]\nnonsense";
    struct symbol_table table = {0};

    symbols_parse_kallsyms(&table, text, sizeof(text) - 1);
    check_name(&table, 5, "none");
    check_name(&table, 0xffff1234, "real");
    check_name(&table, 0xffff2001, "in_module");
    symbols_free(&table);
}

TEST(a_later_line_of_a_perf_map_wins)
{
    static const char text[] = "1000 100 old\r\n0x2000 0x10 with spaces (int)\r\n\n1000 80 new\n30";
    struct symbol_table table = {0};

    symbols_parse_perf_map(&table, text, sizeof(text) - 1);
    check_name(&table, 0x1010, "new");
    check_name(&table, 0x200f, "with spaces (int)");
    check_name(&table, 0x2010, "none");
    symbols_free(&table);
}

TEST(a_later_line_wins_over_one_that_starts_inside_it)
{
    static const char text[] = "1040 40 stale\n10f0 20 cut\n1000 100 fresh\n1080 10 patch\n";
    struct symbol_table table = {0};

    symbols_parse_perf_map(&table, text, sizeof(text) - 1);
    check_name(&table, 0x1050, "fresh");
    check_name(&table, 0x1085, "patch");
    check_name(&table, 0x1090, "fresh");
    check_name(&table, 0x10f8, "fresh");
    symbols_free(&table);
}

TEST(a_jits_names_lose_their_tiers_and_types)
{
    static const char *const samples[][2] = {
        {"JS:*total /app/cart.js:3:9", "total /app/cart.js:3:9"},
        {"long shop.Cart.total(int, java.lang.String)", "shop.Cart.total"},
        {"instance int64 [shop] Shop.Cart::Total(int32)[Optimized]", "Shop.Cart::Total"},
        {"void [shop] Shop::Lock()[OptimizedTier1]", "Shop::Lock"},
        {"StubRoutines (1)", "StubRoutines (1)"},
        {"py::total:/app/cart.py", "py::total:/app/cart.py"},
    };

    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        char *name = copy_string(samples[i][0]);

        jit_name_simplify(name);
        CHECK_TEXT(name, samples[i][1]);
        free(name);
    }
}

static void read_byte(void *job)
{
    int *fd = job;
    char byte;

    *fd = read(*fd, &byte, 1) == 1 ? byte : -1;
}

TEST(a_stuck_call_is_left_behind_and_its_key_is_barred_until_it_ends)
{
    static struct timed_calls calls;
    int empty[2], full[2], job;

    CHECK(pipe(empty) == 0 && pipe(full) == 0 && write(full[1], "ab", 2) == 2);
    job = empty[0];
    CHECK(!timed_call(&calls, 1, read_byte, &job, sizeof(job)));
    job = full[0];
    CHECK(!timed_call(&calls, 1, read_byte, &job, sizeof(job)));
    CHECK(timed_call(&calls, 2, read_byte, &job, sizeof(job)));
    CHECK_EQUAL(job, 'a');
    close(empty[1]);
    for (job = full[0]; !timed_call(&calls, 1, read_byte, &job, sizeof(job));)
        usleep(1000);
    CHECK_EQUAL(job, 'b');
    CHECK_EQUAL(calls.given_up, 1);
}

TEST(a_mapping_splits_the_one_beneath_it)
{
    struct mappings mappings = {0};

    mappings_add(&mappings, (struct mapping){100, 200, 1000, 1});
    mappings_add(&mappings, (struct mapping){140, 160, 0, 2});
    CHECK_EQUAL(mappings_find(&mappings, 139)->module, 1);
    CHECK_EQUAL(mappings_find(&mappings, 140)->module, 2);
    CHECK_EQUAL(mappings_find(&mappings, 160)->offset, 1060);
    CHECK(!mappings_find(&mappings, 200));
    mappings_add(&mappings, (struct mapping){50, 250, 0, 3});
    CHECK_EQUAL(mappings.count, 1);
    free(mappings.items);
}

TEST(lines_of_maps)
{
    char code[] = "7f00-8f00 r-xp 00026000 fe:01 393                /opt/my app (deleted)\n";
    char data[] = "7f00-8f00 rw-p 00000000 00:00 0\n", cut[] = "7f00-";
    struct mapped_code mapped;

    CHECK(!mapped_code_parse(data, &mapped) && !mapped_code_parse(cut, &mapped));
    CHECK(mapped_code_parse(code, &mapped));
    CHECK_EQUAL(mapped.offset, 0x26000);
    CHECK_EQUAL(mapped.inode, 393);
    CHECK_TEXT(mapped.path, "/opt/my app (deleted)");
}

TEST(an_address_means_what_was_mapped_at_the_time)
{
    struct processes processes = {.modules = {-1, -1}, .has_no_proc = true};
    struct code_location before, after;

    processes_map(&processes, 10, &(struct mapped_code){100, 200, 4096, 1, 7, "/bin/shell"});
    processes_fork(&processes, 11, 10);
    CHECK(processes_locate(&processes, 11, 150, &before));
    processes_exec(&processes, 11);
    CHECK(!processes_locate(&processes, 11, 150, &after));
    processes_map(&processes, 11, &(struct mapped_code){100, 200, 0, 1, 8, "/bin/app (deleted)"});
    CHECK(processes_locate(&processes, 11, 150, &after));
    processes_exit(&processes, 11);
    processes_sweep(&processes);
    processes_sweep(&processes);
    CHECK_EQUAL(processes.by_pid.count, 1);

    char *shell =
        module_function(&processes.modules, processes.modules.all[before.module], before.offset);
    char *app =
        module_function(&processes.modules, processes.modules.all[after.module], after.offset);

    CHECK_TEXT(shell, "shell+0x1032");
    CHECK_TEXT(app, "app+0x32");
    free(shell);
    free(app);
    processes_free(&processes);
}

static void check_jit_name(const char *expected)
{
    struct processes processes = {.modules = {-1, -1}};
    struct code_location at;

    processes_exec(&processes, (uint32_t)getpid());
    processes_map(&processes, (uint32_t)getpid(), &(struct mapped_code){0x100, 0x200, .path = ""});
    CHECK(processes_locate(&processes, (uint32_t)getpid(), 0x150, &at));

    char *name = module_function(&processes.modules, processes.modules.all[at.module], at.offset);

    CHECK_TEXT(name, expected);
    free(name);
    processes_free(&processes);
}

TEST(another_users_perf_map_is_not_believed)
{
    char path[40];

    if (geteuid() != 0)
        test_skip("needs root");
    snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());

    FILE *map = fopen(path, "w");

    CHECK(map && fputs("100 100 compiled\n", map) >= 0 && fclose(map) == 0);
    check_jit_name("compiled");
    CHECK_EQUAL(chown(path, 1, 1), 0);
    check_jit_name("[jit]");
    unlink(path);
}

TEST(endless_mapping_takes_bounded_memory)
{
    struct processes processes = {.modules = {-1, -1}, .has_no_proc = true};
    struct code_location at;

    processes.modules.listed_bytes = MODULES_MAX_LISTED_BYTES;
    for (uint64_t i = 1; i <= 2 * MAPPINGS_MAX; i++)
        processes_map(&processes, 10, &(struct mapped_code){2 * i, 2 * i + 1, 0, 1, i, "/file"});
    CHECK_EQUAL(processes.modules.count, 2);
    CHECK(processes_locate(&processes, 10, 2, &at) &&
          !processes_locate(&processes, 10, 4 * MAPPINGS_MAX, &at));
    processes_fork(&processes, 11, 10);
    CHECK(!processes_locate(&processes, 11, 2, &at));
    processes_free(&processes);
}
