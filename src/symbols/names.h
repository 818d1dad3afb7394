/* The form in which function names are stored. Results are from malloc. */
#pragma once

#include <stdbool.h>

/* Whether it is a C++ or Rust symbol. False for NULL. */
bool name_is_mangled(const char *symbol);

/* The symbol without its version, and without the suffixes that compilers give to copies and parts of a function:
 * .isra.0, .cold, .llvm.7. Not for Go, in which main.cold and main.init.0 are functions of their own. */
char *name_without_suffix(const char *symbol);

/* The name of a symbol that has no suffix: demangled, with scopes and C++ template arguments, but no parameters, return
 * type, ABI tag or hash. A symbol that cannot be demangled is its own name. */
char *name_bare(const char *symbol);
