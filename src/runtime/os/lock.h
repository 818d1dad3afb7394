/* Locks for short stretches of the runtime's own work, which give up rather than hang the program.
 *
 * A holder can stop for good: its thread is suspended by a collector, or a handler jumps out of it. After a few
 * seconds a waiter marks the lock abandoned, and until it is released everyone fails at once and counts a loss. */
#pragma once

#if __has_include(<sys/single_threaded.h>)
#include <sys/single_threaded.h>
#endif

#include "runtime/runtime.h"

/* Whether the process is known never to have had a second thread. Before glibc 2.32 that is never known. */
INLINE bool libc_has_one_thread(void)
{
#if __has_include(<sys/single_threaded.h>)
    return __libc_single_threaded;
#else
    return false;
#endif
}

struct lock {
    _Atomic uint8_t state;
};

enum {
    LOCK_FREE,
    LOCK_HELD,
    LOCK_ABANDONED
};

INLINE bool lock_try(struct lock *lock)
{
    uint8_t expected = LOCK_FREE;
    return atomic_compare_exchange_strong_explicit(&lock->state, &expected, LOCK_HELD, memory_order_acquire,
                                                   memory_order_relaxed);
}

bool lock_wait(struct lock *lock);

/* The thread must be THREAD_BUSY, so that neither a sample nor a nested hook can ask for the lock again. */
INLINE bool lock_acquire(struct lock *lock)
{
    return libc_has_one_thread() || likely(lock_try(lock)) || lock_wait(lock);
}

INLINE void lock_release(struct lock *lock)
{
    store_release(&lock->state, LOCK_FREE);
}

/* One round of a bounded wait; `rounds` starts at 0. Returns false once a few seconds have passed. */
bool wait_a_little(unsigned *rounds);
