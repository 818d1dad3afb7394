#include "symbols/names.h"

#include <stdlib.h>
#include <string.h>

#include "base/macros.h"
#include "base/text.h"

/* This also declares xstrdup(), as base/alloc.h does. */
#define HAVE_DECL_BASENAME 1 /* or libiberty declares its own */
#include <libiberty/demangle.h>

enum {
    LONGEST_MANGLED_NAME = 16 << 10
}; /* the demangler takes some 70 bytes of stack for each character */

bool name_is_mangled(const char *symbol)
{
    return symbol && (text_starts_with(symbol, "_Z") || text_starts_with(symbol, "_R"));
}

static bool is_suffix(const char *dot)
{
    static const char *const words[] = {"isra", "part",   "cold",        "constprop", "lto_priv", "localalias",
                                        "llvm", "__uniq", "specialized", "__part",    "clone",    "cfi"};
    if (dot[-1] == '.') /* ".." is Rust's way to write "::" */
        return false;
    size_t length = strcspn(dot + 1, ".");
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strlen(words[i]) == length && text_starts_with(dot + 1, words[i]))
            return true;
    return length && strspn(dot + 1, "0123456789") == length;
}

char *name_without_suffix(const char *symbol)
{
    char *name = xstrdup(symbol);
    if (!*name)
        return name;
    name[1 + strcspn(name + 1, "@")] = '\0';
    char *dot = strchr(name + 1, '.');
    while (dot && !is_suffix(dot))
        dot = strchr(dot + 1, '.');
    if (dot)
        *dot = '\0';
    return name;
}

/* For a parameter list that qualifies a local name, as in "f(int) const::Local::g": the "::" after it. Else NULL. */
static const char *skip_scope_parameters(const char *open)
{
    const char *end = open;
    for (int depth = 0; *end && (depth += (*end == '(') - (*end == ')')) > 0;)
        end++;
    if (!*end++)
        return NULL;
    static const char *const qualifiers[] = {" const", " volatile", " &&", " &"};
    for (size_t i = 0; i < COUNT_OF(qualifiers); i++)
        if (text_starts_with(end, qualifiers[i]))
            end += strlen(qualifiers[i]);
    return text_starts_with(end, "::") ? end : NULL;
}

/* The demangler leaves out only the function's own parameters, not those of the functions that it lies in. */
static void trim_cxx_name(char *name)
{
    char *out = name;
    for (const char *in = name; *in;) {
        const char *skipped = NULL;
        size_t kept = 1;
        if (text_starts_with(in, "operator()"))
            kept = strlen("operator()");
        else if (text_starts_with(in, "(anonymous namespace)"))
            kept = strlen("(anonymous namespace)");
        else if (text_starts_with(in, "[abi:") && strchr(in, ']'))
            skipped = strchr(in, ']') + 1;
        else if (*in == '(' && out > name && out[-1] != ' ')
            skipped = skip_scope_parameters(in);
        if (skipped)
            in = skipped;
        while (!skipped && kept--)
            *out++ = *in++;
    }
    *out = '\0';
}

static char *demangle(const char *symbol)
{
    if (!name_is_mangled(symbol) || strlen(symbol) > LONGEST_MANGLED_NAME)
        return NULL;
    char *name = rust_demangle(symbol, DMGL_NO_OPTS); /* first, since Rust's older names are valid C++ ones */
    if (name)
        return name;
    name = cplus_demangle_v3(symbol, DMGL_ANSI | DMGL_NO_RECURSE_LIMIT);
    if (name)
        trim_cxx_name(name);
    return name;
}

char *name_bare(const char *symbol)
{
    static const char glibc_internal[] = "__GI_";
    char *plain =
        name_without_suffix(text_starts_with(symbol, glibc_internal) ? symbol + strlen(glibc_internal) : symbol);
    char *name = demangle(plain);
    if (!name)
        return plain;
    free(plain);
    return name;
}
