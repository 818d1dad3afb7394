/* Answers the reader's questions about who holds a contended lock; region/locks.h has them. */
#pragma once

#include "runtime/thread.h"

/* Call it for each CPU sample, with the sample's stack. The thread must be THREAD_BUSY. */
void lock_holders_note_sample(struct thread *self, region_ref stack);

/* The caller is about to wake the threads that wait on this futex, which is how it unlocks a contended lock. */
void lock_holders_note_wake(uintptr_t futex, struct caller caller);

static inline bool lock_holders_are_wanted(void)
{
    const struct region_header *header = region_header();
    return header && load_relaxed(&header->locks.asked_until);
}
