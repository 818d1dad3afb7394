/* Inside the trace decoder: opening and closing frames, and finding the frame that an event belongs to. */
#pragma once

#include "record/trace_decoder.h"

#define TRACE_INLINE static inline __attribute__((always_inline))
#define TRACE_RARELY(condition) __builtin_expect(!!(condition), 0)

/* ---- trace_tree.c ---- */

/* The edge from `caller` at `site`; made if `create`, else NULL if it is new. */
struct trace_edge *trace_edge_of(struct trace_decoder *decoder, struct trace_node *caller, struct trace_site *site,
                                 bool create);
void trace_site_add(struct trace_decoder *decoder, const struct region_trace_site *described);
void trace_edge_note_change(struct trace_decoder *decoder, struct trace_edge *edge);
uint64_t *trace_octave_create(struct trace_function *function, unsigned octave);
void trace_tree_init(struct trace_decoder *decoder);
void trace_tree_deinit(struct trace_decoder *decoder);

/* ---- trace_stacks.c ---- */

void trace_stacks_init(struct trace_decoder *decoder);
void trace_stacks_deinit(struct trace_decoder *decoder);

/* Makes the caller of this entry the top frame, with room above it, and returns the edge from it. */
struct trace_edge *trace_place_entry(struct trace_decoder *decoder, struct trace_site *site, uint64_t position);

/* Makes the function that this exit leaves the top frame. Returns false if its entry was not seen. */
bool trace_place_exit(struct trace_decoder *decoder, uint32_t tag, uint64_t position);

/* Abandons every open call. */
void trace_stacks_close(struct trace_decoder *decoder);

/* For an empty stack of the thread's own: where its next calls hang. */
void trace_stacks_set_root(struct trace_decoder *decoder, enum trace_root root);

/* Adds the time so far of the calls open on the stack in use to their totals, or takes it out again. */
void trace_stacks_credit(struct trace_decoder *decoder, bool add);

/* ---- Frames ---- */

TRACE_INLINE struct trace_frame *trace_top(const struct trace_decoder *decoder)
{
    return &decoder->stack->frames[decoder->stack->depth];
}

TRACE_INLINE void trace_touch(struct trace_decoder *decoder, struct trace_edge *edge)
{
    if (TRACE_RARELY(!edge->is_changed))
        trace_edge_note_change(decoder, edge);
}

TRACE_INLINE void trace_count_duration(struct trace_function *function, uint64_t ticks)
{
    unsigned shift = 63 - TRACE_BUCKET_BITS - (unsigned)__builtin_clzll(ticks | TRACE_BUCKETS);
    unsigned index = (shift << TRACE_BUCKET_BITS) + (unsigned)(ticks >> shift);
    uint64_t *counts = function->octaves[index / TRACE_BUCKETS];
    if (TRACE_RARELY(!counts))
        counts = trace_octave_create(function, index / TRACE_BUCKETS);
    counts[index % TRACE_BUCKETS]++;
    if (TRACE_RARELY(ticks < function->min))
        function->min = ticks;
    if (TRACE_RARELY(ticks > function->max))
        function->max = ticks;
}

/* Adds the frame to the timeline, up to this reading of the clock. */
TRACE_INLINE void trace_show(struct trace_decoder *decoder, const struct trace_frame *frame, uint64_t clock,
                             bool is_cut)
{
    if (clock - frame->shown_since < decoder->least_shown || !frame->edge->shown_as)
        return;
    if (TRACE_RARELY(decoder->timeline.count == decoder->timeline.capacity)) {
        decoder->host->seal(decoder);
        if (decoder->least_shown == UINT64_MAX)
            return;
    }
    trace_block_add(&decoder->timeline,
                    (struct trace_slice){frame->shown_since, clock, frame->edge->shown_as, is_cut});
}

/* Counts the end of a frame's call, at `now`. The caller pops it. */
TRACE_INLINE void trace_end_call(struct trace_decoder *decoder, const struct trace_frame *frame, struct trace_time now,
                                 uint64_t clock, bool is_cut)
{
    struct trace_function *function = frame->edge->function;
    function->active--;
    if (!frame->is_timed)
        return;
    struct trace_time duration = trace_time_between(frame->start, now);
    if (frame->is_outermost)
        trace_time_add(&frame->edge->counts.total, duration);
    trace_count_duration(function, trace_time_net(duration));
    trace_show(decoder, frame, clock, is_cut);
}
