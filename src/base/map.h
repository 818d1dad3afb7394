/* A hash map from any 64-bit key to a 64-bit value. Zeroed, it is empty. Adding or removing a key moves the values. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/cleanup.h"

struct map_entry {
    uint64_t key, value;
};

struct map {
    struct map_entry *entries; /* linear probing; key 0 marks a free slot */
    size_t capacity;           /* 0 or a power of two */
    size_t count;
    bool has_zero; /* key 0 lives outside the table */
    uint64_t zero_value;
};

/* Frees the table and leaves the map empty and usable. */
void map_deinit(struct map *map);
DEFINE_DEINIT(map_deinit, struct map)

/* Empties the map and keeps its memory. */
void map_clear(struct map *map);

/* The address of the key's value, or NULL. */
uint64_t *map_find(const struct map *map, uint64_t key);

/* The address of the key's value, which starts at 0 if the key is new. `added` may be NULL. */
uint64_t *map_slot(struct map *map, uint64_t key, bool *added);

/* False if the key was not there. */
bool map_remove(struct map *map, uint64_t key);

/* Visits the entries in no order: `for (size_t at = 0; map_next(&map, &at, &entry);)`. */
bool map_next(const struct map *map, size_t *position, struct map_entry *out);

static inline void map_put(struct map *map, uint64_t key, uint64_t value)
{
    *map_slot(map, key, NULL) = value;
}

static inline bool map_get(const struct map *map, uint64_t key, uint64_t *out)
{
    const uint64_t *value = map_find(map, key);
    if (value)
        *out = *value;
    return value != NULL;
}

/* One key from two 32-bit ids. */
static inline uint64_t map_pair(uint32_t high, uint32_t low)
{
    return (uint64_t)high << 32 | low;
}
