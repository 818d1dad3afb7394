#include "base/map.h"

#include "base/alloc.h"
#include "base/hash.h"

enum {
    FIRST_CAPACITY = 16
};

/* The capacity salts the hash: copying one map into a smaller one in table order would otherwise pile up. */
static size_t home_of(const struct map *map, uint64_t key)
{
    return hash_u64(hash_u64(key) + map->capacity) & (map->capacity - 1);
}

/* The key's entry, or the free one where it belongs. */
static struct map_entry *probe(const struct map *map, uint64_t key)
{
    size_t index = home_of(map, key);
    while (map->entries[index].key && map->entries[index].key != key)
        index = (index + 1) & (map->capacity - 1);
    return &map->entries[index];
}

static void grow(struct map *map)
{
    struct map old = *map;
    map->capacity = old.capacity ? old.capacity * 2 : FIRST_CAPACITY;
    map->entries = xcalloc(map->capacity, sizeof *map->entries);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.entries[i].key)
            *probe(map, old.entries[i].key) = old.entries[i];
    free(old.entries);
}

void map_deinit(struct map *map)
{
    free(map->entries);
    *map = (struct map){0};
}

void map_clear(struct map *map)
{
    if (map->count && map->entries)
        memset(map->entries, 0, map->capacity * sizeof *map->entries);
    *map = (struct map){.entries = map->entries, .capacity = map->capacity};
}

uint64_t *map_find(const struct map *map, uint64_t key)
{
    if (key == 0)
        return map->has_zero ? (uint64_t *)&map->zero_value : NULL;
    if (!map->capacity)
        return NULL;
    struct map_entry *entry = probe(map, key);
    return entry->key ? &entry->value : NULL;
}

uint64_t *map_slot(struct map *map, uint64_t key, bool *added)
{
    bool is_new;
    uint64_t *value;
    if (key == 0) {
        is_new = !map->has_zero;
        map->has_zero = true;
        value = &map->zero_value;
    } else {
        if (map->count * 4 >= map->capacity * 3)
            grow(map);
        struct map_entry *entry = probe(map, key);
        is_new = !entry->key;
        entry->key = key;
        value = &entry->value;
    }
    map->count += is_new;
    if (added)
        *added = is_new;
    return value;
}

/* Moves later entries of the probe run back over the hole, so that no tombstones build up. */
static void close_hole(struct map *map, size_t hole)
{
    size_t mask = map->capacity - 1;
    for (size_t next = (hole + 1) & mask; map->entries[next].key; next = (next + 1) & mask) {
        size_t displacement = (next - home_of(map, map->entries[next].key)) & mask;
        if (displacement >= ((next - hole) & mask)) {
            map->entries[hole] = map->entries[next];
            hole = next;
        }
    }
    map->entries[hole] = (struct map_entry){0};
}

bool map_remove(struct map *map, uint64_t key)
{
    if (!map_find(map, key))
        return false;
    if (key == 0) {
        map->has_zero = false;
        map->zero_value = 0;
    } else {
        close_hole(map, (size_t)(probe(map, key) - map->entries));
    }
    map->count--;
    return true;
}

bool map_next(const struct map *map, size_t *position, struct map_entry *out)
{
    while (*position < map->capacity) {
        *out = map->entries[(*position)++];
        if (out->key)
            return true;
    }
    *out = (struct map_entry){0, map->zero_value};
    return (*position)++ == map->capacity && map->has_zero;
}
