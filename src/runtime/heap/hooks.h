/* What the allocator hooks of C and C++ share. */
#pragma once

#include "runtime/runtime.h"

/* The next malloc and free, counted for a caller with these registers. A hook calls them last, so that the compiler
 * makes a jump of it and the dormant path needs no frame. */
void *counted_malloc(size_t size, uintptr_t pc, uintptr_t sp, uintptr_t fp);
void counted_free(void *block, uintptr_t pc, uintptr_t sp);

/* Likewise the next aligned allocation. The alignment is a power of two, and at least that of a pointer. */
int counted_memalign(void **block, size_t alignment, size_t size, struct caller caller);

#define THIS_CALLER ((struct caller){CALLER_PC, CALLER_SP, CALLER_FP})

/* Decides how operator new is forwarded. Part of starting the first image. */
void operators_resolve(void);
