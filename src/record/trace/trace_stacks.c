/* Finds where an event belongs when it does not simply follow the top frame: after a longjmp or an exception, in a
 * signal handler, or on another fiber.
 *
 * Stacks grow down. A frame spans from its position, the canonical frame address, down to its stack pointer, and a
 * direct callee's position is that stack pointer. An event goes to the stack with the nearest frame above it; the
 * frames below it there were jumped over. Inlined functions share the position of the function that holds them. */
#include "record/trace/trace_frames.h"

enum {
    FIRST_FRAMES = 16,
    MOST_FRAMES = 1 << 22,
    MOST_FIBERS = 1 << 20,
    NEAR_BYTES = 8192,       /* of untraced frames between two traced ones on a fiber; further off is another fiber */
    DIRECT_CALL_BYTES = 128, /* of arguments on the stack */
};

#define FAR UINT64_MAX
#define NO_DISTANCE 1 /* positions are multiples of REGION_POSITION_UNIT apart */

static struct trace_frame root_frame(struct trace_decoder *decoder, enum trace_root root)
{
    return (struct trace_frame){.edge = &decoder->outside, .node = &decoder->roots[root], .charged = &decoder->outside};
}

static void stack_init(struct trace_decoder *decoder, struct trace_stack *stack)
{
    *stack = (struct trace_stack){.frames = xcalloc(FIRST_FRAMES, sizeof *stack->frames), .capacity = FIRST_FRAMES};
    stack->frames[0] = root_frame(decoder, TRACE_ROOT_WHOLE);
}

void trace_stacks_init(struct trace_decoder *decoder)
{
    stack_init(decoder, &decoder->own_stack);
    decoder->stack = &decoder->own_stack;
}

void trace_stacks_set_root(struct trace_decoder *decoder, enum trace_root root)
{
    decoder->root = root;
    decoder->own_stack.frames[0] = root_frame(decoder, root);
}

static void fiber_free(struct trace_stack *fiber)
{
    free(fiber->frames);
    free(fiber);
}

void trace_stacks_deinit(struct trace_decoder *decoder)
{
    VEC_FOREACH (fiber, &decoder->fibers)
        fiber_free(*fiber);
    vec_deinit(&decoder->fibers);
    free(decoder->own_stack.frames);
}

/* ---- Leaving frames and stacks ---- */

static void end_above(struct trace_decoder *decoder, size_t depth, bool is_abandoned)
{
    for (struct trace_stack *stack = decoder->stack; stack->depth > depth; stack->depth--) {
        const struct trace_frame *frame = trace_top(decoder);
        frame->edge->counts.abandoned += is_abandoned;
        struct trace_ending ending;
        if (trace_end_call(decoder, frame, &ending)) {
            trace_count_durations(decoder, &ending, 1, is_abandoned);
            trace_show(decoder, &ending, 1, is_abandoned);
        }
    }
}

static void abandon_above(struct trace_decoder *decoder, size_t depth)
{
    end_above(decoder, depth, true);
}

static bool has_flag(const struct trace_frame *frames, size_t depth, uint32_t flag)
{
    return depth && frames[depth].edge->site->described.flags & flag;
}

/* The tail calls that the frame at `depth` has led to end in the ordinary way, and any above them are abandoned. */
static void return_to(struct trace_decoder *decoder, size_t depth)
{
    const struct trace_stack *stack = decoder->stack;
    size_t last = depth;
    while (last < stack->depth && has_flag(stack->frames, last + 1, REGION_SITE_TAIL_CALL) &&
           stack->frames[last + 1].position == stack->frames[depth].position)
        last++;
    abandon_above(decoder, last);
    end_above(decoder, depth, false);
}

void trace_stacks_credit(struct trace_decoder *decoder, bool add)
{
    const struct trace_time now = decoder->charged_until;
    for (struct trace_frame *frame = trace_top(decoder); frame > decoder->stack->frames; frame--) {
        trace_touch(decoder, frame->edge);
        if (frame->is_timed && frame->is_outermost)
            trace_time_add(&frame->edge->counts.total,
                           add ? trace_time_between(frame->start, now) : trace_time_between(now, frame->start));
    }
}

static void suspend(struct trace_decoder *decoder)
{
    trace_stacks_credit(decoder, true);
    for (struct trace_frame *frame = trace_top(decoder); frame > decoder->stack->frames; frame--) {
        frame->node->function->active--;
        if (frame->is_timed)
            trace_show(decoder, &(struct trace_ending){frame->edge, 0, frame->shown_since, decoder->clock}, 1, true);
    }
    decoder->stack->suspended = decoder->charged_until;
}

/* The time that a stack spent suspended is in none of its calls. */
static void resume(struct trace_decoder *decoder, struct trace_stack *stack)
{
    struct trace_time away = trace_time_between(stack->suspended, decoder->charged_until);
    decoder->stack = stack;
    for (struct trace_frame *frame = trace_top(decoder); frame > stack->frames; frame--) {
        frame->node->function->active++;
        trace_time_add(&frame->start, away);
        frame->shown_since = decoder->clock;
    }
    trace_stacks_credit(decoder, false);
}

static void switch_to(struct trace_decoder *decoder, struct trace_stack *stack)
{
    if (stack == decoder->stack)
        return;
    suspend(decoder);
    resume(decoder, stack);
}

/* A suspended stack's calls end where they were suspended, and are in the timeline already. */
static void abandon_suspended(struct trace_decoder *decoder, struct trace_stack *stack)
{
    for (; stack->depth; stack->depth--) {
        const struct trace_frame *frame = &stack->frames[stack->depth];
        trace_touch(decoder, frame->edge);
        frame->edge->counts.abandoned++;
        uint64_t net = trace_time_net(trace_time_between(frame->start, stack->suspended));
        trace_count_durations(decoder,
                              &(struct trace_ending){frame->edge, net, frame->shown_since, frame->shown_since + net},
                              frame->is_timed, true);
    }
}

void trace_stacks_close(struct trace_decoder *decoder)
{
    abandon_above(decoder, 0);
    abandon_suspended(decoder, &decoder->own_stack);
    VEC_FOREACH (fiber, &decoder->fibers) {
        abandon_suspended(decoder, *fiber);
        fiber_free(*fiber);
    }
    decoder->fibers.count = 0;
    decoder->stack = &decoder->own_stack;
}

/* ---- Fibers ---- */

/* The index of the first fiber whose base is at `position` or above. */
static size_t fiber_above(const struct trace_decoder *decoder, uint64_t position)
{
    size_t low = 0;
    for (size_t high = decoder->fibers.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (decoder->fibers.items[middle]->base < position)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* A fiber that had the same base is gone, and its memory is in use again. */
static void start_fiber(struct trace_decoder *decoder, uint64_t base, enum trace_root root)
{
    if (decoder->fibers.count == MOST_FIBERS)
        trace_stacks_close(decoder);
    size_t index = fiber_above(decoder, base);
    if (index == decoder->fibers.count || decoder->fibers.items[index]->base != base) {
        struct trace_stack *fresh = xmalloc(sizeof *fresh);
        stack_init(decoder, fresh);
        fresh->base = base;
        VEC_PUSH(&decoder->fibers, fresh);
        struct trace_stack **place = &decoder->fibers.items[index];
        memmove(place + 1, place, (decoder->fibers.count - 1 - index) * sizeof(struct trace_stack *));
        *place = fresh;
    }
    struct trace_stack *fiber = decoder->fibers.items[index];
    if (fiber == decoder->stack)
        abandon_above(decoder, 0);
    else
        abandon_suspended(decoder, fiber);
    fiber->frames[0] = root_frame(decoder, root);
    switch_to(decoder, fiber);
}

/* ---- Placing events ---- */

/* A frame that an event may belong under. */
struct place {
    struct trace_stack *stack;
    size_t depth;
    uint64_t gap; /* from that frame down to the event */
};

/* An event of the frame itself lies within it, and an inlined function's entry at its position. Between the two there
 * may be a fiber's stack, as a local array, so the gap there is to the nearer end. */
static uint64_t gap_to(const struct trace_frame *frame, uint64_t position)
{
    uint64_t below = frame->position - position;
    return below >= frame->size ? below - frame->size : MIN(below, frame->size - below);
}

static void consider_frames(struct trace_stack *stack, size_t low, size_t high, uint64_t position, struct place *best)
{
    size_t depth = high;
    while (depth >= low && stack->frames[depth].position < position)
        depth--;
    if (depth >= low && gap_to(&stack->frames[depth], position) < best->gap)
        *best = (struct place){stack, depth, gap_to(&stack->frames[depth], position)};
}

static bool is_in_handler(const struct trace_stack *stack)
{
    return stack->handler && stack->handler <= stack->depth &&
           stack->frames[stack->handler].edge->site->described.flags & REGION_SITE_HANDLER;
}

/* A handler may run on a stack of its own, so its frames are in no order with those that it interrupted. */
static void consider(struct trace_stack *stack, uint64_t position, struct place *best)
{
    size_t depth = stack->depth;
    if (is_in_handler(stack)) {
        consider_frames(stack, stack->handler, depth, position, best);
        depth = stack->handler - 1;
    }
    consider_frames(stack, 1, depth, position, best);
}

/* The innermost frame at or above `position`. No stack if it is on a fiber not seen before. */
static struct place find_place(struct trace_decoder *decoder, uint64_t position)
{
    struct place best = {.gap = FAR}, own = {.stack = &decoder->own_stack, .gap = FAR};
    consider(decoder->stack, position, &best);
    if (best.gap == 0)
        return best;
    size_t index = fiber_above(decoder, position);
    if (index < decoder->fibers.count)
        consider(decoder->fibers.items[index], position, &best);
    consider(&decoder->own_stack, position, &own);
    if (own.gap < best.gap)
        best = own;
    if (best.gap <= NEAR_BYTES)
        return best;
    bool is_own = position - decoder->stack_low <= decoder->stack_size || !decoder->stack_size;
    return is_own ? own : (struct place){0};
}

static int hook_depth(struct trace_decoder *decoder, struct trace_site *site)
{
    if (site->described.flags & REGION_SITE_PATCHED)
        return TRACE_DEPTH_UNKNOWN;
    if (site->hook_depth == TRACE_DEPTH_UNASKED)
        site->hook_depth = decoder->host->hook_depth(decoder, site);
    return site->hook_depth;
}

static int caller_depth(struct trace_decoder *decoder, struct trace_site *site)
{
    if (site->described.flags & (REGION_SITE_STALE_CALLER | REGION_SITE_PATCHED))
        return TRACE_DEPTH_UNKNOWN;
    if (site->caller_depth == TRACE_DEPTH_UNASKED)
        site->caller_depth = decoder->host->caller_depth(decoder, site);
    return site->caller_depth;
}

static bool shares_frame(const struct trace_frame *frames, size_t depth)
{
    return depth > 1 && frames[depth].position == frames[depth - 1].position;
}

/* The depth of the function that holds the one at `depth`; itself, unless it was inlined. */
static size_t holder_of(const struct trace_frame *frames, size_t depth)
{
    while (shares_frame(frames, depth))
        depth--;
    return depth;
}

/* Whether the position is inside the frame, where no callee of it can be. */
static bool lies_within(const struct trace_frame *frames, size_t depth, uint64_t position)
{
    const struct trace_frame *holder = &frames[holder_of(frames, depth)];
    return depth && holder->position - position < holder->edge->site->described.least_frame_size;
}

/* The frames up to `depth` share the entry's position. It is either inlined into some of them, or takes their place.
 * Returns the depth of its caller. */
static size_t caller_at_same_position(struct trace_decoder *decoder, struct trace_site *site, size_t depth)
{
    const struct trace_frame *frames = decoder->stack->frames;
    size_t first = holder_of(frames, depth);
    if (frames[first].edge->site->described.caller != site->described.caller)
        return first - 1;
    for (size_t at = first; at <= depth; at++)
        if (frames[at].edge->site == site)
            return at - 1;
    int own = hook_depth(decoder, site);
    while (own != TRACE_DEPTH_UNKNOWN && depth >= first && hook_depth(decoder, frames[depth].edge->site) >= own)
        depth--;
    return depth;
}

/* A direct call from the frame at `depth`: inlined functions deeper than the call instruction have been left. */
static size_t caller_of_direct_call(struct trace_decoder *decoder, struct trace_site *site, size_t depth)
{
    const struct trace_frame *frames = decoder->stack->frames;
    while (shares_frame(frames, depth) && caller_depth(decoder, site) != TRACE_DEPTH_UNKNOWN &&
           hook_depth(decoder, frames[depth].edge->site) > caller_depth(decoder, site))
        depth--;
    return depth;
}

/* A tail call is a child of the function that made it. But tail calls can go round for ever, so one that comes back to
 * a function ends its earlier call. */
static void enter_by_tail_call(struct trace_decoder *decoder, const struct trace_site *site, struct place place)
{
    const struct trace_frame *frames = place.stack->frames;
    switch_to(decoder, place.stack);
    abandon_above(decoder, place.depth);
    for (size_t depth = place.depth; has_flag(frames, depth, REGION_SITE_TAIL_CALL); depth--)
        if (frames[depth].edge->site == site)
            end_above(decoder, depth - 1, false);
}

static void enter_stack(struct trace_decoder *decoder, struct trace_site *site, uint64_t position)
{
    struct place place = find_place(decoder, position);
    bool is_at_frame = place.depth && place.stack->frames[place.depth].position == position;
    if (is_at_frame && site->described.flags & (REGION_SITE_TAIL_CALL | REGION_SITE_BARE_CALLER)) {
        enter_by_tail_call(decoder, site->described.flags & REGION_SITE_TAIL_CALL ? site : NULL, place);
        return;
    }
    bool may_be_inlined = is_at_frame && !(site->described.flags & REGION_SITE_PATCHED);
    if (site->described.flags & REGION_SITE_HANDLER && !(may_be_inlined && place.stack == decoder->stack))
        return;
    if (site->described.flags & REGION_SITE_FIBER && !may_be_inlined) {
        start_fiber(decoder, position, TRACE_ROOT_WHOLE);
        return;
    }
    /* Inside a frame there is either a fiber's stack, or what came after a jump out of that frame. */
    bool is_within = !is_at_frame && place.stack && lies_within(place.stack->frames, place.depth, position);
    if (!place.stack || (is_within && place.stack->frames[place.depth].size > 2 * NEAR_BYTES)) {
        start_fiber(decoder, position, decoder->root);
        return;
    }
    switch_to(decoder, place.stack);
    if (is_within || (is_at_frame && !may_be_inlined))
        place.depth = holder_of(place.stack->frames, place.depth) - 1;
    size_t depth = may_be_inlined ? caller_at_same_position(decoder, site, place.depth) : place.depth;
    const struct trace_frame *caller = &place.stack->frames[depth];
    if (depth && caller->position != position && gap_to(caller, position) <= DIRECT_CALL_BYTES)
        depth = caller_of_direct_call(decoder, site, depth);
    abandon_above(decoder, depth);
}

struct trace_edge *trace_place_entry(struct trace_decoder *decoder, struct trace_site *site, uint64_t position)
{
    if (decoder->stack->depth >= MOST_FRAMES)
        trace_stacks_close(decoder);
    enter_stack(decoder, site, position);
    struct trace_stack *stack = decoder->stack;
    stack->frames = vec_reserve(stack->frames, &stack->capacity, stack->depth + 2, sizeof *stack->frames);
    if (site->described.flags & REGION_SITE_HANDLER && !is_in_handler(stack))
        stack->handler = stack->depth + 1;

    const struct trace_frame *top = trace_top(decoder);
    struct trace_edge *edge = trace_edge_of(decoder, top->node, site, true);
    bool starts_stack = site->described.flags & (REGION_SITE_HANDLER | REGION_SITE_FIBER) && top->position != position;
    edge->distance = starts_stack ? NO_DISTANCE : top->position - position;
    return edge;
}

/* Returns whether the top frame is then the one that an exception leaves. */
static bool place_escape(struct trace_decoder *decoder, enum region_escape escape, uint64_t position)
{
    struct place place = find_place(decoder, position + 1);
    if (!place.stack && escape == REGION_ESCAPE_JUMPED)
        return false;
    if (!place.stack)
        place = (struct place){decoder->stack, decoder->stack->depth};
    switch_to(decoder, place.stack);
    abandon_above(decoder, place.depth);
    const struct trace_frame *frames = place.stack->frames;
    size_t depth = escape == REGION_ESCAPE_UNWOUND ? place.depth : 0;
    while (depth && (!has_flag(frames, depth, REGION_SITE_PATCHED) || has_flag(frames, depth, REGION_SITE_TAIL_CALL)))
        depth--;
    if (depth)
        return_to(decoder, depth);
    return depth;
}

bool trace_place_exit(struct trace_decoder *decoder, uint32_t tag, uint64_t position)
{
    if (tag == REGION_ESCAPE_UNWOUND || tag == REGION_ESCAPE_JUMPED)
        return place_escape(decoder, tag, position);
    /* alloca() moves the stack pointer any way down, and a guessed position may be lower than the exit's. */
    const struct trace_frame *top = trace_top(decoder);
    bool top_matches = decoder->stack->depth && top->tag == tag;
    if (top_matches && top->edge->site->described.flags & REGION_SITE_GUESSED && position - top->position < NEAR_BYTES)
        return true;
    struct place place = find_place(decoder, position + 1);
    if (!place.stack)
        return top_matches && position < top->position;

    switch_to(decoder, place.stack);
    const struct trace_frame *frames = place.stack->frames;
    size_t depth = place.depth;
    while (frames[depth].tag != tag && shares_frame(frames, depth))
        depth--;
    bool found = depth && frames[depth].tag == tag;
    if (found)
        return_to(decoder, depth);
    else
        abandon_above(decoder, place.depth);
    return found;
}
