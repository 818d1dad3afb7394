/* Reads contended locks. Ids are as in the file, which may be newer than the caller's outline, and are not checked. */
#pragma once

#include "store/locks.h"
#include "store/reader.h"

struct error *read_locks(struct reader *reader, void (*visit)(const struct stored_lock *lock, void *context),
                         void *context);

/* Visits what was waited after the checkpoint with the id `first`, through the one with the id `last`. */
struct error *read_lock_times(struct reader *reader, int64_t first, int64_t last,
                              void (*visit)(const struct stored_lock_time *time, void *context), void *context);

/* Visits the threads that were stuck at some time between `since` and `until`, the longest stuck first. */
struct error *read_stuck_threads(struct reader *reader, int64_t since, int64_t until,
                                 void (*visit)(const struct stored_stuck_thread *stuck, void *context), void *context);
