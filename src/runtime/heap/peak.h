/* Finds the heap's peak without a total that every thread has to write at every allocation.
 *
 * The region's header holds `published`, a total of live bytes, and `high`, the most that has been seen live. A thread
 * keeps its recent net change, called its drift, to itself, and adds it to the total only when it exceeds the thread's
 * allowance. After each allocation the thread compares the total plus its own drift with the high, and raises the high
 * if that is greater. Each cell then saves its live bytes when it next changes, which gives every stack its share.
 *
 * A thread cannot see the others' drift, so the high can be wrong by the sum of their allowances. Allowances therefore
 * come out of one budget. A thread starts with none, and earns one by publishing often.
 *
 * For example, the total is 1,000 KiB and the high 1,010 KiB. Thread A has a drift of 8 KiB, within its allowance of
 * 16 KiB. Thread B allocates 20 KiB, sees 1,020 KiB, and raises the high to that. The cells, which are exact, give the
 * true 1,028 KiB. Had B allocated only 5 KiB, nobody would have noticed that 1,013 KiB were live, and the reported peak
 * would have been 3 KiB too low, which is within A's allowance. With one thread nothing is hidden. */
#pragma once

#include "runtime/thread.h"

/* Adds the thread's drift to the total. It is also called before a thread starts another, so that the new one finds the
 * peak exactly if it goes on alone. */
void peak_publish(struct thread *self);

/* The slow paths of peak_add() and peak_subtract(). */
void peak_raise(struct thread *self);
void peak_drifted(struct thread *self);

/* Call this before each change to a heap cell. It saves the cell's share if the high has risen since the last one. */
INLINE void peak_prepare_cell(struct thread *self, struct region_header *header, struct region_cell *cell)
{
    int64_t high = load_relaxed(&header->high);
    if (likely((int64_t)own_counter(&cell->peak_stamp) == high))
        return;
    store_relaxed(&cell->peak_live, (int64_t)(load_relaxed(&cell->allocated) - load_relaxed(&cell->freed)));
    store_release(&cell->peak_stamp, high);
    if (unlikely(self->heap.known_high != high)) {
        self->heap.known_high = high;
        if (!load_relaxed(&header->peak_contended))
            store_relaxed(&header->peak_contended, 1);
    }
}

/* Add after the change to the cell, and subtract before it, so that the total holds no block that the cells lack. */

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
    if (unlikely((self->heap.drift -= (int64_t)bytes) < self->heap.least_drift))
        peak_drifted(self);
}

/* Returns false, and changes nothing, if the thread would have to publish. */
INLINE bool peak_try_subtract(struct thread *self, uint64_t bytes)
{
    int64_t drift = self->heap.drift - (int64_t)bytes;
    if (unlikely(drift < self->heap.least_drift))
        return false;
    self->heap.drift = drift;
    return true;
}

/* Call this now and then. A thread whose allowance has become more than its fair share gives the excess back. */
void peak_review_allowance(struct thread *self);

/* Forgets all threads and allowances, for a new region. */
void peak_begin(void);

/* A thread joins at its first allocation, and leaves when it ends. */
void peak_thread_joins(struct thread *self);
void peak_thread_leaves(struct thread *thread);
