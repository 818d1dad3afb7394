/* The image's totals, for the program's own eyes. The hooks keep none: they are summed from the threads' books when
 * asked for, and from books that retire, since a recorder may free those. The thread must be THREAD_BUSY. */
#pragma once

#include "runtime/thread.h"

struct totals {
    uint64_t allocs, allocated, frees; /* exact, in the sampled mode too */
    int64_t live, live_blocks;         /* estimates in the sampled mode */
    int64_t mapped;
    uint64_t cpu_samples, cpu_time;
};

/* For a new region. */
void totals_begin(void);

/* Retires the calling thread's lane, and keeps its sums. */
void totals_retire_lane(struct lane *lane);

/* Keeps the sums of a thread that has ended, before thread_retire(). From then on it does not count as alive. */
void totals_absorb_thread(struct thread *thread);

/* Other threads go on counting meanwhile. Returns false if a lock was abandoned. */
bool totals_read(struct totals *totals);
