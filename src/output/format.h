/* Figures as people read them. A result lasts to the end of the statement: format_x(...).text. */
#pragma once

#include <stdint.h>

struct figure {
    char text[40];
};

/* "0", "850 ns", "1.5 us", "31 ms", "6.1 s", "4.5 min", "2.0 h", "3.1 d" */
struct figure format_duration(uint64_t ns);
/* "31%". "0%" and "100%" only when exact, else "<1%" and ">99%". "-" if `whole` is 0. */
struct figure format_share(uint64_t part, uint64_t whole);
/* Time used over a span, as a number of CPUs: "0.05", "9.2", "128". */
struct figure format_cpus(uint64_t used_ns, uint64_t span_ns);
/* A limit in CPUs, as it was set: "0.25", "2". "none" for 0, and "-" if negative (unknown). */
struct figure format_limit(double cpus);
/* "9999", "12k", "3.4M" */
struct figure format_count(uint64_t count);
/* "2026-03-10 03:02:11 UTC" */
struct figure format_time(int64_t wall_ns);
/* "2026-03-10T03:02:11.000Z" */
struct figure format_timestamp(int64_t wall_ns);

/* "" or "s" */
static inline const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}
