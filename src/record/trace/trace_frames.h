/* Inside the trace decoder: opening and closing frames, and finding the frame that an event belongs to. */
#pragma once

#include "record/trace/trace_decoder.h"

#define TRACE_INLINE static inline __attribute__((always_inline))
#define TRACE_RARELY(condition) __builtin_expect(!!(condition), 0)

/* ---- trace_tree.c ---- */

/* The edge from `caller` at `site`; made if `create`, else NULL if it is new. */
struct trace_edge *trace_edge_of(struct trace_decoder *decoder, struct trace_node *caller, struct trace_site *site,
                                 bool create);
void trace_site_add(struct trace_decoder *decoder, const struct region_trace_site *described);
void trace_edge_note_change(struct trace_decoder *decoder, struct trace_edge *edge);
void trace_tree_init(struct trace_decoder *decoder);
void trace_tree_deinit(struct trace_decoder *decoder);

/* ---- trace_endings.c ---- */

enum {
    TRACE_MOST_ENDINGS = 256
};

/* These take at most TRACE_MOST_ENDINGS, in the order in which they ended. */
void trace_count_durations(struct trace_decoder *decoder, const struct trace_ending *endings, size_t count,
                           bool is_abandoned);
void trace_show(struct trace_decoder *decoder, const struct trace_ending *endings, size_t count, bool is_cut);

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

/* Counts the end of a frame's call, at the latest event; the caller pops it. If it was timed, fills in `ending` and
 * returns true. */
TRACE_INLINE bool trace_end_call(struct trace_decoder *decoder, const struct trace_frame *frame,
                                 struct trace_ending *ending)
{
    struct trace_edge *edge = frame->edge;
    edge->function->active--;
    if (!frame->is_timed)
        return false;
    struct trace_time duration = trace_time_between(frame->start, decoder->charged_until);
    if (frame->is_outermost)
        trace_time_add(&edge->counts.total, duration);
    *ending = (struct trace_ending){edge, trace_time_net(duration), frame->shown_since, decoder->clock};
    return true;
}
