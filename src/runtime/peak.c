#include "runtime/peak.h"

#include <sys/single_threaded.h>

#include "runtime/sys.h"

enum {
    /* The clock is read when the high has moved by this share of itself: enough to place the peak on a timeline. */
    TIMED_RISE_SHIFT = 12,
    CHANGES_PUBLISHED_AT_ONCE = 256,
};

static _Atomic uint32_t allocating_threads;

void peak_begin(void)
{
    allocating_threads = 0;
}

void peak_publish(struct thread *self)
{
    if (self->heap.drift)
        atomic_fetch_add_explicit(&region_header()->published, self->heap.drift, memory_order_relaxed);
    self->heap.drift = 0;
}

void peak_drifted(struct thread *self)
{
    peak_publish(self);
    if (self->heap.most_drift || ++self->heap.publish_count < CHANGES_PUBLISHED_AT_ONCE)
        return;
    self->heap.most_drift = PEAK_DRIFT;
    /* Frees that are kept back make the others see a high where there is none. */
    if (!self->heap.has_allocated)
        peak_thread_joins(self);
}

void peak_raise(struct thread *self)
{
    struct region_header *header = region_header();
    int64_t high = load_relaxed(&header->high), live = load_relaxed(&header->published) + self->heap.drift;
    if (__libc_single_threaded) {
        store_release(&header->high, live);
    } else {
        while (live > high && !atomic_compare_exchange_weak(&header->high, &high, live))
            continue;
        bool contended = load_relaxed(&header->peak_contended);
        if (contended)
            store_relaxed(&header->peak_contended, 0);
        self->heap.peak_slack = contended && self->heap.most_drift ? PEAK_STRIDE : 0;
    }
    self->heap.known_high = live;

    int magnitude = 63 - __builtin_clzll((uint64_t)live | 1);
    if ((live ^ high) >> (magnitude > TIMED_RISE_SHIFT ? magnitude - TIMED_RISE_SHIFT : 0))
        store_relaxed(&header->high_time, clock_now());
}

void peak_thread_joins(struct thread *self)
{
    struct region_header *header = region_header();
    self->heap.has_allocated = true;
    uint32_t count = ++allocating_threads, most = load_relaxed(&header->most_allocating_threads);
    while (count > most && !atomic_compare_exchange_weak(&header->most_allocating_threads, &most, count))
        continue;
}

void peak_thread_leaves(struct thread *thread)
{
    peak_publish(thread);
    if (thread->heap.has_allocated)
        allocating_threads--;
    thread->heap.has_allocated = false;
}
