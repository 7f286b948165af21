#include "symbols/jit_names.h"

#include "base/memory.h"
#include "base/text.h"

static void keep_from(char *name, const char *start)
{
    memmove(name, start, strlen(start) + 1);
}

/* V8: "JS:*total /app/cart.js:3:9" */
static bool simplify_script(char *name)
{
    static const char *const prefixes[] = {
        "JS:", "LazyCompile:", "Function:", "Script:", "Eval:", "InterpretedFunction:"};

    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        const char *rest = text_after(name, prefixes[i]);

        if (rest && strchr(rest, ' ')) {
            keep_from(name, rest + strspn(rest, "~^+*' "));
            return true;
        }
    }
    return false;
}

/* HotSpot: "long shop.Cart.total(int)". .NET: "int64 [shop] Shop.Cart::Total(int32)[Optimized]" */
static void simplify_method(char *name)
{
    char *parameters = strchr(name, '(');

    if (!parameters || (!text_ends_with(name, ")") && !text_ends_with(name, "]")))
        return;

    const char *space = memrchr(name, ' ', (size_t)(parameters - name));

    if (space && strcspn(space, ".:") < (size_t)(parameters - space)) {
        *parameters = '\0';
        keep_from(name, space + 1);
    }
}

void jit_name_simplify(char *name)
{
    if (!simplify_script(name))
        simplify_method(name);
}
