/* The layout of the runtime's block table, as far as a reader needs it to find the block that holds an address.
 *
 * The table lies in the program's private memory, and is read through /proc while it changes, so what is found there
 * must be checked. runtime/heap/spans.h and wide_blocks.h explain it, and their files assert that these structs match.
 */
#pragma once

#include <stdint.h>

enum {
    SPAN_BITS = 16,
    SPAN_OFFSET_BITS = SPAN_BITS - 3,
    PACKED_SIZE_BITS = 14,
    PACKED_CHAIN_BITS = 10,
    PACKED_CHAIN_SHIFT = SPAN_OFFSET_BITS + PACKED_SIZE_BITS,
    PACKED_CELL_SHIFT = PACKED_CHAIN_SHIFT + PACKED_CHAIN_BITS,

    REGION_TABLE_UNIT = 64, /* A table's handle counts these, from 1, through all the slabs. */
    REGION_UNITS_PER_SLAB = 1 << 15,
    REGION_WIDE_SHARDS = 16,
};

/* These are addresses in the program. */
struct region_block_table {
    uint64_t directories; /* for each 4 GiB of addresses, a pointer to its spans */
    uint64_t slabs;       /* a pointer to each slab of the spans' tables */
    uint64_t shards;
};

struct region_block_span {
    uint64_t direct;
    uint32_t handle;
    uint16_t count;
    uint8_t capacity_bits, lock;
};

struct region_wide_shard {
    _Alignas(64) uint64_t lock;
    uint64_t count, capacity, blocks;
};

struct region_wide_block {
    uint64_t address, size;
    uint32_t cell, rest[7];
};
