/* The tracer's part of the region: its settings, its rings of events, and the records of phases.
 *
 * A hook appends one word to its thread's ring and keeps no shadow stack. The word tells where on the machine stack
 * the hook ran, from which the reader works out who called whom and which frames were jumped over. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

enum region_trace_mode {
    REGION_TRACE_OFF,
    REGION_TRACE_ALL,
    REGION_TRACE_PHASES, /* only a thread with an open phase */
};

enum region_trace_clock {
    REGION_CLOCK_COUNTER, /* the CPU's; asked for on a CPU whose counter is not invariant, it gives MONOTONIC */
    REGION_CLOCK_FENCED,  /* the same, with no instruction moving across the read */
    REGION_CLOCK_MONOTONIC,
    REGION_CLOCKS,
};

struct region_trace_settings {
    uint32_t mode;         /* enum region_trace_mode */
    uint8_t clock;         /* enum region_trace_clock; an image keeps the one that it first traced with */
    uint8_t drop;          /* when a ring is full: count the loss instead of waiting */
    uint8_t block_signals; /* while a phase is open */
    uint8_t patches;       /* ask the recorder which functions to patch */
    uint64_t phase_limit;  /* 0 is none */
};

/* ---- Events ----
 *
 * From the low bit: time, position, id, untimed, exit. Time and position count from the latest marker's.
 *
 *            position                                  id
 *   entry    the function's canonical frame address    its site; 0 is no event, but opens a control message
 *   exit     an address inside the function's frame    region_function_tag() */
enum {
    REGION_EVENT_TIME_BITS = 27,
    REGION_EVENT_POSITION_BITS = 16,
    REGION_EVENT_ID_BITS = 19,
    REGION_EVENT_ID_SHIFT = REGION_EVENT_TIME_BITS + REGION_EVENT_POSITION_BITS,
    REGION_POSITION_UNIT = 16,
    REGION_POSITION_SPAN = REGION_POSITION_UNIT << REGION_EVENT_POSITION_BITS,
    REGION_MAX_SITES = 1 << REGION_EVENT_ID_BITS,
};

#define REGION_EVENT_UNTIMED (UINT64_C(1) << 62) /* of a muted function: the time field means nothing */
#define REGION_EVENT_EXIT (UINT64_C(1) << 63)

static inline uint32_t region_function_tag(uint64_t function)
{
    return ((uint32_t)(function >> 2) | 1) & (REGION_MAX_SITES - 1);
}

/* A function's tag is odd. An exit with one of these in its place names no function. */
enum region_escape {
    REGION_ESCAPE_UNWOUND = 2, /* An exception is leaving the innermost patched function above this position. */
    REGION_ESCAPE_JUMPED = 4,  /* A longjmp() is leaving every frame below this position. */
};

static inline uint64_t region_event_time(uint64_t event)
{
    return event & ((UINT64_C(1) << REGION_EVENT_TIME_BITS) - 1);
}

static inline uint64_t region_event_position(uint64_t event)
{
    return (event >> REGION_EVENT_TIME_BITS & ((1 << REGION_EVENT_POSITION_BITS) - 1)) * REGION_POSITION_UNIT;
}

static inline uint32_t region_event_id(uint64_t event)
{
    return (uint32_t)(event >> REGION_EVENT_ID_SHIFT) & (REGION_MAX_SITES - 1);
}

/* ---- Control messages ---- One of these words, then the struct; published together. */

enum region_trace_control {
    REGION_CONTROL_MARKER = 1,
    REGION_CONTROL_SITE = 2,
};

enum region_marker_flags {
    REGION_MARKER_BEFORE_EVENT = 1, /* the pause lasts until the next event */
    REGION_MARKER_CLOSE = 2,        /* calls that are open will not be seen to end */
    REGION_MARKER_GAP = 4,          /* likewise, and nothing is known of the time since the previous event */
    REGION_MARKER_MID_STACK = 8,    /* the callers of what follows were not seen */
};

/* Says whose events follow. The thread did Sonde's work, or waited, from `paused` until `time`. */
struct region_trace_marker {
    uint64_t paused, time;
    uint64_t position;
    uint64_t stack_low, stack_size; /* the thread's own */
    uint32_t thread, phase;         /* serial numbers */
    uint64_t flags;
};

enum region_site_flags {
    REGION_SITE_HANDLER = 1, /* returns to the kernel's signal trampoline */
    REGION_SITE_FIBER = 2,   /* is the first function of a fiber */
    REGION_SITE_GUESSED = 4, /* without CFI, the frame address may be too low */
    /* `caller` is not where this frame returns to. Clang passes the hooks in a resumed coroutine the return address
     * that it saved when the coroutine was created. */
    REGION_SITE_STALE_CALLER = 8,
    REGION_SITE_PATCHED = 16, /* `hook` is the function itself, and the size of its frame is not known */
    /* A patched function has jumped here, perhaps through others. There is no `caller`, and no exit either, since this
     * call ends with that one. */
    REGION_SITE_TAIL_CALL = 32,
    /* The caller's frame holds only its return address, so both frames may round to the same position. */
    REGION_SITE_BARE_CALLER = 64,
};

/* One entry hook, reached from one call. A ring's sites are numbered from 1 in the order of their messages. For an
 * inlined function, `caller` is the return address of the function that holds it. */
struct region_trace_site {
    uint64_t function, hook, caller;                      /* the last two are return addresses */
    uint32_t function_module, hook_module, caller_module; /* references to modules; 0 if not known */
    uint32_t frame_size;                                  /* from the frame address down to the stack pointer */
    uint32_t least_frame_size;                            /* a frame that is realigned may be smaller at another call */
    uint32_t flags;
};

/* ---- Rings ---- Packed one after another from the start of a raw chunk. Threads use one in turn. */

#define REGION_RING_MAGIC UINT64_C(0x676e6972646e6f73) /* "sondring" */

enum {
    REGION_COST_SCALE = 256,
    REGION_MUTED_SLOTS = 1024,
};

struct region_ring {
    _Atomic uint64_t magic; /* stored last */
    uint32_t capacity;      /* in words: a power of two */
    uint32_t clock;
    uint32_t cost[2]; /* of a timed hook and an untimed one, in ticks times REGION_COST_SCALE */
    _Atomic uint64_t dropped_calls;

    _Alignas(128) _Atomic uint64_t head; /* words ever written */

    _Alignas(128) _Atomic uint64_t tail; /* reader: words ever read */
    _Atomic int32_t reader_pid;          /* reader: 0 before the first has come, -1 once it has left */

    /* Reader: functions whose hooks are not to read the clock, each at region_muted_slot(). */
    _Alignas(128) _Atomic uint64_t muted[REGION_MUTED_SLOTS];
    uint64_t words[];
};

static inline unsigned region_muted_slot(uint64_t function)
{
    return (function >> 4) % REGION_MUTED_SLOTS;
}

static inline uint64_t region_ring_size(uint64_t capacity)
{
    return sizeof(struct region_ring) + capacity * sizeof(uint64_t);
}
