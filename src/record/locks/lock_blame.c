#include "record/locks/lock_blame.h"

#include "base/clock.h"
#include "record/wall/wall_account.h"
#include "store/write_locks.h"

#define MARKER_NO_HOLDER "[no holder]"

enum {
    MOST_UNUSED_SIGHTINGS = 4096
};

void lock_shares_add(struct lock_shares *shares, uint32_t thread, uint32_t stack, int64_t weight)
{
    bool is_new;
    uint64_t *index = map_slot(&shares->index, map_pair(thread, stack), &is_new);
    if (is_new) {
        *index = shares->items.count;
        VEC_PUSH(&shares->items, (struct lock_share){thread, stack});
    }
    shares->items.items[*index].weight += weight;
}

static void shares_deinit(struct lock_shares *shares)
{
    vec_deinit(&shares->items);
    map_deinit(&shares->index);
}

static void drop_spent(struct lock_shares *shares)
{
    struct lock_shares kept = {0};
    VEC_FOREACH (share, &shares->items)
        if (share->weight)
            lock_shares_add(&kept, share->thread, share->stack, share->weight);
    shares_deinit(shares);
    *shares = kept;
}

void lock_blame_deinit(struct lock_blame *blame)
{
    shares_deinit(&blame->waiters);
    shares_deinit(&blame->looks);
    shares_deinit(&blame->owed);
    shares_deinit(&blame->sightings);
}

static void drop_used_looks(struct lock_blame *blame)
{
    if (blame->are_looks_used)
        shares_deinit(&blame->looks);
    blame->are_looks_used = false;
}

void lock_blame_add_look(struct lock_blame *blame, uint32_t thread, uint32_t stack, uint32_t weight)
{
    drop_used_looks(blame);
    lock_shares_add(&blame->looks, thread, stack, weight);
}

void lock_blame_add_free_look(struct lock_blame *blame, uint32_t weight)
{
    drop_used_looks(blame);
    blame->free_looks += weight;
}

uint32_t lock_marker_stack(struct recorder *recorder, const char *marker)
{
    return store_stack(recorder_store(recorder), 0, recorder_marker(recorder, marker));
}

struct settling {
    struct lock_blame *blame;
    struct recorder *recorder;
    uint32_t lock;
    struct blame_totals *totals;
};

static void charge(const struct settling *self, uint32_t thread, uint32_t stack, int64_t time)
{
    if (time <= 0)
        return;
    if (!stack) {
        lock_shares_add(&self->blame->owed, thread, 0, time);
        return;
    }
    struct store_writer *store = recorder_store(self->recorder);
    int64_t period = NS_PER_SECOND / recorder_settings(self->recorder)->wall_hz;
    store_add_lock_time(store, &(struct stored_lock_time){self->lock, true, thread, stack, time});
    store_add(store, (struct store_key){.thread = thread ?: self->blame->last_waiter, .stack = stack},
              &(struct store_counters){.blocking = time, .blocking_samples = MAX(time / period, 1)});
    self->totals->all += time;
    if (stack == wall_unsampled_stack(self->recorder))
        self->totals->unsampled += time;
    else if (!thread && stack != lock_marker_stack(self->recorder, MARKER_NO_HOLDER))
        self->totals->unknown += time;
}

/* Divides the time among the shares of one thread, or with 0 of all. Returns false if there are none. */
static bool divide(const struct settling *self, const struct lock_shares *shares, uint32_t thread, int64_t time)
{
    int64_t total = 0, passed = 0, charged = 0;
    VEC_FOREACH (share, &shares->items)
        total += !thread || share->thread == thread ? share->weight : 0;
    VEC_FOREACH (share, &shares->items) {
        if (!total || (thread && share->thread != thread))
            continue;
        passed += share->weight;
        int64_t due = (int64_t)((__int128)time * passed / total);
        charge(self, share->thread, share->stack, due - charged);
        charged = due;
    }
    return total > 0;
}

static void pay_debts(const struct settling *self, bool gives_up)
{
    struct lock_blame *blame = self->blame;
    VEC_FOREACH (debt, &blame->owed.items) {
        if (divide(self, &blame->sightings, debt->thread, debt->weight)) {
            VEC_FOREACH (sighting, &blame->sightings.items)
                if (!debt->thread || sighting->thread == debt->thread)
                    sighting->weight = 0;
        } else if (gives_up) {
            charge(self, debt->thread,
                   debt->thread ? wall_unsampled_stack(self->recorder)
                                : lock_marker_stack(self->recorder, MARKER_HOLDER_UNKNOWN),
                   debt->weight);
        } else {
            continue;
        }
        debt->weight = 0;
    }
    drop_spent(&blame->owed);
    drop_spent(&blame->sightings);
    if (blame->sightings.items.count > MOST_UNUSED_SIGHTINGS)
        shares_deinit(&blame->sightings);
}

/* Waking a waiter takes time, which is part of what its holders cost, and is shared among them. But if the lock is free
 * more often than not, the holders that were seen are not the cause. */
static void weigh_free_looks(struct lock_blame *blame, struct recorder *recorder)
{
    int64_t held = 0;
    VEC_FOREACH (look, &blame->looks.items)
        held += look->weight;
    if (blame->free_looks > held)
        lock_shares_add(&blame->looks, 0, lock_marker_stack(recorder, MARKER_NO_HOLDER), blame->free_looks);
    blame->free_looks = 0;
}

void lock_blame_settle(struct lock_blame *blame, struct recorder *recorder, uint32_t lock, bool gives_up,
                       struct blame_totals *totals)
{
    struct settling self = {blame, recorder, lock, totals};
    int64_t waited = 0;
    VEC_FOREACH (waiter, &blame->waiters.items) {
        store_add_lock_time(recorder_store(recorder),
                            &(struct stored_lock_time){lock, false, waiter->thread, waiter->stack, waiter->weight});
        waited += waiter->weight;
        blame->last_waiter = waiter->thread;
    }
    shares_deinit(&blame->waiters);
    weigh_free_looks(blame, recorder);
    if (waited && !divide(&self, &blame->looks, 0, waited))
        charge(&self, 0, lock_marker_stack(recorder, MARKER_HOLDER_UNKNOWN), waited);
    blame->are_looks_used = true;
    pay_debts(&self, gives_up);
}
