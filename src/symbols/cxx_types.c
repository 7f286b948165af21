#include "base/memory.h"
#include "symbols/cxx_parser.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static struct cxx_type parse_type(struct cxx_parser *parser);
static struct cxx_type template_argument(struct cxx_parser *parser);

static struct cxx_type plain(const char *text)
{
    return (struct cxx_type){.left = text, .right = ""};
}

static const char *text_of(struct cxx_parser *parser, struct cxx_type type)
{
    return *type.right ? cxx_format(parser, "%s%s", type.left, type.right) : type.left;
}

const char *cxx_type_text(struct cxx_parser *parser)
{
    return text_of(parser, parse_type(parser));
}

static const char *builtin_type(struct cxx_parser *parser)
{
    static const char *const types[][2] = {
        {"v", "void"},
        {"w", "wchar_t"},
        {"b", "bool"},
        {"c", "char"},
        {"a", "signed char"},
        {"h", "unsigned char"},
        {"s", "short"},
        {"t", "unsigned short"},
        {"i", "int"},
        {"j", "unsigned int"},
        {"l", "long"},
        {"m", "unsigned long"},
        {"x", "long long"},
        {"y", "unsigned long long"},
        {"n", "__int128"},
        {"o", "unsigned __int128"},
        {"f", "float"},
        {"d", "double"},
        {"e", "long double"},
        {"g", "__float128"},
        {"z", "..."},
        {"Dh", "half"},
        {"Di", "char32_t"},
        {"Ds", "char16_t"},
        {"Du", "char8_t"},
        {"Da", "auto"},
        {"Dc", "decltype(auto)"},
        {"Dn", "decltype(nullptr)"},
        {"DF16_", "_Float16"},
    };

    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (cxx_take(parser, types[i][0]))
            return types[i][1];
    }
    return NULL;
}

/* Replaces a template parameter by its current argument. Other types are returned as they are. */
static struct cxx_type resolve(struct cxx_parser *parser, struct cxx_type type)
{
    if (!type.parameter)
        return type;
    if (parser->in_lambda || type.parameter > parser->argument_count)
        return plain(cxx_format(parser, "auto:%u", type.parameter));
    type = parser->arguments[type.parameter - 1];
    if (!type.is_pack)
        return type;
    parser->pack_size = type.pack_count;
    if (parser->pack_index >= 0 && parser->pack_index < type.pack_count)
        return parser->pack_elements[type.pack_first + parser->pack_index];
    return plain(type.left);
}

struct cxx_type cxx_template_parameter(struct cxx_parser *parser)
{
    size_t number = cxx_peek(parser, 0) == '_' ? 0 : cxx_number(parser) + 1;

    if (!cxx_take(parser, "_") || number >= CXX_MAX_ARGUMENTS)
        return plain(cxx_fail(parser));

    struct cxx_type type = {.right = "", .parameter = (unsigned short)(number + 1)};

    type.left = text_of(parser, resolve(parser, type));
    return type;
}

/* The pattern is read once for each element of the pack that it names. */
static const char *pack_expansion(struct cxx_parser *parser)
{
    const char *pattern = parser->at, *list = "";
    size_t substitutions = parser->substitution_count;
    int outer_index = parser->pack_index, outer_size = parser->pack_size, index = 0;

    do {
        parser->at = pattern;
        parser->substitution_count = substitutions;
        parser->pack_index = index;
        parser->pack_size = -1;

        const char *element = cxx_type_text(parser);

        if (parser->pack_size != 0)
            list = cxx_append(parser, list, element);
    } while (++index < parser->pack_size && !parser->failed);
    parser->pack_index = outer_index;
    parser->pack_size = outer_size;
    return list;
}

static bool parameters_end(const struct cxx_parser *parser, size_t ahead)
{
    char next = cxx_peek(parser, ahead);

    if (next == 'R' || next == 'O')
        return cxx_peek(parser, ahead + 1) == 'E';
    return !next || next == 'E';
}

const char *cxx_parameters(struct cxx_parser *parser)
{
    const char *list = "";

    if (parameters_end(parser, 1))
        cxx_take(parser, "v");
    while (!parameters_end(parser, 0))
        list = cxx_append(parser, list, cxx_type_text(parser));
    return list;
}

static struct cxx_type function_type(struct cxx_parser *parser, const char *qualifiers)
{
    const char *exceptions = cxx_take(parser, "Do") ? " noexcept" : "";

    cxx_take(parser, "F");
    cxx_take(parser, "Y");

    const char *result = cxx_type_text(parser);
    const char *parameters = cxx_parameters(parser);
    const char *reference = cxx_take(parser, "R") ? " &" : cxx_take(parser, "O") ? " &&" : "";

    if (!cxx_take(parser, "E"))
        cxx_fail(parser);
    return (struct cxx_type){
        .left = cxx_format(parser, "%s ", result),
        .right = cxx_format(parser, "(%s)%s%s%s", parameters, qualifiers, reference, exceptions),
        .needs_parentheses = true,
    };
}

static bool function_follows(const struct cxx_parser *parser)
{
    return cxx_peek(parser, 0) == 'F' || (cxx_peek(parser, 0) == 'D' && cxx_peek(parser, 1) == 'o');
}

static struct cxx_type qualified_type(struct cxx_parser *parser)
{
    const char *is_restrict = cxx_take(parser, "r") ? " restrict" : "";
    const char *is_volatile = cxx_take(parser, "V") ? " volatile" : "";
    const char *is_const = cxx_take(parser, "K") ? " const" : "";
    const char *qualifiers = cxx_format(parser, "%s%s%s", is_const, is_volatile, is_restrict);

    if (function_follows(parser))
        return function_type(parser, qualifiers);

    struct cxx_type type = parse_type(parser);

    if (!type.reference)
        type.left = cxx_format(parser, "%s%s", type.left, qualifiers);
    return type;
}

static struct cxx_type with_declarator(struct cxx_parser *parser, struct cxx_type type,
                                       const char *declarator)
{
    if (!type.needs_parentheses)
        return (struct cxx_type){.left = cxx_format(parser, "%s%s", type.left, declarator),
                                 .right = type.right};
    return (struct cxx_type){
        .left = cxx_format(parser, "%s%s(%s", type.left, *type.right == ' ' ? " " : "",
                           declarator + (*declarator == ' ')),
        .right = cxx_format(parser, ")%s", type.right),
    };
}

static struct cxx_type reference_type(struct cxx_parser *parser, char kind)
{
    struct cxx_type type = parse_type(parser);

    if (type.reference == 'O' && kind == 'R' && *type.left)
        type.left = cxx_format(parser, "%.*s", (int)strlen(type.left) - 1, type.left);
    else if (type.reference)
        return type;
    else
        type = with_declarator(parser, type, kind == 'R' ? "&" : "&&");
    type.reference = kind;
    return type;
}

const char *cxx_dimension(struct cxx_parser *parser)
{
    const char *text = "";

    if (isdigit((unsigned char)cxx_peek(parser, 0)))
        text = cxx_format(parser, "%zu", cxx_number(parser));
    else if (cxx_peek(parser, 0) != '_')
        text = cxx_expression(parser);
    return cxx_take(parser, "_") ? text : cxx_fail(parser);
}

static struct cxx_type array_type(struct cxx_parser *parser)
{
    const char *size = cxx_dimension(parser);
    struct cxx_type element = parse_type(parser);

    return (struct cxx_type){
        .left = element.left,
        .right = cxx_format(parser, " [%s]%s", size, element.right + (*element.right == ' ')),
        .needs_parentheses = true,
    };
}

static struct cxx_type compound_type(struct cxx_parser *parser)
{
    char first = cxx_peek(parser, 0);

    if (first == 'r' || first == 'V' || first == 'K')
        return qualified_type(parser);
    if (function_follows(parser))
        return function_type(parser, "");
    if (cxx_take(parser, "P"))
        return with_declarator(parser, parse_type(parser), "*");
    if (cxx_take(parser, "R") || cxx_take(parser, "O"))
        return reference_type(parser, first);
    if (cxx_take(parser, "C"))
        return with_declarator(parser, parse_type(parser), " _Complex");
    if (cxx_take(parser, "A"))
        return array_type(parser);
    if (cxx_take(parser, "Dp"))
        return plain(pack_expansion(parser));
    if (cxx_take(parser, "u"))
        return plain(cxx_source_name(parser));
    if (cxx_take(parser, "M")) {
        const char *member_of = cxx_format(parser, " %s::*", cxx_type_text(parser));

        return with_declarator(parser, parse_type(parser), member_of);
    }
    if (cxx_take(parser, "Dv")) {
        const char *vector = cxx_format(parser, " __vector(%s)", cxx_dimension(parser));

        return with_declarator(parser, parse_type(parser), vector);
    }
    if (cxx_take(parser, "Dt") || cxx_take(parser, "DT")) {
        const char *text = cxx_format(parser, "decltype (%s)", cxx_expression(parser));

        return plain(cxx_take(parser, "E") ? text : cxx_fail(parser));
    }
    if (first == 'N' || first == 'Z' || first == 'S' || isdigit((unsigned char)first))
        return plain(cxx_name(parser).text);
    return plain(cxx_fail(parser));
}

/* Every type but a builtin or a substitution becomes a candidate for later substitutions. */
static struct cxx_type remembered_type(struct cxx_parser *parser)
{
    const char *builtin = builtin_type(parser);
    bool is_repeat = cxx_peek(parser, 0) == 'S' && cxx_peek(parser, 1) != 't';
    struct cxx_type type;

    if (builtin)
        return plain(builtin);
    if (is_repeat || cxx_take(parser, "T")) {
        type = is_repeat ? cxx_substitution(parser) : cxx_template_parameter(parser);
        if (!is_repeat)
            cxx_remember(parser, type);
        type = resolve(parser, type);
        if (cxx_peek(parser, 0) != 'I')
            return type;
        type = plain(cxx_instantiate(parser, type.left));
    } else {
        type = compound_type(parser);
    }
    cxx_remember(parser, type);
    return type;
}

static struct cxx_type parse_type(struct cxx_parser *parser)
{
    bool was_in_type = parser->in_type;

    if (!cxx_enter(parser))
        return plain("");
    parser->in_type = true;
    struct cxx_type type = remembered_type(parser);
    parser->in_type = was_in_type;
    parser->depth--;
    return type;
}

struct cxx_arguments {
    struct cxx_type *items;
    size_t count, room;
    const char *text;
};

/* The caller frees `items`. */
static struct cxx_arguments template_arguments(struct cxx_parser *parser)
{
    struct cxx_arguments list = {.text = ""};

    if (!cxx_enter(parser))
        return list;
    while (!cxx_list_ends(parser)) {
        struct cxx_type argument = template_argument(parser);

        *APPEND(list.items, list.count, list.room) = argument;
        list.text = cxx_append(parser, list.text, text_of(parser, argument));
        if (list.count > CXX_MAX_ARGUMENTS)
            cxx_fail(parser);
    }
    parser->depth--;
    return list;
}

static struct cxx_type argument_pack(struct cxx_parser *parser)
{
    struct cxx_arguments list = template_arguments(parser);
    struct cxx_type pack = plain(list.text);

    if (!parser->in_type && list.count <= CXX_MAX_ARGUMENTS - parser->pack_element_count) {
        pack.is_pack = true;
        pack.pack_first = (unsigned short)parser->pack_element_count;
        pack.pack_count = (unsigned short)list.count;
        for (size_t i = 0; i < list.count; i++)
            parser->pack_elements[parser->pack_element_count++] = list.items[i];
    }
    free(list.items);
    return pack;
}

static struct cxx_type template_argument(struct cxx_parser *parser)
{
    if (cxx_take(parser, "J") || cxx_take(parser, "I"))
        return argument_pack(parser);
    if (cxx_take(parser, "L"))
        return plain(cxx_literal(parser));
    if (!cxx_take(parser, "X"))
        return parse_type(parser);

    const char *text = cxx_expression(parser);

    return plain(cxx_take(parser, "E") ? text : cxx_fail(parser));
}

static bool ends_with(const char *text, char last)
{
    return *text && text[strlen(text) - 1] == last;
}

const char *cxx_instantiate(struct cxx_parser *parser, const char *name)
{
    const char *last_simple = parser->last_simple;

    cxx_take(parser, "I");

    struct cxx_arguments list = template_arguments(parser);

    if (!parser->in_type && !parser->failed) {
        for (size_t i = 0; i < list.count; i++)
            parser->arguments[i] = list.items[i];
        parser->argument_count = list.count;
    }
    free(list.items);
    parser->last_simple = last_simple;

    const char *text = parser->is_brief ? "..." : list.text;

    return cxx_format(parser, "%s%s<%s%s>", name, ends_with(name, '<') ? " " : "", text,
                      ends_with(text, '>') ? " " : "");
}
