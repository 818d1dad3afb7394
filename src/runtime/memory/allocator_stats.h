/* Asks the program's allocator for its statistics, or to give free memory back.
 *
 * These call into the allocator, so the thread must be THREAD_BUSY at the outermost entry of a hook, or otherwise
 * outside any signal handler and any call to the allocator. */
#pragma once

#include "runtime/thread.h"

/* Call this when a new region begins. */
void allocator_stats_begin(void);

/* Whether a reading now is likely to keep all of them within a thousandth of the run time. If not, it tells the reader
 * when to ask again. */
bool allocator_stats_are_affordable(const struct thread *self);

/* Publishes the statistics in the region's header. `since_cpu` is the thread's CPU clock when the work for this reading
 * began. */
void allocator_stats_take(const struct thread *self, uint64_t since_cpu);

/* Asks every allocator to give free memory back to the kernel. Returns false if none has a way to be asked. */
bool allocators_trim(void);
