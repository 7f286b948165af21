#include "report/when.h"

#include "cli/options.h"
#include "output/message.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>
#include <unistd.h>

#define DAY_S 86400
#define DAY_MS (DAY_S * MS_PER_S)
#define ZONE_DIRECTORY "/usr/share/zoneinfo"
#define FORMS "03:02, 2026-03-10 03:02, 2026-03-10T03:02:11Z or -2h"

int zone_choose(const char *name, struct error *error)
{
    bool utc = strcasecmp(name, "UTC") == 0;
    char *path = format_string(ZONE_DIRECTORY "/%s", name), magic[4] = "";
    FILE *file = utc ? NULL : fopen(path, "re");
    /* The C library would take an unknown name for UTC, and say nothing. */
    bool known = file && fread(magic, sizeof(magic), 1, file) == 1 && !memcmp(magic, "TZif", 4);
    int cause = !file || ferror(file) ? errno : 0;

    if (file)
        fclose(file);
    if ((utc || known) && setenv("TZ", utc ? "UTC0" : path, 1) < 0)
        out_of_memory();
    free(path);
    tzset();
    if (utc || known)
        return 0;
    if (cause && cause != ENOENT && cause != ENOTDIR && cause != EISDIR && cause != ENAMETOOLONG)
        return fail(error, ERROR_FAILED, "cannot read the zone '%.200s': %s", name,
                    strerror(cause));
    return fail(error, ERROR_USAGE,
                "no zone '%.200s' in " ZONE_DIRECTORY "; give UTC or one such as Europe/Berlin",
                name);
}

/* Without a rule, musl has summer time all year. These zones mean that of the USA, as glibc has it.
 */
void zone_from_environment(void)
{
    const char *zone = getenv("TZ");
    int length = 0;

    if (!zone || sscanf(zone, "%*[A-Za-z]%*[-+0-9:]%*[A-Za-z]%n", &length) || !length ||
        zone[length + strspn(zone + length, "-+0123456789:")])
        return;

    char *whole = format_string("%s,M3.2.0,M11.1.0", zone);
    if (setenv("TZ", whole, 1) < 0)
        out_of_memory();
    free(whole);
    tzset();
}

static struct tm local_parts(int64_t time_s)
{
    struct tm parts = {0};

    localtime_r(&(time_t){time_s}, &parts);
    return parts;
}

struct figure format_local_as(int64_t time_ms, const char *format)
{
    struct tm parts = local_parts(time_ms / MS_PER_S);
    struct figure figure = {""};

    strftime(figure.text, sizeof(figure.text), format, &parts);
    return figure;
}

struct figure format_local(int64_t time_ms)
{
    return format_local_as(time_ms, "%Y-%m-%d %H:%M:%S %Z");
}

bool local_times_match(int64_t a_ms, int64_t b_ms, const char *format)
{
    return strcmp(format_local_as(a_ms, format).text, format_local_as(b_ms, format).text) == 0;
}

struct window_text format_window(struct window window)
{
    bool one_zone = local_times_match(window.since_ms, window.until_ms, "%z %Z");
    bool one_day = local_times_match(window.since_ms, window.until_ms, "%F");
    struct window_text result;

    snprintf(result.text, sizeof(result.text), "%s to %s",
             format_local_as(window.since_ms, one_zone ? "%F %T" : "%F %T %Z").text,
             format_local_as(window.until_ms, one_day ? "%T %Z" : "%F %T %Z").text);
    return result;
}

/* A date and time as typed, before the zone's rules turn it into an instant. */
struct civil_time {
    bool has_day, has_clock, has_offset;
    int64_t day;      /* since 1970-01-01 */
    int64_t clock_ms; /* since midnight */
    int64_t grain_ms;
    long offset_s;    /* east of UTC */
    const char *zone; /* an abbreviation, which must be the local zone's; "" if there is none */
};

static bool take_word(const char **at, const char *word)
{
    bool found = strncasecmp(*at, word, strlen(word)) == 0;

    *at += found ? strlen(word) : 0;
    return found;
}

/* -1 unless there are at least that many digits. */
static int take_digits(const char **at, int least, int most)
{
    int value = 0, count = 0;

    for (; count < most && isdigit((unsigned char)**at); count++)
        value = value * 10 + *(*at)++ - '0';
    return count >= least ? value : -1;
}

static bool take_date(const char **at, struct civil_time *civil)
{
    const char *rest = *at;
    int year = take_digits(&rest, 4, 4);
    char separator = *rest;

    if (year < 0 || (separator != '-' && separator != '/'))
        return false;
    rest++;

    int month = take_digits(&rest, 1, 2);
    int day = take_word(&rest, (char[]){separator, '\0'}) ? take_digits(&rest, 1, 2) : -1;
    struct tm parts = {.tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day};
    civil->day = timegm(&parts) / DAY_S;
    /* timegm() turns the 30th of February into a day in March. */
    if (parts.tm_mon != month - 1 || parts.tm_mday != day)
        return false;
    *at = rest;
    return true;
}

static int take_milliseconds(const char **at)
{
    int ms = 0;

    if ((**at == '.' || **at == ',') && isdigit((unsigned char)(*at)[1]))
        for (int place = 100; isdigit((unsigned char)*++*at); place /= 10)
            ms += place * (**at - '0');
    return ms;
}

static bool take_clock(const char **at, struct civil_time *civil)
{
    const char *rest = *at;
    int hour = take_digits(&rest, 1, 2), second = 0, ms = 0;
    bool has_minutes = take_word(&rest, ":");
    int minute = has_minutes ? take_digits(&rest, 2, 2) : 0;
    bool has_seconds = take_word(&rest, ":");

    if (has_seconds) {
        second = take_digits(&rest, 2, 2);
        ms = take_milliseconds(&rest);
    }
    rest += strspn(rest, " ");

    bool afternoon = take_word(&rest, "pm");
    if (afternoon || take_word(&rest, "am"))
        hour = hour < 1 || hour > 12 ? -1 : hour % 12 + 12 * afternoon;
    else if (!has_minutes)
        return false;
    civil->clock_ms = hour * HOUR_MS + minute * MINUTE_MS + second * MS_PER_S + ms;
    if (hour < 0 || minute < 0 || minute > 59 || second < 0 || second > 60 ||
        civil->clock_ms > DAY_MS)
        return false;
    civil->grain_ms = has_seconds ? MS_PER_S : has_minutes ? MINUTE_MS : HOUR_MS;
    *at = rest;
    return true;
}

static bool take_zone(const char *at, struct civil_time *civil)
{
    civil->zone = "";
    at += strspn(at, " ");
    civil->has_offset = take_word(&at, "UTC") || take_word(&at, "GMT") || take_word(&at, "Z");
    if (civil->has_clock && (*at == '+' || *at == '-')) {
        int sign = *at++ == '-' ? -1 : 1, hours = take_digits(&at, 1, 2);
        int minutes = take_word(&at, ":") || *at ? take_digits(&at, 2, 2) : 0;

        civil->has_offset = true;
        civil->offset_s = sign * (hours * 3600L + minutes * 60L);
        return !*at && hours >= 0 && hours < 24 && minutes >= 0 && minutes < 60;
    }
    if (civil->has_offset)
        return !*at;
    civil->zone = at;
    while (isalpha((unsigned char)*at))
        at++;
    return !*at;
}

static long offset_at(const struct civil_time *civil, int64_t time_ms)
{
    return civil->has_offset ? civil->offset_s : local_parts(time_ms / MS_PER_S).tm_gmtoff;
}

static int64_t day_of(const struct civil_time *civil, int64_t time_ms)
{
    return (time_ms + offset_at(civil, time_ms) * MS_PER_S) / DAY_MS;
}

static bool read_calendar(const char *at, int64_t now_ms, struct civil_time *civil)
{
    bool today = take_word(&at, "today"), yesterday = !today && take_word(&at, "yesterday");

    *civil = (struct civil_time){.grain_ms = DAY_MS};
    civil->has_day = today || yesterday || take_date(&at, civil);
    if (civil->has_day && (*at == 'T' || *at == 't') && isdigit((unsigned char)at[1]))
        at++;
    at += strspn(at, " ");
    civil->has_clock = take_clock(&at, civil);
    if (!civil->has_clock)
        civil->clock_ms = 0;
    if (!take_zone(at, civil))
        return false;
    if (today || yesterday)
        civil->day = day_of(civil, now_ms) - yesterday;
    return civil->has_day || civil->has_clock;
}

/* Picks the day for a bare time of day. Returns how many days fit. */
static unsigned choose_day(struct civil_time *civil, const struct time_context *occasion)
{
    struct window likely = occasion->likely;
    int64_t least_distance_ms = INT64_MAX;
    unsigned fitting = 0;

    for (int64_t day = day_of(civil, likely.since_ms) - 1;
         day <= day_of(civil, likely.until_ms) + 1; day++) {
        int64_t wall_ms = day * DAY_MS + civil->clock_ms;
        int64_t near_ms = wall_ms - offset_at(civil, wall_ms) * MS_PER_S;
        int64_t time_ms = wall_ms - offset_at(civil, near_ms) * MS_PER_S;
        int64_t early_ms = likely.since_ms - (time_ms + civil->grain_ms - 1);
        int64_t late_ms = time_ms - (likely.until_ms - 1);
        int64_t distance_ms = early_ms > 0 ? early_ms : late_ms > 0 ? late_ms : 0;

        if (distance_ms < least_distance_ms || (!distance_ms && !occasion->earliest)) {
            least_distance_ms = distance_ms;
            civil->day = day;
        }
        fitting += !distance_ms;
    }
    return fitting;
}

/* Around a DST change a local time has no instant or two, so try the offset on either side. */
static int find_instant(const char *text, const struct civil_time *civil, int64_t *time_ms,
                        struct error *error)
{
    int64_t wall_ms = civil->day * DAY_MS + civil->clock_ms, found_ms[2];
    size_t count = 0, misnamed = 0;

    for (int side = -1; side <= 1; side += 2) {
        long offset_s = offset_at(civil, wall_ms + side * DAY_MS);
        int64_t instant_ms = wall_ms - offset_s * MS_PER_S;

        if (offset_at(civil, instant_ms) != offset_s || (count && found_ms[0] == instant_ms))
            continue;
        if (*civil->zone && strcasecmp(civil->zone, format_local_as(instant_ms, "%Z").text) != 0)
            misnamed++;
        else
            found_ms[count++] = instant_ms;
    }
    if (count == 2)
        return fail(
            error, ERROR_USAGE,
            "'%.100s' is ambiguous: the clocks went back, so it came twice; write '%s' or '%s'",
            text, format_local_as(found_ms[0], "%F %T%z").text,
            format_local_as(found_ms[1], "%F %T%z").text);
    if (!count && misnamed)
        return fail(error, ERROR_USAGE,
                    "'%.100s' is ambiguous: the zone here was %s, and other abbreviations mean "
                    "several zones; give an offset such as +01:00, or --tz",
                    text, format_local_as(wall_ms, "%Z").text);
    if (!count)
        return fail(
            error, ERROR_USAGE,
            "'%.100s' never came: the clocks went forward past it; give an offset such as %s", text,
            format_local_as(wall_ms + DAY_MS, "%z").text);
    *time_ms = found_ms[0];
    return 0;
}

/* How much of the word is the unit: the first letter of "hours" and its like, else all. */
static int unit_length(const char *word, int length)
{
    static const char *const units[] = {"seconds", "secs", "minutes", "mins", "hours", "days"};

    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (length >= (int)strlen(units[i]) - 1 && strncmp(word, units[i], (size_t)length) == 0)
            return 1;
    return length;
}

/* "-1h30m", "2h ago", "90 minutes ago". Each number needs its unit. */
static bool read_age(const char *text, int64_t *age_ms)
{
    size_t length = strlen(text);
    bool ago = length > 4 && strcasecmp(text + length - 4, " ago") == 0;
    const char *at = text + !ago, *end = text + length - (ago ? 4 : 0);
    struct error ignored;

    if ((!ago && *text != '-') || at == end)
        return false;
    for (*age_ms = 0; at < end && *age_ms < LAST_TIME_MS;) {
        int digits = (int)strspn(at, "0123456789."), spaces = (int)strspn(at + digits, " ");
        int letters = (int)strcspn(at + digits + spaces, "0123456789. ");
        char part[32];
        uint64_t ns;

        snprintf(part, sizeof(part), "%.*s%.*s", digits, at,
                 unit_length(at + digits + spaces, letters), at + digits + spaces);
        if (!letters || parse_duration_or_zero(part, &ns, &ignored) < 0)
            return false;
        *age_ms += (int64_t)(ns / NS_PER_MS);
        at += digits + spaces + letters;
        at += strspn(at, " ");
    }
    return true;
}

static int refuse_form(const char *text, struct error *error)
{
    size_t digits = strspn(text, "0123456789");
    uint64_t ns;

    if (digits && digits <= 2 && text[digits] && strchr("/.-", text[digits]) &&
        strchr(text + digits + 1, text[digits]))
        return fail(error, ERROR_USAGE,
                    "'%.100s' is ambiguous: put the year first, as in 2026-03-10 03:02", text);
    if (digits == strlen("1773111731") && !text[digits])
        return fail(error, ERROR_USAGE, "for seconds since the Unix epoch, write @%s", text);
    if (text[digits] && parse_duration(text, &ns, error) == 0)
        return fail(error, ERROR_USAGE, "'%.100s' is ambiguous: for that long ago, write -%.100s",
                    text, text);
    return fail(error, ERROR_USAGE, "'%.100s' is not a time; write one such as " FORMS, text);
}

static int parse_trimmed(const char *text, const struct time_context *occasion,
                         struct moment *moment, struct error *error)
{
    struct civil_time civil;
    int64_t age_ms = 0;
    uint64_t ns;

    *moment = (struct moment){.grain_ms = MINUTE_MS};
    if (strcasecmp(text, "now") == 0 || read_age(text, &age_ms)) {
        moment->time_ms = occasion->now_ms - age_ms;
        moment->relative = true;
        return 0;
    }
    if (text[0] == '@' && !text[1 + strspn(text + 1, "0123456789.")] &&
        parse_duration_or_zero(text + 1, &ns, error) == 0) {
        *moment = (struct moment){.time_ms = (int64_t)(ns / NS_PER_MS), .grain_ms = MS_PER_S};
        return 0;
    }
    if (!read_calendar(text, occasion->now_ms, &civil))
        return refuse_form(text, error);
    if (!civil.has_day)
        moment->days_that_fit = choose_day(&civil, occasion);
    moment->grain_ms = civil.grain_ms;
    if (find_instant(text, &civil, &moment->time_ms, error) < 0)
        return -1;
    /* A day on which the clocks change is an hour longer or shorter. */
    if (!civil.has_clock)
        moment->grain_ms += MS_PER_S * (offset_at(&civil, moment->time_ms) -
                                        offset_at(&civil, moment->time_ms + DAY_MS));
    return 0;
}

int moment_parse(const char *text, const struct time_context *occasion, struct moment *moment,
                 struct error *error)
{
    char *trimmed = copy_string(text + strspn(text, " \t"));

    for (size_t end = strlen(trimmed); end && isspace((unsigned char)trimmed[end - 1]);)
        trimmed[--end] = '\0';
    int result = parse_trimmed(trimmed, occasion, moment, error);
    free(trimmed);
    if (result == 0 && (moment->time_ms < 0 || moment->time_ms >= LAST_TIME_MS / 2))
        return fail(error, ERROR_USAGE, "'%.100s' is before 1970 or too far ahead", text);
    return result;
}

static int parse_start(const char *text, const struct time_context *occasion, struct moment *moment,
                       struct error *error)
{
    if (moment_parse(text, occasion, moment, error) < 0)
        return -1;
    if (moment->days_that_fit > 1)
        print_message("%u recorded days have a %s; taking the last, %s", moment->days_that_fit,
                      text, format_local_as(moment->time_ms, "%F").text);
    return 0;
}

/* A bare time of day is its first match after the start, so 23:50 to 00:10 crosses midnight. */
static int parse_end(const char *text, int64_t since_ms, int64_t now_ms, int64_t *until_ms,
                     struct error *error)
{
    struct time_context after = {now_ms, {since_ms + 1, since_ms + 2 * DAY_MS}, .earliest = true};
    struct moment end;

    if (moment_parse(text, &after, &end, error) < 0)
        return -1;
    *until_ms = end.time_ms;
    if (end.time_ms > since_ms)
        return 0;
    return fail(error, ERROR_USAGE, "the window would end at %s, which is not after its start, %s",
                format_local(end.time_ms).text, format_local(since_ms).text);
}

static int64_t later_of(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

int window_resolve(const struct window_request *request, struct window extent, int64_t now_ms,
                   struct window *window, struct error *error)
{
    struct time_context occasion = {.now_ms = now_ms, .likely = extent};
    int64_t duration_ms = (int64_t)((request->duration_ns + NS_PER_MS - 1) / NS_PER_MS);
    const char *start = request->at ? request->at : request->since;
    struct moment moment;

    if (request->at && (request->since || request->until))
        return fail(error, ERROR_USAGE, "give --at, or --since and --until, but not both");
    if (request->since && request->until && duration_ms)
        return fail(error, ERROR_USAGE, "give at most two of --since, --until and -d");
    *window = extent;
    if (!start) {
        if (request->until && parse_start(request->until, &occasion, &moment, error) < 0)
            return -1;
        window->until_ms = later_of(1, request->until ? moment.time_ms : extent.until_ms);
        if (duration_ms || window->until_ms <= window->since_ms)
            window->since_ms = later_of(0, window->until_ms - later_of(duration_ms, 1));
        return 0;
    }
    if (parse_start(start, &occasion, &moment, error) < 0)
        return -1;
    window->since_ms = moment.time_ms;
    if (request->until)
        return parse_end(request->until, moment.time_ms, now_ms, &window->until_ms, error);
    if (duration_ms || request->at)
        window->until_ms = moment.time_ms + (duration_ms ? duration_ms : moment.grain_ms);
    else /* "The last hour" goes on until now, even if the recorder did not. */
        window->until_ms =
            later_of(moment.time_ms + 1, later_of(extent.until_ms, moment.relative ? now_ms : 0));
    window->until_ms = (int64_t)min_u64(window->until_ms, LAST_TIME_MS);
    return 0;
}

int baseline_resolve(const char *text, struct window window, struct window extent, int64_t now_ms,
                     struct window *baseline, struct error *error)
{
    const char *dots = strstr(text, "..");
    char *start = format_string("%.*s", dots ? (int)(dots - text) : (int)strlen(text), text);
    /* Both "-1d" and a time of day look back from the window. */
    struct time_context before = {
        .now_ms = start[0] == '-' ? window.since_ms : now_ms,
        .likely = window.since_ms > extent.since_ms
                      ? (struct window){extent.since_ms, window.since_ms}
                      : extent,
    };
    struct moment moment;
    int result = moment_parse(start, &before, &moment, error);

    free(start);
    if (result < 0)
        return -1;
    baseline->since_ms = moment.time_ms;
    baseline->until_ms =
        (int64_t)min_u64(moment.time_ms + window.until_ms - window.since_ms, LAST_TIME_MS);
    return dots ? parse_end(dots + 2, moment.time_ms, before.now_ms, &baseline->until_ms, error)
                : 0;
}
