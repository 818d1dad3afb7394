/* Stores the ordinary blocks of the block table, in eight bytes each. The address space is divided into spans of 64
 * KiB, and each span that holds blocks has a table of its own.
 *
 * A direct table has a slot for every address at which a block can start, so it needs no probing and no lock, and
 * neighbours in the heap are neighbours in the table. But its size follows the span, not the blocks, so only the first
 * few megabytes of tables are direct from the start. Later spans begin with a hash table under a lock, which turns
 * direct when it has grown as large, or when the span is busy. */
#pragma once

#include "runtime/heap/blocks.h"
#include "runtime/os/lock.h"

/* From the lowest bit up, it holds the block's offset in its span divided by eight, its size, how often it has been
 * regrown, and its cell. 0 means that there is no block. */
typedef uint64_t packed_block;

enum {
    REFS_PER_CELL = sizeof(struct region_cell) / REGION_REF_UNIT,
    SPANS_PER_DIRECTORY = 1 << 16,
    SPAN_DIRECTORIES = 1 << 16,
};

struct span {
    packed_block *_Atomic direct;
    uint32_t hashed; /* see table_at() */
    uint16_t count;
    uint8_t capacity_bits; /* 0 without a hash table */
    struct lock lock;
};

extern __attribute__((visibility("hidden"))) struct spans {
    struct span *_Atomic directories[SPAN_DIRECTORIES];
    unsigned granule_bits; /* no two blocks start in one granule */
    bool in_use;           /* the heap has been exact since the table was cleared */
} spans;

INLINE bool spans_cover(uintptr_t address)
{
    return !(address & (UINT64_C(0xffff) << 48 | 7));
}

INLINE bool spans_accept(uintptr_t address, uint64_t size)
{
    return spans_cover(address) && size < 1U << PACKED_SIZE_BITS;
}

INLINE unsigned span_offset(uintptr_t address)
{
    return (uint16_t)address >> 3;
}

INLINE unsigned packed_offset(packed_block packed)
{
    return packed & ((1U << SPAN_OFFSET_BITS) - 1);
}

/* The address must lie in the span whose table holds `packed`. */
INLINE bool packed_is_at(packed_block packed, uintptr_t address)
{
    return packed && !packed_offset(packed ^ address >> 3);
}

INLINE uint64_t packed_size(packed_block packed)
{
    return packed >> SPAN_OFFSET_BITS & ((1U << PACKED_SIZE_BITS) - 1);
}

INLINE region_ref packed_cell(packed_block packed)
{
    return (region_ref)(packed >> PACKED_CELL_SHIFT) * REFS_PER_CELL;
}

INLINE packed_block pack_block(uintptr_t address, uint64_t size, uint64_t chain, region_ref cell)
{
    return span_offset(address) | size << SPAN_OFFSET_BITS | chain << PACKED_CHAIN_SHIFT |
           (uint64_t)(cell / REFS_PER_CELL) << PACKED_CELL_SHIFT;
}

/* `in_span` is any address of the block's span. The block is filled in place, since copying a struct that has just been
 * written field by field stalls the processor. */
INLINE void unpack_block(uintptr_t in_span, packed_block packed, struct block *block)
{
    *block = (struct block){.count = 1};
    block->address = in_span >> SPAN_BITS << SPAN_BITS | packed_offset(packed) << 3;
    block->size = packed_size(packed);
    block->cell = packed_cell(packed);
    block->chain = packed >> PACKED_CHAIN_SHIFT & REGION_LONGEST_CHAIN;
}

/* The address's slot if its span has a direct table, else NULL. The address must be covered. */
INLINE packed_block *spans_direct_slot(uintptr_t address)
{
    struct span *directory = load_acquire(&spans.directories[address >> 32]);
    if (unlikely(!directory))
        return NULL;
    packed_block *table = load_acquire(&directory[(uint32_t)address >> SPAN_BITS].direct);
    return likely(table) ? &table[address % (1 << SPAN_BITS) >> spans.granule_bits] : NULL;
}

bool spans_add_hashed(uintptr_t address, packed_block packed, packed_block *replaced);
packed_block spans_take_hashed(uintptr_t address);

/* Returns false if the block was dropped. */
INLINE bool spans_add(uintptr_t address, packed_block packed, packed_block *replaced)
{
    packed_block *slot = spans_direct_slot(address);
    if (unlikely(!slot))
        return spans_add_hashed(address, packed, replaced);
    *replaced = *slot;
    *slot = packed;
    return true;
}

INLINE packed_block span_take_slot(packed_block *slot, uintptr_t address)
{
    packed_block packed = *slot;
    if (unlikely(packed_offset(packed) != span_offset(address)))
        return 0;
    *slot = 0;
    return packed;
}

INLINE packed_block spans_take(uintptr_t address)
{
    if (unlikely(!spans_cover(address)))
        return 0;
    packed_block *slot = spans_direct_slot(address);
    return likely(slot) ? span_take_slot(slot, address) : spans_take_hashed(address);
}

/* The block that starts at this address, or 0. It may be another thread's. */
packed_block spans_peek(uintptr_t address);

void spans_for_each(void (*visit)(void *context, const struct block *block), void *context);
void spans_clear(void);

/* Tells a reader where the spans lie. */
void spans_locate(struct region_block_table *table);
