/* Answers questions about pools by ranges of addresses, which the block table cannot do.
 *
 * A mark on eight bytes says that a block of a pool has started there since the allocator last handed them out. So the
 * marks in a range lead to every pool block in it, and no counted block from malloc lies under a mark. A backing is a
 * block from malloc that has left the block table because a pool lives in it. The thread must be THREAD_BUSY. */
#pragma once

#include "runtime/runtime.h"

enum {
    POOL_GRANULE = 8
};

/* Forgets all marks and backings, for a new region. */
void pool_marks_begin(void);

/* Returns false if there is no memory. */
bool pool_marks_add(uintptr_t address);

/* The highest marked granule from `lowest` up to that of `address`, or 0. */
uintptr_t pool_marks_find_below(uintptr_t address, uintptr_t lowest);

/* Calls back with each marked address in the range. With `erase`, the granules wholly inside it lose their marks. */
void pool_marks_visit(struct address_range range, bool erase, void (*visit)(void *context, uintptr_t address),
                      void *context);

bool pool_backing_add(struct address_range backing);

/* Forgets the backing that starts here, and returns its size; 0 if there is none. */
size_t pool_backing_take(uintptr_t start);

/* The other threads must be paused. */
void pool_backings_for_each(void (*visit)(void *context, struct address_range backing), void *context);
