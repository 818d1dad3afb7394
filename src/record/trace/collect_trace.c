/* Finds the trace rings of each image, and drains them. */
#include "base/clock.h"
#include "record/trace/trace_image.h"

enum {
    MUTING_WORDS = 1 << 16,   /* between two looks for functions to mute */
    MUTE_LEAST_CALLS = 10000, /* since the last save */
    MUTE_LONGEST_HOOKS = 8,   /* 99 calls in 100 take less than this many hooks cost */
};

#define BUSY_PERIOD (NS_PER_MS / 2)
#define WATCHING_PERIOD (2 * NS_PER_MS)
#define UNTRACED_PERIOD (100 * NS_PER_MS) /* tracing may be switched on at any time */

/* A passive recorder must not move a ring's tail, so it leaves the rings to the one that does. */
static bool may_read_rings(struct recorder *recorder)
{
    return !recorder_settings(recorder)->passive;
}

/* ---- Rings ---- */

static void add_reader(struct trace_image *owner, struct region_ring *ring, uint64_t capacity)
{
    if (!owner->readers.count)
        owner->clock = ring->clock % REGION_CLOCKS;
    trace_clock_update(owner->collector);
    struct trace_reader *reader = xmalloc(sizeof *reader);
    *reader = (struct trace_reader){
        .decoder = {.host = &trace_store_host,
                    .owner = reader,
                    .hook_cost = {ring->cost[0], ring->cost[1]},
                    .nodes_left = &owner->nodes_left},
        .owner = owner,
        .ring = ring,
        .mask = capacity - 1,
    };
    trace_decoder_init(&reader->decoder);
    trace_timeline_seal(reader);
    atomic_store(&ring->reader_pid, getpid());
    VEC_PUSH(&owner->readers, reader);
}

static void find_rings_in(struct trace_image *owner, struct trace_chunk *chunk)
{
    size_t size = 0;
    char *memory = image_chunk(owner->image, chunk->index, &size);
    while (memory && size - chunk->offset >= sizeof(struct region_ring)) {
        struct region_ring *ring = (struct region_ring *)(memory + chunk->offset);
        if (atomic_load_explicit(&ring->magic, memory_order_acquire) != REGION_RING_MAGIC)
            return;
        uint64_t capacity = __atomic_load_n(&ring->capacity, __ATOMIC_RELAXED);
        if (capacity < REGION_MUTED_SLOTS || capacity & (capacity - 1) ||
            region_ring_size(capacity) > size - chunk->offset)
            return;
        add_reader(owner, ring, capacity);
        chunk->offset += region_ring_size(capacity);
    }
}

static void find_rings(struct trace_image *owner)
{
    const struct region_header *header = image_header(owner->image);
    uint32_t count = atomic_load_explicit(&header->chunk_count, memory_order_acquire);
    for (; owner->chunks_seen < MIN(count, REGION_MAX_CHUNKS); owner->chunks_seen++)
        if (header->chunks[owner->chunks_seen].first_page == REGION_RAW_CHUNK)
            VEC_PUSH(&owner->chunks, (struct trace_chunk){.index = owner->chunks_seen});
    VEC_FOREACH (chunk, &owner->chunks)
        find_rings_in(owner, chunk);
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
        _Atomic uint64_t *slot = &reader->ring->muted[region_muted_slot(function->address)];
        if ((*edge)->counts.calls >= MUTE_LEAST_CALLS / 10 && !atomic_load(slot) && is_hot_and_tiny(function, longest))
            atomic_store(slot, function->address);
    }
    reader->next_muting = reader->tail + MUTING_WORDS + 64 * decoder->changed.count;
}

/* Takes what was there when it began. Returns the share of the ring that this was, in sixteenths. */
static uint64_t drain(struct trace_reader *reader)
{
    struct region_ring *ring = reader->ring;
    atomic_fetch_add_explicit(&ring->heartbeat, 1, memory_order_relaxed);
    uint64_t head = atomic_load_explicit(&ring->head, memory_order_acquire), waiting = head - reader->tail;
    if (waiting > reader->mask) {
        reader->decoder.is_damaged = true;
        reader->tail = head;
        atomic_store(&ring->tail, head);
        return 0;
    }
    while (reader->tail != head) {
        reader->tail = trace_decode(&reader->decoder, ring->words, reader->mask, reader->tail, head);
        atomic_store_explicit(&ring->tail, reader->tail, memory_order_release);
        if (reader->owner->collector->timeline.settings->mute && reader->tail >= reader->next_muting)
            mute_functions(reader);
    }
    return waiting * 16 / reader->mask;
}

static void poll_rings(void *state)
{
    struct trace_collector *collector = state;
    uint64_t period = recorder_settings(collector->recorder)->trace.runtime.mode ? WATCHING_PERIOD : UNTRACED_PERIOD;
    VEC_FOREACH (owner, &collector->images) {
        find_rings(*owner);
        VEC_FOREACH (reader, &(*owner)->readers) {
            bool is_busy = drain(*reader) > 0;
            period = is_busy ? BUSY_PERIOD : MIN(period, WATCHING_PERIOD);
        }
    }
    if (period != collector->period)
        watch_set_period(collector->timer, collector->period = period);
}

/* ---- The collector ---- */

static void finish(void *state)
{
    struct trace_collector *collector = state;
    watch_cancel(collector->timer);
    trace_timeline_deinit(&collector->timeline);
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
    collector->period = recorder_settings(recorder)->trace.runtime.mode ? BUSY_PERIOD : UNTRACED_PERIOD;
    trace_clock_update(collector);
    struct error *error = trace_timeline_init(&collector->timeline, recorder);
    if (!error && !(collector->timer = recorder_watch_timer(recorder, collector->period, poll_rings, collector)))
        error = error_errno(STATUS_FAILED, "cannot start the timer that reads trace rings");
    if (error)
        finish(collector);
    else
        *state = collector;
    return error;
}

static void *image_begin(void *state, struct image *image)
{
    if (!image_header(image))
        return NULL;
    struct trace_image *owner = xmalloc(sizeof *owner);
    *owner = (struct trace_image){.collector = state, .image = image, .nodes_left = TRACE_MOST_NODES};
    owner->collector->saw_image = true;
    VEC_PUSH(&owner->collector->images, owner);
    return owner;
}

/* Calls that are open at the end lasted until the image did, unless tracing stopped first or their thread is gone. */
static uint64_t closing_clock(const struct trace_reader *reader)
{
    const struct region_header *header = image_header(reader->owner->image);
    if (!header->applied.trace.mode || atomic_load(&reader->ring->dropped_calls))
        return 0;
    uint64_t now = recorder_now(), ended = header->ended;
    bool has_ended = atomic_load(&header->state) != REGION_RUNNING && ended < now;
    return trace_clock_at(reader->owner, has_ended ? ended : now);
}

static void image_checkpoint(void *own, struct image *image, bool last)
{
    (void)image;
    struct trace_image *owner = own;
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
        atomic_store(&(*reader)->ring->reader_pid, -1);
        trace_decoder_deinit(&(*reader)->decoder);
        free(*reader);
    }
    VEC_FOREACH (other, &owner->collector->images)
        if (*other == owner)
            *other = VEC_LAST(&owner->collector->images);
    owner->collector->images.count--;
    vec_deinit(&owner->readers);
    vec_deinit(&owner->chunks);
    free(owner);
}

static void checkpoint(void *state, bool last)
{
    struct trace_collector *collector = state;
    uint32_t mode = recorder_settings(collector->recorder)->trace.runtime.mode;
    if (!last)
        return;
    trace_timeline_report(&collector->timeline, collector->recorder);
    if (!mode || collector->saw_calls || !collector->saw_image)
        return;
    struct store_notice notice = {.kind = "no-instrumented-code", .affects = "calls", .warning = true};
    notice.remedy = mode == REGION_TRACE_PHASES
                        ? "build the program with -finstrument-functions, and call sonde_phase_begin() in it"
                        : "build the program with -finstrument-functions";
    recorder_notice(collector->recorder, NULL, &notice, "nothing was traced: no instrumented function ran%s",
                    mode == REGION_TRACE_PHASES ? " inside a phase" : "");
}

const struct collector collector_trace = {
    .start = start,
    .image_begin = image_begin,
    .image_checkpoint = image_checkpoint,
    .image_end = image_end,
    .checkpoint = checkpoint,
    .finish = finish,
};
