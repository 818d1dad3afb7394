/* A growing hash table that belongs to one thread. Entries are never removed, only cleared all at once. */
#pragma once

#include "runtime/runtime.h"

struct table_entry {
    uint64_t key; /* never 0 */
    uint32_t subkey;
    uint32_t tag; /* the user's, like value */
    uint64_t value;
};

/* All zero is an empty table. */
struct table {
    struct table_entry *entries;
    uint32_t capacity; /* a power of two */
    uint32_t count;
};

/* Keys keep their order as the table doubles, so that growing it is one pass through memory. */
INLINE uint32_t table_home(const struct table *table, uint64_t key, uint32_t subkey)
{
    return (uint32_t)(((key + ((uint64_t)subkey << 24)) * GOLDEN_RATIO >> 32) * table->capacity >> 32);
}

INLINE void table_prefetch(const struct table *table, uint64_t key, uint32_t subkey)
{
    if (likely(table->entries))
        __builtin_prefetch(&table->entries[table_home(table, key, subkey)]);
}

/* The entry with this key, or the empty one where it belongs. The table must have entries. */
INLINE struct table_entry *table_probe(const struct table *table, uint64_t key, uint32_t subkey)
{
    for (uint32_t index = table_home(table, key, subkey);; index++) {
        struct table_entry *entry = &table->entries[index & (table->capacity - 1)];
        if (likely(entry->key == key && entry->subkey == subkey) || entry->key == 0)
            return entry;
    }
}

INLINE struct table_entry *table_find(const struct table *table, uint64_t key, uint32_t subkey)
{
    if (unlikely(table->count == 0))
        return NULL;
    struct table_entry *entry = table_probe(table, key, subkey);
    return entry->key ? entry : NULL;
}

/* Adds or replaces. Returns false if there is no memory. */
bool table_put(struct table *table, struct table_entry entry);

/* Keeps the memory of a small table. */
void table_clear(struct table *table);
