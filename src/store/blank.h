/* Empty recordings in WAL mode, which the build makes from src/store/schema. Copying one takes a small fraction of
 * the time that running the schema would add to every `sonde run`. */
#pragma once

#include <stddef.h>

struct blank_recording {
    const unsigned char *bytes;
    size_t size;
};

/* They differ only in the size of their pages. */
extern const struct blank_recording blank_with_small_pages, blank_with_large_pages;

struct blank_column {
    const char *table, *name;
    const char *fallback; /* its default value as SQL, or "NULL" */
};

/* Every column of every table, with those of one table side by side. The item after the last has no table. */
extern const struct blank_column blank_columns[];
