#include "runtime/heap/blocks.h"

#include "runtime/heap/spans.h"
#include "runtime/heap/wide_blocks.h"

static bool overlap(const struct block *a, const struct block *b)
{
    return a->address == b->address || (a->address < b->address + b->size && b->address < a->address + a->size);
}

enum block_added blocks_add(const struct block *block, struct block *replaced)
{
    if (block->kind != BLOCK_OF_ALLOCATOR || block->lifetime_weight || block->probability > 0 ||
        !spans_accept(block->address, block->size))
        return wide_blocks_add(block, replaced);
    packed_block old = 0;
    if (!spans_add(block->address, pack_block(block->address, block->size, block->chain, block->cell), &old))
        return BLOCK_DROPPED;
    if (!old)
        return BLOCK_ADDED;
    unpack_block(block->address, old, replaced);
    if (overlap(block, replaced))
        return BLOCK_REPLACED;
    /* The allocator has put two blocks closer together than its description says. The older one keeps the slot. */
    spans_add(replaced->address, old, &old);
    return wide_blocks_add(block, replaced);
}

bool blocks_take(uintptr_t address, struct block *block)
{
    packed_block packed = spans_take(address);
    if (packed)
        unpack_block(address, packed, block);
    return packed || (wide_blocks_may_hold(address) && wide_blocks_take(address, BLOCK_OF_ALLOCATOR, block));
}

bool blocks_peek(uintptr_t address, struct block *block)
{
    packed_block packed = spans_peek(address);
    if (packed)
        unpack_block(address, packed, block);
    return packed || (wide_blocks_may_hold(address) && wide_blocks_peek(address, BLOCK_OF_ALLOCATOR, block));
}

void blocks_for_each(void (*visit)(void *context, const struct block *block), void *context)
{
    spans_for_each(visit, context);
    wide_blocks_for_each(visit, context);
}

void blocks_clear(void)
{
    spans_clear();
    wide_blocks_clear();
}

void blocks_locate(struct region_block_table *table)
{
    spans_locate(table);
    wide_blocks_locate(table);
}
