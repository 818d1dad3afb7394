/* Drains the trace rings of each image into their decoders. */
#include "base/clock.h"
#include "record/trace/function_plans.h"
#include "record/trace/trace_image.h"
#include "region/trace_plans.h"

enum {
    MUTING_WORDS = 1 << 16,   /* between two looks for functions to mute */
    MUTE_LEAST_CALLS = 10000, /* since the last save */
    MUTE_LONGEST_HOOKS = 8,   /* 99 calls in 100 take less than this many hooks cost */
    PIECE_WORDS = 1 << 12,    /* are copied out of a ring at a time, which is few enough to stay in the cache */
    LONGEST_MESSAGE_WORDS = 1 + sizeof(struct region_trace_marker) / sizeof(uint64_t),
    MOST_BACKLOG_WORDS = (64 << 20) / sizeof(uint64_t), /* for all rings together; past this, the program waits */
};

#define BUSY_PERIOD (NS_PER_MS / 2)
#define WATCHING_PERIOD (2 * NS_PER_MS)
#define UNTRACED UINT64_MAX /* the routine period, since tracing may be switched on at any time */

/* A passive recorder must not move a ring's tail, so it leaves the rings to the one that does. */
static bool may_read_rings(struct recorder *recorder)
{
    return !recorder_settings(recorder)->passive;
}

/* ---- Rings ---- */

static void add_reader(struct trace_image *owner, struct trace_ring *ring)
{
    if (!owner->readers.count)
        owner->clock = ring->shared->clock % REGION_CLOCKS;
    trace_clock_update(owner->collector);
    struct trace_reader *reader = xmalloc(sizeof *reader);
    *reader = (struct trace_reader){
        .decoder = {.host = &trace_store_host,
                    .owner = reader,
                    .hook_cost = {ring->shared->cost[0], ring->shared->cost[1]},
                    .nodes_left = &owner->nodes_left},
        .owner = owner,
        .ring = ring,
    };
    trace_decoder_init(&reader->decoder);
    trace_timeline_seal(reader);
    VEC_PUSH(&owner->readers, reader);
}

static struct trace_ring *next_unread_ring(struct trace_image *owner)
{
    SERVICE_LOCK(owner->collector->recorder);
    if (owner->readers.count == owner->rings.list.count)
        trace_rings_find(&owner->rings, owner->image);
    return owner->readers.count < owner->rings.list.count ? owner->rings.list.items[owner->readers.count] : NULL;
}

static void find_rings(struct trace_image *owner)
{
    for (struct trace_ring *ring; (ring = next_unread_ring(owner));)
        add_reader(owner, ring);
}

static bool is_hot_and_tiny(const struct trace_function *function, uint64_t longest)
{
    uint64_t calls = 0, long_calls = 0;
    for (unsigned octave = 0; octave < TRACE_OCTAVES; octave++) {
        for (unsigned bucket = 0; function->octaves[octave] && bucket < TRACE_BUCKETS; bucket++) {
            calls += function->octaves[octave][bucket];
            long_calls += trace_bucket_middle(octave, bucket) > longest ? function->octaves[octave][bucket] : 0;
        }
    }
    return calls >= MUTE_LEAST_CALLS && long_calls <= calls / 100;
}

/* Looks less often as the edges to look at grow many. Of two functions with one slot, the first keeps it. */
static void mute_functions(struct trace_reader *reader)
{
    const struct trace_decoder *decoder = &reader->decoder;
    uint64_t longest = MUTE_LONGEST_HOOKS * decoder->hook_cost[0] / REGION_COST_SCALE;
    VEC_FOREACH (edge, &decoder->changed) {
        const struct trace_function *function = (*edge)->site->function;
        _Atomic uint64_t *slot = &reader->ring->shared->muted[region_muted_slot(function->address)];
        if ((*edge)->counts.calls >= MUTE_LEAST_CALLS / 10 && !atomic_load(slot) && is_hot_and_tiny(function, longest))
            atomic_store(slot, function->address);
    }
    reader->next_muting = reader->decoded + MUTING_WORDS + 64 * decoder->changed.count;
}

static uint64_t count_waiting(struct trace_reader *reader)
{
    SERVICE_LOCK(reader->owner->collector->recorder);
    uint64_t waiting;
    reader->decoder.is_damaged |= !trace_ring_count(reader->ring, &waiting);
    return waiting;
}

static void take_words(struct trace_reader *reader, uint64_t *words, size_t count)
{
    struct trace_collector *collector = reader->owner->collector;
    SERVICE_LOCK(collector->recorder);
    trace_ring_take(reader->ring, words, count);
    collector->has_decoded = true;
}

/* Decodes what was waiting when it began. Returns the share of the ring that this was, in sixteenths. The words are
 * copied out first, so that the ring can be emptied while the decoder is held up in the middle of them. */
static uint64_t drain(struct trace_reader *reader)
{
    uint64_t piece[PIECE_WORDS], waiting = count_waiting(reader);
    size_t count = 0;
    for (uint64_t left = waiting; left;) {
        size_t added = MIN(left, PIECE_WORDS - count), at = 0;
        take_words(reader, piece + count, added);
        count += added;
        left -= added;
        /* A message near the end of the piece may be cut in two, so the last words are kept for the next piece. */
        for (size_t end = left ? count - LONGEST_MESSAGE_WORDS : count; at < end;)
            at = trace_decode(&reader->decoder, piece, PIECE_WORDS - 1, at, count);
        count -= at;
        memmove(piece, piece + at, count * sizeof *piece);
        reader->decoded += at;
        if (reader->owner->collector->timeline.settings->mute && reader->decoded >= reader->next_muting)
            mute_functions(reader);
    }
    return waiting * 16 / reader->ring->mask;
}

static void set_period(const struct trace_collector *collector, struct watch *timer, uint64_t period)
{
    if (period == UNTRACED)
        watch_set_rough_period(timer, recorder_routine_period(collector->recorder));
    else
        watch_set_period(timer, period);
}

/* Runs on the service thread. While the decoder makes progress, a full ring is left to hold the program back: a backlog
 * would only fill up too. */
static void set_words_aside(void *state)
{
    struct trace_collector *collector = state;
    size_t room = MOST_BACKLOG_WORDS;
    bool is_tracing = recorder_settings(collector->recorder)->trace.runtime.mode;
    VEC_FOREACH (owner, &collector->images) {
        trace_rings_find(&(*owner)->rings, (*owner)->image);
        is_tracing |= (*owner)->rings.list.count != 0;
        VEC_FOREACH (ring, &(*owner)->rings.list)
            room -= (*ring)->backlog.count;
    }
    for (size_t i = 0; !collector->has_decoded && i < collector->images.count; i++) {
        VEC_FOREACH (ring, &collector->images.items[i]->rings.list)
            room -= trace_ring_set_aside(*ring, room);
    }
    collector->has_decoded = false;
    set_period(collector, collector->service_timer, is_tracing ? WATCHING_PERIOD : UNTRACED);
}

static void poll_rings(void *state)
{
    struct trace_collector *collector = state;
    uint64_t period = recorder_settings(collector->recorder)->trace.runtime.mode ? WATCHING_PERIOD : UNTRACED;
    VEC_FOREACH (owner, &collector->images) {
        find_rings(*owner);
        VEC_FOREACH (reader, &(*owner)->readers) {
            bool is_busy = drain(*reader) > 0;
            period = is_busy ? BUSY_PERIOD : MIN(period, WATCHING_PERIOD);
        }
    }
    if (period != collector->period || period == UNTRACED)
        set_period(collector, collector->timer, collector->period = period);
}

/* ---- The collector ---- */

static void finish(void *state)
{
    struct trace_collector *collector = state;
    watch_cancel(collector->timer);
    watch_cancel(collector->service_timer);
    trace_timeline_deinit(&collector->timeline);
    slow_calls_deinit(&collector->slow_calls);
    map_deinit(&collector->site_ids);
    vec_deinit(&collector->images);
    free(collector);
}

static struct error *start(struct recorder *recorder, void **state)
{
    if (!may_read_rings(recorder))
        return NULL;
    struct trace_collector *collector = xcalloc(1, sizeof *collector);
    collector->recorder = recorder;
    collector->period =
        recorder_settings(recorder)->trace.runtime.mode ? BUSY_PERIOD : recorder_routine_period(recorder);
    trace_clock_update(collector);
    struct error *error = trace_timeline_init(&collector->timeline, recorder);
    if (error) {
        finish(collector);
        return error;
    }
    collector->timer = recorder_watch_timer(recorder, collector->period, poll_rings, collector);
    collector->service_timer = service_watch_timer(recorder, collector->period, set_words_aside, collector);
    *state = collector;
    return NULL;
}

static void *image_begin(void *state, struct image *image)
{
    if (!image_header(image))
        return NULL;
    struct trace_image *owner = xmalloc(sizeof *owner);
    *owner = (struct trace_image){.collector = state, .image = image, .nodes_left = TRACE_MOST_NODES};
    owner->collector->saw_image = true;
    SERVICE_LOCK(owner->collector->recorder);
    VEC_PUSH(&owner->collector->images, owner);
    return owner;
}

static void on_record(void *own, struct image *image, const struct collected_record *collected)
{
    (void)own;
    if (collected->kind == REGION_RECORD_UNPATCHED)
        function_plans_report_failure(image, (const struct region_unpatched *)collected->record);
}

/* Calls that are open at the end lasted until the image did, unless tracing stopped first or their thread is gone. */
static uint64_t closing_clock(const struct trace_reader *reader)
{
    const struct region_header *header = image_header(reader->owner->image);
    if (!header->applied.trace.mode || atomic_load(&reader->ring->shared->dropped_calls))
        return 0;
    uint64_t now = recorder_now(), ended = header->ended;
    bool has_ended = atomic_load(&header->state) != REGION_RUNNING && ended < now;
    return trace_clock_at(reader->owner, has_ended ? ended : now);
}

static void image_checkpoint(void *own, struct image *image, bool last)
{
    struct trace_image *owner = own;
    const struct record_settings *settings = recorder_settings(owner->collector->recorder);
    if (settings->trace.functions && settings->mode != RECORD_RUN)
        function_plans_check_late_modules(settings->trace.functions, image);
    find_rings(owner);
    if (owner->readers.count)
        trace_clock_update(owner->collector);
    VEC_FOREACH (item, &owner->readers) {
        struct trace_reader *reader = *item;
        drain(reader);
        if (last)
            trace_decoder_close(&reader->decoder, closing_clock(reader));
        else
            trace_decoder_save(&reader->decoder);
        trace_timeline_seal(reader);
    }
    trace_save_process(owner, last);
}

static void image_end(void *own, struct image *image)
{
    (void)image;
    struct trace_image *owner = own;
    VEC_FOREACH (reader, &owner->readers) {
        trace_decoder_deinit(&(*reader)->decoder);
        free(*reader);
    }
    SERVICE_LOCK(owner->collector->recorder);
    VEC_FOREACH (other, &owner->collector->images)
        if (*other == owner)
            *other = VEC_LAST(&owner->collector->images);
    owner->collector->images.count--;
    vec_deinit(&owner->readers);
    trace_rings_deinit(&owner->rings);
    free(owner);
}

static void checkpoint(void *state, bool last)
{
    struct trace_collector *collector = state;
    uint32_t mode = recorder_settings(collector->recorder)->trace.runtime.mode;
    struct function_plans *functions = recorder_settings(collector->recorder)->trace.functions;
    if (functions)
        function_plans_save(functions, collector->recorder, last);
    slow_calls_save(&collector->slow_calls, recorder_store(collector->recorder));
    if (!last)
        return;
    trace_timeline_report(&collector->timeline, collector->recorder);
    if (!mode || collector->saw_calls || !collector->saw_image)
        return;
    if (functions) {
        recorder_notice(collector->recorder, NULL, &(struct store_notice){"no-patched-call", "calls", NULL, true},
                        "nothing was traced: no patched function ran%s",
                        mode == REGION_TRACE_PHASES ? " inside a phase" : "");
        return;
    }
    struct store_notice notice = {.kind = "no-instrumented-code", .affects = "calls", .warning = true};
    notice.remedy = mode == REGION_TRACE_PHASES
                        ? "build the program with -finstrument-functions, and call sonde_phase_begin() in it"
                        : "name the functions with --trace-function, or build the program with -finstrument-functions";
    recorder_notice(collector->recorder, NULL, &notice, "nothing was traced: no instrumented function ran%s",
                    mode == REGION_TRACE_PHASES ? " inside a phase" : "");
}

const struct collector collector_trace = {
    .start = start,
    .image_begin = image_begin,
    .record = on_record,
    .image_checkpoint = image_checkpoint,
    .image_end = image_end,
    .checkpoint = checkpoint,
    .finish = finish,
};
