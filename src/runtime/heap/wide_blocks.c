#include "runtime/heap/wide_blocks.h"

#include <string.h>

#include "region/memory_records.h"
#include "runtime/memory/memory.h"
#include "runtime/os/lock.h"
#include "runtime/os/private.h"

enum {
    SHARD_BITS = 4,
    SHARDS = 1 << SHARD_BITS,
    FIRST_CAPACITY = 64
};

/* The table is split into shards by address. A shard's lock also covers its part of the hashed filter. */
struct shard {
    _Alignas(64) struct lock lock;
    size_t count, capacity;
    struct block *blocks; /* address 0 is an empty slot */
};

_Atomic uint8_t wide_areas[1 << WIDE_FILTER_BITS], wide_filter[1 << WIDE_FILTER_BITS];

static struct shard shards[SHARDS];

static struct shard *shard_of(uintptr_t address)
{
    return &shards[wide_filter_index(address) >> (WIDE_FILTER_BITS - SHARD_BITS)];
}

static size_t home_slot(const struct shard *shard, uintptr_t address)
{
    return (address * GOLDEN_RATIO << SHARD_BITS) >> (64 - __builtin_ctzl(shard->capacity));
}

/* The slot with this address and kind, or the empty one where it belongs. */
static struct block *probe(const struct shard *shard, uintptr_t address, enum block_kind kind)
{
    size_t index = home_slot(shard, address);
    while (shard->blocks[index].address &&
           (shard->blocks[index].address != address || shard->blocks[index].kind != kind))
        index = (index + 1) & (shard->capacity - 1);
    return &shard->blocks[index];
}

static COLD bool grow(struct shard *shard)
{
    struct block *old = shard->blocks;
    size_t old_capacity = shard->capacity, capacity = old ? old_capacity * 2 : FIRST_CAPACITY;
    struct block *blocks = private_alloc(capacity * sizeof *blocks);
    if (!blocks)
        return false;
    shard->blocks = blocks;
    shard->capacity = capacity;
    for (size_t i = 0; old && i < old_capacity; i++)
        if (old[i].address)
            *probe(shard, old[i].address, old[i].kind) = old[i];
    private_free(old);
    return true;
}

static void adjust_filter(uintptr_t address, int change)
{
    _Atomic uint8_t *counter = &wide_filter[wide_filter_index(address)];
    if (load_relaxed(counter) != UINT8_MAX)
        add_relaxed(counter, change);
    _Atomic uint8_t *area = &wide_areas[wide_area_index(address)];
    uint8_t count = load_relaxed(area);
    while (count != UINT8_MAX && !atomic_compare_exchange_weak(area, &count, (uint8_t)(count + change)))
        continue;
}

static bool is_large_allocation(const struct block *block)
{
    return block->kind == BLOCK_OF_ALLOCATOR && block->size >= REGION_LARGE_BLOCK;
}

enum block_added wide_blocks_add(const struct block *block, struct block *replaced)
{
    struct shard *shard = shard_of(block->address);
    if (!lock_acquire(&shard->lock))
        return BLOCK_DROPPED;
    enum block_added result = BLOCK_DROPPED;
    if (shard->count < shard->capacity / 4 * 3 || grow(shard)) {
        struct block *slot = probe(shard, block->address, block->kind);
        result = slot->address ? BLOCK_REPLACED : BLOCK_ADDED;
        *replaced = *slot;
        *slot = *block;
    }
    if (result == BLOCK_ADDED) {
        shard->count++;
        adjust_filter(block->address, 1);
    }
    lock_release(&shard->lock);
    if (result != BLOCK_DROPPED && is_large_allocation(block))
        memory_large_block_added(block->address, block->size);
    return result;
}

/* Empties a slot, and moves later entries back so that no probe stops short of them. */
static void remove_slot(struct shard *shard, size_t gap)
{
    size_t mask = shard->capacity - 1;
    for (size_t index = (gap + 1) & mask; shard->blocks[index].address; index = (index + 1) & mask) {
        if (((index - home_slot(shard, shard->blocks[index].address)) & mask) >= ((index - gap) & mask)) {
            shard->blocks[gap] = shard->blocks[index];
            gap = index;
        }
    }
    shard->blocks[gap].address = 0;
    shard->count--;
}

bool wide_blocks_take(uintptr_t address, enum block_kind kind, struct block *block)
{
    struct shard *shard = shard_of(address);
    if (!lock_acquire(&shard->lock))
        return false;
    struct block *slot = shard->count ? probe(shard, address, kind) : NULL;
    bool found = slot && slot->address;
    if (found) {
        *block = *slot;
        remove_slot(shard, (size_t)(slot - shard->blocks));
        adjust_filter(address, -1);
    }
    lock_release(&shard->lock);
    if (found && is_large_allocation(block))
        memory_large_block_removed(address);
    return found;
}

bool wide_blocks_peek(uintptr_t address, enum block_kind kind, struct block *block)
{
    struct shard *shard = shard_of(address);
    if (!lock_acquire(&shard->lock))
        return false;
    *block = shard->count ? *probe(shard, address, kind) : (struct block){0};
    lock_release(&shard->lock);
    return block->address;
}

void wide_blocks_for_each(void (*visit)(void *context, const struct block *block), void *context)
{
    for (const struct shard *shard = shards; shard < shards + SHARDS; shard++)
        for (size_t i = 0; i < shard->capacity; i++)
            if (shard->blocks[i].address)
                visit(context, &shard->blocks[i]);
}

void wide_blocks_clear(void)
{
    enum {
        FILTER_PER_SHARD = sizeof wide_filter / SHARDS
    };
    bool was_used = false;
    for (size_t i = 0; i < SHARDS; i++) {
        struct block *blocks = shards[i].blocks;
        was_used |= blocks != NULL;
        memset(&shards[i], 0, sizeof shards[i]);
        if (blocks)
            memset((void *)&wide_filter[i * FILTER_PER_SHARD], 0, FILTER_PER_SHARD);
        private_free(blocks);
    }
    if (was_used)
        memset((void *)wide_areas, 0, sizeof wide_areas);
}

_Static_assert(sizeof shards == REGION_WIDE_SHARDS * sizeof(struct region_wide_shard) &&
                   offsetof(struct shard, blocks) == offsetof(struct region_wide_shard, blocks) &&
                   sizeof(struct block) == sizeof(struct region_wide_block) &&
                   offsetof(struct block, cell) == offsetof(struct region_wide_block, cell),
               "a reader knows the layout of the wide blocks");

void wide_blocks_locate(struct region_block_table *table)
{
    table->shards = (uintptr_t)shards;
}
