/* What the allocator hooks of C and C++ share. */
#pragma once

#include "runtime/heap/heap.h"

/* The next malloc, counted for a caller with these registers. */
void *counted_malloc(size_t size, uintptr_t pc, uintptr_t sp, uintptr_t fp);

/* In the sampled mode: the thread, THREAD_FORWARDING, if a block of this size is passed over; else NULL. */
INLINE struct thread *hook_enter_to_skip(const struct region_header *header, size_t size, uintptr_t sp)
{
    struct thread *self = hook_enter_quickly(header, sp);
    if (unlikely(!self) || likely(heap_pass_over(self, size)))
        return self;
    thread_leave(self);
    return NULL;
}

/* The next malloc, for the thread that hook_enter_to_skip() gave. */
void *skipped_malloc(size_t size, struct thread *self);

/* The next aligned allocation, counted likewise. The alignment is a power of two, and at least that of a pointer. */
int counted_memalign(void **block, size_t alignment, size_t size, struct caller caller);

#define THIS_CALLER ((struct caller){CALLER_PC, CALLER_SP, CALLER_FP})

/* Decides how operator new is forwarded. Part of starting the first image. */
void operators_resolve(void);
