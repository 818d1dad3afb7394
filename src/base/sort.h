/* Sorting by an integer key, in linear time. On thousands of items it takes a fraction of qsort()'s. */
#pragma once

#include "base/vec.h"

/* Every item begins with its key, a uint64_t. The order is ascending, and items with equal keys keep theirs. */
void sort_by_key(void *items, size_t count, size_t item_size);

#define VEC_SORT_BY_KEY(vec) sort_by_key((vec)->items, (vec)->count, VEC_ITEM_SIZE(vec))
