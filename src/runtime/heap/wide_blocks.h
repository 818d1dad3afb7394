/* The part of the block table for blocks that do not pack: large, timed, sampled or oddly placed ones. */
#pragma once

#include "runtime/heap/blocks.h"

enum {
    WIDE_FILTER_BITS = 16,
    WIDE_AREA_BITS = 14, /* one area in 32 holds a sample, at the default interval */
};

/* How many wide blocks fall to each byte; stuck once it reaches the maximum. The hashed filter is the sharper. The one
 * by area comes first because a cache line of it stands for a megabyte of heap, so it is rarely a miss. */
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

/* The whole cost of a free in the sampled mode. Whatever passed the block to this thread also ordered the store. */
INLINE bool wide_blocks_may_hold(uintptr_t address)
{
    return unlikely(load_relaxed(&wide_areas[wide_area_index(address)])) &&
           load_relaxed(&wide_filter[wide_filter_index(address)]);
}

enum block_added wide_blocks_add(const struct block *block, struct block *replaced);
bool wide_blocks_take(uintptr_t address, struct block *block);
bool wide_blocks_peek(uintptr_t address, struct block *block);
void wide_blocks_for_each(void (*visit)(void *context, const struct block *block), void *context);
void wide_blocks_clear(void);
