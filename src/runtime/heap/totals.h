/* Sums the counters of the process for the program's own use, as in sonde_snapshot_take().
 *
 * The hooks keep no totals. The threads' cells are added up when they are asked for. Cells that retire are added up at
 * once, since a recorder may then free their pages. The thread must be THREAD_BUSY. */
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

/* Retires the lane of the calling thread or of an ended one, and keeps its sums. */
void totals_retire_lane(struct lane *lane);

/* Keeps the sums of a thread that has ended, before thread_retire(). From then on it does not count as alive. */
void totals_absorb_thread(struct thread *thread);

/* Other threads go on counting meanwhile. Returns false if a lock was abandoned. */
bool totals_read(struct totals *totals);
