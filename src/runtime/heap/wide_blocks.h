/* The part of the block table for blocks that do not pack: large, timed, sampled or oddly placed ones. */
#pragma once

#include "runtime/heap/blocks.h"

enum {
    WIDE_FILTER_BITS = 16
};

/* How many wide blocks hash to each byte; stuck once it reaches the maximum. */
extern __attribute__((visibility("hidden"))) _Atomic uint8_t wide_filter[1 << WIDE_FILTER_BITS];

INLINE unsigned wide_filter_index(uintptr_t address)
{
    return (unsigned)(address * GOLDEN_RATIO >> (64 - WIDE_FILTER_BITS));
}

/* The whole cost of a free in the sampled mode. Whatever passed the block to this thread also ordered the store. */
INLINE bool wide_blocks_may_hold(uintptr_t address)
{
    return load_relaxed(&wide_filter[wide_filter_index(address)]) != 0;
}

enum block_added wide_blocks_add(const struct block *block, struct block *replaced);
bool wide_blocks_take(uintptr_t address, struct block *block);
bool wide_blocks_peek(uintptr_t address, struct block *block);
void wide_blocks_for_each(void (*visit)(void *context, const struct block *block), void *context);
void wide_blocks_clear(void);
