/* What Sonde knows of the insides of glibc's and Rust's locks. Offsets are in bytes from the lock's start. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    /* A mutex starts with its futex, which has this value while threads wait. Rust's is alike, but has no owner. */
    MUTEX_CONTENDED = 2,
    MUTEX_OWNER = offsetof(pthread_mutex_t, __data.__owner),

    /* A read-write lock has three futexes. Threads wait on the first, which counts the readers, only if writers are
     * preferred. On the other two the value says whether a writer has the lock. Only a writer is recorded as owner. */
    RWLOCK_PHASE = offsetof(pthread_rwlock_t, __data.__wrphase_futex),
    RWLOCK_WRITERS = offsetof(pthread_rwlock_t, __data.__writers_futex),
    RWLOCK_OWNER = offsetof(pthread_rwlock_t, __data.__cur_writer),
    RWLOCK_WRITER_HAS_WAITERS = 3,
    RWLOCK_IN_WRITE_PHASE = 1, /* These three are parts of the count of readers. */
    RWLOCK_HOLDS_BACK_READERS = 6,
    RWLOCK_ONE_READER = 8,

    /* In Rust's RwLock, readers wait on the state, and writers on a counter that follows it. */
    RUST_RWLOCK_WRITERS = 4,
};

/* Gives the address of a pthread_rwlock_t, from the futex that a thread waits on and the value that it expects. */
static inline uint64_t rwlock_start(uint64_t futex, uint32_t value)
{
    if (futex % _Alignof(pthread_rwlock_t) == RWLOCK_WRITERS % _Alignof(pthread_rwlock_t))
        return futex - RWLOCK_WRITERS;
    return value < RWLOCK_ONE_READER ? futex - RWLOCK_PHASE : futex;
}

static inline bool rwlock_has_readers(uint32_t count)
{
    return count >= RWLOCK_ONE_READER && !(count & RWLOCK_IN_WRITE_PHASE);
}

static inline bool rwlock_holds_back_readers(uint32_t count)
{
    return rwlock_has_readers(count) && (count & RWLOCK_HOLDS_BACK_READERS) == RWLOCK_HOLDS_BACK_READERS;
}

/* The two highest bits of the state say that readers or writers wait, and the others count the holders. */
static inline bool rust_rwlock_has_waiters(uint32_t state)
{
    return state >> 30 && state << 2;
}
