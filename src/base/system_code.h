/* Recognises code that is not the user's own, by its path or its name. */
#pragma once

#include <stdbool.h>

/* `patterns` are globs, and end with NULL. */
bool matches_any(const char *const *patterns, const char *path);

/* These tell whether a library, or a source file, came with the system or with a toolchain. */
bool is_system_module(const char *path);
bool is_system_source(const char *path);

/* Recognises wrappers such as xmalloc, PyMem_RawRealloc, g_strdup and __rust_alloc. Charging one of them would not say
 * who wanted the memory. */
bool is_allocator_wrapper(const char *name);
