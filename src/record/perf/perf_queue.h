/* Empties the rings of all CPUs into one queue, in order of time: a library may be loaded on one CPU and run on
 * another.
 *
 * A thread of its own does so whenever a ring fills up, because a ring holds a fraction of a second and the recorder
 * may be busy with debug information for longer. If that thread cannot start, or the queue is full, the kernel counts
 * what is lost. */
#pragma once

#include "base/buffer.h"
#include "base/thread.h"
#include "base/vec.h"
#include "record/perf/perf_ring.h"

/* Zeroed, it has no rings. */
struct perf_queue {
    VEC(struct perf_ring) rings;
    bool has_thread;
    pthread_t thread;
    int stop_fd;
    pthread_mutex_t lock; /* guards `records`, and the tails of the rings */
    struct buffer records;
};

/* Opens a ring of at most `largest` bytes for each CPU. They take no more than 1/`sharers` of the memory that may be
 * locked. Returns the size of the smallest, or 0 with errno set. */
size_t perf_queue_open_rings(struct perf_queue *queue, size_t largest, unsigned sharers);

void perf_queue_start(struct perf_queue *queue);

/* Also closes the rings. */
void perf_queue_deinit(struct perf_queue *queue);

/* Every record made until now, for the caller to free. perf_records.h reads them. */
struct buffer perf_queue_take(struct perf_queue *queue);
