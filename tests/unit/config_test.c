#include "check.h"

#include "base/units.h"
#include "monitor/config.h"
#include "monitor/settings.h"

#include <stdlib.h>
#include <unistd.h>

static struct error error;

/* As `schedblame record --config FILE [FLAG VALUE]` would read them. */
static struct record_settings *read_bytes(const char *bytes, size_t size, char *flag, char *value)
{
    static char path[32], *argv[5];
    int fd = mkstemp(strcpy(path, "/tmp/config-XXXXXX")); /* NOLINT: it fits */

    CHECK(fd >= 0 && write(fd, bytes, size) == (ssize_t)size && close(fd) == 0);
    memcpy(argv, (char *[]){"record", "--config", path, flag, value}, sizeof(argv));
    struct record_settings *settings = record_settings_reread(
        &(struct record_settings){.argc = flag ? 5 : 3, .argv = argv, .config_path = path}, &error);
    unlink(path);
    return settings;
}

static struct record_settings *read_text(const char *text)
{
    return read_bytes(text, strlen(text), NULL, NULL);
}

TEST(it_reads_the_same_however_it_was_saved)
{
    static const char *const texts[] = {
        "dir = /var/a b\nmax-size = 5M\njson = true\n",
        "dir = /var/a b\r\nmax-size = 5M\r\njson = true\r\n",
        "dir=/var/a b\rmax-size=5M\rjson=yes",
        "\xef\xbb\xbfjson = on\ndir = /var/a b\nmax-size = 5M\n",
        "\n  # a comment\n\tdir \t=  /var/a b \t\n\n max-size= 5M # why\n json =TRUE\xc2\xa0\n",
        "--dir = \"/var/a b\" # quoted\nMAX_SIZE = '5M'\njson = 1\n",
    };

    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct record_settings *settings = read_text(texts[i]);
        if (!settings)
            FAIL("%zu: %s", i, error.text);
        CHECK_TEXT(settings->directory, "/var/a b");
        CHECK_EQUAL(settings->budget.max_bytes, 5 << 20);
        CHECK(settings->json);
        record_settings_free(settings);
    }
}

TEST(a_bad_one_is_refused_with_its_line)
{
    static const char *const cases[][2] = {
        {"json = true\r\n\r\nsize = 1\r\n", ":3: there is no setting 'size'"},
        {"json\n", ":1: write a setting as 'name = value'"},
        {"\ndir = \"/a\n", ":2: a value that opens with a quote"},
        {"dir =\n", ":1: dir takes some text"},
        {"config = /other\n", ":1: there is no setting 'config'"},
        {"max-size = 500\n", ":1: max-size takes a size from 1M up"},
        {"factor = 1,5\n", ":1: factor takes a number from 1 to 100, such as 1.5, not '1,5'"},
        {"factor = nan\n", ":1: factor takes a number"},
        {"warm-up = 1h\n", ":1: warm-up takes a time from 0 to 10m"},
        {"listen = example.invalid:80\n", ":1: listen takes a port, or an IP address"},
        {"webhook = https://127.0.0.1/\n", ":1: webhook takes an http:// URL"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CHECK(!read_text(cases[i][0]));
        CHECK_CONTAINS(error.text, cases[i][1]);
        CHECK_EQUAL(error.kind, ERROR_USAGE);
    }
}

TEST(what_is_not_a_configuration_is_refused)
{
    char *huge = memset(allocate(CONFIG_SIZE_LIMIT + 1, 1), '#', CONFIG_SIZE_LIMIT + 1);

    CHECK(!read_bytes(huge, CONFIG_SIZE_LIMIT + 1, NULL, NULL));
    CHECK_CONTAINS(error.text, "at most 64 KiB");
    free(huge);
    CHECK(!read_bytes("\xff\xfej\0s\0", 6, NULL, NULL));
    CHECK_CONTAINS(error.text, "UTF-16");
    CHECK(!config_read("/tmp", NULL, &error));
    CHECK_CONTAINS(error.text, "not a regular file");
}

TEST(the_command_line_beats_the_file_and_the_file_the_defaults)
{
    const char *text = "factor = 2\nwarm-up = 2m\nwebhook = http://127.0.0.1/a#b=c\n";
    struct record_settings *settings = read_bytes(text, strlen(text), "--factor", "3");

    CHECK(settings->rule.factor == 3);
    CHECK_EQUAL(settings->rule.warm_up, 120);
    CHECK_TEXT(settings->webhook, "http://127.0.0.1/a#b=c");
    CHECK_EQUAL(settings->budget.max_age_ns, 14 * NS_PER_S * 86400);
    record_settings_free(settings);
}
