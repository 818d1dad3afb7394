/* Stores the blocks of the block table that do not fit into eight bytes: those that are large, timed, sampled, oddly
 * aligned or part of a pool. */
#pragma once

#include "runtime/heap/blocks.h"

enum {
    WIDE_FILTER_BITS = 16,
    WIDE_AREA_BITS = 14, /* one area in 32 holds a sample, at the default interval */
};

/* Two counting filters let a free skip the lookup for most addresses. Each byte counts the wide blocks that map to it,
 * and stays at the maximum once it gets there. The filter by area is tried first, because one cache line of it covers a
 * megabyte of heap and so is rarely a miss. The hashed filter is the more selective. */
extern __attribute__((visibility("hidden"))) _Atomic uint8_t wide_areas[1 << WIDE_FILTER_BITS],
    wide_filter[1 << WIDE_FILTER_BITS];

INLINE unsigned wide_area_index(uintptr_t address)
{
    return (address >> WIDE_AREA_BITS) % (1 << WIDE_FILTER_BITS);
}

INLINE unsigned wide_filter_index(uintptr_t address)
{
    return (unsigned)(address * GOLDEN_RATIO >> (64 - WIDE_FILTER_BITS));
}

/* This is all that most frees cost in the sampled mode. Relaxed loads are enough, because whatever passed the block to
 * this thread also made the stores to the filters visible. */
INLINE bool wide_blocks_may_hold(uintptr_t address)
{
    return unlikely(load_relaxed(&wide_areas[wide_area_index(address)])) &&
           load_relaxed(&wide_filter[wide_filter_index(address)]);
}

enum block_added wide_blocks_add(const struct block *block, struct block *replaced);
bool wide_blocks_take(uintptr_t address, enum block_kind kind, struct block *block);
bool wide_blocks_peek(uintptr_t address, enum block_kind kind, struct block *block);
void wide_blocks_for_each(void (*visit)(void *context, const struct block *block), void *context);
void wide_blocks_clear(void);

/* Tells a reader where the wide blocks lie. */
void wide_blocks_locate(struct region_block_table *table);
