/* Maps addresses to values through ranges that may overlap. Where they do, the one added last wins. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/vec.h"

struct range {
    uint64_t start, end; /* end is excluded */
    uint32_t value;
    uint32_t order;
};

/* All zeros is an empty map. */
struct range_map {
    VEC(struct range) ranges;
    bool is_tangled; /* the ranges are not known to be sorted and disjoint */
    uint32_t added;
};

void range_map_deinit(struct range_map *map);
void range_map_add(struct range_map *map, uint64_t start, uint64_t end, uint32_t value);

/* NULL if no range holds the address. The first search after an addition takes O(n log n), later ones O(log n). */
const struct range *range_map_find(struct range_map *map, uint64_t address);
