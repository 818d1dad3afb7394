/* Calls the functions that the program has registered with sonde_callbacks_add(), at each allocation and free.
 *
 * While there are any, REGION_GATE_OBSERVED sends the hooks down their slow paths, which call these. Callbacks run
 * outside the hook, as the program's own code: they may block, and what they allocate is counted. */
#pragma once

#include "runtime/runtime.h"

/* A thread that counts its own allocations (thread_counts.h) is served as a callback is. */
bool callbacks_exist(void);

/* These do nothing inside a hook or a callback, or for a NULL block. */
void callbacks_after_allocation(void *block, size_t size);
void callbacks_before_free(void *block);

/* A realloc can be reported only once it has succeeded, when another thread may already have been given the old
 * address. Between these two, that thread's callbacks wait. `block` is NULL if it failed, or if `size` is 0. */
bool callbacks_before_realloc(void *old);
void callbacks_after_realloc(bool is_announced, void *old, void *block, size_t size);

/* In the child of a fork, where the other threads are gone. */
void callbacks_after_fork(void);
