#include "check/explain.h"

#include "base/memory.h"
#include "check/checklist.h"
#include "confine/policies.h"
#include "loader/loader.h"
#include "output/json.h"

#include <stdlib.h>
#include <string.h>

#define LABEL_COLUMN 2
#define TEXT_COLUMN 13

static const struct {
    const char *json, *phrase;
} lifetimes[] = {
    [UNTIL_EXIT] = {"exit", NULL},
    [UNTIL_ATTACHED] = {"attached", "until the hooks are attached"},
    [UNTIL_STACKS_READ] = {"census", "until those stacks are taken"},
};

static const char footnote[] =
    "In paths, * is anything and PID any process or thread. CGROUPS is each cgroup mount. STORAGE "
    "is where a runtime's settings move its files, and HOME a home directory. MAPPED is any file "
    "that a profiled process has mapped for execution. BTF, CONFIG, DEBUG, DIR, INPUT, OUTPUT and "
    "TEXTFILE are what the flags name. The kernel holds a run to the capabilities and calls, and "
    "so to whether it writes at all, but not to the paths.";

unsigned explain_policies_of(const char *command)
{
    unsigned chosen = 0;

    for (enum policy_id id = 0; id < POLICY_COUNT; id++) {
        size_t length = strcspn(policies[id].command, " ");

        if (strlen(command) == length && strncmp(policies[id].command, command, length) == 0)
            chosen |= 1U << id;
    }
    return chosen;
}

/* Visits each distinct hook that the object's programs attach to. */
static void visit_hooks(const struct tracer_use *use,
                        void (*visit)(void *context, const char *kind, const char *name),
                        void *context)
{
    struct error error;
    struct object *object = object_open(use->object->bytes, use->object->size, &error);
    const char *name, *kind, *other_kind;

    for (size_t i = 0; object && (name = object_program_hook(object, i, &kind)); i++) {
        size_t first = 0;

        while (strcmp(object_program_hook(object, first, &other_kind), name) != 0)
            first++;
        if (first == i)
            visit(context, kind, name);
    }
    object_close(object);
}

/* Frees the phrase. NULL prints nothing. */
static void print_phrase(const struct page *page, const char *label, char *phrase)
{
    if (!phrase)
        return;
    fprintf(page->out, "%*s%-*s", LABEL_COLUMN, "", TEXT_COLUMN - LABEL_COLUMN, label);
    page_hanging(page, TEXT_COLUMN, phrase);
    free(phrase);
}

static void add_hook_to_phrase(void *phrase, const char *kind, const char *name)
{
    phrase_append(phrase, ", ", name);
    if (strcmp(kind, "tracepoint") != 0) {
        phrase_append(phrase, " (", kind);
        phrase_append(phrase, "", ")");
    }
}

static void print_policy(const struct page *page, const struct policy *policy)
{
    char *always = NULL;

    page_paragraph(page, 0, STYLE_BOLD, "schedblame %s", policy->command);
    for (const struct tracer_use *use = policy->tracers; use->object; use++) {
        char *hooks = NULL;

        visit_hooks(use, add_hook_to_phrase, &hooks);
        if (use->when)
            phrase_append(&hooks, ": ", use->when);
        print_phrase(page, "hooks", hooks);
    }
    for (const struct policy_clause *clause = policy->clauses; clause->grant != GRANT_COUNT;
         clause++)
        if (!clause->when && clause->lifetime == UNTIL_EXIT)
            phrase_append(&always, ", ", grants[clause->grant].name);
    print_phrase(page, "grants", always);
    for (const struct policy_clause *clause = policy->clauses; clause->grant != GRANT_COUNT;
         clause++) {
        char *phrase = NULL;

        if (!clause->when && clause->lifetime == UNTIL_EXIT)
            continue;
        phrase_append(&phrase, "", grants[clause->grant].name);
        if (clause->when)
            phrase_append(&phrase, ", ", clause->when);
        if (lifetimes[clause->lifetime].phrase)
            phrase_append(&phrase, ", ", lifetimes[clause->lifetime].phrase);
        print_phrase(page, "", phrase);
    }
    putc('\n', page->out);
}

/* Neighbouring rules for one call share its name: "fcntl (F_GETFD | F_SETFD)". */
static char *describe_calls(const struct call_rule *rules)
{
    char *phrase = NULL;

    for (const struct call_rule *rule = rules; rule && rule->name; rule++) {
        bool continues = rule > rules && same_string(rule[-1].name, rule->name);

        if (!continues)
            phrase_append(&phrase, ", ", rule->name);
        if (rule->only && !(continues && same_string(rule[-1].only, rule->only)))
            phrase_append(&phrase, continues ? " | " : " (", rule->only);
        if (rule->only && !same_string(rule[1].name, rule->name))
            phrase_append(&phrase, "", ")");
    }
    return phrase;
}

static char *describe_paths(const struct path_rule *rules, const char *access)
{
    char *phrase = NULL;

    for (const struct path_rule *rule = rules; rule && rule->pattern; rule++)
        if (strcmp(rule->access, access) == 0)
            phrase_append(&phrase, ", ", rule->pattern);
    return phrase;
}

static void print_grant(const struct page *page, const struct grant *grant)
{
    page_paragraph(page, 0, STYLE_BOLD, "Grant %s: %s", grant->name, grant->purpose);
    for (const struct capability_rule *rule = grant->capabilities; rule && rule->name; rule++)
        print_phrase(page, rule == grant->capabilities ? "keeps" : "",
                     format_string("%s: %s", rule->name, rule->purpose));
    print_phrase(page, "calls", describe_calls(grant->calls));
    print_phrase(page, "reads", describe_paths(grant->paths, "read"));
    print_phrase(page, "writes", describe_paths(grant->paths, "write"));
    print_phrase(page, "connects", describe_paths(grant->paths, "connect"));
    putc('\n', page->out);
}

void explain_print(const struct page *page, unsigned chosen)
{
    unsigned mentioned = 0;

    for (enum policy_id id = 0; id < POLICY_COUNT; id++) {
        if (chosen >> id & 1) {
            print_policy(page, &policies[id]);
            mentioned |= policy_grants(&policies[id], ~0U);
        }
    }
    for (enum grant_id id = 0; id < GRANT_COUNT; id++)
        if (mentioned >> id & 1)
            print_grant(page, &grants[id]);
    page_paragraph(page, 0, STYLE_PLAIN, "%s", footnote);
}

struct hook_json {
    struct json *json;
    const char *when;
};

static void write_hook(void *context, const char *kind, const char *name)
{
    const struct hook_json *target = context;

    json_begin_object(target->json, NULL);
    json_string(target->json, "name", name);
    json_string(target->json, "kind", kind);
    json_string(target->json, "when", target->when);
    json_end_object(target->json);
}

static void write_pair(struct json *json, const char *key, const char *value, const char *other_key,
                       const char *other_value)
{
    json_begin_object(json, NULL);
    json_string(json, key, value);
    json_string(json, other_key, other_value);
    json_end_object(json);
}

static void write_clause(struct json *json, const struct policy_clause *clause)
{
    const struct grant *grant = &grants[clause->grant];

    json_begin_object(json, NULL);
    json_string(json, "name", grant->name);
    json_string(json, "purpose", grant->purpose);
    json_string(json, "when", clause->when);
    json_string(json, "until", lifetimes[clause->lifetime].json);
    json_bool(json, "every_thread", grant->is_for_workers);
    json_begin_array(json, "capabilities");
    for (const struct capability_rule *rule = grant->capabilities; rule && rule->name; rule++) {
        json_begin_object(json, NULL);
        json_string(json, "name", rule->name);
        json_string(json, "purpose", rule->purpose);
        json_bool(json, "conditional", rule->is_needed);
        json_end_object(json);
    }
    json_end_array(json);
    json_begin_array(json, "system_calls");
    for (const struct call_rule *rule = grant->calls; rule && rule->name; rule++)
        if (!same_string(rule[1].name, rule->name) || !same_string(rule[1].only, rule->only))
            write_pair(json, "name", rule->name, "only", rule->only);
    json_end_array(json);
    json_begin_array(json, "paths");
    for (const struct path_rule *rule = grant->paths; rule && rule->pattern; rule++)
        write_pair(json, "path", rule->pattern, "access", rule->access);
    json_end_array(json);
    json_end_object(json);
}

static void write_policy(FILE *out, const struct policy *policy)
{
    struct json json = {.out = out};

    json_begin_line(&json, "policy");
    json_string(&json, "command", policy->command);
    json_begin_array(&json, "hooks");
    for (const struct tracer_use *use = policy->tracers; use->object; use++)
        visit_hooks(use, write_hook, &(struct hook_json){&json, use->when});
    json_end_array(&json);
    json_begin_array(&json, "grants");
    for (const struct policy_clause *clause = policy->clauses; clause->grant != GRANT_COUNT;
         clause++)
        write_clause(&json, clause);
    json_end_array(&json);
    json_end_line(&json);
}

void explain_print_json(FILE *out, unsigned chosen)
{
    for (enum policy_id id = 0; id < POLICY_COUNT; id++)
        if (chosen >> id & 1)
            write_policy(out, &policies[id]);
}
