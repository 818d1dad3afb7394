/* What the runtime keeps for each thread, and how a hook enters it.
 *
 * The state lives in memory of its own, behind one word of initial-exec TLS. It outlasts every destructor: it is
 * reclaimed by another thread, once the kernel no longer knows this one. */
#pragma once

#include <pthread.h>
#include <signal.h>

#include "runtime/cpu/sample_log.h"
#include "runtime/cpu/sampler.h"
#include "runtime/heap/stack_cache.h"
#include "runtime/labels/labels.h"

enum thread_state {
    THREAD_IDLE,       /* in the program */
    THREAD_FORWARDING, /* in the allocator, called from a hook: hooks that it calls pass straight through */
    THREAD_BUSY,       /* in Sonde's own work: hooks pass through, and a CPU sample counts as overhead */
};

enum thread_life {
    THREAD_UNUSED,
    THREAD_STARTING,
    THREAD_RUNNING,
    THREAD_ENDING
};

struct thread_heap {
    uint8_t mode;                    /* the gate's */
    bool has_packed;                 /* the heap has been exact, so a freed block may be in the spans */
    bool may_pass;                   /* see passing.h */
    bool has_joined;                 /* see peak_thread_joins() */
    uint8_t entry;                   /* the enum region_entry of the allocation that is being counted */
    bool scrubs;                     /* see leak_scrub() */
    int16_t until_timed;             /* allocations before the next one whose lifetime is measured */
    int16_t unchecked_slots;         /* in a row, as one less than a power of two: see must_check_slot() */
    uintptr_t last_block;            /* freeing it now would make it temporary... */
    uint64_t last_allocs;            /* ...if the entry's count of allocations is still this */
    int64_t drift;                   /* live bytes not yet published */
    int64_t least_drift, most_drift; /* the allowance, within which the drift may stay unpublished */
    int64_t peak_slack;              /* by how much the peak must be passed to be raised */
    int64_t known_high;
    uint64_t interval;
    uint32_t timed_count;
    uint16_t publish_count;
};

struct thread {
    _Atomic uint8_t state; /* enum thread_state; read by whoever pauses the threads */
    uint32_t gate;         /* the header's, when the thread last caught up with it */
    uintptr_t hook_sp;     /* where the hook that set the state was called */
    uint32_t context;      /* the phase and the labels, as cells are keyed by them: see labels/labels.h */
    uint32_t serial;       /* in this image; 0 until the thread has joined it */
    struct tracer *tracer;
    struct region_thread *entry; /* `unlisted` if the thread has none in the region */
    struct thread_heap heap;
    struct stack_cache stack_cache;
    struct lane lane;
    uint32_t lane_epoch; /* the header's, when the lane began */
    uint64_t rules_era;  /* see control_era(): the walker's rules can serve the next thread too */
    uint64_t random;
    struct sampler sampler;
    struct sample_log sample_log;
    uint32_t phase; /* the open repetition's serial number, or 0 */
    struct thread_labels labels;

    _Atomic uint8_t life; /* enum thread_life */
    int tid;
    pthread_t handle;
    struct thread *next;          /* among all */
    struct thread *next_in_queue; /* among the unused, or the ending */
    struct {
        void *routine, *argument;
        struct address_range stack;
    } start;
    stack_t program_stack;               /* the program's alternate signal stack: see signals/alternate_stack.h */
    struct region_thread *passing_entry; /* the last that passing_begin() chose, in whichever region */
    struct region_thread unlisted, discarded;
    struct walker walker;
};

/* The runtime's signal stack lies just below the struct. */
enum {
    SIGNAL_STACK_SIZE = 128 * 1024
};

/* Differs from every gate that a thread can catch up with. */
#define STALE_GATE UINT32_MAX

extern __attribute__((visibility("hidden"), tls_model("initial-exec"))) __thread struct thread *current_thread;

/* Orders the change against a signal handler on this thread; control_pause() orders it against other threads. */
INLINE void thread_set_state(struct thread *self, enum thread_state state)
{
    atomic_signal_fence(memory_order_seq_cst);
    store_release(&self->state, state);
    atomic_signal_fence(memory_order_seq_cst);
}

INLINE void thread_leave(struct thread *self)
{
    thread_set_state(self, THREAD_IDLE);
}

/* Before the image has started, this gives a gate with a flag set, which sends every hook to its slow path. */
INLINE uint32_t hooks_gate(const struct region_header *header)
{
    return likely(header) ? load_relaxed(&header->gate) : REGION_GATE_ATTENTION;
}

/* Returns the gate's mode, or a larger number if it has a flag set. */
INLINE uint32_t gate_mode_and_flags(uint32_t gate)
{
    return gate & (REGION_GATE_MODE | REGION_GATE_FLAGS);
}

INLINE uint32_t hooks_mode(const struct region_header *header)
{
    return gate_mode_and_flags(hooks_gate(header));
}

/* Whether the allocator hooks have nothing to do. */
INLINE bool hooks_dormant(void)
{
    return hooks_mode(region_header()) == REGION_GATE_DORMANT;
}

/* Whether they have nothing to do but notice the loader's frees, as while only CPU is sampled. */
INLINE bool hooks_only_watch(uint32_t gate)
{
    return gate_mode_and_flags(gate) <= REGION_GATE_WATCHING && !load_relaxed(&image_page.has_blocks);
}

struct thread *hook_enter_slowly(uintptr_t sp);

/* The common case of hook_enter(). NULL means that the hook must take its slow path, with hook_enter_slowly().
 * The header is read once the thread is marked, since until then a handler's raw fork leaves the child without one. */
INLINE struct thread *hook_enter_quickly(uintptr_t sp)
{
    struct thread *self = current_thread;
    if (likely(self && load_relaxed(&self->state) == THREAD_IDLE)) {
        self->hook_sp = sp;
        thread_set_state(self, THREAD_FORWARDING);
        const struct region_header *header = region_header();
        if (likely(header && load_relaxed(&header->gate) == self->gate))
            return self;
        thread_leave(self);
    }
    return NULL;
}

/* The allocator hooks use this. It returns the thread, THREAD_FORWARDING and up to date, or NULL if the call is nested
 * in another hook or cannot be counted. Either way, `next` can be used. */
INLINE struct thread *hook_enter(uintptr_t sp)
{
    struct thread *self = hook_enter_quickly(sp);
    return likely(self) ? self : hook_enter_slowly(sp);
}

/* Every way in but the allocator hooks uses this. It starts the image and adopts the thread if need be, and returns the
 * thread THREAD_BUSY and up to date. It returns NULL inside a hook, in an image that is not recorded, or without
 * memory. */
struct thread *thread_enter(void);

/* Makes the thread THREAD_BUSY without bringing it up to date, and returns it or NULL. That is enough to write a
 * record, and it is safe in the child of a vfork. */
struct thread *thread_borrow(void);

/* Brings a THREAD_BUSY thread up to date with the gate. Returns false while the threads are paused. */
bool thread_catch_up(struct thread *self);

/* Begins a fresh lane if this one is large, so that a reader can free what no live block needs. */
void thread_trim_lane(struct thread *self);

/* Saves the calling thread's name in its entry. */
void thread_note_name(struct thread *self);

/* Tells the reader that the thread has ended. A small lane stays open for the next thread that gets this state. */
void thread_retire(struct thread *thread);

/* Prepares the state for another thread. */
void thread_reset(struct thread *thread);

/* Drops all that the state held of the previous region, whether or not a thread is using it. */
void thread_forget_image(struct thread *thread);

/* Numbers threads from 1 again, for a new region. */
void thread_serials_begin(void);
