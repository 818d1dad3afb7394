#include "record/locks/lock_account.h"

#include <sys/syscall.h>

#include "base/units.h"
#include "store/write_process.h"

enum {
    PATIENCE = 16, /* for this many checkpoints, time may wait for a sighting of its holder */
    SIGHTING_WEIGHT = 32,
    NOTABLE_PERCENT = 10, /* of all the waiting */
};

static struct contended_futex *futex_of(uint64_t value)
{
    return (struct contended_futex *)(uintptr_t)value;
}

static struct contended_futex *get_futex(struct lock_account *self, uint64_t address)
{
    uint64_t *slot = map_slot(&self->futexes, address, NULL);
    if (!*slot)
        *slot = (uintptr_t)xcalloc(1, sizeof(struct contended_futex));
    return futex_of(*slot);
}

static void futex_destroy(struct contended_futex *futex)
{
    lock_blame_deinit(&futex->blame);
    free(futex);
}

void lock_account_deinit(struct lock_account *account)
{
    struct map_entry entry;
    for (size_t at = 0; map_next(&account->futexes, &at, &entry);)
        futex_destroy(futex_of(entry.value));
    map_deinit(&account->futexes);
    lock_rows_deinit(&account->rows);
    vec_deinit(&account->waiters);
    map_deinit(&account->waiter_of_thread);
    vec_deinit(&account->stuck);
    map_deinit(&account->stuck_of_thread);
}

/* ---- Waiters ---- */

static void charge_waiter(struct lock_waiter *waiter, int64_t until)
{
    until = waiter->ended ? MIN(until, waiter->ended) : until;
    if (until > waiter->charged_until)
        lock_shares_add(&waiter->futex->blame.waiters, waiter->thread, waiter->stack, until - waiter->charged_until);
    waiter->charged_until = MAX(waiter->charged_until, until);
    waiter->futex->idle_checkpoints = 0;
}

static void end_wait(struct lock_account *self, uint32_t thread, int64_t time)
{
    uint64_t index;
    if (!map_get(&self->waiter_of_thread, thread, &index))
        return;
    charge_waiter(&self->waiters.items[index], time);
    struct lock_waiter moved = VEC_POP(&self->waiters);
    self->waiters.items[index] = moved;
    map_put(&self->waiter_of_thread, moved.thread, index);
    map_remove(&self->waiter_of_thread, thread);
}

void lock_account_observe(struct lock_account *account, const struct thread_sighting *sighting)
{
    end_wait(account, sighting->thread, sighting->started);
    if (sighting->state != THREAD_LOCK)
        return;
    const struct blocked_call *call = &sighting->look->call;
    struct lock_identity lock = lock_identify(account->image, sighting->look);
    struct contended_futex *futex = get_futex(account, lock.address ? call->arguments[0] : 0);
    uint32_t id = lock_row(&account->rows, account->image, lock, sighting->place);
    if (futex->id && futex->id != id) /* Another lock has taken this one's memory. */
        lock_blame_settle(&futex->blame, image_recorder(account->image), futex->id, true, &account->totals);
    futex->lock = lock;
    futex->id = id;
    map_put(&account->waiter_of_thread, sighting->thread, account->waiters.count);
    VEC_PUSH(&account->waiters, (struct lock_waiter){sighting->thread, sighting->stack, futex,
                                                     call->number == SYS_futex && call->arguments[3], sighting->started,
                                                     sighting->seen, .charged_until = sighting->started});
}

/* The waiter stays for a while, since the whole process may be ending with its threads still stuck. */
void lock_account_end_thread(struct lock_account *account, uint32_t thread, int64_t time)
{
    const uint64_t *index = map_find(&account->waiter_of_thread, thread);
    if (index)
        account->waiters.items[*index].ended = time;
}

/* ---- Holders ---- */

static bool records_owner(enum lock_kind kind)
{
    return kind == LOCK_MUTEX || kind == LOCK_RWLOCK;
}

/* A holder that counts as running may only have been woken, and be waiting for a CPU. No sample shows that, so the
 * places at which it blocks are sightings too. They weigh so little that they matter only if it hardly runs with the
 * lock. */
static void add_holder(struct lock_account *self, struct lock_blame *blame, uint32_t thread,
                       const struct holder_look *look)
{
    uint32_t stack = look->stack.frames ? remote_stack_save(self->image, &look->stack) : 0;
    bool is_blocked = look->holding == HOLDING_BLOCKED;
    lock_blame_add_look(blame, thread, is_blocked ? stack : 0, look->weight);
    if (stack && (!is_blocked || recorder_settings(image_recorder(self->image))->runtime.cpu_hz))
        lock_shares_add(&blame->sightings, thread, stack, is_blocked ? 1 : SIGHTING_WEIGHT * (int64_t)look->weight);
}

static void add_owner(struct lock_account *self, struct contended_futex *futex, const struct holder_look *look)
{
    struct recorder *recorder = image_recorder(self->image);
    bool is_held = look->holding == HOLDING_BLOCKED || look->holding == HOLDING_RUNNING;
    uint32_t thread = is_held ? image_thread_by_tid(self->image, look->tid) : 0;
    if (is_held)
        add_holder(self, &futex->blame, thread, look);
    else if (futex->lock.kind == LOCK_RWLOCK && look->has_readers)
        lock_blame_add_look(&futex->blame, 0, lock_marker_stack(recorder, MARKER_READERS), look->weight);
    else if (look->holding == HOLDING_FREE)
        lock_blame_add_free_look(&futex->blame, look->weight);
    else
        lock_blame_add_look(&futex->blame, 0, lock_marker_stack(recorder, MARKER_HOLDER_UNKNOWN), look->weight);
    if (futex->owner != thread)
        futex->owner_since = look->time;
    futex->owner = thread;
    futex->looked = look->time;
}

void lock_account_add_looks(struct lock_account *account, const holder_look_vec *looks, int64_t until)
{
    VEC_FOREACH (look, looks) {
        const uint64_t *found = map_find(&account->futexes, look->futex);
        struct contended_futex *futex = found ? futex_of(*found) : NULL;
        if (!futex || !futex->id || look->time > until)
            continue;
        if (records_owner(futex->lock.kind))
            add_owner(account, futex, look);
        else if (futex->lock.kind != LOCK_OTHER && image_header(account->image))
            lock_blame_add_look(&futex->blame, 0, 0, look->weight);
    }
    deadlocks_update(account, until);
}

void lock_account_add_record(struct lock_account *account, const struct collected_record *record)
{
    if (record->kind != REGION_RECORD_LOCK_HOLDER)
        return;
    const struct region_lock_holder *holder = (const void *)record->record;
    struct contended_futex *futex = get_futex(account, holder->futex);
    /* A CPU sample answers by the owner's id, which in a lock without one is some other data. */
    if (!futex->id || records_owner(futex->lock.kind) == !holder->weight)
        lock_shares_add(&futex->blame.sightings, image_thread(account->image, holder->thread),
                        image_stack(account->image, holder->stack), SIGHTING_WEIGHT * (int64_t)MAX(holder->weight, 1));
}

/* ---- Checkpoints ---- */

static void report_unseen_holders(const struct lock_account *self)
{
    const struct blame_totals *totals = &self->totals;
    struct recorder *recorder = image_recorder(self->image);
    int64_t least = totals->all / 100 * NOTABLE_PERCENT;
    bool has_runtime = image_header(self->image) != NULL;
    if (totals->unknown > least)
        recorder_notice(
            recorder, self->image,
            &(struct store_notice){"unknown-holders", "locks",
                                   has_runtime ? NULL : "for Rust's locks, use `sonde run` or `attach --inject`"},
            "the holder is unknown for %s of the waiting for locks, since they record no owner",
            format_percent(percent_of(totals->unknown, totals->all)).text);
    if (totals->unsampled > least)
        recorder_notice(recorder, self->image,
                        &(struct store_notice){"unknown-holders", "locks", "raise --cpu, or record for longer"},
                        "for %s of the waiting for locks, the holder was running and no sample shows where",
                        format_percent(percent_of(totals->unsampled, totals->all)).text);
}

void lock_account_settle(struct lock_account *account, int64_t until, bool last)
{
    struct recorder *recorder = image_recorder(account->image);
    if (!account->checkpoints++)
        store_note_source(recorder_store(recorder), image_id(account->image), SOURCE_LOCKS);
    deadlocks_write(account, until);
    for (size_t i = account->waiters.count; i-- > 0;) {
        struct lock_waiter *waiter = &account->waiters.items[i];
        charge_waiter(waiter, until);
        if (waiter->ended && until - waiter->ended > STUCK_GRACE)
            end_wait(account, waiter->thread, until);
    }
    CLEANUP(vec_deinit) VEC(uint64_t) forgotten = {0};
    struct map_entry entry;
    for (size_t at = 0; map_next(&account->futexes, &at, &entry);) {
        struct contended_futex *futex = futex_of(entry.value);
        bool is_forgotten = futex->idle_checkpoints++ == PATIENCE;
        /* The holder of a lock that records no owner shows itself only when it unlocks, however late that is. */
        bool is_overdue = records_owner(futex->lock.kind) && account->checkpoints % PATIENCE == 0;
        if (futex->id)
            lock_blame_settle(&futex->blame, recorder, futex->id, last || is_forgotten || is_overdue, &account->totals);
        if (is_forgotten)
            VEC_PUSH(&forgotten, entry.key);
    }
    VEC_FOREACH (address, &forgotten) {
        futex_destroy(get_futex(account, *address));
        map_remove(&account->futexes, *address);
    }
    if (last)
        report_unseen_holders(account);
}
