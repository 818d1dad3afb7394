/* Finds the threads that are stuck: those in a cycle of waits for locks, and those that have waited for long.
 *
 * The looks at different threads are not taken at one instant, so a cycle among them proves nothing by itself. It
 * counts only if none of its threads has run, and none of its locks has changed hands, over several looks. A wait with
 * a timeout is part of no cycle. */
#include "record/locks/lock_account.h"
#include "store/write_locks.h"

#define LEAST_DEADLOCK (100 * NS_PER_MS)
#define LEAST_STUCK_WAIT (500 * NS_PER_MS)

/* Gives the waiter that has held this one's lock all the while, or NULL. */
static const struct lock_waiter *next_in_chain(const struct lock_account *account, const struct lock_waiter *waiter)
{
    const struct contended_futex *futex = waiter->futex;
    const uint64_t *index = map_find(&account->waiter_of_thread, futex->owner);
    if (!index || waiter->has_timeout)
        return NULL;
    const struct lock_waiter *holder = &account->waiters.items[*index];
    bool is_steady = futex->looked - MAX(futex->owner_since, MAX(waiter->seen, holder->seen)) >= LEAST_DEADLOCK;
    return is_steady ? holder : NULL;
}

/* Gives for each waiter the first thread of its cycle, or 0. A waiter has one holder, so a walk that comes upon a
 * waiter of an earlier walk can find nothing new. */
static uint32_t *find_cycles(const struct lock_account *account)
{
    const struct lock_waiter *waiters = account->waiters.items;
    uint32_t *cycles = xcalloc(account->waiters.count, sizeof *cycles);
    CLEANUP(free) size_t *walk_of = xcalloc(account->waiters.count, sizeof *walk_of);
    for (size_t walk = 1; walk <= account->waiters.count; walk++) {
        const struct lock_waiter *at = &waiters[walk - 1];
        for (; at && !walk_of[at - waiters]; at = next_in_chain(account, at))
            walk_of[at - waiters] = walk;
        if (!at || walk_of[at - waiters] != walk)
            continue;
        uint32_t first = at->thread;
        for (const struct lock_waiter *other = next_in_chain(account, at); other != at;
             other = next_in_chain(account, other))
            first = MIN(first, other->thread);
        for (; !cycles[at - waiters]; at = next_in_chain(account, at))
            cycles[at - waiters] = first;
    }
    return cycles;
}

static void note_stuck(struct lock_account *account, const struct lock_waiter *waiter, uint32_t cycle, int64_t until)
{
    const uint64_t *index = map_find(&account->stuck_of_thread, waiter->thread);
    if (!index)
        map_put(&account->stuck_of_thread, waiter->thread, account->stuck.count);
    struct stuck_thread *stuck = index ? &account->stuck.items[*index] : VEC_ADD(&account->stuck);
    if (stuck->row.deadlock && !cycle && until - stuck->confirmed <= STUCK_GRACE)
        return;
    struct recorder *recorder = image_recorder(account->image);
    const struct contended_futex *futex = waiter->futex;
    stuck->confirmed = until;
    stuck->row = (struct stored_stuck_thread){waiter->thread,
                                              futex->id,
                                              futex->lock.address,
                                              waiter->stack,
                                              futex->owner,
                                              cycle,
                                              recorder_time(recorder, (uint64_t)waiter->started),
                                              recorder_time(recorder, (uint64_t)until)};
}

void deadlocks_update(struct lock_account *account, int64_t until)
{
    CLEANUP(free) uint32_t *cycles = find_cycles(account);
    for (size_t i = 0; i < account->waiters.count; i++) {
        const struct lock_waiter *waiter = &account->waiters.items[i];
        int64_t last_seen = waiter->ended ? MIN(waiter->ended, until) : until;
        if (cycles[i] || last_seen - waiter->started >= LEAST_STUCK_WAIT)
            note_stuck(account, waiter, cycles[i], last_seen);
    }
}

void deadlocks_write(struct lock_account *account, int64_t until)
{
    struct store_writer *store = recorder_store(image_recorder(account->image));
    size_t kept = 0;
    map_clear(&account->stuck_of_thread);
    VEC_FOREACH (stuck, &account->stuck) {
        const uint64_t *index = map_find(&account->waiter_of_thread, stuck->row.thread);
        bool is_waiting = index && account->waiters.items[*index].seen <= stuck->confirmed;
        if (until - stuck->confirmed > STUCK_GRACE || (!stuck->row.deadlock && !is_waiting)) {
            store_remove_stuck_thread(store, stuck->row.thread);
            continue;
        }
        store_set_stuck_thread(store, &stuck->row);
        map_put(&account->stuck_of_thread, stuck->row.thread, kept);
        account->stuck.items[kept++] = *stuck;
    }
    account->stuck.count = kept;
}
