#include "workloads/json_scan.h"

#include "base/text.h"

#include <stdint.h>

#define REPLACEMENT_CHARACTER 0xfffd

static const char escape_letters[] = "\"\\/bfnrt", escape_meanings[] = "\"\\/\b\f\n\r\t";

struct scanner {
    const char *at, *end;
    struct json_item item;
    json_visitor *visit;
    void *context;
};

static bool take_one_of(struct scanner *scanner, const char *choices)
{
    if (scanner->at == scanner->end || !*scanner->at || !strchr(choices, *scanner->at))
        return false;
    scanner->at++;
    return true;
}

static bool take_run(struct scanner *scanner, const char *choices)
{
    const char *start = scanner->at;

    while (take_one_of(scanner, choices))
        continue;
    return scanner->at > start;
}

static bool take_word(struct scanner *scanner, const char *word)
{
    size_t length = strlen(word);

    if ((size_t)(scanner->end - scanner->at) < length || memcmp(scanner->at, word, length) != 0)
        return false;
    scanner->at += length;
    return true;
}

static void skip_space(struct scanner *scanner)
{
    take_run(scanner, " \t\r\n");
}

static bool take_mark(struct scanner *scanner, const char *mark)
{
    skip_space(scanner);
    return take_one_of(scanner, mark);
}

static bool scan_number(struct scanner *scanner)
{
    take_one_of(scanner, "-");
    if (!take_one_of(scanner, "0") && !take_run(scanner, DIGITS))
        return false;
    if (take_one_of(scanner, ".") && !take_run(scanner, DIGITS))
        return false;
    if (!take_one_of(scanner, "eE"))
        return true;
    take_one_of(scanner, "+-");
    return take_run(scanner, DIGITS);
}

static bool scan_escape(struct scanner *scanner)
{
    if (!take_one_of(scanner, "u"))
        return take_one_of(scanner, escape_letters);
    for (int i = 0; i < 4; i++) {
        if (!take_one_of(scanner, "0123456789abcdefABCDEF"))
            return false;
    }
    return true;
}

/* After the opening quote. Bytes that are not UTF-8 pass: outputs escape them. */
static bool scan_string(struct scanner *scanner)
{
    scanner->item.raw = scanner->at;
    while (scanner->at < scanner->end) {
        unsigned char byte = (unsigned char)*scanner->at++;

        if (byte == '"') {
            scanner->item.raw_size = (size_t)(scanner->at - 1 - scanner->item.raw);
            return true;
        }
        if (byte < ' ' || (byte == '\\' && !scan_escape(scanner)))
            return false;
    }
    return false;
}

static bool scan_value(struct scanner *scanner, size_t depth);

/* The members of an object or the elements of an array, after its opening bracket. */
static bool scan_members(struct scanner *scanner, size_t depth, bool has_keys)
{
    const char *closing = has_keys ? "}" : "]";
    size_t position = 0;

    if (depth == JSON_MAX_DEPTH)
        return false;
    if (take_mark(scanner, closing))
        return true;
    do {
        scanner->item.raw_size = 0;
        if (has_keys &&
            !(take_mark(scanner, "\"") && scan_string(scanner) && take_mark(scanner, ":")))
            return false;
        if (depth < JSON_REPORTED_DEPTH) {
            json_item_text(&scanner->item, scanner->item.keys[depth], JSON_KEY_SIZE);
            scanner->item.positions[depth] = position++;
        }
        if (!scan_value(scanner, depth + 1))
            return false;
    } while (take_mark(scanner, ","));
    return take_mark(scanner, closing);
}

static bool scan_value(struct scanner *scanner, size_t depth)
{
    if (take_mark(scanner, "{["))
        return scan_members(scanner, depth, scanner->at[-1] == '{');
    if (!take_one_of(scanner, "\""))
        return take_word(scanner, "true") || take_word(scanner, "false") ||
               take_word(scanner, "null") || scan_number(scanner);
    if (!scan_string(scanner))
        return false;
    scanner->item.depth = depth;
    if (depth <= JSON_REPORTED_DEPTH)
        scanner->visit(scanner->context, &scanner->item);
    return true;
}

bool json_scan(const char *bytes, size_t size, json_visitor *visit, void *context)
{
    struct scanner scanner = {.at = bytes, .end = bytes + size, .visit = visit, .context = context};

    take_word(&scanner, "\xef\xbb\xbf"); /* some editors start a file with a byte order mark */
    if (!scan_value(&scanner, 0))
        return false;
    skip_space(&scanner);
    return scanner.at == scanner.end;
}

static uint32_t read_hex4(const char *digits)
{
    uint32_t value = 0;

    for (int i = 0; i < 4; i++)
        value = value * 16 + (uint32_t)(digits[i] & 15) + (digits[i] > '9' ? 9 : 0);
    return value;
}

/* `*at` is after a "\u" that scan_string() has checked. */
static uint32_t read_code_point(const char **at, const char *end)
{
    uint32_t first = read_hex4(*at);

    *at += 4;
    if (first >> 10 == 0x36 && end - *at >= 6 && !memcmp(*at, "\\u", 2)) {
        uint32_t second = read_hex4(*at + 2);

        if (second >> 10 == 0x37) {
            *at += 6;
            return 0x10000 + ((first & 0x3ff) << 10 | (second & 0x3ff));
        }
    }
    return !first || first >> 11 == 0x1b ? REPLACEMENT_CHARACTER : first;
}

static size_t encode_utf8(uint32_t point, char bytes[4])
{
    static const uint8_t leads[] = {0, 0, 0xc0, 0xe0, 0xf0};
    size_t count = 1 + (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);

    for (size_t i = count - 1; i > 0; i--, point >>= 6)
        bytes[i] = (char)(0x80 | (point & 0x3f));
    bytes[0] = (char)(leads[count] | point);
    return count;
}

void json_item_text(const struct json_item *item, char *text, size_t room)
{
    size_t length = 0;

    for (const char *at = item->raw; (size_t)(at - item->raw) < item->raw_size;) {
        char bytes[4] = {*at++};
        size_t count = 1;

        if (bytes[0] == '\\' && *at++ == 'u')
            count = encode_utf8(read_code_point(&at, item->raw + item->raw_size), bytes);
        else if (bytes[0] == '\\')
            bytes[0] = escape_meanings[strchr(escape_letters, at[-1]) - escape_letters];
        if (length + count >= room)
            break;
        memcpy(text + length, bytes, count);
        length += count;
    }
    text[length] = '\0';
}

struct json_field_list {
    const struct json_field *fields;
    size_t count;
};

static bool is_field(const struct json_field *field, const struct json_item *item)
{
    for (size_t i = 0; i < item->depth; i++) {
        if (!field->keys[i] || strcmp(field->keys[i], item->keys[i]) != 0)
            return false;
    }
    return item->depth == JSON_REPORTED_DEPTH || !field->keys[item->depth];
}

static void copy_if_wanted(void *context, const struct json_item *item)
{
    const struct json_field_list *list = context;

    for (size_t i = 0; i < list->count; i++) {
        if (is_field(&list->fields[i], item))
            json_item_text(item, list->fields[i].text, list->fields[i].room);
    }
}

static void clear(const struct json_field_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        list->fields[i].text[0] = '\0';
}

bool json_pick(const char *bytes, size_t size, const struct json_field *fields, size_t count)
{
    struct json_field_list list = {fields, count};

    clear(&list);
    if (json_scan(bytes, size, copy_if_wanted, &list))
        return true;
    clear(&list);
    return false;
}
