#include "runtime/os/table.h"

#include <string.h>

#include "runtime/os/private.h"

enum {
    FIRST_CAPACITY = 128,
    KEPT_CAPACITY = 1024
};

static COLD bool grow(struct table *table)
{
    struct table old = *table;
    struct table grown = {.capacity = old.entries ? old.capacity * 2 : FIRST_CAPACITY, .count = old.count};
    grown.entries = private_alloc(grown.capacity * sizeof *grown.entries);
    if (!grown.entries)
        return false;
    for (uint32_t i = 0; old.entries && i < old.capacity; i++)
        if (old.entries[i].key)
            *table_probe(&grown, old.entries[i].key, old.entries[i].subkey) = old.entries[i];
    *table = grown;
    private_free(old.entries);
    return true;
}

bool table_put(struct table *table, struct table_entry entry)
{
    if (table->count >= table->capacity / 2 && !grow(table))
        return false;
    struct table_entry *slot = table_probe(table, entry.key, entry.subkey);
    table->count += slot->key == 0;
    *slot = entry;
    return true;
}

void table_clear(struct table *table)
{
    struct table old = *table;
    if (old.capacity > KEPT_CAPACITY) {
        *table = (struct table){0};
        private_free(old.entries);
    } else if (old.count) {
        memset(old.entries, 0, old.capacity * sizeof *old.entries);
        table->count = 0;
    }
}
