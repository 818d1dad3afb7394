/* The parts that the allocator hooks of C and of C++ have in common. */
#pragma once

#include "runtime/heap/heap.h"

#define THIS_CALLER ((struct caller){CALLER_PC, CALLER_SP, CALLER_FP})

/* Does the work of counted_malloc() for a thread that could not be entered at once. */
void *malloc_slowly(size_t size, uintptr_t pc, uintptr_t sp, uintptr_t fp, enum region_entry entry);

/* Calls the allocator's malloc, and counts the block for the caller of the function in which this is inlined. */
INLINE void *counted_malloc(size_t size, enum region_entry entry)
{
    struct thread *self = hook_enter_quickly(CALLER_SP);
    if (unlikely(!self))
        return malloc_slowly(size, CALLER_PC, CALLER_SP, CALLER_FP, entry);
    self->heap.entry = entry;
    void *block = malloc_allocator.entries.malloc(size);
    heap_on_allocation(self, block, size, THIS_CALLER);
    thread_leave(self);
    return block;
}

/* Opens a hook that allocates. Unless the block is to be counted in a cell, it makes the call and returns the result.
 */
#define RETURN_IF_PASSED_ON(call, size)                        \
    do {                                                       \
        uint32_t gate = hooks_gate(region_header());           \
        if (gate_mode_and_flags(gate) <= REGION_GATE_WATCHING) \
            return call;                                       \
        if (passing_is_allowed(gate) && passing_skips(size)) { \
            passed_call passed;                                \
            passing_note_call(&passed, size);                  \
            return passing_count_allocation(&passed, call);    \
        }                                                      \
    } while (0)

/* Like counted_malloc(), with posix_memalign(). The alignment is a power of two, and at least that of a pointer. */
int counted_memalign(void **block, size_t alignment, size_t size, struct caller caller, enum region_entry entry);

/* Decides how operator new is forwarded. It is called once, at start-up. */
void operators_resolve(void);

/* For an injected runtime: the mangled name of each operator whose hook should be bound, and NULL after the last. */
const char *operators_name_to_bind(size_t index);
