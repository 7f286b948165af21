/*
 * The Itanium C++ ABI's mangling grammar: names, types and expressions have a file each.
 * Each rule returns finished text from an arena. After a failure every rule sees the
 * end of the input and returns "", so callers need not check.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define CXX_ARENA_BYTES (256 * 1024)
#define CXX_MAX_SUBSTITUTIONS 512
#define CXX_MAX_ARGUMENTS 256
#define CXX_MAX_STEPS 50000

/* A declarator goes between the halves: "void (*" and ")(int)". */
struct cxx_type {
    const char *left, *right;
    bool needs_parentheses; /* a function or an array */
    char reference;         /* 'R' or 'O', which collapse */
    /* A template parameter's number plus one, or 0. It is looked up anew at each use. */
    unsigned short parameter;
    /* An argument pack, whose elements are in `pack_elements`. */
    bool is_pack;
    unsigned short pack_first, pack_count;
};

struct cxx_name {
    const char *text;
    const char *qualifiers; /* of a member function */
    bool is_template;
    bool has_no_result; /* a constructor, destructor or conversion */
};

struct cxx_parser {
    const char *at, *end;
    bool failed;
    bool is_brief;           /* template arguments are left out */
    bool in_lambda;          /* where a template parameter is an `auto` */
    bool in_type;            /* where template arguments are not the function's own */
    const char *last_simple; /* the class that a constructor is named after */
    int pack_index;          /* during an expansion, else -1 */
    int pack_size;           /* of the last pack seen, else -1 */
    unsigned depth, steps;
    size_t substitution_count, argument_count, pack_element_count, arena_used;
    struct cxx_type substitutions[CXX_MAX_SUBSTITUTIONS];
    struct cxx_type arguments[CXX_MAX_ARGUMENTS];
    struct cxx_type pack_elements[CXX_MAX_ARGUMENTS];
    char arena[CXX_ARENA_BYTES];
};

const char *cxx_fail(struct cxx_parser *parser);
const char *cxx_format(struct cxx_parser *parser, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* `list` and `item` with a comma between them, if both are there. */
const char *cxx_append(struct cxx_parser *parser, const char *list, const char *item);
char cxx_peek(const struct cxx_parser *parser, size_t ahead);
bool cxx_take(struct cxx_parser *parser, const char *prefix);
/* True, having passed the 'E', at the end of a list; also after a failure. */
bool cxx_list_ends(struct cxx_parser *parser);
size_t cxx_number(struct cxx_parser *parser);
/* Guards a recursive rule; if it is true, lower `depth` afterwards. */
bool cxx_enter(struct cxx_parser *parser);
void cxx_remember(struct cxx_parser *parser, struct cxx_type type);

/* NULL if no operator comes next. */
const char *cxx_operator(struct cxx_parser *parser, unsigned *operands);
const char *cxx_source_name(struct cxx_parser *parser);
struct cxx_type cxx_substitution(struct cxx_parser *parser);
struct cxx_name cxx_name(struct cxx_parser *parser);
const char *cxx_encoding(struct cxx_parser *parser, bool with_parameters);

const char *cxx_type_text(struct cxx_parser *parser);
struct cxx_type cxx_template_parameter(struct cxx_parser *parser);
const char *cxx_dimension(struct cxx_parser *parser);
const char *cxx_literal(struct cxx_parser *parser);
const char *cxx_expression(struct cxx_parser *parser);
const char *cxx_parameters(struct cxx_parser *parser);
/* `name` with the arguments that come next. */
const char *cxx_instantiate(struct cxx_parser *parser, const char *name);
