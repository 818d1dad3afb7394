/* What the tracer keeps for a thread. A tracer, with its ring and its sites, passes from an ended thread to a new one.
 *
 * The hooks' fast path may be interrupted anywhere by a handler that runs hooks itself and may never return. It
 * changes nothing until its last instruction, which fails if the ring's head has moved. Everything else that changes a
 * tracer runs with signals blocked and moves the head; and nothing that the fast path reads is ever unmapped. */
#pragma once

#include "region/phase.h"
#include "region/trace_counter.h"
#include "runtime/os/table.h"
#include "runtime/thread.h"

/* One call of a hook. */
struct trace_call {
    uintptr_t function, caller; /* its arguments */
    uintptr_t hook, sp, fp;     /* as in struct caller */
    bool is_exit;
    bool is_untimed;
    uint8_t escape; /* For an exit, 0 or an enum region_escape. */
};

/* A patched function has no call of a hook, so it stands for its own `hook`. Its `sp` is one unit below its frame
 * address. After a tail call, this stands for its `caller`. */
#define TRACE_TAIL_CALLER ((uintptr_t)1)

struct trace_site {
    uintptr_t function; /* 0 while it is not known to be still loaded */
    uintptr_t hook;     /* 0 in an empty slot */
    uintptr_t caller;
    int32_t frame_offset; /* from SP, or FP, to the frame address */
    uint32_t id : 31, from_fp : 1;
};

struct trace_sites {
    size_t mask, count;
    _Alignas(sizeof(struct trace_site)) struct trace_site slots[];
};

/* The thread's open repetition, and the counters as they were when it began. */
struct open_phase {
    bool is_open, traced;
    enum region_verdict verdict;
    uint64_t iterations;
    uint64_t events, dropped, backwards, stalled, voluntary_switches, involuntary_switches;
    char reason[REGION_PHASE_TEXT];
};

struct tracer {
    /* The fast path uses these. */
    uint32_t gate; /* the header's while events may be written, else STALE_GATE */
    uint32_t clock;
    struct region_ring *ring; /* NULL until the first event */
    struct trace_sites *sites;
    uint64_t mask;
    uint64_t limit;          /* the head may rise to this */
    uint64_t time, position; /* of the latest marker */
    uint64_t latest;         /* reading of the clock */
    uint64_t backwards;

    bool is_tracing;          /* the thread has written events since its last REGION_MARKER_CLOSE */
    bool is_dropping;         /* the ring is full, and the thread will not wait */
    bool is_mid_stack;        /* it has functions open whose entries were not written */
    uint64_t pending_flags;   /* for the next marker */
    uint32_t ringless_events; /* to drop before asking for a ring again */
    uint32_t sites_gate;      /* when the sites were last known to be loaded */
    uint32_t site_count;      /* ids given */
    struct table site_ids;    /* hash of a struct region_trace_site -> tag: its id */
    uint64_t control_words;   /* written to the ring; the rest are events */
    uint64_t stalled;         /* nanoseconds spent getting a ring, and waiting for room in it */
    _Atomic uint64_t dropped; /* events */

    struct open_phase phase;
    struct table repetitions; /* hash of a name and repetition / 64 -> value: a bit for each that was used */

    _Atomic bool in_use;
    struct tracer *next;
};

/* ---- trace.c ---- */

/* Returns the thread's tracer, and gives it one at first use. Returns NULL if there is no memory. */
struct tracer *tracer_of(struct thread *self);

/* Makes the fast path able to write this call. Returns false if the call is not to be written. */
bool trace_prepare(const struct trace_call *call);

/* Tells the ring that the thread's phase has changed; the time since `paused` was Sonde's. Signals are blocked. */
void trace_note_phase(struct thread *self, uint64_t paused);

/* ---- trace_hooks.c ---- */

uint64_t trace_read_clock(uint32_t clock);

/* Once a function has been patched, it is the hooks of patched functions whose cost is measured. Then `call` calls an
 * empty one. */
extern __attribute__((visibility("hidden"))) struct trace_probe {
    void (*call)(void);
    uintptr_t function, caller;
} trace_patched_probe;

/* Measures what the hooks cost, with a ring that no one reads yet, and leaves it empty. */
void trace_calibrate(struct tracer *tracer, uint32_t cost[2]);

/* ---- trace_ring.c ---- */

void trace_rings_begin(void);

/* Gives the tracer a ring, faulted in and published. The thread is THREAD_BUSY. */
bool trace_ring_create(struct tracer *tracer);

/* Raises the limit as far as the reader allows. Returns whether the slow path and an event have room. */
bool trace_ring_has_room(struct tracer *tracer);

/* Waits for room, as long as a reader is there to make some. */
bool trace_ring_wait(struct tracer *tracer);

/* Returns false if even the words kept back for markers are used up. */
bool trace_ring_write(struct tracer *tracer, enum region_trace_control kind, const void *message, size_t size);

/* ---- trace_sites.c ---- */

INLINE struct trace_site *trace_site_first_slot(struct trace_sites *sites, uintptr_t hook, uintptr_t caller)
{
    return &sites->slots[(hook + 8 * caller) * 0x61c88647 >> 16 & sites->mask];
}

/* Returns the site's slot, or the empty one where it belongs. */
INLINE struct trace_site *trace_site_slot(struct trace_sites *sites, uintptr_t hook, uintptr_t caller)
{
    struct trace_site *site = trace_site_first_slot(sites, hook, caller);
    while (site->hook && (site->hook != hook || site->caller != caller))
        site = site == &sites->slots[sites->mask] ? sites->slots : site + 1;
    return site;
}

INLINE uintptr_t trace_site_position(const struct trace_site *site, const struct trace_call *call)
{
    return (site->from_fp ? call->fp : call->sp) + (uintptr_t)(intptr_t)site->frame_offset;
}

/* A compiler may jump to the exit hook once the frame is gone; the hook then returns to the function's caller. */
INLINE uintptr_t trace_exit_position(const struct trace_call *call)
{
    return call->hook == call->caller ? call->sp - REGION_POSITION_UNIT : call->sp;
}

/* Finds or describes the site of an entry. `scratch` is NULL if the thread may take none of the runtime's locks. */
const struct trace_site *trace_site_define(struct tracer *tracer, const struct trace_call *call,
                                           struct unwind_scratch *scratch);

/* A library may have been unloaded: each site is to be checked at its next call. */
void trace_sites_doubt(struct tracer *tracer);
