/* Counts the calling thread's allocations between sonde_counts_begin() and sonde_counts_end().
 *
 * It hears of them as a callback does, on the hooks' slow paths, so it needs no mode to be on and costs nothing while
 * no thread counts. */
#pragma once

#include "runtime/runtime.h"

bool thread_counts_exist(void);

/* Adds to the calling thread's counts. */
void thread_counts_note(bool is_free, size_t size);

/* In the child of a fork, where the other threads are gone. */
void thread_counts_after_fork(void);
