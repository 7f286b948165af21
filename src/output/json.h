/*
 * Writes JSON as it goes. Start with `struct json json = {.out = stdout}`. Every value takes its
 * key, which is NULL inside an array and at the top.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#define JSON_SCHEMA_VERSION 1

struct json {
    FILE *out;
    bool after_value;
};

/* Opens a top-level object with its "schema_version" and "type". */
void json_begin_line(struct json *json, const char *type);
/* Closes it, ends the line and flushes. */
void json_end_line(struct json *json);

void json_begin_object(struct json *json, const char *key);
void json_end_object(struct json *json);
void json_begin_array(struct json *json, const char *key);
void json_end_array(struct json *json);

/* NULL is written as null. */
void json_string(struct json *json, const char *key, const char *text);
void json_uint(struct json *json, const char *key, uint64_t value);
/* Exactly: 1500 is written as 1.5. */
void json_thousandths(struct json *json, const char *key, uint64_t thousandths);
void json_int(struct json *json, const char *key, int64_t value);
/* Six significant digits; null unless finite. */
void json_double(struct json *json, const char *key, double value);
void json_bool(struct json *json, const char *key, bool value);
void json_null(struct json *json, const char *key);
void json_uint_or_null(struct json *json, const char *key, uint64_t value, bool known);
/* "2026-03-10T03:02:11.000Z" */
void json_time(struct json *json, const char *key, int64_t wall_ns);
