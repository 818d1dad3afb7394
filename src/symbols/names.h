/* The form in which function names are shown. Results are from malloc. */
#pragma once

#include <stdbool.h>

/* Whether it is a C++ or Rust symbol. False for NULL. */
bool name_is_mangled(const char *symbol);

/* The symbol without its version and the suffixes that compilers give to copies and parts: .isra.0, .cold, .llvm.7. */
char *name_without_suffix(const char *symbol);

/* Demangled, with scopes and template arguments, but no parameters, return type, ABI tag, hash or suffix. */
char *name_bare(const char *symbol);
