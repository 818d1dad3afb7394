/* The decoder's loop. Nearly every event continues the top frame as an earlier one did, and takes no call to decode. */
#if defined(__GNUC__) && !defined(__clang__)
/* GCC would load pairs of words that were just stored singly, which stalls for longer than an event takes. */
#pragma GCC optimize("no-tree-slp-vectorize")
#endif

#include "record/trace/trace_frames.h"

enum {
    PREFETCH_WORDS = 128, /* the program's core wrote these lines */
};

void trace_decoder_init(struct trace_decoder *decoder)
{
    trace_tree_init(decoder);
    trace_stacks_init(decoder);
}

void trace_decoder_deinit(struct trace_decoder *decoder)
{
    trace_stacks_deinit(decoder);
    trace_tree_deinit(decoder);
    trace_block_writer_deinit(&decoder->timeline);
}

/* Charges the time up to this reading of the clock to the top frame. A clock that runs backwards stands still. */
TRACE_INLINE void advance(struct trace_decoder *decoder, const struct trace_frame *top, uint64_t clock)
{
    clock = MAX(clock, decoder->clock);
    struct trace_time now = {clock - decoder->paused, decoder->cost};
    trace_time_add(&top->charged->counts.self, trace_time_between(decoder->charged_until, now));
    decoder->clock = clock;
    decoder->charged_until = now;
}

static void pause_until(struct trace_decoder *decoder, uint64_t clock)
{
    if (clock <= decoder->clock)
        return;
    decoder->paused += clock - decoder->clock;
    decoder->clock = clock;
}

/* A run of events in which nothing else can end a call. */
struct run {
    struct trace_frame *top;
    struct trace_ending *endings, *next_ending;
};

/* Brings the decoder up to date with the run. */
TRACE_INLINE void run_settle(struct trace_decoder *decoder, struct run *run)
{
    size_t count = (size_t)(run->next_ending - run->endings);
    trace_count_durations(decoder, run->endings, count, false);
    trace_show(decoder, run->endings, count, false);
    run->next_ending = run->endings;
    decoder->stack->depth = (size_t)(run->top - decoder->stack->frames);
}

TRACE_INLINE void decode_entry(struct trace_decoder *decoder, struct run *run, uint64_t event, bool is_timed)
{
    struct trace_site *site = decoder->sites.items[region_event_id(event)];
    uint64_t position = decoder->marker_position + region_event_position(event);
    struct trace_edge *edge = site->latest_edge;
    if (TRACE_RARELY(edge->caller != run->top->node))
        edge = trace_edge_of(decoder, run->top->node, site, false);
    if (TRACE_RARELY(!edge || run->top->position - position != edge->distance ||
                     run->top + 1 == decoder->stack->frames + decoder->stack->capacity)) {
        run_settle(decoder, run);
        edge = trace_place_entry(decoder, site, position);
        run->top = trace_top(decoder);
    }
    trace_touch(decoder, edge);
    edge->counts.calls++;

    struct trace_frame *frame = ++run->top;
    frame->edge = edge;
    frame->node = edge->callee;
    frame->position = position;
    frame->size = site->described.frame_size;
    frame->tag = site->tag;
    frame->is_timed = is_timed;
    frame->is_outermost = edge->function->active++ == 0;
    if (is_timed) {
        frame->charged = edge;
        frame->start = (struct trace_time){decoder->clock - decoder->paused, decoder->cost};
        frame->shown_since = decoder->clock;
    } else {
        frame->charged = frame[-1].charged;
        edge->counts.untimed++;
    }
}

/* A call that was muted between its entry and its exit ends at the latest time known. */
TRACE_INLINE void decode_exit(struct trace_decoder *decoder, struct run *run, uint64_t event)
{
    uint32_t tag = region_event_id(event);
    uint64_t position = decoder->marker_position + region_event_position(event);
    if (TRACE_RARELY(run->top->tag != tag || run->top->position - position - 1 >= run->top->size)) {
        run_settle(decoder, run);
        bool found = trace_place_exit(decoder, tag, position);
        run->top = trace_top(decoder);
        if (!found)
            return;
    }
    if (trace_end_call(decoder, run->top--, run->next_ending))
        run->next_ending++;
}

static uint64_t read_word(const uint64_t *word)
{
    return __atomic_load_n(word, __ATOMIC_RELAXED);
}

/* Takes at most TRACE_MOST_ENDINGS words, and returns how many: it stops at one that is no event. */
static __attribute__((noinline)) size_t decode_events(struct trace_decoder *decoder, const uint64_t *words,
                                                      size_t count)
{
    struct trace_ending endings[TRACE_MOST_ENDINGS];
    struct run run = {trace_top(decoder), endings, endings};
    const uint64_t *word = words;
    for (const uint64_t *end = words + MIN(count, TRACE_MOST_ENDINGS); word < end; word++) {
        __builtin_prefetch(word + PREFETCH_WORDS);
        uint64_t event = read_word(word);
        bool is_exit = event & REGION_EVENT_EXIT, is_timed = !(event & REGION_EVENT_UNTIMED);
        if (TRACE_RARELY(!is_exit && region_event_id(event) - 1 >= decoder->sites.count - 1))
            break;
        if (is_timed) {
            decoder->cost += decoder->hook_cost[0];
            advance(decoder, run.top, decoder->marker_time + region_event_time(event));
        } else {
            decoder->cost += decoder->hook_cost[1];
        }
        if (is_exit)
            decode_exit(decoder, &run, event);
        else
            decode_entry(decoder, &run, event, is_timed);
    }
    run_settle(decoder, &run);
    return (size_t)(word - words);
}

void trace_decoder_save(struct trace_decoder *decoder)
{
    trace_stacks_credit(decoder, true);
    if (decoder->changed.count)
        decoder->host->save(decoder);
    VEC_FOREACH (edge, &decoder->changed) {
        (*edge)->counts = (struct trace_counts){0};
        (*edge)->is_changed = false;
    }
    decoder->changed.count = 0;
    trace_stacks_credit(decoder, false);
}

void trace_decoder_close(struct trace_decoder *decoder, uint64_t clock)
{
    advance(decoder, trace_top(decoder), clock);
    trace_stacks_close(decoder);
    trace_decoder_save(decoder);
}

/* A call that encloses a whole phase is counted outside it, so its duration leaves the phase's time out. */
static void change_phase(struct trace_decoder *decoder)
{
    trace_decoder_save(decoder);
    struct trace_time inside = trace_time_between(decoder->phase_start, decoder->charged_until);
    if (decoder->phase) {
        trace_stacks_credit(decoder, true);
        for (struct trace_frame *frame = trace_top(decoder); frame > decoder->stack->frames; frame--)
            if (frame->is_timed && frame->start.ticks <= decoder->phase_start.ticks)
                trace_time_add(&frame->start, inside);
        trace_stacks_credit(decoder, false);
    }
    decoder->phase_start = decoder->charged_until;
}

static void decode_marker(struct trace_decoder *decoder, const struct region_trace_marker *marker)
{
    bool is_new_thread = marker->thread != decoder->thread;
    if (is_new_thread || marker->flags & REGION_MARKER_GAP)
        trace_decoder_close(decoder, 0);
    advance(decoder, trace_top(decoder), marker->paused);
    if (marker->flags & REGION_MARKER_CLOSE)
        trace_decoder_close(decoder, 0);
    else if (marker->phase != decoder->phase)
        change_phase(decoder);
    if (is_new_thread && decoder->timeline.count)
        decoder->host->seal(decoder);
    if (!decoder->own_stack.depth)
        trace_stacks_set_root(decoder,
                              marker->flags & REGION_MARKER_MID_STACK ? TRACE_ROOT_INCOMPLETE : TRACE_ROOT_WHOLE);

    decoder->thread = marker->thread;
    decoder->phase = marker->phase;
    decoder->marker_time = marker->time;
    decoder->marker_position = marker->position;
    decoder->stack_low = marker->stack_low;
    decoder->stack_size = marker->stack_size;
    decoder->is_paused = marker->flags & REGION_MARKER_BEFORE_EVENT;
    pause_until(decoder, marker->time);
}

/* Returns the message's length in words, or 0 if it is none. */
static size_t decode_control(struct trace_decoder *decoder, const uint64_t *words, uint64_t mask, uint64_t tail,
                             uint64_t head)
{
    union {
        struct region_trace_marker marker;
        struct region_trace_site site;
        uint64_t words[sizeof(struct region_trace_marker) / sizeof(uint64_t)];
    } message;
    _Static_assert(sizeof message.site <= sizeof message.words, "a marker is the longest message");

    uint64_t first = read_word(&words[tail & mask]), kind = region_event_time(first);
    size_t length = (kind == REGION_CONTROL_MARKER ? sizeof message.marker : sizeof message.site) / sizeof first;
    if (first >> REGION_EVENT_ID_SHIFT || length >= head - tail)
        return 0;
    for (size_t i = 0; i < length; i++)
        message.words[i] = read_word(&words[(tail + 1 + i) & mask]);
    if (kind == REGION_CONTROL_MARKER && message.marker.thread)
        decode_marker(decoder, &message.marker);
    else if (kind == REGION_CONTROL_SITE && decoder->sites.count < REGION_MAX_SITES)
        trace_site_add(decoder, &message.site);
    else
        return 0;
    return 1 + length;
}

static void end_pause(struct trace_decoder *decoder, uint64_t word)
{
    if (word >> REGION_EVENT_ID_SHIFT == 0)
        return;
    if (!(word & REGION_EVENT_UNTIMED))
        pause_until(decoder, decoder->marker_time + region_event_time(word));
    decoder->is_paused = false;
}

uint64_t trace_decode(struct trace_decoder *decoder, const uint64_t *words, uint64_t mask, uint64_t tail, uint64_t head)
{
    if (decoder->is_damaged)
        return head;
    const uint64_t *next = &words[tail & mask];
    if (decoder->is_paused)
        end_pause(decoder, read_word(next));
    size_t in_a_row = MIN(head - tail, mask + 1 - (tail & mask));
    size_t taken = decoder->thread ? decode_events(decoder, next, in_a_row) : 0;
    if (!taken)
        taken = decode_control(decoder, words, mask, tail, head);
    decoder->is_damaged = !taken;
    return taken ? tail + taken : head;
}
