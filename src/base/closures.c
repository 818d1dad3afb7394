#include "base/closures.h"

#include <ctype.h>

#include "base/buffer.h"
#include "base/macros.h"
#include "base/text.h"

/* In "run<main::{lambda()#1}>" the lambda is an argument, and not a scope of the function. What follows an argument
 * closes a bracket that it did not open. */
static bool is_in_brackets(const char *rest)
{
    int depth = 0;
    for (const char *at = rest; *at && depth >= 0; at++)
        depth += (*at == '<' || *at == '(') - (*at == ')' || (*at == '>' && at[-1] != '-'));
    return depth < 0;
}

/* The length of the scope at `at` if it is a lambda or a closure, else 0. */
static size_t closure_length(const char *at)
{
    if (text_starts_with(at, "$_") && isdigit((unsigned char)at[2]))
        return 2 + strspn(at + 2, "0123456789");
    if (!text_starts_with(at, "{lambda") && !text_starts_with(at, "{closure#") && !text_starts_with(at, "{{closure}}"))
        return 0;
    int depth = 0;
    for (const char *end = at; *end; end++)
        if ((depth += (*end == '{') - (*end == '}')) == 0)
            return (size_t)(end + 1 - at);
    return 0;
}

/* The next "::" from `at` on that is followed by a closure, or NULL. */
static const char *find_closure(const char *at)
{
    for (; (at = strstr(at, "::")); at += 2)
        if (closure_length(at + 2) && !is_in_brackets(at))
            return at;
    return NULL;
}

/* In Go the first dot follows the package, so main.func1 is a function like any other. */
static bool starts_piece(const char *name, const char *dot)
{
    static const char *const numbered[] = {".func", ".gowrap", ".deferwrap"};
    for (size_t i = 0; i < COUNT_OF(numbered); i++)
        if (text_starts_with(dot, numbered[i]) && isdigit((unsigned char)dot[strlen(numbered[i])]))
            return strchr(name, '.') < dot;
    return text_starts_with(dot, "._omp_fn") || text_starts_with(dot, ".omp_outlined");
}

size_t closure_owner_length(const char *name, size_t after)
{
    if (!name[after])
        return 0;
    const char *end = strpbrk(name + after, "{$") ? find_closure(name + after + 1) : NULL;
    for (const char *dot = name + after; !end && (dot = strchr(dot + 1, '.'));)
        end = starts_piece(name, dot) ? dot : NULL;
    return end ? (size_t)(end - name) : 0;
}

char *closure_shared_name(const char *name)
{
    if (!strpbrk(name, "#$"))
        return NULL;
    CLEANUP(buffer_deinit) struct buffer shared = {0};
    const char *rest = name;
    /* A lambda outside any function or namespace has no "::" before it. */
    for (const char *at = name; at; at = find_closure(rest) ? find_closure(rest) + 2 : NULL) {
        size_t length = closure_length(at);
        if (!length)
            continue;
        buffer_append(&shared, rest, (size_t)(at - rest));
        buffer_puts(&shared, *at == '$' || at[1] == 'l' ? "{lambda}" : "{{closure}}");
        rest = at + length;
    }
    buffer_puts(&shared, rest);
    return text_equal(buffer_text(&shared), name) ? NULL : buffer_take(&shared);
}
