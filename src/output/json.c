#include "output/json.h"

#include "output/escape.h"
#include "output/format.h"

#include <inttypes.h>
#include <math.h>

/* Unlocked: only one thread writes a line, and the stream's lock would be most of the cost. */
static void put_text(FILE *out, const char *text)
{
    while (*text)
        putc_unlocked(*text++, out);
}

static FILE *begin_value(struct json *json, const char *key)
{
    if (json->after_value)
        putc_unlocked(',', json->out);
    if (key) {
        escape_json(json->out, key);
        putc_unlocked(':', json->out);
    }
    json->after_value = true;
    return json->out;
}

void json_begin_line(struct json *json, const char *type)
{
    json_begin_object(json, NULL);
    json_uint(json, "schema_version", JSON_SCHEMA_VERSION);
    json_string(json, "type", type);
}

void json_end_line(struct json *json)
{
    fputs("}\n", json->out);
    fflush(json->out);
    json->after_value = false;
}

void json_begin_object(struct json *json, const char *key)
{
    putc_unlocked('{', begin_value(json, key));
    json->after_value = false;
}

void json_end_object(struct json *json)
{
    putc_unlocked('}', json->out);
    json->after_value = true;
}

void json_begin_array(struct json *json, const char *key)
{
    putc_unlocked('[', begin_value(json, key));
    json->after_value = false;
}

void json_end_array(struct json *json)
{
    putc_unlocked(']', json->out);
    json->after_value = true;
}

void json_string(struct json *json, const char *key, const char *text)
{
    if (text)
        escape_json(begin_value(json, key), text);
    else
        json_null(json, key);
}

void json_uint(struct json *json, const char *key, uint64_t value)
{
    char digits[24];
    char *first = digits + sizeof(digits) - 1;

    *first = '\0';
    do
        *--first = (char)('0' + value % 10);
    while (value /= 10);
    put_text(begin_value(json, key), first);
}

void json_thousandths(struct json *json, const char *key, uint64_t thousandths)
{
    unsigned rest = thousandths % 1000;

    json_uint(json, key, thousandths / 1000);
    if (rest)
        putc_unlocked('.', json->out);
    for (; rest; rest = rest % 100 * 10)
        putc_unlocked((char)('0' + rest / 100), json->out);
}

void json_int(struct json *json, const char *key, int64_t value)
{
    fprintf(begin_value(json, key), "%" PRId64, value);
}

void json_double(struct json *json, const char *key, double value)
{
    if (isfinite(value))
        fprintf(begin_value(json, key), "%.6g", value);
    else
        json_null(json, key);
}

void json_bool(struct json *json, const char *key, bool value)
{
    put_text(begin_value(json, key), value ? "true" : "false");
}

void json_null(struct json *json, const char *key)
{
    put_text(begin_value(json, key), "null");
}

void json_uint_or_null(struct json *json, const char *key, uint64_t value, bool known)
{
    if (known)
        json_uint(json, key, value);
    else
        json_null(json, key);
}

void json_time(struct json *json, const char *key, int64_t wall_ns)
{
    json_string(json, key, format_timestamp(wall_ns).text);
}
