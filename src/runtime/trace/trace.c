/* Gives each thread a tracer, takes it back when the thread ends, and holds the slow path of the hooks. */
#include "runtime/trace/trace.h"

#include "runtime/control.h"
#include "runtime/cpu/signals.h"
#include "runtime/image.h"
#include "runtime/os/lock.h"
#include "runtime/os/private.h"
#include "runtime/os/sys.h"
#include "runtime/trace/return_stubs.h"
#include "runtime/trace/tracer.h"

enum {
    RINGLESS_EVENTS = 1 << 20, /* that are dropped between two attempts to get a ring */
};

enum readiness {
    READY,
    NOT_TRACED,
    RING_FULL,
};

struct return_stubs return_stubs;

/* This list only grows. The tracers of an earlier region are left as they are, since a hook may still be reading
 * one. */
static struct tracer *_Atomic all_tracers;

static struct tracer *take_tracer(void)
{
    for (struct tracer *tracer = load_acquire(&all_tracers); tracer; tracer = tracer->next)
        if (!load_relaxed(&tracer->in_use) && !atomic_exchange(&tracer->in_use, true))
            return tracer;
    struct tracer *tracer = private_alloc(sizeof *tracer);
    if (!tracer)
        return NULL;
    tracer->gate = STALE_GATE;
    tracer->in_use = true;
    tracer->next = load_relaxed(&all_tracers);
    while (!atomic_compare_exchange_weak(&all_tracers, &tracer->next, tracer))
        continue;
    return tracer;
}

/* Whether instrumented functions may have been entered on this thread before tracing began. */
static bool began_late(const struct thread *self)
{
    const struct region_header *header = region_header();
    if (header->origin == REGION_ORIGIN_FORK && self->tid == header->pid)
        return true;
    return header->origin == REGION_ORIGIN_RESET || load_relaxed(&header->applied_serial) != 0;
}

struct tracer *tracer_of(struct thread *self)
{
    if (self->tracer)
        return self->tracer;
    struct tracer *tracer = take_tracer();
    if (tracer) {
        tracer->is_tracing = false;
        tracer->pending_flags = 0;
        tracer->phase.is_open = false;
        table_clear(&tracer->repetitions);
    }
    return self->tracer = tracer;
}

static bool is_traced(const struct thread *self)
{
    uint32_t mode = control_settings()->trace.mode;
    return self->serial && (mode == REGION_TRACE_ALL || (mode == REGION_TRACE_PHASES && self->phase));
}

/* If there is no room, the fast path is held off, and the flags wait for the marker that the next event will need. */
static void write_marker(struct thread *self, uint64_t paused, uint64_t flags)
{
    struct tracer *tracer = self->tracer;
    uint64_t now = trace_read_clock(tracer->clock);
    /* A handler may have written events since the pause began. */
    paused = paused > tracer->latest ? paused : tracer->latest;
    struct region_trace_marker marker = {
        .paused = paused < now ? paused : now,
        .time = now,
        .position = tracer->position,
        .stack_low = self->walker.stack.start,
        .stack_size = self->walker.stack.size,
        .thread = self->serial,
        .phase = self->phase,
        .flags = flags | tracer->pending_flags | (tracer->is_mid_stack ? REGION_MARKER_MID_STACK : 0),
    };
    if (trace_ring_write(tracer, REGION_CONTROL_MARKER, &marker, sizeof marker)) {
        tracer->time = tracer->latest = now;
        tracer->pending_flags = 0;
    } else {
        tracer->gate = STALE_GATE;
        tracer->pending_flags |= flags & REGION_MARKER_CLOSE ? REGION_MARKER_GAP : 0;
    }
}

static void stop_tracing(struct thread *self, uint64_t paused)
{
    struct tracer *tracer = self->tracer;
    if (!tracer || !tracer->is_tracing)
        return;
    write_marker(self, paused, REGION_MARKER_CLOSE);
    tracer->gate = STALE_GATE;
    tracer->is_tracing = false;
}

void trace_note_phase(struct thread *self, uint64_t paused)
{
    if (!is_traced(self))
        stop_tracing(self, paused);
    else if (self->tracer->is_tracing)
        write_marker(self, paused, 0);
}

static void count_drop(struct tracer *tracer, const struct trace_call *call)
{
    if (tracer)
        atomic_fetch_add_explicit(&tracer->dropped, 1, memory_order_relaxed);
    if (call->is_exit)
        return;
    if (tracer && tracer->ring)
        atomic_fetch_add_explicit(&tracer->ring->dropped_calls, 1, memory_order_relaxed);
    else
        count_loss(REGION_LOST_CALLS);
}

static bool find_position(struct tracer *tracer, const struct trace_call *call, struct unwind_scratch *scratch,
                          uintptr_t *position)
{
    if (call->is_exit) {
        *position = trace_exit_position(call);
        return true;
    }
    const struct trace_site *site = trace_site_define(tracer, call, scratch);
    if (site)
        *position = trace_site_position(site, call);
    return site;
}

/* Signals are blocked. `scratch` is NULL if the hook interrupted Sonde's own work, whose locks may be held. */
static enum readiness prepare(struct thread *self, const struct trace_call *call, uint64_t paused,
                              struct unwind_scratch *scratch)
{
    if (!is_traced(self)) {
        stop_tracing(self, paused);
        return NOT_TRACED;
    }
    struct tracer *tracer = tracer_of(self);
    if (tracer && !tracer->ring && scratch && !trace_ring_create(tracer))
        tracer->ringless_events = RINGLESS_EVENTS;
    if (!tracer || !tracer->ring) {
        count_drop(tracer, call);
        return NOT_TRACED;
    }
    if (!trace_ring_has_room(tracer))
        return RING_FULL;
    uint32_t gate = load_relaxed(&region_header()->gate) & ~REGION_GATE_FLAGS;
    if (tracer->sites_gate != gate)
        trace_sites_doubt(tracer);
    tracer->sites_gate = gate;

    uintptr_t position;
    if (!find_position(tracer, call, scratch, &position)) {
        count_drop(tracer, call);
        return NOT_TRACED;
    }
    if (!tracer->is_tracing)
        tracer->is_mid_stack = control_settings()->trace.mode == REGION_TRACE_ALL && began_late(self);
    tracer->is_dropping = false;
    tracer->is_tracing = true;
    tracer->position = (position & ~(uintptr_t)(REGION_POSITION_UNIT - 1)) - REGION_POSITION_SPAN / 2;
    tracer->gate = gate;
    write_marker(self, paused, REGION_MARKER_BEFORE_EVENT);
    return READY;
}

static bool is_held_back(void)
{
    return current_thread && image_is_live() && load_relaxed(&current_thread->state) == THREAD_IDLE;
}

/* A hook can run inside the allocator, if that is instrumented, or in a handler that interrupted anything. */
static enum readiness enter_and_prepare(const struct trace_call *call, uint64_t paused)
{
    struct thread *self = thread_enter();
    /* While the threads are paused, a reset may be taking this one's tracer away. */
    for (unsigned rounds = 0; !self && is_held_back(); self = thread_enter()) {
        if (!wait_a_little(&rounds)) {
            count_drop(NULL, call);
            return NOT_TRACED;
        }
    }
    enum thread_state outer = self ? THREAD_IDLE : THREAD_BUSY;
    if (!self) {
        self = current_thread;
        if (!self || !image_is_live())
            return NOT_TRACED;
        if (load_relaxed(&self->state) == THREAD_FORWARDING)
            outer = THREAD_FORWARDING;
    }
    if (outer == THREAD_BUSY)
        return prepare(self, call, paused, NULL);
    thread_set_state(self, THREAD_BUSY);
    enum readiness readiness = prepare(self, call, paused, &self->walker.scratch);
    thread_set_state(self, outer);
    return readiness;
}

/* Returns the calling thread's tracer, if it has a ring in this image's region. */
static struct tracer *tracer_with_ring(void)
{
    struct tracer *tracer = region_header() && current_thread ? current_thread->tracer : NULL;
    return tracer && tracer->ring ? tracer : NULL;
}

/* Whether the thread is known to have nowhere to write, so that it need make no system call to find out. */
static bool must_drop(struct thread *self)
{
    struct tracer *tracer = self->tracer;
    if (!tracer || self->gate != (load_relaxed(&region_header()->gate) & ~REGION_GATE_OBSERVED) || !is_traced(self))
        return false;
    if (tracer->ring)
        return tracer->is_dropping && !trace_ring_has_room(tracer);
    return tracer->ringless_events && tracer->ringless_events--;
}

COLD bool trace_prepare(const struct trace_call *call)
{
    if (region_header() && current_thread && must_drop(current_thread)) {
        count_drop(current_thread->tracer, call);
        return false;
    }
    struct tracer *tracer = tracer_with_ring();
    /* The reader has usually made room since the limit was set. */
    if (tracer && !tracer->is_dropping && load_relaxed(&tracer->ring->head) >= tracer->limit &&
        trace_ring_has_room(tracer))
        return true;

    uint64_t paused = tracer ? trace_read_clock(tracer->clock) : 0;
    for (;;) {
        uint64_t mask = signals_block_all();
        enum readiness readiness = enter_and_prepare(call, paused);
        signals_set_mask(mask);
        tracer = tracer_with_ring();
        if (readiness != RING_FULL || !tracer)
            return readiness == READY;
        if (tracer->is_dropping || control_settings()->trace.drop || !trace_ring_wait(tracer)) {
            tracer->gate = STALE_GATE;
            tracer->is_dropping = tracer->is_mid_stack = true;
            tracer->pending_flags |= REGION_MARKER_GAP;
            count_drop(tracer, call);
            return false;
        }
    }
}

void trace_begin_image(void)
{
    store_relaxed(&all_tracers, NULL);
    trace_rings_begin();
}

void trace_thread_ends(struct thread *self)
{
    if (!self->tracer || !self->tracer->is_tracing)
        return;
    uint64_t mask = signals_block_all();
    stop_tracing(self, trace_read_clock(self->tracer->clock));
    signals_set_mask(mask);
}

void trace_forget(struct thread *thread)
{
    struct tracer *tracer = thread->tracer;
    if (!tracer)
        return;
    thread->tracer = NULL;
    tracer->gate = STALE_GATE;
    store_release(&tracer->in_use, false);
}
