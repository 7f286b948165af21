#include "output/format.h"

#include "base/memory.h"
#include "base/units.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

struct unit {
    const char *suffix;
    double size;
    double below; /* from here on, the next unit reads better */
};

__attribute__((format(printf, 1, 2))) static struct figure figure_of(const char *format, ...)
{
    struct figure figure;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(figure.text, sizeof(figure.text), format, arguments);
    va_end(arguments);
    return figure;
}

static struct figure in_units(uint64_t value, const struct unit *units, size_t count)
{
    const struct unit *unit = units;

    while (unit < units + count - 1 && (double)value / unit->size >= unit->below)
        unit++;
    double scaled = (double)value / unit->size;
    return figure_of("%.*f%s", unit != units && scaled < 9.95, scaled, unit->suffix);
}

struct figure format_duration(uint64_t ns)
{
    static const struct unit units[] = {
        {" ns", 1, 999.5},     {" us", 1e3, 999.5},  {" ms", 1e6, 999.5}, {" s", 1e9, 179.5},
        {" min", 60e9, 119.5}, {" h", 3600e9, 71.5}, {" d", 86400e9, 0},
    };

    return ns ? in_units(ns, units, COUNT_OF(units)) : figure_of("0");
}

struct figure format_count(uint64_t count)
{
    static const struct unit units[] = {
        {"", 1, 10000}, {"k", 1e3, 999.5}, {"M", 1e6, 999.5}, {"G", 1e9, 0}};

    return in_units(count, units, COUNT_OF(units));
}

struct figure format_share(uint64_t part, uint64_t whole)
{
    if (!whole)
        return figure_of("-");
    double percent = 100.0 * (double)part / (double)whole;
    if (part && percent <= 0.5)
        return figure_of("<1%%");
    if (part < whole && percent >= 99.5)
        return figure_of(">99%%");
    return figure_of("%.0f%%", percent);
}

struct figure format_cpus(uint64_t used_ns, uint64_t span_ns)
{
    if (!used_ns || !span_ns)
        return figure_of("0");
    double cpus = (double)used_ns / (double)span_ns;
    if (cpus < 0.005)
        return figure_of("<0.01");
    return figure_of("%.*f", cpus < 0.995 ? 2 : cpus < 99.95 ? 1 : 0, cpus);
}

struct figure format_limit(double cpus)
{
    if (cpus <= 0)
        return figure_of("%s", cpus < 0 ? "-" : "none");
    return figure_of(cpus < 100 ? "%.3g" : "%.0f", cpus);
}

static struct figure calendar(int64_t wall_ns, const char *format)
{
    time_t seconds = wall_ns / (int64_t)NS_PER_S - (wall_ns % (int64_t)NS_PER_S < 0);
    struct figure figure = {""};
    struct tm parts;

    if (gmtime_r(&seconds, &parts))
        strftime(figure.text, sizeof(figure.text), format, &parts);
    return figure;
}

struct figure format_time(int64_t wall_ns)
{
    return calendar(wall_ns, "%Y-%m-%d %H:%M:%S UTC");
}

struct figure format_timestamp(int64_t wall_ns)
{
    int64_t second_ns = (int64_t)NS_PER_S;
    int64_t fraction_ns = (wall_ns % second_ns + second_ns) % second_ns;

    return figure_of("%s.%03dZ", calendar(wall_ns, "%Y-%m-%dT%H:%M:%S").text,
                     (int)(fraction_ns / (int64_t)NS_PER_MS));
}
