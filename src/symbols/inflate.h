/* Decompresses what ELF files carry. Results are from malloc, and NULL if the input is damaged or over 4 GiB. */
#pragma once

#include "symbols/mapping.h"

enum {
    INFLATE_ZLIB = 1,
    INFLATE_ZSTD = 2
}; /* as in a compressed section's header */

uint8_t *inflate_exactly(uint64_t format, struct bytes input, uint64_t size);
uint8_t *inflate_xz(struct bytes input, size_t *size);
