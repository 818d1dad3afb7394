/* Looks at the holders of the locks that threads are waiting for. This is the watching thread's half of the work.
 *
 * That thread reads no symbols, so it takes a futex for a lock if the system call looks like a lock's. The recorder's
 * thread then knows by the names on the waiter's stack whether it is one, and drops what was seen otherwise. */
#pragma once

#include "record/locks/lock_place.h"
#include "record/wall/wall_look.h"

enum holding {
    HOLDING_FREE,    /* The lock records no owner just now. */
    HOLDING_UNKNOWN, /* It has no place for one, or names no thread of this process. */
    HOLDING_BLOCKED,
    HOLDING_RUNNING,
};

struct holder_look {
    uint64_t futex;
    uint32_t weight; /* the number of waiters, times the length of the gap since the previous tick */
    int64_t time;
    enum holding holding;
    bool has_readers; /* if it is a pthread_rwlock_t */
    pid_t tid;
    struct remote_stack stack; /* Its frames are NULL if the holder's stack could not be taken. */
};

typedef VEC(struct holder_look) holder_look_vec;

void holder_looks_deinit(holder_look_vec *looks);
DEFINE_DEINIT(holder_looks_deinit, holder_look_vec)

struct futex_waiter {
    uint64_t futex;
    pid_t tid;
    uint16_t owner_offset, contended_value; /* as in struct region_lock_question */
    uint64_t rwlock; /* the address of the lock, should it be a pthread_rwlock_t; 0 if it cannot be one */
    bool may_be_woken_by_hook;
};

/* It is ready for use when it is zeroed. */
struct lock_watch {
    holder_look_vec looks; /* for the owner to take */

    VEC(struct futex_waiter) waiters;
    struct map waiter_of_tid;
    uint64_t last_futex; /* The locks take turns if there are many, and the next turn goes to the one after this. */
    unsigned next_question;
    struct map outer_tids;     /* by the id that a thread has in its own PID namespace */
    struct map place_of_futex; /* to an index in `places` */
    VEC(struct lock_place) places;
    int64_t places_since;
};

void lock_watch_deinit(struct lock_watch *watch);

/* Takes in a new look at a thread, or with NULL its end. If the thread may be waiting for a lock, this returns where
 * that lies. */
struct lock_place lock_watch_note(struct lock_watch *watch, struct remote_process *process, pid_t tid,
                                  const struct look *look);

/* Call it once a tick, after the looks at the threads. */
void lock_watch_tick(struct lock_watch *watch, struct remote_process *process, struct look_scratch *scratch,
                     int64_t now, int64_t gap);
