/* The fast path that writes one event. The hooks of instrumented functions and those of patched ones share it. */
#pragma once

#include "runtime/control.h"
#include "runtime/trace/tracer.h"

enum {
    PREFETCH_WORDS = 64, /* The ring is fetched this far ahead, since the reader's core had its cache lines last. */
};

/* A compare-and-swap that is atomic against a signal handler, and that orders earlier stores before it. */
INLINE bool swap_word(void *word, uint64_t expected, uint64_t desired)
{
#if defined(__x86_64__)
    bool swapped;
    __asm__ volatile("cmpxchgq %3, %1"
                     : "=@ccz"(swapped), "+m"(*(uint64_t *)word), "+a"(expected)
                     : "r"(desired)
                     : "memory");
    return swapped;
#else
    return __atomic_compare_exchange_n((uint64_t *)word, &expected, desired, false, __ATOMIC_RELEASE, __ATOMIC_RELAXED);
#endif
}

/* Adds the time to an event. Returns false if the latest marker is too old. */
INLINE bool stamp(struct tracer *tracer, bool plain_counter, uint64_t *event)
{
    uint64_t latest = tracer->latest;
    atomic_signal_fence(memory_order_seq_cst);
    uint64_t now = plain_counter || tracer->clock == REGION_CLOCK_COUNTER ? region_counter()
                   : tracer->clock == REGION_CLOCK_FENCED                 ? region_counter_fenced()
                                                                          : trace_read_clock(tracer->clock);
    tracer->latest = now;
    if (unlikely(now < latest))
        tracer->backwards++;
    *event |= now - tracer->time;
    return (now - tracer->time) >> REGION_EVENT_TIME_BITS == 0;
}

INLINE void prefetch_to_write(const uint64_t *word)
{
#if defined(__x86_64__)
    __asm__("prefetchw %0" : : "m"(*word));
#else
    __builtin_prefetch(word, 1);
#endif
}

/* Writes the event, unless a handler has moved the head since it was read.
 *
 * A handler that runs hooks takes this very slot. If it came before the first swap, that fails and so spares the
 * handler's word; if it came later, it wrote over this one, and the second swap fails. */
INLINE bool commit(const struct tracer *tracer, uint64_t head, uint64_t event)
{
    struct region_ring *ring = tracer->ring;
    uint64_t *slot = &ring->words[head & tracer->mask], old = *slot;
    prefetch_to_write(slot + PREFETCH_WORDS);
    atomic_signal_fence(memory_order_seq_cst);
    /* The second swap pairs with the reader's acquire of the head. */
    return likely(load_relaxed(&ring->head) == head) && likely(swap_word(slot, old, event)) &&
           likely(swap_word(&ring->head, head, head + 1));
}

/* Returns false, having written nothing, if it cannot. If `plain`, it knows only the unfenced counter, and looks for a
 * site only in its first slot. */
INLINE bool write_event(struct tracer *tracer, const struct trace_call *call, bool plain)
{
    uint64_t head = load_relaxed(&tracer->ring->head), event = 0, position;
    atomic_signal_fence(memory_order_seq_cst);
    if (unlikely(head >= tracer->limit))
        return false;
    /* An untimed event holds part of the head in place of a time. That makes it differ from the word that it
     * overwrites, which commit() relies on. */
    if (unlikely(call->is_untimed ||
                 load_relaxed(&tracer->ring->muted[region_muted_slot(call->function)]) == call->function))
        event |= REGION_EVENT_UNTIMED | region_event_time(head);
    else if (unlikely(!stamp(tracer, plain, &event)))
        return false;

    if (call->is_exit) {
        uint64_t tag = call->escape ? call->escape : region_function_tag(call->function);
        event |= REGION_EVENT_EXIT | tag << REGION_EVENT_ID_SHIFT;
        position = trace_exit_position(call);
    } else {
        struct trace_sites *sites = tracer->sites;
        const struct trace_site *site = plain ? trace_site_first_slot(sites, call->hook, call->caller)
                                              : trace_site_slot(sites, call->hook, call->caller);
        if (unlikely(site->function != call->function || site->hook != call->hook || site->caller != call->caller))
            return false;
        event |= (uint64_t)site->id << REGION_EVENT_ID_SHIFT;
        position = trace_site_position(site, call);
    }
    position -= tracer->position;
    if (unlikely(position >= REGION_POSITION_SPAN))
        return false;
    event |= position / REGION_POSITION_UNIT << REGION_EVENT_TIME_BITS;

    return commit(tracer, head, event);
}

/* Returns the calling thread's tracer, if it may write events. */
INLINE struct tracer *ready_tracer(void)
{
    const struct region_header *header = region_header();
    const struct thread *self = current_thread;
    struct tracer *tracer = likely(header && self) ? self->tracer : NULL;
    return likely(tracer && tracer->gate == (load_relaxed(&header->gate) & ~REGION_GATE_FLAGS)) ? tracer : NULL;
}

/* Whether the thread is up to date and not being traced, so that there is nothing to do. */
INLINE bool is_idle(void)
{
    const struct region_header *header = region_header();
    const struct thread *self = current_thread;
    if (!header || !self)
        return hooks_dormant() && control_settings()->trace.mode == REGION_TRACE_OFF;
    if (self->gate != (load_relaxed(&header->gate) & ~REGION_GATE_OBSERVED) ||
        (self->tracer && self->tracer->is_tracing))
        return false;
    uint32_t mode = control_settings()->trace.mode;
    return mode == REGION_TRACE_OFF || (mode == REGION_TRACE_PHASES && !self->phase);
}

/* Does whatever the fast path could not. Returns false if the call is not to be written. */
bool trace_write_slowly(const struct trace_call *call);
