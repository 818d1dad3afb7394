#include "runtime/heap/spans.h"

#include <string.h>

#include "runtime/heap/allocator.h"
#include "runtime/os/private.h"

enum {
    DIRECT_BUDGET = 16 << 20,  /* bytes of tables that are direct from the start */
    CROWDED_BUDGET = 64 << 20, /* the same, for spans whose hash tables would be half as large */
    BUSY_BUDGET = 16 << 20,    /* bytes of tables that turn direct because their spans are busy */
    FREES_PER_PROMOTION = 4096,
    LEAST_CAPACITY_BITS = 3,
    TABLE_UNIT = sizeof(packed_block) << LEAST_CAPACITY_BITS,
    SLAB_SIZE = PRIVATE_HUGE_PAGE - PRIVATE_OVERHEAD,
    FIRST_SLAB_SIZE = 512 << 10,
    MAX_SLABS = 1 << 14, /* 32 GiB of tables */
    UNITS_PER_SLAB = PRIVATE_HUGE_PAGE / TABLE_UNIT,
};

struct spans spans;

/* The spans' tables are cut from large slabs, which are never given back to the kernel. A table that its span has
 * outgrown is kept for another span. */
static struct {
    struct lock lock;
    uint32_t slab_count;
    uint32_t used; /* bytes of the newest slab */
    uint32_t unused_tables[SPAN_OFFSET_BITS + 1];
    _Atomic size_t direct_bytes, busy_bytes;
    uint32_t first_directory, last_directory;
} supply;

static char *slabs[MAX_SLABS];

/* A table's handle is its position in the slabs, in units, counted from 1. */
static packed_block *table_at(uint32_t handle)
{
    handle--;
    return (packed_block *)(slabs[handle / UNITS_PER_SLAB] + (size_t)(handle % UNITS_PER_SLAB) * TABLE_UNIT);
}

static uint32_t cut_table(size_t size)
{
    if (supply.slab_count == 0 || supply.used + size > (supply.slab_count == 1 ? FIRST_SLAB_SIZE : SLAB_SIZE)) {
        if (supply.slab_count == MAX_SLABS)
            return 0;
        /* Most processes never fill the first slab, so its pages are taken only as they are touched. The others are
         * huge pages. */
        slabs[supply.slab_count] =
            supply.slab_count ? private_alloc(SLAB_SIZE) : private_alloc_sparse(FIRST_SLAB_SIZE, 0);
        if (!slabs[supply.slab_count])
            return 0;
        supply.slab_count++;
        supply.used = 0;
    }
    if (supply.slab_count == 1)
        private_charge(slabs[0], size);
    uint32_t handle = (supply.slab_count - 1) * UNITS_PER_SLAB + supply.used / TABLE_UNIT + 1;
    supply.used += size;
    return handle;
}

static uint32_t take_table(unsigned capacity_bits)
{
    size_t size = sizeof(packed_block) << capacity_bits;
    if (!lock_acquire(&supply.lock))
        return 0;
    uint32_t recycled = supply.unused_tables[capacity_bits], handle = recycled ? recycled : cut_table(size);
    if (recycled)
        supply.unused_tables[capacity_bits] = (uint32_t)table_at(recycled)[0];
    lock_release(&supply.lock);
    /* A new hash table is zero already, but this brings it into the cache in one pass and not a miss at a time. */
    if (recycled || (handle && capacity_bits < SPAN_BITS - spans.granule_bits))
        memset(table_at(handle), 0, size);
    return handle;
}

static void give_table_back(uint32_t handle, unsigned capacity_bits)
{
    if (!lock_acquire(&supply.lock))
        return;
    table_at(handle)[0] = supply.unused_tables[capacity_bits];
    supply.unused_tables[capacity_bits] = handle;
    lock_release(&supply.lock);
}

static COLD struct span *add_directory(uint32_t index)
{
    if (!lock_acquire(&supply.lock))
        return NULL;
    struct span *directory = load_relaxed(&spans.directories[index]);
    if (!directory) {
        directory = private_alloc_sparse(SPANS_PER_DIRECTORY * sizeof *directory, (size_t)2 * REGION_PAGE_SIZE);
        if (!supply.last_directory || index < supply.first_directory)
            supply.first_directory = index;
        if (index >= supply.last_directory)
            supply.last_directory = index + 1;
        store_release(&spans.directories[index], directory);
    }
    lock_release(&supply.lock);
    return directory;
}

static unsigned home_slot(unsigned offset, unsigned capacity_bits)
{
    return offset * (uint32_t)(GOLDEN_RATIO >> 32) >> (32 - capacity_bits);
}

/* Returns the slot with this offset, or the empty one where it belongs. */
static packed_block *probe(packed_block *table, unsigned capacity_bits, unsigned offset)
{
    unsigned mask = (1U << capacity_bits) - 1, index = home_slot(offset, capacity_bits);
    while (table[index] && packed_offset(table[index]) != offset)
        index = (index + 1) & mask;
    return &table[index];
}

static unsigned direct_bits(void)
{
    return SPAN_BITS - spans.granule_bits;
}

static unsigned direct_index(unsigned offset)
{
    return offset << 3 >> spans.granule_bits;
}

static unsigned most_blocks(unsigned capacity_bits)
{
    return (3U << capacity_bits) / 4;
}

/* Other threads may be changing the span. */
static size_t block_count(const struct span *span)
{
    const packed_block *table = load_acquire(&span->direct);
    size_t count = table ? 0 : __atomic_load_n(&span->count, __ATOMIC_RELAXED);
    for (size_t i = 0; table && i < 1U << direct_bits(); i++)
        count += __atomic_load_n(&table[i], __ATOMIC_RELAXED) != 0;
    return count;
}

/* A heap mostly grows upwards, and a new span then fills as the one below it did. */
static unsigned first_capacity_bits(const struct span *span, uintptr_t address)
{
    bool has_span_below = (uint32_t)address >> SPAN_BITS != 0;
    size_t spent = load_relaxed(&supply.direct_bytes);
    size_t expected = has_span_below && spent >= DIRECT_BUDGET ? block_count(span - 1) : 0;
    unsigned bits = LEAST_CAPACITY_BITS;
    while (bits < direct_bits() && expected >= most_blocks(bits))
        bits++;
    if (spent >= (bits + 1 == direct_bits() ? CROWDED_BUDGET : DIRECT_BUDGET))
        return bits;
    supply.direct_bytes += sizeof(packed_block) << direct_bits();
    return direct_bits();
}

static NOINLINE bool resize(struct span *span, unsigned bits)
{
    unsigned old_bits = span->capacity_bits;
    uint32_t handle = take_table(bits);
    if (!handle)
        return false;
    bool direct = bits == direct_bits();
    packed_block *table = table_at(handle);
    if (old_bits) {
        const packed_block *old = table_at(span->hashed);
        for (unsigned i = 0; i < 1U << old_bits; i++) {
            unsigned offset = packed_offset(old[i]);
            if (old[i])
                *(direct ? &table[direct_index(offset)] : probe(table, bits, offset)) = old[i];
        }
        give_table_back(span->hashed, old_bits);
    }
    span->hashed = handle;
    span->capacity_bits = (uint8_t)bits;
    if (direct)
        store_release(&span->direct, table);
    return true;
}

/* The span may have turned direct while this thread waited for its lock. */
static packed_block *locked_slot(struct span *span, uintptr_t address)
{
    packed_block *direct = load_relaxed(&span->direct);
    return direct ? &direct[direct_index(span_offset(address))]
                  : probe(table_at(span->hashed), span->capacity_bits, span_offset(address));
}

bool spans_add_hashed(uintptr_t address, packed_block packed, packed_block *replaced)
{
    struct span *directory = load_acquire(&spans.directories[address >> 32]);
    if (unlikely(!directory) && !(directory = add_directory(address >> 32)))
        return false;
    struct span *span = &directory[(uint32_t)address >> SPAN_BITS];
    if (!lock_acquire(&span->lock))
        return false;
    bool has_room = load_relaxed(&span->direct) || span->count < most_blocks(span->capacity_bits) ||
                    resize(span, span->capacity_bits ? span->capacity_bits + 1U : first_capacity_bits(span, address));
    if (has_room) {
        packed_block *slot = locked_slot(span, address);
        *replaced = *slot;
        span->count += !*slot;
        *slot = packed;
    }
    lock_release(&span->lock);
    return has_room;
}

/* Moves later entries back into the gap, so that no probe stops short of them. */
static void close_gap(packed_block *table, unsigned capacity_bits, unsigned gap)
{
    unsigned mask = (1U << capacity_bits) - 1;
    for (unsigned index = (gap + 1) & mask; table[index]; index = (index + 1) & mask) {
        unsigned home = home_slot(packed_offset(table[index]), capacity_bits);
        if (((index - home) & mask) >= ((index - gap) & mask)) {
            table[gap] = table[index];
            table[index] = 0;
            gap = index;
        }
    }
}

/* Short-lived blocks can keep a span busy however few it holds. Now and then a free makes its span direct, which soon
 * finds the busy ones without a count for each. */
static void promote_if_busy(struct span *span)
{
    static __thread unsigned frees;
    if (likely(++frees % FREES_PER_PROMOTION) || load_relaxed(&supply.busy_bytes) >= BUSY_BUDGET)
        return;
    supply.busy_bytes += sizeof(packed_block) << direct_bits();
    resize(span, direct_bits());
}

packed_block spans_take_hashed(uintptr_t address)
{
    struct span *directory = load_acquire(&spans.directories[address >> 32]);
    if (!directory)
        return 0;
    struct span *span = &directory[(uint32_t)address >> SPAN_BITS];
    if (!lock_acquire(&span->lock))
        return 0;
    packed_block *slot = span->capacity_bits ? locked_slot(span, address) : NULL;
    packed_block packed = slot ? span_take_slot(slot, address) : 0;
    if (packed && !load_relaxed(&span->direct)) {
        packed_block *table = table_at(span->hashed);
        close_gap(table, span->capacity_bits, (unsigned)(slot - table));
        span->count--;
        promote_if_busy(span);
    }
    lock_release(&span->lock);
    return packed;
}

packed_block spans_peek(uintptr_t address)
{
    struct span *directory = spans_cover(address) ? load_acquire(&spans.directories[address >> 32]) : NULL;
    struct span *span = directory ? &directory[(uint32_t)address >> SPAN_BITS] : NULL;
    if (!span || !lock_acquire(&span->lock))
        return 0;
    packed_block packed = span->capacity_bits ? __atomic_load_n(locked_slot(span, address), __ATOMIC_RELAXED) : 0;
    lock_release(&span->lock);
    return packed_offset(packed) == span_offset(address) ? packed : 0;
}

static void visit_span(const struct span *span, uintptr_t start, void (*visit)(void *, const struct block *),
                       void *context)
{
    const packed_block *table = table_at(span->hashed);
    for (unsigned i = 0; i < 1U << span->capacity_bits; i++) {
        if (table[i]) {
            struct block block;
            unpack_block(start, table[i], &block);
            visit(context, &block);
        }
    }
}

void spans_for_each(void (*visit)(void *context, const struct block *block), void *context)
{
    for (uintptr_t d = supply.first_directory; d < supply.last_directory; d++) {
        const struct span *directory = load_acquire(&spans.directories[d]);
        for (uintptr_t s = 0; directory && s < SPANS_PER_DIRECTORY; s++)
            if (directory[s].capacity_bits)
                visit_span(&directory[s], d << 32 | s << SPAN_BITS, visit, context);
    }
}

void spans_clear(void)
{
    for (uint32_t d = supply.first_directory; d < supply.last_directory; d++)
        if (load_relaxed(&spans.directories[d]))
            private_free(atomic_exchange(&spans.directories[d], NULL));
    while (supply.slab_count)
        private_free(slabs[--supply.slab_count]);
    memset(&supply, 0, sizeof supply);
    spans.in_use = false;
    spans.granule_bits = allocators_spacing_bits();
}

_Static_assert(sizeof(struct span) == sizeof(struct region_block_span) &&
                   offsetof(struct span, hashed) == offsetof(struct region_block_span, handle) &&
                   offsetof(struct span, capacity_bits) == offsetof(struct region_block_span, capacity_bits) &&
                   (int)TABLE_UNIT == REGION_TABLE_UNIT && (int)UNITS_PER_SLAB == REGION_UNITS_PER_SLAB,
               "a reader knows the layout of the spans");

void spans_locate(struct region_block_table *table)
{
    table->directories = (uintptr_t)spans.directories;
    table->slabs = (uintptr_t)slabs;
}
