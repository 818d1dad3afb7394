/* Shares out the time that threads have waited on one futex among the stacks that held the lock.
 *
 * There are two steps. The looks at the lock say which thread held it, and where if it was blocked. The rest of the
 * time is owed until there are sightings: stacks at which the thread is known to have held the lock while it ran, or
 * for a lock that records no owner, at which any thread unlocked it. */
#pragma once

#include "base/map.h"
#include "base/vec.h"
#include "record/collector.h"

struct lock_share {
    uint32_t thread, stack;
    int64_t weight;
};

/* It is ready for use when it is zeroed, and so is struct lock_blame. */
struct lock_shares {
    VEC(struct lock_share) items;
    struct map index;
};

void lock_shares_add(struct lock_shares *shares, uint32_t thread, uint32_t stack, int64_t weight);

struct lock_blame {
    struct lock_shares waiters;   /* in nanoseconds, since the last checkpoint */
    struct lock_shares looks;     /* A stack of 0 asks for sightings: of its thread, or of any if that is 0 too. */
    struct lock_shares owed;      /* likewise, in nanoseconds */
    struct lock_shares sightings; /* that have not been used yet */
    int64_t free_looks;           /* the weight of those that found the lock free, on its way to a waiter */
    bool are_looks_used;          /* They serve again if no new one comes. */
    uint32_t last_waiter;         /* the thread that the metric names for a holder that is not known */
};

void lock_blame_deinit(struct lock_blame *blame);
void lock_blame_add_look(struct lock_blame *blame, uint32_t thread, uint32_t stack, uint32_t weight);
void lock_blame_add_free_look(struct lock_blame *blame, uint32_t weight);

/* This says how much time has been charged, and how much of it to no stack of the program's. */
struct blame_totals {
    int64_t all, unknown, unsampled;
};

/* Writes what has built up for the lock with this id. With `gives_up`, what is still owed goes to a marker. */
void lock_blame_settle(struct lock_blame *blame, struct recorder *recorder, uint32_t lock, bool gives_up,
                       struct blame_totals *totals);

/* These stand in for a holder's stack. */
#define MARKER_READERS "[readers]"
#define MARKER_HOLDER_UNKNOWN "[holder unknown]"

uint32_t lock_marker_stack(struct recorder *recorder, const char *marker);
