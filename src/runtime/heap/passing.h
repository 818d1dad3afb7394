/* Lets the allocator hooks pass a call on without entering the thread, as they do with nearly every call unless the
 * heap is exact. Such a call is only added to the thread's totals.
 *
 * The thread stays THREAD_IDLE, so the allocator must be one that never calls a hook. That and all else is decided in
 * advance, and comes down to one comparison with the gate. Nobody can wait for a thread that is not marked, so it may
 * add to its entry just after the region has been replaced. The entry's page is therefore kept out of the new region.
 */
#pragma once

#include "runtime/thread.h"

extern __attribute__((visibility("hidden"), tls_model("initial-exec"))) __thread struct passing {
    _Atomic uint32_t gate;               /* Calls may pass while the header has this gate. */
    _Atomic uint64_t bytes_until_sample; /* A smaller block is not sampled. */
    struct region_thread *_Atomic entry;
} passing;

/* Call this from a hook, with the thread THREAD_BUSY and up to date. */
INLINE void passing_begin(struct thread *self)
{
    if (!self->heap.may_pass || load_relaxed(&passing.gate) == self->gate)
        return;
    /* While the heap is off, the totals go where nobody reads them. */
    bool is_sampled = self->heap.mode == REGION_GATE_SAMPLED;
    if (!is_sampled)
        store_relaxed(&passing.bytes_until_sample, UINT64_MAX);
    self->passing_entry = is_sampled ? self->entry : &self->discarded;
    store_relaxed(&passing.entry, self->passing_entry);
    store_release(&passing.gate, self->gate);
}

/* Call this before work in which the runtime itself may reach a hook. */
INLINE void passing_end(void)
{
    store_relaxed(&passing.gate, STALE_GATE);
}

/* Whether a thread may still add to an entry in this memory. No other thread may be in a hook. */
bool passing_may_write(const void *memory, size_t size);

INLINE bool passing_is_allowed(uint32_t gate)
{
    bool is_allowed = likely(gate == load_relaxed(&passing.gate));
    atomic_signal_fence(memory_order_acquire);
    return is_allowed;
}

/* Returns true if a block of this size is not to be sampled, and then takes its size from the bytes until the next
 * sample. A CPU sample may redraw that number at any moment, so it is read only once; otherwise it could wrap round. */
INLINE bool passing_skips(uint64_t size)
{
    uint64_t gap = load_relaxed(&passing.bytes_until_sample);
    if (unlikely(size >= gap))
        return false;
    store_relaxed(&passing.bytes_until_sample, gap - size);
    return true;
}

INLINE void add_allocation_to_totals(struct region_thread *entry, uint64_t size)
{
    own_counter(&entry->allocs)++;
    atomic_signal_fence(memory_order_seq_cst); /* One vector addition would take longer than these two. */
    own_counter(&entry->allocated) += size;
}

/* What a hook keeps while the allocator runs, since a call that fails must not count. Being volatile, it takes no
 * register that the hook would have to save on all of its paths. */
typedef volatile struct {
    struct region_thread *entry;
    uint64_t size;
} passed_call;

INLINE void passing_note_call(passed_call *call, uint64_t size)
{
    call->entry = load_relaxed(&passing.entry);
    call->size = size;
}

/* Takes what the allocator returned, and returns it. */
INLINE void *passing_count_allocation(const passed_call *call, void *block)
{
    if (likely(block))
        add_allocation_to_totals(call->entry, call->size);
    return block;
}

INLINE void add_free_to_totals(struct region_thread *entry, const void *block)
{
    own_counter(&entry->frees) += block != NULL;
}
