/* Shortens C++ and Rust function names for the eye, keeping the parts that tell them apart. Whatever is left out
 * becomes an ellipsis and nothing is added, so a shortened name still selects its function in a filter. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* As far as it takes to fit `width` columns, this leaves out template arguments, the paths of types, parameters, and
 * then the outer scopes until only the function is left. That may still be too wide. The caller frees the result. */
char *abbreviate_name(const char *name, size_t width);

/* One of several names that are shown together. */
struct shown_name {
    const char *name;
    size_t width;
    char *text; /* the result, which the caller frees */
};

/* Shortens each name to its width. Those that would then look the same keep the words in which they differ. */
void abbreviate_names(struct shown_name *names, size_t count);

/* Tells whether `text` is the name, or is what remains of it when each ellipsis stands for anything. */
bool abbreviation_fits(const char *text, const char *name);
