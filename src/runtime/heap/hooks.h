/* The parts that the allocator hooks of C and of C++ have in common. */
#pragma once

#include "runtime/heap/heap.h"

/* Calls the allocator's malloc, and counts the block for a caller with these registers. */
void *counted_malloc(size_t size, uintptr_t pc, uintptr_t sp, uintptr_t fp, enum region_entry entry);

/* For the sampled mode. If a block of this size is not to be sampled, returns the thread, THREAD_FORWARDING.
 * Otherwise it returns NULL. */
INLINE struct thread *hook_enter_to_skip(const struct region_header *header, size_t size, uintptr_t sp)
{
    struct thread *self = hook_enter_quickly(header, sp);
    if (unlikely(!self) || likely(heap_pass_over(self, size)))
        return self;
    thread_leave(self);
    return NULL;
}

/* Calls the allocator's malloc for the thread that hook_enter_to_skip() gave, and leaves that thread. */
void *skipped_malloc(size_t size, struct thread *self);

/* Like counted_malloc(), with posix_memalign(). The alignment is a power of two, and at least that of a pointer. */
int counted_memalign(void **block, size_t alignment, size_t size, struct caller caller, enum region_entry entry);

#define THIS_CALLER ((struct caller){CALLER_PC, CALLER_SP, CALLER_FP})

/* Decides how operator new is forwarded. It is called once, at start-up. */
void operators_resolve(void);

/* For an injected runtime: the mangled name of each operator whose hook should be bound, and NULL after the last. */
const char *operators_name_to_bind(size_t index);
