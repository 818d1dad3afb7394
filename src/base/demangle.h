/* Turns C++ and Rust symbols into text, within a bound.
 *
 * A symbol may refer back to its own earlier parts, so its text can double with every few characters. The demangler is
 * therefore stopped once it has written LONGEST_NAME bytes. All results are from malloc. */
#pragma once

#include <stdbool.h>

enum {
    LONGEST_NAME = 16 << 10
};

enum mangling {
    MANGLING_NONE,
    MANGLING_CXX,
    MANGLING_RUST_LEGACY, /* looks like C++, and ends in a hash */
    MANGLING_RUST_V0,
};

/* In a module's list of functions, one of these bytes comes before a spelling that is longer than the stored name. */
enum {
    LISTED_WITH_PARAMETERS = 1, /* "work(int)" */
    LISTED_WITH_ARGUMENTS = 2,  /* "app::parse::<u32>" */
    LISTED_AS_INSTRUMENTED = 3, /* comes before a copy of the entry, if the function calls the tracing hooks */
};

/* Judges by the symbol's form alone. Accepts NULL. */
enum mangling mangling_of(const char *symbol);

static inline bool mangling_is_rust(enum mangling mangling)
{
    return mangling == MANGLING_RUST_LEGACY || mangling == MANGLING_RUST_V0;
}

/* The name with its scopes and template arguments, but with no parameters, return type, ABI tag or hash, such as
 * "Table::find<int>". If a C++ name is too long, its template arguments are written as "<…>". The result is NULL for a
 * symbol that is not mangled, is not understood, or is too long even so. */
char *demangle_name(const char *symbol);

/* The same with the parameters of a C++ function, such as "Table::find<int>(int) const". NULL if that is too long. */
char *demangle_signature(const char *symbol);

/* The text that c++filt and the sanitizers show, with the return type and ABI tags, such as "int* make<int>(int)". It
 * is for matching patterns that were written for those tools. NULL if that is too long. */
char *demangle_in_full(const char *symbol);
