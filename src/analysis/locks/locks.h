/* Contended locks with their waiters and holders, and the threads that are stuck on one. */
#pragma once

#include "analysis/standing.h"
#include "base/vec.h"

/* The threads that waited for a lock, or held it, in one function and through the same calls. */
struct lock_party {
    uint32_t stack, site;          /* the heaviest whole stack, and the same cut as CHARGE_SITE does */
    int64_t time;                  /* that they waited, or that others waited for them */
    uint32_t thread, thread_count; /* one of them, and how many; both are 0 for a holder that is not known */
    int64_t heaviest;
};

typedef VEC(struct lock_party) lock_party_vec;

struct lock {
    uint32_t process;
    char *kind;                           /* mutex, rwlock, rust-mutex, rust-rwlock or other */
    char *global;                         /* NULL unless it lies in a module's variables */
    char *name;                           /* for people: the global, or where it was allocated, or its address */
    uint32_t allocation, allocation_site; /* stacks; 0 if they are not known */
    uint64_t address;                     /* 0 if it is not known */
    int64_t waited;                       /* by the selected threads and stacks */
    int64_t held;                         /* the sum over the holders, whom the selection does not narrow */
    uint32_t thread_count;                /* of waiters */
    lock_party_vec waiters, holders;      /* heaviest first */
};

struct stuck_wait {
    uint32_t thread, holder; /* the holder is 0 if it is not known */
    const struct lock *lock;
    uint64_t address;
    uint32_t stack, site;
    int64_t since, until; /* as far as the recording shows */
};

typedef VEC(struct stuck_wait) stuck_wait_vec;

struct locks {
    struct standing standing;      /* of the metric `blocking` */
    VEC(struct lock *) items;      /* the longest waited for first */
    size_t count;                  /* of the items that were waited for in the selection, which come first */
    int64_t waited;                /* for all of them */
    VEC(stuck_wait_vec) deadlocks; /* In each, a thread's holder is the next thread, and the last one's is the first. */
    stuck_wait_vec stuck;          /* the other long waits that had not ended, the longest first */
};

/* A recording without waits gives no locks and an unknown standing. `selection` may be NULL. */
struct error *locks_read(const struct recording *recording, const struct selection *selection, struct locks **out);
void locks_destroy(struct locks *locks);
DEFINE_CLEANUP(locks_destroy, struct locks *)
