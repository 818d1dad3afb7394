/* Counts allocations and frees in the calling thread's cells.
 *
 * The inline functions handle the common event from start to end: a small block, from a stack that is in the thread's
 * stack cache. Everything else goes to heap.c. All of them take a thread that hook_enter() returned, and the caller
 * must call thread_leave() afterwards. Before an allocation is counted, `self->heap.entry` must say which function made
 * it. */
#pragma once

#include "region/entries.h"
#include "runtime/heap/allocator.h"
#include "runtime/heap/passing.h"
#include "runtime/heap/peak.h"
#include "runtime/heap/spans.h"
#include "runtime/heap/wide_blocks.h"
#include "runtime/leaks/leak_scan.h"
#include "runtime/modules.h"

/* This is region_size_class() of each size that can be packed, in steps of eight bytes. */
extern __attribute__((visibility("hidden"))) const uint8_t small_size_classes[(1 << PACKED_SIZE_BITS) / 8 + 1];

void heap_configure(struct thread *self, unsigned mode, uint64_t interval);

/* One call may lead to several allocators, through a pointer, and each must count in a cell of its own. The low bits of
 * a stack pointer are always zero, so the functions here take the allocator's index in those. The stack cache then
 * keeps the allocators apart at no cost. */
INLINE struct caller caller_of_allocator(struct caller caller, unsigned index)
{
    return (struct caller){caller.pc, caller.sp | index, caller.fp};
}

/* The general paths, for which the thread must be THREAD_BUSY. `previous` is the block that a realloc replaced. */
void heap_count_block(struct thread *self, uintptr_t address, uint64_t size, const struct caller *caller,
                      const struct cell_handle *known, const struct block *previous);
void heap_count_free(struct thread *self, const struct block *block);
void heap_free_unpacked(struct thread *self, uintptr_t address);

INLINE void heap_add_allocation(struct thread *self, struct region_cell *cell, uint64_t count, uint64_t bytes)
{
    struct region_header *header = region_header();
    cell_mark_dirty(header, cell);
    peak_prepare_cell(self, header, cell);
    cell_add(&cell->allocs, count, bytes);
    peak_add(self, header, bytes);
}

/* The bytes must have been taken from the peak's total already. */
INLINE void heap_add_free_to_cell(struct thread *self, struct region_cell *cell, uint64_t count, uint64_t bytes,
                                  bool temporary)
{
    struct region_header *header = region_header();
    cell_mark_dirty(header, cell);
    peak_prepare_cell(self, header, cell);
    cell_add(&cell->frees, count, bytes);
    own_counter(&cell->temporary) += temporary ? count : 0;
}

/* Returns the cell that took the free, or NULL. */
INLINE struct region_cell *heap_add_free(struct thread *self, region_ref origin, uint64_t count, uint64_t bytes,
                                         bool temporary)
{
    region_ref ref = lane_cell_for_frees(&self->lane, origin);
    if (unlikely(!ref)) {
        count_loss(REGION_LOST_HEAP_EVENTS);
        return NULL;
    }
    struct region_cell *cell = region_at(ref);
    peak_subtract(self, bytes);
    heap_add_free_to_cell(self, cell, count, bytes, temporary);
    return cell;
}

INLINE void heap_count_packed_free(struct thread *self, uintptr_t address, packed_block packed)
{
    heap_add_free(self, packed_cell(packed), 1, packed_size(packed), address == self->heap.last_block);
}

/* How many times a block has been grown, once realloc has made `previous` this size. */
INLINE uint16_t chain_after(const struct block *previous, uint64_t size)
{
    return previous ? previous->chain + (size > previous->size && previous->chain < REGION_LONGEST_CHAIN) : 0;
}

INLINE void note_regrowth(struct region_detail *detail, const struct block *previous, uint64_t size, uint64_t count)
{
    if (!previous || size <= previous->size)
        return;
    detail->regrowths += count;
    detail->regrown_bytes += previous->size * count;
    detail->chains += previous->chain == 0 ? count : 0;
    if (chain_after(previous, size) > detail->longest_chain)
        detail->longest_chain = chain_after(previous, size);
}

/* A new block's slot is empty, unless the free of an earlier block at its address went unseen. Reading the slot makes
 * the processor wait for memory, where writing it does not. So a thread that has made many blocks checks only some
 * slots, unless one of them has shown that frees are being missed. */
INLINE bool must_check_slot(const struct thread *self)
{
    return !(self->heap.until_timed & self->heap.unchecked_slots);
}

INLINE void heap_on_exact_allocation(struct thread *self, uintptr_t address, uint64_t size, struct caller caller,
                                     const struct block *previous)
{
    thread_set_state(self, THREAD_BUSY);
    /* The slot is often not in the cache. Asking for it first lets it arrive while the stack is recognised. */
    packed_block *slot = likely(spans_accept(address, size)) ? spans_direct_slot(address) : NULL;
    __builtin_prefetch(slot, 1);
    struct cell_handle *handle = stack_cache_find(&self->stack_cache, self->walker.stack.start, caller, self->context);
    if (unlikely(!handle) || unlikely(!slot) || unlikely(self->heap.until_timed <= 0) ||
        (unlikely(must_check_slot(self)) && unlikely(*(volatile packed_block *)slot))) {
        struct caller copy = caller;
        heap_count_block(self, address, size, &copy, handle, previous);
        return;
    }
    self->heap.until_timed--;
    self->heap.last_block = address;
    *slot = pack_block(address, size, chain_after(previous, size), handle->ref);
    heap_add_allocation(self, handle->cell, 1, size);

    /* The cell's own size class needs no count, which spares most stacks a cache line. A stack whose sizes vary counts
     * them all from then on, so that this branch stays predictable. */
    if (size != handle->only_size) {
        handle->only_size = MIXED_SIZES;
        handle->detail->sizes[small_size_classes[(size + 7) / 8]]++;
    }
    note_regrowth(handle->detail, previous, size, 1);
}

/* These do the work of the two functions below, for a thread whose mode is not exact. */
void heap_on_inexact_allocation(struct thread *self, uintptr_t address, uint64_t size, uintptr_t pc, uintptr_t sp,
                                uintptr_t fp);
void heap_on_inexact_free(struct thread *self, uintptr_t address);

/* For a block that an allocator has just handed out, and whose contents the program cannot rely on yet. */
INLINE void heap_on_allocation(struct thread *self, void *block, uint64_t size, struct caller caller)
{
    if (unlikely(!block))
        return;
    if (unlikely(self->heap.mode != REGION_GATE_EXACT)) {
        heap_on_inexact_allocation(self, (uintptr_t)block, size, caller.pc, caller.sp, caller.fp);
        return;
    }
    if (unlikely(self->heap.scrubs))
        leak_scrub(block, size);
    heap_on_exact_allocation(self, (uintptr_t)block, size, caller, NULL);
}

INLINE void heap_on_free(struct thread *self, void *block)
{
    uintptr_t address = (uintptr_t)block;
    if (unlikely(self->heap.mode != REGION_GATE_EXACT)) {
        heap_on_inexact_free(self, address);
        return;
    }
    thread_set_state(self, THREAD_BUSY);
    packed_block packed = spans_take(address);
    if (likely(packed))
        heap_count_packed_free(self, address, packed);
    else
        heap_free_unpacked(self, address);
}

/* Does the work of heap_on_free() if that takes no call, which would make a hook save registers. Otherwise it changes
 * nothing and returns false. */
INLINE bool heap_try_common_free(struct thread *self, uintptr_t address)
{
    if (unlikely(self->heap.mode != REGION_GATE_EXACT) || unlikely(!spans_cover(address)))
        return false;
    thread_set_state(self, THREAD_BUSY);
    packed_block *slot = spans_direct_slot(address), packed = likely(slot) ? *slot : 0;
    if (unlikely(!packed_is_at(packed, address)))
        return false;
    region_ref ref = lane_known_cell_for_frees(&self->lane, packed_cell(packed));
    if (unlikely(!ref) || unlikely(!peak_try_subtract(self, packed_size(packed))))
        return false;
    *slot = 0;
    heap_add_free_to_cell(self, region_at(ref), 1, packed_size(packed), address == self->heap.last_block);
    return true;
}

/* These two count a call that only the totals need to know of, for the hooks that must enter the thread even then. They
 * return false for any other call. */

INLINE bool heap_try_unsampled_allocation(struct thread *self, uint64_t size)
{
    if (self->heap.mode != REGION_GATE_SAMPLED || !passing_skips(size))
        return false;
    add_allocation_to_totals(self->entry, size);
    return true;
}

INLINE bool heap_try_unsampled_free(struct thread *self, uintptr_t address)
{
    if (self->heap.mode != REGION_GATE_SAMPLED || self->heap.has_packed || wide_blocks_may_hold(address))
        return false;
    own_counter(&self->entry->frees)++;
    return true;
}

/* Like heap_on_allocation(), for a block that may hold the program's data already. */
void heap_on_filled_block(struct thread *self, uintptr_t address, size_t size, const struct caller *caller);

/* Counts a block of a pool. Its memory is never touched. */
void heap_on_pool_block(struct thread *self, uintptr_t address, size_t size, const struct caller *caller,
                        const struct block *previous);

/* A block that has been taken out of the table while an allocator resizes it. */
struct reallocation {
    struct block previous;
    packed_block packed;
    bool is_known;
};

/* These two enclose a call that is like realloc(), on a block that is not NULL. */
void heap_begin_reallocation(struct thread *self, void *old, struct reallocation *reallocation);
void heap_end_reallocation(struct thread *self, const struct reallocation *reallocation, void *block, size_t size,
                           const struct caller *caller);

/* Calls the allocator's realloc on a block that is not NULL, and counts the result. */
void *heap_reallocate(struct thread *self, void *old, size_t size, const struct caller *caller);
