#include "runtime/heap/pool_marks.h"

#include "runtime/os/lock.h"
#include "runtime/os/table.h"

/* Marks form a bitmap of two levels. A granule is eight bytes of memory. A line has one bit for each of 64 granules,
 * and an area has one bit for each of 64 lines. */
enum {
    LINE_SIZE = 64 * POOL_GRANULE,
    AREA_SIZE = 64 * LINE_SIZE,
    SHARD_BITS = 5,
};

/* One table holds all three kinds of entry, told apart by these subkeys. An entry's key is its address plus one. Its
 * value is the bits of a line or an area, or the size of a backing. */
enum entry_kind {
    LINE,
    AREA,
    BACKING
};

static struct shard {
    _Alignas(64) struct lock lock;
    struct table entries;
} shards[1 << SHARD_BITS];

/* Every mark lies between these. */
static _Atomic uintptr_t lowest_mark, highest_mark;

void pool_marks_begin(void)
{
    if (!highest_mark)
        return;
    lowest_mark = highest_mark = 0;
    for (struct shard *shard = shards; shard < shards + (1 << SHARD_BITS); shard++) {
        lock_release(&shard->lock);
        table_clear(&shard->entries);
    }
}

/* Returns NULL if the lock was abandoned. */
static struct shard *lock_shard(uintptr_t address)
{
    struct shard *shard = &shards[address / AREA_SIZE * GOLDEN_RATIO >> (64 - SHARD_BITS)];
    return lock_acquire(&shard->lock) ? shard : NULL;
}

static uint64_t value_at(const struct shard *shard, enum entry_kind kind, uintptr_t start)
{
    const struct table_entry *entry = table_find(&shard->entries, start + 1, kind);
    return entry ? entry->value : 0;
}

static bool set_value(struct shard *shard, enum entry_kind kind, uintptr_t start, uint64_t value)
{
    struct table_entry *entry = table_find(&shard->entries, start + 1, kind);
    if (entry)
        entry->value = value;
    return entry || table_put(&shard->entries, (struct table_entry){.key = start + 1, .subkey = kind, .value = value});
}

static uintptr_t round_down(uintptr_t address, uintptr_t unit)
{
    return address - address % unit;
}

static uint64_t bit_of(uintptr_t address, uintptr_t unit)
{
    return UINT64_C(1) << address / unit % 64;
}

/* Returns a bit for each of the 64 units from `base` that overlaps the addresses from `first` through `last`. */
static uint64_t bits_between(uintptr_t base, uintptr_t unit, uintptr_t first, uintptr_t last)
{
    uint64_t from_first = first <= base ? ~UINT64_C(0) : -bit_of(first, unit);
    return last - base >= 64 * unit ? from_first : from_first & (2 * bit_of(last, unit) - 1);
}

static void widen_bounds(uintptr_t address)
{
    for (uintptr_t low = lowest_mark;
         (!low || address < low) && !atomic_compare_exchange_weak(&lowest_mark, &low, address);)
        continue;
    for (uintptr_t high = highest_mark; address > high && !atomic_compare_exchange_weak(&highest_mark, &high, address);)
        continue;
}

bool pool_marks_add(uintptr_t address)
{
    widen_bounds(address);
    struct shard *shard = lock_shard(address);
    if (!shard)
        return false;
    uintptr_t area = round_down(address, AREA_SIZE), line = round_down(address, LINE_SIZE);
    bool added = set_value(shard, AREA, area, value_at(shard, AREA, area) | bit_of(address, LINE_SIZE)) &&
                 set_value(shard, LINE, line, value_at(shard, LINE, line) | bit_of(address, POOL_GRANULE));
    lock_release(&shard->lock);
    return added;
}

static uintptr_t highest_in_area(const struct shard *shard, uintptr_t area, uintptr_t first, uintptr_t last)
{
    uint64_t lines = value_at(shard, AREA, area) & bits_between(area, LINE_SIZE, first, last);
    while (lines) {
        unsigned index = 63 - (unsigned)__builtin_clzll(lines);
        uintptr_t line = area + (uintptr_t)index * LINE_SIZE;
        uint64_t granules = value_at(shard, LINE, line) & bits_between(line, POOL_GRANULE, first, last);
        if (granules)
            return line + (uintptr_t)(63 - __builtin_clzll(granules)) * POOL_GRANULE;
        lines &= ~(UINT64_C(1) << index);
    }
    return 0;
}

uintptr_t pool_marks_find_below(uintptr_t address, uintptr_t lowest)
{
    for (uintptr_t area = round_down(address, AREA_SIZE);; area -= AREA_SIZE) {
        struct shard *shard = lock_shard(area);
        if (!shard)
            return 0;
        uintptr_t found = highest_in_area(shard, area, lowest, address);
        lock_release(&shard->lock);
        if (found || area <= lowest)
            return found;
    }
}

struct visit {
    struct address_range range;
    bool erase;
    void (*call)(void *context, uintptr_t address);
    void *context;
};

/* Returns the marks that the line keeps. */
static uint64_t visit_line(const struct visit *visit, uintptr_t line, uint64_t granules)
{
    struct address_range range = visit->range;
    uint64_t inside = granules & bits_between(line, POOL_GRANULE, range.start, range.start + range.size - 1);
    for (; inside; inside &= inside - 1) {
        uintptr_t granule = line + (uintptr_t)__builtin_ctzll(inside) * POOL_GRANULE;
        for (uintptr_t address = granule; address < granule + POOL_GRANULE; address++)
            if (range_holds(range, address))
                visit->call(visit->context, address);
        if (visit->erase && range_holds(range, granule) && range_holds(range, granule + POOL_GRANULE - 1))
            granules &= ~bit_of(granule, POOL_GRANULE);
    }
    return granules;
}

static void visit_area(const struct visit *visit, struct shard *shard, uintptr_t area)
{
    struct address_range range = visit->range;
    uint64_t lines = value_at(shard, AREA, area);
    uint64_t inside = lines & bits_between(area, LINE_SIZE, range.start, range.start + range.size - 1);
    for (; inside; inside &= inside - 1) {
        uintptr_t line = area + (uintptr_t)__builtin_ctzll(inside) * LINE_SIZE;
        uint64_t granules = visit_line(visit, line, value_at(shard, LINE, line));
        set_value(shard, LINE, line, granules);
        if (!granules)
            set_value(shard, AREA, area, lines &= ~bit_of(line, LINE_SIZE));
    }
}

void pool_marks_visit(struct address_range range, bool erase, void (*visit)(void *context, uintptr_t address),
                      void *context)
{
    if (!range.size)
        return;
    uintptr_t low = load_relaxed(&lowest_mark), high = load_relaxed(&highest_mark), end = range.start + range.size - 1;
    uintptr_t first = range.start > low ? range.start : low, last = end < high ? end : high;
    for (uintptr_t area = round_down(first, AREA_SIZE); first <= last && area <= last; area += AREA_SIZE) {
        struct shard *shard = lock_shard(area);
        if (!shard)
            continue;
        visit_area(&(struct visit){range, erase, visit, context}, shard, area);
        lock_release(&shard->lock);
    }
}

/* ---- Backings ---- */

bool pool_backing_add(struct address_range backing)
{
    struct shard *shard = pool_marks_add(backing.start) ? lock_shard(backing.start) : NULL;
    if (!shard)
        return false;
    bool added = set_value(shard, BACKING, backing.start, backing.size);
    lock_release(&shard->lock);
    return added;
}

size_t pool_backing_take(uintptr_t start)
{
    bool may_be_one = start >= load_relaxed(&lowest_mark) && start <= load_relaxed(&highest_mark);
    struct shard *shard = may_be_one ? lock_shard(start) : NULL;
    if (!shard)
        return 0;
    size_t size = value_at(shard, BACKING, start);
    if (size)
        set_value(shard, BACKING, start, 0);
    lock_release(&shard->lock);
    return size;
}

void pool_backings_for_each(void (*visit)(void *context, struct address_range backing), void *context)
{
    for (const struct shard *shard = shards; shard < shards + (1 << SHARD_BITS); shard++) {
        for (uint32_t i = 0; i < shard->entries.capacity; i++) {
            const struct table_entry *entry = &shard->entries.entries[i];
            if (entry->key && entry->subkey == BACKING && entry->value)
                visit(context, (struct address_range){entry->key - 1, entry->value});
        }
    }
}
