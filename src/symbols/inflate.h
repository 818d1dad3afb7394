/* Decompresses what ELF files carry. */
#pragma once

#include "symbols/mapping.h"

enum {
    INFLATE_ZLIB = 1,
    INFLATE_ZSTD = 2
}; /* as in a compressed section's header */

#define INFLATE_LARGEST_OUTPUT ((uint64_t)4 << 30)

/* False unless the input is sound and gives exactly `size` bytes. */
bool inflate_into(uint64_t format, struct bytes input, uint8_t *output, size_t size);

/* The result is from malloc, and NULL if the input is damaged or gives more than INFLATE_LARGEST_OUTPUT. */
uint8_t *inflate_xz(struct bytes input, size_t *size);
