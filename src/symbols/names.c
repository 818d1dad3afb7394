#include "symbols/names.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/demangle.h"
#include "base/macros.h"
#include "base/rust_name.h"
#include "base/text.h"

bool name_is_mangled(const char *symbol)
{
    return mangling_of(symbol) != MANGLING_NONE;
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

char *name_bare(const char *symbol)
{
    static const char glibc_internal[] = "__GI_";
    if (text_starts_with(symbol, glibc_internal))
        symbol += strlen(glibc_internal);
    CLEANUP(free) char *name = demangle_name(symbol);
    if (!name)
        return xstrdup(symbol);
    return mangling_is_rust(mangling_of(symbol)) ? rust_name(name, symbol) : TAKE(name);
}
