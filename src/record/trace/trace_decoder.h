/* Turns the words of one ring into calls: who called whom, how often and for how long. The words are untrusted.
 *
 * Times are ticks of the ring's clock, with the thread's pauses taken out. Beside each goes the cost of the hooks that
 * ran in it, in ticks times REGION_COST_SCALE. Sums wrap, so that a hostile ring gives nonsense and nothing worse. */
#pragma once

#include "base/map.h"
#include "region/trace.h"
#include "store/trace_block.h"

enum {
    TRACE_BUCKET_BITS = 5, /* a bucket's middle is within 1.6% of all that it holds */
    TRACE_BUCKETS = 1 << TRACE_BUCKET_BITS,
    TRACE_OCTAVES = 64 - TRACE_BUCKET_BITS,
};

struct trace_time {
    uint64_t ticks, cost;
};

/* What has been counted since the decoder was last saved. */
struct trace_counts {
    uint64_t calls, untimed, abandoned;
    struct trace_time self, total;
};

struct trace_function {
    uint32_t active;                  /* its frames on the machine stack in use */
    bool is_shown;                    /* in the timeline */
    bool is_listed;                   /* among those being saved */
    uint64_t min, max;                /* of the calls that ended since the last save; max < min if none did */
    uint64_t slow_floor;              /* The host is told of each call that takes longer. */
    uint64_t *octaves[TRACE_OCTAVES]; /* their histogram: TRACE_BUCKETS counts each, or NULL */
    struct trace_counts counts;       /* the sum of its edges, while it is being saved */
    uint64_t net_self;                /* likewise, of what their stacks were charged */
    uint64_t address;
    uint32_t module, location;
};

enum {
    TRACE_DEPTH_UNKNOWN = -1,
    TRACE_DEPTH_UNASKED = -2
};

struct trace_site {
    struct trace_edge *latest_edge;
    struct trace_function *function;
    uint32_t tag;
    uint32_t stored; /* its id in the table trace_site */
    struct region_trace_site described;
    int hook_depth, caller_depth; /* how many inlined functions lie around each address */
};

/* A stack of functions. Call sites do not tell nodes apart, or each call of a recursion could have its own. */
struct trace_node {
    struct trace_node *parent;       /* NULL at a root */
    struct trace_function *function; /* likewise */
    uint32_t id, depth;
    uint32_t stored; /* its id in the table `stack`; 0 until it is saved */
};

/* The calls from one node at one site. */
struct trace_edge {
    struct trace_node *caller, *callee;
    struct trace_site *site;
    struct trace_function *function;
    uint32_t shown_as; /* the site's `stored`, or 0 if the timeline leaves these calls out */
    uint64_t distance; /* between the two frame addresses, at the latest call that was placed */
    bool is_changed;
    struct trace_counts counts;
};

struct trace_frame {
    struct trace_edge *edge;
    struct trace_node *node;
    struct trace_edge *charged; /* whose self time runs: its own edge, or if it is untimed its caller's */
    uint64_t position;
    uint32_t size, tag;
    struct trace_time start;
    uint64_t shown_since; /* by the clock itself, pauses included */
    bool is_timed, is_outermost;
};

/* The open calls of one machine stack: the thread's own, or a fiber's. Frame 0 stands for the root. */
struct trace_stack {
    struct trace_frame *frames;
    size_t depth, capacity; /* `depth` is the index of the top frame */
    size_t handler;         /* where a signal handler's frame was pushed; it may have gone since */
    uint64_t base;          /* of a fiber: the position of its outermost frame */
    struct trace_time suspended;
};

/* A timed call that has ended, and is yet to be put in its function's histogram and the timeline. */
struct trace_ending {
    const struct trace_edge *edge;
    uint64_t net;
    uint64_t since, until; /* by the clock itself */
};

enum trace_root {
    TRACE_ROOT_WHOLE,
    TRACE_ROOT_INCOMPLETE,
    TRACE_ROOT_TRUNCATED,
    TRACE_ROOTS
};

struct trace_decoder;

/* What the decoder needs of its owner. */
struct trace_host {
    /* Fills in `stored`, and for a new function its `location` and `is_shown`. */
    void (*name_site)(struct trace_decoder *decoder, struct trace_site *site);
    /* How many inlined functions lie around the site's hook, or its call; or TRACE_DEPTH_UNKNOWN. */
    int (*hook_depth)(struct trace_decoder *decoder, const struct trace_site *site);
    int (*caller_depth)(struct trace_decoder *decoder, const struct trace_site *site);
    /* Takes the counts of the changed edges and the durations of their functions, for the decoder's thread and phase.
     */
    void (*save)(struct trace_decoder *decoder);
    /* Leaves room in the timeline, or raises `least_shown` to UINT64_MAX. */
    void (*seal)(struct trace_decoder *decoder);
    /* Takes a call that lasted longer than its function's `slow_floor`, and may raise that. */
    void (*take_slow_call)(struct trace_decoder *decoder, const struct trace_ending *ending, bool is_abandoned);
};

struct trace_decoder {
    const struct trace_host *host;
    void *owner;
    uint64_t hook_cost[2];
    size_t *nodes_left; /* shared by the decoders of an image; at 0, new stacks are truncated */

    uint32_t thread, phase; /* serial numbers; no event is taken while the thread is 0 */
    uint64_t marker_time, marker_position;
    uint64_t stack_low, stack_size;
    uint64_t clock;  /* its latest reading */
    uint64_t paused; /* in all */
    uint64_t cost;   /* of all hooks */
    struct trace_time charged_until, phase_start;
    bool is_paused; /* until the next event */

    struct trace_stack *stack; /* in use */
    struct trace_stack own_stack;
    VEC(struct trace_stack *) fibers; /* by base */
    enum trace_root root;

    VEC(struct trace_site *) sites; /* by id */
    struct map functions, nodes, edges;
    struct trace_node roots[TRACE_ROOTS];
    struct trace_edge outside; /* takes the time during which no call is open */
    VEC(struct trace_edge *) changed;

    struct trace_block_writer timeline;
    uint64_t least_shown; /* ticks */
    size_t deepest_shown; /* 0 is no limit; set before the first event */

    uint64_t truncated_edges;
    bool is_damaged;
};

/* The host, owner, costs and `nodes_left` must be set, and the rest zero. */
void trace_decoder_init(struct trace_decoder *decoder);
void trace_decoder_deinit(struct trace_decoder *decoder);

/* Decodes the words of a ring of `mask` + 1 words, from `tail` towards `head`: one control message, or a few hundred
 * events. Returns the new tail. Once it is damaged, a decoder skips everything. */
uint64_t trace_decode(struct trace_decoder *decoder, const uint64_t *words, uint64_t mask, uint64_t tail,
                      uint64_t head);

/* Saves what has been counted. Open calls count up to the latest event. */
void trace_decoder_save(struct trace_decoder *decoder);

/* Ends every open call at this reading of the clock, or at the latest event if that is later, and saves. */
void trace_decoder_close(struct trace_decoder *decoder, uint64_t clock);

static inline uint64_t trace_bucket_middle(unsigned octave, unsigned bucket)
{
    return octave ? ((uint64_t)(TRACE_BUCKETS + bucket) << (octave - 1)) + (UINT64_C(1) << (octave - 1)) / 2 : bucket;
}

/* The time less its cost, and never below zero. */
static inline uint64_t trace_time_net(struct trace_time time)
{
    int64_t net = (int64_t)(time.ticks - time.cost / REGION_COST_SCALE);
    return net > 0 ? (uint64_t)net : 0;
}

static inline void trace_time_add(struct trace_time *sum, struct trace_time term)
{
    sum->ticks += term.ticks;
    sum->cost += term.cost;
}

static inline struct trace_time trace_time_between(struct trace_time from, struct trace_time until)
{
    return (struct trace_time){until.ticks - from.ticks, until.cost - from.cost};
}
