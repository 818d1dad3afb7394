#include "runtime/heap/peak.h"

#include "runtime/os/lock.h"
#include "runtime/os/sys.h"

enum {
    /* The clock is read when the high has moved by this share of itself: enough to place the peak on a timeline. */
    TIMED_RISE_SHIFT = 12,
    CHANGES_PUBLISHED_AT_ONCE = 256,
};

/* Those that allocate and still publish every change, and those that no longer do. */
static _Atomic uint32_t prompt_threads, drifting_threads;

void peak_begin(void)
{
    prompt_threads = drifting_threads = 0;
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
        self->heap.peak_slack = contended && self->heap.most_drift ? PEAK_STRIDE : 0;
    }
    self->heap.known_high = live;

    int magnitude = 63 - __builtin_clzll((uint64_t)live | 1);
    if ((live ^ high) >> (magnitude > TIMED_RISE_SHIFT ? magnitude - TIMED_RISE_SHIFT : 0))
        store_relaxed(&header->high_time, clock_now());
}

/* Prompt threads hide only the change that they are making, so however many there are, they count as two. */
static void note_thread_count(void)
{
    struct region_header *header = region_header();
    uint32_t prompt = prompt_threads, count = drifting_threads + (prompt < 2 ? prompt : 2);
    uint32_t most = load_relaxed(&header->most_allocating_threads);
    while (count > most && !atomic_compare_exchange_weak(&header->most_allocating_threads, &most, count))
        continue;
}

/* A thread that only frees counts too: what it keeps back makes the others see a high where there is none. */
static void begin_to_drift(struct thread *self)
{
    prompt_threads -= self->heap.has_allocated;
    drifting_threads++;
    self->heap.has_allocated = true;
    self->heap.most_drift = PEAK_DRIFT;
    note_thread_count();
}

void peak_drifted(struct thread *self)
{
    const struct region_header *header = region_header();
    bool has_risen = self->heap.drift > 0;
    peak_publish(self);
    /* Of two threads that rise at once, neither has seen the other's bytes; the later to publish sees both. */
    if (has_risen && load_relaxed(&header->published) > load_relaxed(&header->high) + self->heap.peak_slack)
        peak_raise(self);
    if (!self->heap.most_drift && ++self->heap.publish_count == CHANGES_PUBLISHED_AT_ONCE)
        begin_to_drift(self);
}

void peak_thread_joins(struct thread *self)
{
    self->heap.has_allocated = true;
    prompt_threads++;
    note_thread_count();
}

void peak_thread_leaves(struct thread *thread)
{
    peak_publish(thread);
    if (thread->heap.most_drift)
        drifting_threads--;
    else if (thread->heap.has_allocated)
        prompt_threads--;
    thread->heap.has_allocated = false;
    thread->heap.most_drift = 0;
    thread->heap.publish_count = 0;
}
