/* Finding the heap's peak without a total that every thread writes.
 *
 * A thread keeps its net bytes to itself until they have drifted far enough. When the published total and its own drift
 * pass the high, it raises the high, and each cell saves its live bytes when it next changes. A lone thread raises the
 * high at every step, which is exact. Threads that see each other at it raise it in strides, to spare the cache line.
 * A thread publishes each of its first changes at once, so one that does little hides nothing from the others. */
#pragma once

#include "runtime/thread.h"

enum {
    PEAK_STRIDE = REGION_PEAK_ERROR / 4,
    PEAK_DRIFT = REGION_PEAK_ERROR - PEAK_STRIDE
};

/* Also called before a thread starts another, so that one that goes on alone finds the peak exactly. */
void peak_publish(struct thread *self);

void peak_raise(struct thread *self);
void peak_drifted(struct thread *self);

/* Call before each change to a heap cell. */
INLINE void peak_prepare_cell(struct thread *self, struct region_header *header, struct region_cell *cell)
{
    int64_t high = load_relaxed(&header->high);
    if (likely(load_relaxed(&cell->peak_stamp) == high))
        return;
    store_relaxed(&cell->peak_live, (int64_t)(load_relaxed(&cell->allocated) - load_relaxed(&cell->freed)));
    store_release(&cell->peak_stamp, high);
    if (unlikely(self->heap.known_high != high)) {
        self->heap.known_high = high;
        if (!load_relaxed(&header->peak_contended))
            store_relaxed(&header->peak_contended, 1);
    }
}

/* Add after the change to the cell, and subtract before it: the total then holds no block that the cells lack. */

INLINE void peak_add(struct thread *self, const struct region_header *header, uint64_t bytes)
{
    int64_t drift = self->heap.drift += (int64_t)bytes;
    if (unlikely(load_relaxed(&header->published) + drift > load_relaxed(&header->high) + self->heap.peak_slack))
        peak_raise(self);
    if (unlikely(drift > self->heap.most_drift))
        peak_drifted(self);
}

INLINE void peak_subtract(struct thread *self, uint64_t bytes)
{
    if (unlikely((self->heap.drift -= (int64_t)bytes) < -self->heap.most_drift))
        peak_drifted(self);
}

/* A thread that allocates, or begins to drift, adds to the peak's error from then until it ends. */
void peak_begin(void);
void peak_thread_joins(struct thread *self);
void peak_thread_leaves(struct thread *thread);
