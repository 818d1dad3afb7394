/* The hooks that -finstrument-functions calls: their fast path, and the measure of its cost. */
#include <time.h>

#include "runtime/control.h"
#include "runtime/os/sys.h"
#include "runtime/trace/tracer.h"

enum {
    PREFETCH_WORDS = 64, /* The ring is fetched this far ahead, since the reader's core had its cache lines last. */
    CALIBRATION_BATCHES = 9,
    CALIBRATION_CALLS = 64,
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

uint64_t trace_read_clock(uint32_t clock)
{
    if (clock == REGION_CLOCK_COUNTER)
        return region_counter();
    if (clock == REGION_CLOCK_FENCED)
        return region_counter_fenced();
    struct timespec now = {0};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return from_timespec(now);
}

/* Adds the time to an event. Returns false if the latest marker is too old. */
INLINE bool stamp(struct tracer *tracer, bool plain_counter, uint64_t *event)
{
    uint64_t latest = tracer->latest;
    atomic_signal_fence(memory_order_seq_cst);
    uint64_t now = plain_counter ? region_counter() : trace_read_clock(tracer->clock);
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
    if (unlikely(load_relaxed(&tracer->ring->muted[region_muted_slot(call->function)]) == call->function))
        event |= REGION_EVENT_UNTIMED | region_event_time(head);
    else if (unlikely(!stamp(tracer, plain, &event)))
        return false;

    if (call->is_exit) {
        event |= REGION_EVENT_EXIT | (uint64_t)region_function_tag(call->function) << REGION_EVENT_ID_SHIFT;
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

static NOINLINE void write_slowly(uintptr_t function, uintptr_t caller, uintptr_t hook, uintptr_t sp, uintptr_t fp,
                                  bool is_exit)
{
    struct trace_call call = {function, caller, hook, sp, fp, is_exit};
    for (;;) {
        struct tracer *tracer = ready_tracer();
        if (tracer && write_event(tracer, &call, false))
            return;
        if (is_idle() || !trace_prepare(&call))
            return;
    }
}

INLINE void run_hook(struct tracer *tracer, struct trace_call call)
{
    if (unlikely(!tracer || tracer->clock != REGION_CLOCK_COUNTER || !write_event(tracer, &call, true)))
        write_slowly(call.function, call.caller, call.hook, call.sp, call.fp, call.is_exit);
}

EXPORT void __cyg_profile_func_enter(void *function, void *caller);
EXPORT void __cyg_profile_func_exit(void *function, void *caller);

void __cyg_profile_func_enter(void *function, void *caller)
{
    run_hook(ready_tracer(),
             (struct trace_call){(uintptr_t)function, (uintptr_t)caller, CALLER_PC, CALLER_SP, CALLER_FP, false});
}

void __cyg_profile_func_exit(void *function, void *caller)
{
    run_hook(ready_tracer(),
             (struct trace_call){(uintptr_t)function, (uintptr_t)caller, CALLER_PC, CALLER_SP, 0, true});
}

/* ---- Calibration ---- */

/* During calibration, this address stands for the function, its hook and its caller. */
#define PROBE ((uintptr_t)trace_calibrate)

static NOINLINE void probe_hook(struct tracer *tracer, bool is_exit)
{
    struct trace_call call = {PROBE, PROBE, PROBE, REGION_POSITION_UNIT, 0, is_exit};
    /* This hides the values from the compiler, as they are in a real hook. */
    __asm__("" : "+r"(call.function), "+r"(call.caller), "+r"(call.hook));
    if (tracer->clock == REGION_CLOCK_COUNTER)
        write_event(tracer, &call, true);
    else
        write_event(tracer, &call, false);
}

/* Returns the cost of one hook in the median batch of calls, which a few interrupts cannot change. */
static uint32_t measure(struct tracer *tracer)
{
    uint64_t sorted[CALIBRATION_BATCHES];
    for (int batch = 0; batch < CALIBRATION_BATCHES; batch++) {
        store_relaxed(&tracer->ring->head, 0);
        tracer->time = trace_read_clock(tracer->clock);
        for (int i = 0; i < 2 * CALIBRATION_CALLS; i++)
            probe_hook(tracer, i & 1);
        uint64_t ticks = trace_read_clock(tracer->clock) - tracer->time;
        int at = batch;
        for (; at > 0 && sorted[at - 1] > ticks; at--)
            sorted[at] = sorted[at - 1];
        sorted[at] = ticks;
    }
    return (uint32_t)(sorted[CALIBRATION_BATCHES / 2] * REGION_COST_SCALE / (2 * CALIBRATION_CALLS + 1));
}

void trace_calibrate(struct tracer *tracer, uint32_t cost[2])
{
    struct region_ring *ring = tracer->ring;
    struct trace_site *site = trace_site_slot(tracer->sites, PROBE, PROBE);
    *site = (struct trace_site){.function = PROBE, .hook = PROBE, .caller = PROBE, .id = 1};
    tracer->limit = tracer->mask;
    tracer->position = 0;

    cost[0] = measure(tracer);
    store_relaxed(&ring->muted[region_muted_slot(PROBE)], PROBE);
    cost[1] = measure(tracer);

    store_relaxed(&ring->muted[region_muted_slot(PROBE)], 0);
    store_relaxed(&ring->head, 0);
    *site = (struct trace_site){0};
    tracer->limit = 0;
}
