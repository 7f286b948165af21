#include "base/memory.h"
#include "symbols/cxx_parser.h"
#include "symbols/demangle.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    char code[3];
    unsigned char operands; /* 0: an expression with it has a syntax of its own */
    char text[10];
} operators[] = {
    {"nw", 0, " new"}, {"na", 0, " new[]"}, {"dl", 1, " delete"},   {"da", 1, " delete[]"},
    {"ps", 1, "+"},    {"ng", 1, "-"},      {"ad", 1, "&"},         {"de", 1, "*"},
    {"co", 1, "~"},    {"pl", 2, "+"},      {"mi", 2, "-"},         {"ml", 2, "*"},
    {"dv", 2, "/"},    {"rm", 2, "%"},      {"an", 2, "&"},         {"or", 2, "|"},
    {"eo", 2, "^"},    {"aS", 2, "="},      {"pL", 2, "+="},        {"mI", 2, "-="},
    {"mL", 2, "*="},   {"dV", 2, "/="},     {"rM", 2, "%="},        {"aN", 2, "&="},
    {"oR", 2, "|="},   {"eO", 2, "^="},     {"ls", 2, "<<"},        {"rs", 2, ">>"},
    {"lS", 2, "<<="},  {"rS", 2, ">>="},    {"eq", 2, "=="},        {"ne", 2, "!="},
    {"lt", 2, "<"},    {"gt", 2, ">"},      {"le", 2, "<="},        {"ge", 2, ">="},
    {"ss", 2, "<=>"},  {"nt", 1, "!"},      {"aa", 2, "&&"},        {"oo", 2, "||"},
    {"pp", 1, "++"},   {"mm", 1, "--"},     {"cm", 2, ","},         {"pm", 2, "->*"},
    {"pt", 2, "->"},   {"dt", 2, "."},      {"ds", 2, ".*"},        {"cl", 0, "()"},
    {"ix", 2, "[]"},   {"qu", 3, "?"},      {"aw", 1, " co_await"},
};

const char *cxx_operator(struct cxx_parser *parser, unsigned *operands)
{
    for (size_t i = 0; i < COUNT_OF(operators); i++) {
        if (cxx_take(parser, operators[i].code)) {
            *operands = operators[i].operands;
            return operators[i].text;
        }
    }
    return NULL;
}

const char *cxx_source_name(struct cxx_parser *parser)
{
    size_t length = cxx_number(parser);
    const char *name = parser->at;

    if (!length || length > (size_t)(parser->end - name))
        return cxx_fail(parser);
    parser->at += length;
    if (length >= 10 && memcmp(name, "_GLOBAL__N", 10) == 0)
        return "(anonymous namespace)";
    return cxx_format(parser, "%.*s", (int)length, name);
}

struct cxx_type cxx_substitution(struct cxx_parser *parser)
{
    static const char *const standard[][3] = {
        {"Sa", "std::allocator", "allocator"},   {"Sb", "std::basic_string", "basic_string"},
        {"Ss", "std::string", "basic_string"},   {"Si", "std::istream", "basic_istream"},
        {"So", "std::ostream", "basic_ostream"}, {"Sd", "std::iostream", "basic_iostream"},
    };
    size_t number = 0;

    for (size_t i = 0; i < COUNT_OF(standard); i++) {
        if (cxx_take(parser, standard[i][0])) {
            parser->last_simple = standard[i][2];
            return (struct cxx_type){.left = standard[i][1], .right = ""};
        }
    }
    cxx_take(parser, "S");
    if (cxx_peek(parser, 0) != '_') {
        for (int c; isdigit(c = (unsigned char)cxx_peek(parser, 0)) || isupper(c); parser->at++)
            number = number * 36 + (size_t)(isdigit(c) ? c - '0' : c - 'A' + 10);
        number++;
    }
    if (!cxx_take(parser, "_") || number >= parser->substitution_count)
        return (struct cxx_type){.left = cxx_fail(parser), .right = ""};
    return parser->substitutions[number];
}

/* Numbers a lambda or an unnamed type: "_" is 1, "0_" is 2. */
static size_t ordinal(struct cxx_parser *parser)
{
    size_t number = cxx_peek(parser, 0) == '_' ? 1 : cxx_number(parser) + 2;

    if (!cxx_take(parser, "_"))
        cxx_fail(parser);
    return number;
}

static const char *lambda(struct cxx_parser *parser)
{
    bool was_in_lambda = parser->in_lambda;

    parser->in_lambda = true;
    const char *parameters = cxx_parameters(parser);
    parser->in_lambda = was_in_lambda;
    if (!cxx_take(parser, "E"))
        return cxx_fail(parser);
    return cxx_format(parser, "{lambda(%s)#%zu}", parameters, ordinal(parser));
}

static const char *constructor_or_destructor(struct cxx_parser *parser)
{
    const char *name = parser->last_simple;
    bool is_destructor = *parser->at++ == 'D';
    bool is_inherited = cxx_take(parser, "I");

    cxx_number(parser);
    if (is_inherited)
        cxx_type_text(parser);
    return cxx_format(parser, "%s%s", is_destructor ? "~" : "", name);
}

static const char *untagged_name(struct cxx_parser *parser, bool *has_no_result)
{
    unsigned operands;
    char first = cxx_peek(parser, 0);

    if (isdigit((unsigned char)first))
        return parser->last_simple = cxx_source_name(parser);
    if (cxx_take(parser, "Ul"))
        return lambda(parser);
    if (cxx_take(parser, "Ut"))
        return cxx_format(parser, "{unnamed type#%zu}", ordinal(parser));
    if (cxx_take(parser, "li"))
        return cxx_format(parser, "operator\"\" %s", cxx_source_name(parser));
    *has_no_result = true;
    if (first == 'C' || first == 'D')
        return constructor_or_destructor(parser);
    if (cxx_take(parser, "cv"))
        return cxx_format(parser, "operator %s", cxx_type_text(parser));
    *has_no_result = false;

    const char *symbol = cxx_operator(parser, &operands);

    return symbol ? cxx_format(parser, "operator%s", symbol) : cxx_fail(parser);
}

static void add_unqualified(struct cxx_parser *parser, struct cxx_name *name)
{
    name->is_template = name->has_no_result = false;
    cxx_take(parser, "L");

    const char *text = untagged_name(parser, &name->has_no_result);

    while (cxx_take(parser, "B"))
        text = cxx_format(parser, "%s[abi:%s]", text, cxx_source_name(parser));
    name->text = *name->text ? cxx_format(parser, "%s::%s", name->text, text) : text;
}

static void remember_name(struct cxx_parser *parser, const struct cxx_name *name)
{
    cxx_remember(parser, (struct cxx_type){.left = name->text, .right = ""});
}

static const char *member_qualifiers(struct cxx_parser *parser)
{
    cxx_take(parser, "r");

    const char *is_volatile = cxx_take(parser, "V") ? " volatile" : "";
    const char *is_const = cxx_take(parser, "K") ? " const" : "";
    const char *reference = cxx_take(parser, "R") ? " &" : cxx_take(parser, "O") ? " &&" : "";

    return cxx_format(parser, "%s%s%s", is_const, is_volatile, reference);
}

static struct cxx_name nested_name(struct cxx_parser *parser)
{
    struct cxx_name name = {.text = "", .qualifiers = member_qualifiers(parser)};

    while (!cxx_list_ends(parser)) {
        char first = cxx_peek(parser, 0), second = cxx_peek(parser, 1);

        if (cxx_take(parser, "St")) {
            name.text = "std";
        } else if (first == 'S') {
            name.text = cxx_substitution(parser).left;
        } else if (first == 'T' || (first == 'D' && (second == 't' || second == 'T'))) {
            name.text = cxx_type_text(parser);
        } else if (!cxx_take(parser, "M")) {
            if (first == 'I') {
                name.text = cxx_instantiate(parser, name.text);
                name.is_template = true;
            } else {
                add_unqualified(parser, &name);
            }
            if (cxx_peek(parser, 0) != 'E')
                remember_name(parser, &name);
        }
    }
    return name;
}

static void skip_discriminator(struct cxx_parser *parser)
{
    if (cxx_take(parser, "__")) {
        cxx_number(parser);
        cxx_take(parser, "_");
    } else if (cxx_peek(parser, 0) == '_' && isdigit((unsigned char)cxx_peek(parser, 1))) {
        parser->at += 2;
    }
}

static struct cxx_name local_name(struct cxx_parser *parser)
{
    struct cxx_name name = {.text = "string literal", .qualifiers = ""};
    const char *function = cxx_encoding(parser, true);

    if (!cxx_take(parser, "E"))
        cxx_fail(parser);
    if (cxx_take(parser, "d"))
        function = cxx_format(parser, "%s::{default arg#%zu}", function, ordinal(parser));
    if (!cxx_take(parser, "s"))
        name = cxx_name(parser);
    skip_discriminator(parser);
    name.text = cxx_format(parser, "%s::%s", function, name.text);
    return name;
}

static struct cxx_name unscoped_name(struct cxx_parser *parser)
{
    struct cxx_name name = {.text = cxx_take(parser, "St") ? "std" : "", .qualifiers = ""};

    if (cxx_peek(parser, 0) == 'S') {
        name.text = cxx_substitution(parser).left;
    } else {
        add_unqualified(parser, &name);
        if (cxx_peek(parser, 0) == 'I')
            remember_name(parser, &name);
    }
    name.is_template = cxx_peek(parser, 0) == 'I';
    if (name.is_template)
        name.text = cxx_instantiate(parser, name.text);
    return name;
}

struct cxx_name cxx_name(struct cxx_parser *parser)
{
    struct cxx_name name = {.text = "", .qualifiers = ""};

    if (!cxx_enter(parser))
        return name;
    if (cxx_take(parser, "N"))
        name = nested_name(parser);
    else if (cxx_take(parser, "Z"))
        name = local_name(parser);
    else
        name = unscoped_name(parser);
    parser->depth--;
    return name;
}

static void skip_offsets(struct cxx_parser *parser, unsigned count)
{
    while (count--) {
        cxx_take(parser, "n");
        cxx_number(parser);
        if (!cxx_take(parser, "_"))
            cxx_fail(parser);
    }
}

/* The prefix of a thunk or wrapper. Names of data, such as vtables, never appear in a stack. */
static const char *special_prefix(struct cxx_parser *parser)
{
    if (cxx_take(parser, "Th")) {
        skip_offsets(parser, 1);
        return "non-virtual thunk to ";
    }
    if (cxx_take(parser, "Tv")) {
        skip_offsets(parser, 2);
        return "virtual thunk to ";
    }
    if (cxx_take(parser, "Tc")) {
        for (int i = 0; i < 2; i++)
            skip_offsets(parser, cxx_take(parser, "h") ? 1 : cxx_take(parser, "v") ? 2 : 0);
        return "covariant return thunk to ";
    }
    if (cxx_take(parser, "TH"))
        return "TLS init function for ";
    if (cxx_take(parser, "TW"))
        return "TLS wrapper function for ";
    return cxx_take(parser, "GTt") ? "transaction clone for " : "";
}

const char *cxx_encoding(struct cxx_parser *parser, bool with_parameters)
{
    bool was_in_type = parser->in_type;

    parser->in_type = false;
    struct cxx_name name = cxx_name(parser);
    parser->in_type = was_in_type;
    if (!with_parameters || cxx_peek(parser, 0) == 'E')
        return name.text;
    if (name.is_template && !name.has_no_result)
        cxx_type_text(parser);
    return cxx_format(parser, "%s(%s)%s", name.text, cxx_parameters(parser), name.qualifiers);
}

static char *attempt(struct cxx_parser *parser, const char *symbol, size_t size, bool is_brief)
{
    memset(parser, 0, offsetof(struct cxx_parser, substitutions));
    parser->at = symbol;
    parser->end = symbol + size;
    parser->is_brief = is_brief;
    parser->last_simple = "";
    parser->pack_index = parser->pack_size = -1;
    if (!cxx_take(parser, "_Z"))
        return NULL;

    const char *prefix = special_prefix(parser);
    const char *name = cxx_format(parser, "%s%s", prefix, cxx_encoding(parser, false));

    return parser->failed || !*name ? NULL : copy_string(name);
}

char *demangle_cxx(const char *symbol, size_t size)
{
    struct cxx_parser *parser = reallocate(NULL, 1, sizeof(*parser));
    char *name = attempt(parser, symbol, size, false);

    if (!name)
        name = attempt(parser, symbol, size, true);
    free(parser);
    return name;
}
