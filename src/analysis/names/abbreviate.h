/* Shortens C++ and Rust function names for the eye, keeping the parts that tell them apart. */
#pragma once

#include <stddef.h>

/* As far as it takes to fit `width` columns, template arguments become <…>, and then the outer scopes become … until
 * only the function is left. That may still be too wide. The caller frees the result. */
char *abbreviate_name(const char *name, size_t width);
