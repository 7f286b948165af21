/* Reads JSON (RFC 8259) in one pass, allocating nothing and keeping only what is asked for. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define JSON_MAX_DEPTH 64
/* Strings deeper than this are checked but not reported. */
#define JSON_REPORTED_DEPTH 3
/* Longer keys are cut, so ask only for shorter ones. */
#define JSON_KEY_SIZE 96

/* A string value, and the way to it from the top. */
struct json_item {
    size_t depth;
    char keys[JSON_REPORTED_DEPTH][JSON_KEY_SIZE]; /* "" in an array */
    size_t positions[JSON_REPORTED_DEPTH];         /* in its array or object, from 0 */
    const char *raw;                               /* between its quotes, still escaped */
    size_t raw_size;
};

typedef void json_visitor(void *context, const struct json_item *item);

/* False unless all of it is one valid value. Items before a fault have been reported by then. */
bool json_scan(const char *bytes, size_t size, json_visitor *visit, void *context);

/* The decoded value, cut to fit. \u0000 and half a surrogate pair become U+FFFD. */
void json_item_text(const struct json_item *item, char *text, size_t room);

/* The value of one string, found by up to three keys from the top. */
struct json_field {
    const char *keys[JSON_REPORTED_DEPTH];
    char *text; /* left "" if it is absent or the JSON is not valid */
    size_t room;
};

bool json_pick(const char *bytes, size_t size, const struct json_field *fields, size_t count);
