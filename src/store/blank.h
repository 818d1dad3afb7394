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
