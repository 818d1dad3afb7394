/* Where a thread's own stack lies. Everything from a stack pointer inside the range up to its end can be read.
 *
 * pthread_getattr_np() would tell, but it allocates while it holds the thread's lock. */
#pragma once

#include <pthread.h>

#include "runtime/runtime.h"

/* The loader's: where the main thread's stack pointer began. */
extern void *__libc_stack_end;

/* What a thread's creator knows of its stack: the size, and the start if the program supplied the memory. */
struct address_range stack_bounds_planned(const pthread_attr_t *attributes);

/* Of the calling thread, in whose stack `sp` lies, from the plan if there is one. Empty if they cannot be found. */
struct address_range stack_bounds_current(struct address_range planned, uintptr_t sp);
