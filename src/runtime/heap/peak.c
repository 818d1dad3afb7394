#include "runtime/heap/peak.h"

#include "runtime/os/lock.h"
#include "runtime/os/sys.h"

enum {
    /* The clock is read when the high has moved by this share of itself, which is enough to place it on a timeline. */
    TIMED_RISE_SHIFT = 12,
    /* Threads that find each other raising the high raise it in steps of this size, to spare its cache line. */
    STRIDE = 16 * 1024,

    /* The peak may be wrong by this many bytes, or by this fraction of itself if that is more. */
    TOLERATED_BYTES = 1 << 20,
    TOLERATED_FRACTION = 128,
    /* The threads with an allowance aim to hold only this fraction of the budget between them. One that falls asleep
     * keeps what it has, so the rest is saved for later threads. */
    SHARED_FRACTION = 4,

    FIRST_ALLOWANCE = 256,
    PUBLISHES_BEFORE_ALLOWANCE = 256,
    PUBLISHES_BEFORE_DOUBLING = 32,
};

static _Atomic uint32_t joined_threads, threads_with_allowance;
static _Atomic int64_t granted; /* the sum of all allowances */

void peak_begin(void)
{
    joined_threads = threads_with_allowance = 0;
    granted = 0;
}

void peak_publish(struct thread *self)
{
    if (self->heap.drift)
        atomic_fetch_add_explicit(&region_header()->published, self->heap.drift, memory_order_relaxed);
    self->heap.drift = 0;
}

void peak_raise(struct thread *self)
{
    struct region_header *header = region_header();
    int64_t high = load_relaxed(&header->high), live = load_relaxed(&header->published) + self->heap.drift;
    if (libc_has_one_thread()) {
        store_release(&header->high, live);
    } else {
        while (live > high && !atomic_compare_exchange_weak(&header->high, &high, live))
            continue;
        bool contended = load_relaxed(&header->peak_contended);
        if (contended)
            store_relaxed(&header->peak_contended, 0);
        self->heap.peak_slack = contended && self->heap.most_drift ? STRIDE : 0;
    }
    self->heap.known_high = live;

    int magnitude = 63 - __builtin_clzll((uint64_t)live | 1);
    if ((live ^ high) >> (magnitude > TIMED_RISE_SHIFT ? magnitude - TIMED_RISE_SHIFT : 0))
        store_relaxed(&header->high_time, clock_now());
}

/* ---- Allowances ---- */

/* Keeps the header's bound on the error true. A lone thread hides its drift from nobody. */
static void update_margin(void)
{
    struct region_header *header = region_header();
    int64_t margin = granted + STRIDE, known = load_relaxed(&header->peak_margin);
    while (joined_threads > 1 && margin > known && !atomic_compare_exchange_weak(&header->peak_margin, &known, margin))
        continue;
}

/* Hidden drift counts twice in the error. Hidden frees can set the high too high, and hidden allocations can then keep
 * the true peak from passing it. */
static int64_t budget(void)
{
    int64_t share = load_relaxed(&region_header()->high) / TOLERATED_FRACTION;
    return ((share > TOLERATED_BYTES ? share : TOLERATED_BYTES) - STRIDE) / 2;
}

static int64_t fair_allowance(const struct thread *self)
{
    int64_t threads = (int64_t)load_relaxed(&threads_with_allowance) + !self->heap.most_drift;
    int64_t share = threads ? budget() / SHARED_FRACTION / threads : 0;
    return share < REGION_MOST_DRIFT ? share : REGION_MOST_DRIFT;
}

/* Moves the thread's allowance towards `wanted`. It never takes more than half of what is left of the budget. The
 * thread must have no drift. */
static void set_allowance(struct thread *thread, int64_t wanted)
{
    int64_t old = thread->heap.most_drift, change, total = load_relaxed(&granted);
    do {
        int64_t spare = wanted > old ? (budget() - total) / 2 : 0;
        change = wanted - old < spare ? wanted - old : spare;
    } while (change && !atomic_compare_exchange_weak(&granted, &total, total + change));
    if (!change)
        return;
    if (!old || !(old + change))
        threads_with_allowance += old ? -1 : 1;
    if (change > 0)
        update_margin();
    thread->heap.most_drift = old + change;
    thread->heap.least_drift = -(old + change);
}

/* A thread that only frees joins here, since the frees that it will hide can mislead the others. */
static void grow_allowance(struct thread *self)
{
    if (!self->heap.has_joined)
        peak_thread_joins(self);
    int64_t doubled = self->heap.most_drift ? 2 * self->heap.most_drift : FIRST_ALLOWANCE, fair = fair_allowance(self);
    set_allowance(self, doubled < fair ? doubled : fair);
}

void peak_drifted(struct thread *self)
{
    const struct region_header *header = region_header();
    bool has_risen = self->heap.drift > 0;
    peak_publish(self);
    /* Of two threads that rise at once, neither has seen the other's bytes, but the later to publish sees both. */
    if (has_risen && load_relaxed(&header->published) > load_relaxed(&header->high) + self->heap.peak_slack)
        peak_raise(self);
    if (++self->heap.publish_count < (self->heap.most_drift ? PUBLISHES_BEFORE_DOUBLING : PUBLISHES_BEFORE_ALLOWANCE))
        return;
    self->heap.publish_count = 0;
    grow_allowance(self);
}

void peak_review_allowance(struct thread *self)
{
    if (load_relaxed(&threads_with_allowance) < 2 || self->heap.most_drift <= fair_allowance(self))
        return;
    peak_publish(self);
    set_allowance(self, fair_allowance(self));
}

void peak_thread_joins(struct thread *self)
{
    self->heap.has_joined = true;
    joined_threads++;
    update_margin();
}

void peak_thread_leaves(struct thread *thread)
{
    peak_publish(thread);
    set_allowance(thread, 0);
    joined_threads -= thread->heap.has_joined;
    thread->heap.has_joined = false;
    thread->heap.publish_count = 0;
}
