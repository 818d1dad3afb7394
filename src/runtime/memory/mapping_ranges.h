/* Keeps two sets of address ranges: the program's anonymous mappings, and its large heap blocks.
 *
 * Each set is a treap, a search tree that random priorities keep balanced. Its nodes lie in the region, so that a
 * reader sees the ranges without any copying. All of it needs the thread THREAD_BUSY. */
#pragma once

#include "region/memory_records.h"
#include "runtime/runtime.h"

enum range_set {
    RANGES_OF_MAPPINGS,
    RANGES_OF_BLOCKS,
    RANGE_SETS
};

typedef void range_removed(void *context, region_ref cell, uint64_t bytes);

/* Call this when a new region begins. It empties both sets. */
void ranges_begin(void);

bool ranges_are_empty(enum range_set set);

/* Nothing in the set may overlap the range. Returns false if there is no memory. */
bool ranges_add(enum range_set set, uintptr_t start, uintptr_t end, enum region_range_kind kind, region_ref cell);

/* Cuts these addresses out of the set, telling `removed` of each piece. Returns the kind of one of the pieces, or
 * REGION_RANGE_UNUSED if there was none. */
enum region_range_kind ranges_cut(enum range_set set, uintptr_t start, uintptr_t end, range_removed *removed,
                                  void *context);

/* Removes the whole range that holds this address, if any. */
void ranges_drop(enum range_set set, uintptr_t address);

/* Visits the ranges of both sets, in no order. It takes no lock: unless the other threads are paused, a range may be
 * half written. */
void ranges_for_each(void (*visit)(void *context, struct region_range *range), void *context);
