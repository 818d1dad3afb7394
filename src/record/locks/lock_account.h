/* One image's waits for locks, from what was seen of waiters and holders to the rows of the recording. This is the
 * recorder's half of the work, and lock_watch.h is the other. Times are on the monotonic clock. */
#pragma once

#include "base/clock.h"
#include "record/locks/lock_blame.h"
#include "record/locks/lock_names.h"
#include "record/locks/lock_watch.h"
#include "store/locks.h"

/* A futex that threads have waited on lately. */
struct contended_futex {
    struct lock_identity lock;
    uint32_t id;                 /* of the lock's row; 0 until a waiter has shown it to be a lock */
    uint32_t owner;              /* the thread that held it at the latest look, or 0 */
    int64_t owner_since, looked; /* the first and the latest of the looks in a row that found this owner */
    unsigned idle_checkpoints;
    struct lock_blame blame;
};

/* A thread that has not run since `seen`, when it was found waiting for a lock. */
struct lock_waiter {
    uint32_t thread, stack;
    struct contended_futex *futex;
    bool has_timeout;
    int64_t started, seen, charged_until;
    int64_t ended; /* when the thread did; 0 while it lives */
};

/* A signal that ends a process wakes its threads first. So a deadlock is withdrawn only if the process lives on for
 * this long without it, as it may if a thread unlocks a mutex that another one locked. */
#define STUCK_GRACE (500 * NS_PER_MS)

struct stuck_thread {
    struct stored_stuck_thread row;
    int64_t confirmed;
};

/* It is ready for use when it is zeroed and has its image. */
struct lock_account {
    struct image *image;
    struct lock_rows rows;
    struct map futexes; /* from an address to a struct contended_futex */
    VEC(struct lock_waiter) waiters;
    struct map waiter_of_thread;
    VEC(struct stuck_thread) stuck;
    struct map stuck_of_thread;
    struct blame_totals totals;
    unsigned checkpoints;
};

void lock_account_deinit(struct lock_account *account);

/* What a look has found a thread doing. */
struct thread_sighting {
    uint32_t thread, stack;
    enum thread_state state;
    const struct look *look;
    struct lock_place place;
    int64_t started, seen;
};

void lock_account_observe(struct lock_account *account, const struct thread_sighting *sighting);
void lock_account_end_thread(struct lock_account *account, uint32_t thread, int64_t time);

/* Takes the looks at holders, after the looks at the threads up to `until`. */
void lock_account_add_looks(struct lock_account *account, const holder_look_vec *looks, int64_t until);

/* Takes an answer of the runtime's; it ignores other records. */
void lock_account_add_record(struct lock_account *account, const struct collected_record *record);

void lock_account_settle(struct lock_account *account, int64_t until, bool last);

/* These two are in deadlocks.c. The first finds the stuck threads, and the second saves them at a checkpoint. */
void deadlocks_update(struct lock_account *account, int64_t until);
void deadlocks_write(struct lock_account *account, int64_t until);
