#include "record/locks/lock_place.h"

enum {
    MOST_WIDE_BLOCKS = 1 << 12, /* in a shard; searching more would hold up the looks */
};

static bool read_all(struct remote_process *process, uint64_t address, void *out, size_t size)
{
    return remote_read(process, address, out, size) == size;
}

static uint64_t read_pointer(struct remote_process *process, uint64_t array, uint64_t index)
{
    uint64_t pointer;
    return read_all(process, array + index * sizeof pointer, &pointer, sizeof pointer) ? pointer : 0;
}

/* Searches the packed blocks that start in the span with this number. */
static region_ref find_in_span(struct remote_process *process, const struct region_block_table *table, uint64_t number,
                               uint64_t address)
{
    uint64_t directory = read_pointer(process, table->directories, (uint16_t)(number >> (32 - SPAN_BITS)));
    struct region_block_span span;
    if (!directory || !read_all(process, directory + (uint16_t)number * sizeof span, &span, sizeof span) ||
        !span.handle || span.capacity_bits > SPAN_OFFSET_BITS)
        return 0;
    uint64_t slots = read_pointer(process, table->slabs, (span.handle - 1) / REGION_UNITS_PER_SLAB) +
                     (uint64_t)((span.handle - 1) % REGION_UNITS_PER_SLAB) * REGION_TABLE_UNIT;
    size_t count = (size_t)1 << span.capacity_bits;
    CLEANUP(free) uint64_t *blocks = xcalloc(count, sizeof *blocks);
    read_all(process, slots, blocks, count * sizeof *blocks);
    for (size_t i = 0; i < count; i++) {
        uint64_t start = number << SPAN_BITS | (blocks[i] & ((1U << SPAN_OFFSET_BITS) - 1)) << 3;
        if (address - start < (blocks[i] >> SPAN_OFFSET_BITS & ((1U << PACKED_SIZE_BITS) - 1)))
            return (region_ref)((blocks[i] >> PACKED_CELL_SHIFT) * (sizeof(struct region_cell) / REGION_REF_UNIT));
    }
    return 0;
}

/* A block of a pool may lie inside one from an allocator, and the smaller says more. */
static region_ref find_in_wide(struct remote_process *process, const struct region_block_table *table, uint64_t address)
{
    struct region_wide_shard shards[REGION_WIDE_SHARDS];
    struct region_wide_block best = {.size = UINT64_MAX};
    if (!read_all(process, table->shards, shards, sizeof shards))
        return 0;
    for (const struct region_wide_shard *shard = shards; shard < shards + REGION_WIDE_SHARDS; shard++) {
        if (!shard->count || shard->capacity > MOST_WIDE_BLOCKS)
            continue;
        CLEANUP(free) struct region_wide_block *blocks = xcalloc(shard->capacity, sizeof *blocks);
        read_all(process, shard->blocks, blocks, shard->capacity * sizeof *blocks);
        for (size_t i = 0; i < shard->capacity; i++)
            if (blocks[i].address && address - blocks[i].address < blocks[i].size && blocks[i].size < best.size)
                best = blocks[i];
    }
    return best.cell;
}

/* A module's variables follow its code. */
static struct remote_module *find_module(struct remote_process *process, uint64_t address)
{
    uint64_t code = 0;
    VEC_FOREACH (mapping, &process->mappings)
        if (mapping->start <= address)
            code = mapping->start;
    const struct remote_mapping *mapping = remote_find_mapping(process, code);
    return mapping && mapping->module && address < mapping->module->load.end ? mapping->module : NULL;
}

struct lock_place lock_place_find(struct remote_process *process, uint64_t address)
{
    struct lock_place place = {find_module(process, address)};
    const struct region_header *header = image_header(process->image);
    if (place.module || !header)
        return place;
    /* A packed block is smaller than a span, so it starts in the lock's own span or in the one before. */
    struct region_block_table table = header->block_table;
    uint64_t span = address >> SPAN_BITS;
    place.cell = find_in_span(process, &table, span, address)    ?: find_in_span(process, &table, span - 1, address)
                                                                 ?: find_in_wide(process, &table, address);
    return place;
}
