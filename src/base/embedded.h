/* Files that the build compiles into the executable; see sonde_embed() in cmake/generate.cmake. */
#pragma once

#include <stddef.h>

struct embedded_file {
    const char *name; /* relative to the embedded folder; NULL ends a list */
    const char *data; /* followed by a NUL that `size` does not count */
    size_t size;
};

/* web: its pages, scripts and styles, by name. */
extern const struct embedded_file embedded_web[];

/* src/store/earlier_formats: a script for each. */
extern const struct embedded_file embedded_earlier_formats[];

/* NULL if there is none of that name. */
const struct embedded_file *embedded_find(const struct embedded_file *files, const char *name);
