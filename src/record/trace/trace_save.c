/* Writes what a trace decoder has counted to the store, in nanoseconds. */
#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"
#include "base/units.h"
#include "record/trace/trace_image.h"
#include "region/trace_counter.h"
#include "region/trace_plans.h"
#include "symbols/symbols.h"

enum {
    CLOCK_ATTEMPTS = 5,
};

/* ---- The clock ---- */

/* The reading that was bracketed most tightly. */
static struct trace_clock_pair read_clock_pair(void)
{
    struct trace_clock_pair best = {0};
    uint64_t narrowest = UINT64_MAX;
    for (int attempt = 0; attempt < CLOCK_ATTEMPTS; attempt++) {
        uint64_t before = region_counter_fenced(), time = recorder_now(), width = region_counter_fenced() - before;
        if (width < narrowest) {
            narrowest = width;
            best = (struct trace_clock_pair){before + width / 2, time};
        }
    }
    return best;
}

void trace_clock_update(struct trace_collector *collector)
{
    if (!collector->first.time) {
        collector->first = read_clock_pair();
        return;
    }
    do
        collector->latest = read_clock_pair();
    while (collector->latest.time - collector->first.time < NS_PER_MS);
}

double trace_tick_ns(const struct trace_image *owner)
{
    const struct trace_collector *collector = owner->collector;
    if (owner->clock == REGION_CLOCK_MONOTONIC || collector->latest.ticks <= collector->first.ticks)
        return 1;
    return (double)(collector->latest.time - collector->first.time) /
           (double)(collector->latest.ticks - collector->first.ticks);
}

/* Saturates, since the figures come from the program. */
static int64_t to_integer(double value)
{
    return value >= 0x1p62 ? INT64_C(1) << 62 : value <= -0x1p62 ? -(INT64_C(1) << 62) : (int64_t)(value + 0.5);
}

uint64_t trace_clock_at(const struct trace_image *owner, uint64_t time)
{
    const struct trace_clock_pair *latest = &owner->collector->latest;
    if (owner->clock == REGION_CLOCK_MONOTONIC)
        return time;
    return latest->ticks + (uint64_t)to_integer((double)(int64_t)(time - latest->time) / trace_tick_ns(owner));
}

static int64_t nanoseconds(const struct trace_image *owner, uint64_t ticks)
{
    return to_integer((double)ticks * trace_tick_ns(owner));
}

/* ---- Names ---- */

static struct trace_image *owner_of(const struct trace_decoder *decoder)
{
    return ((const struct trace_reader *)decoder->owner)->owner;
}

static uint32_t location_of(struct image *image, region_ref module, uint64_t address)
{
    return module ? image_location(image, module, address) : image_location_at(image, address);
}

static void name_site(struct trace_decoder *decoder, struct trace_site *site)
{
    struct trace_image *owner = owner_of(decoder);
    struct trace_collector *collector = owner->collector;
    struct trace_function *function = site->function;
    const struct region_trace_site *described = &site->described;
    bool is_patched = described->flags & REGION_SITE_PATCHED;
    if (!function->location) {
        function->location = is_patched ? image_function_location(owner->image, function->module, function->address)
                                        : location_of(owner->image, function->module, function->address);
        function->is_shown = trace_timeline_shows(&collector->timeline, owner->image, function);
    }
    uint32_t hook =
        is_patched ? function->location : location_of(owner->image, described->hook_module, described->hook - 1);
    uint32_t caller = described->flags & REGION_SITE_TAIL_CALL
                          ? 0
                          : location_of(owner->image, described->caller_module, described->caller - 1);
    uint64_t *id = map_slot(&collector->site_ids, hash_combine(map_pair(hook, caller), function->location), NULL);
    if (!*id)
        *id = store_add_trace_site(recorder_store(collector->recorder), function->location, hook, caller);
    site->stored = (uint32_t)*id;
}

static bool has_lines(struct symbols_location location)
{
    return location.count && location.frames[0].file && location.frames[0].line;
}

/* Debug information is believed only where it puts the hook in the very function that it reports. */
static int hook_depth(struct trace_decoder *decoder, const struct trace_site *site)
{
    struct image *image = owner_of(decoder)->image;
    const struct region_trace_site *described = &site->described;
    struct symbols_location hook = image_symbols(image, described->hook_module, described->hook - 1);
    struct symbols_location entry = image_symbols(image, described->function_module, described->function);
    if (!has_lines(hook) || !entry.count ||
        !text_equal(hook.frames[0].function.name, entry.frames[entry.count - 1].function.name))
        return TRACE_DEPTH_UNKNOWN;
    return (int)hook.count - 1;
}

/* Likewise, only where the call is in a function that is open: it may be in an untraced one, or in a part that the
 * compiler split off, where depths count from something else. */
static int caller_depth(struct trace_decoder *decoder, const struct trace_site *site)
{
    struct image *image = owner_of(decoder)->image;
    struct symbols_location call = image_symbols(image, site->described.caller_module, site->described.caller - 1);
    const struct trace_stack *stack = decoder->stack;
    for (size_t depth = stack->depth; has_lines(call) && depth > 0; depth--) {
        const struct region_trace_site *open = &stack->frames[depth].edge->site->described;
        struct symbols_location hook = image_symbols(image, open->hook_module, open->hook - 1);
        bool same = hook.count == call.count;
        for (size_t i = 0; same && i < call.count; i++)
            same = text_equal(hook.frames[i].function.name, call.frames[i].function.name);
        if (same)
            return (int)call.count - 1;
    }
    return TRACE_DEPTH_UNKNOWN;
}

static uint32_t stored_stack(struct trace_decoder *decoder, struct trace_node *node)
{
    struct recorder *recorder = owner_of(decoder)->collector->recorder;
    if (node->stored || node == &decoder->roots[TRACE_ROOT_WHOLE])
        return node->stored;
    if (node->parent) {
        uint32_t parent = stored_stack(decoder, node->parent);
        return node->stored = store_stack(recorder_store(recorder), parent, node->function->location);
    }
    const char *marker = node == &decoder->roots[TRACE_ROOT_TRUNCATED] ? "[truncated]" : "[incomplete]";
    return node->stored = store_stack(recorder_store(recorder), 0, recorder_marker(recorder, marker));
}

/* ---- Counts ---- */

/* One row of trace_edge. */
struct edge_row {
    uint32_t caller, site;
    uint64_t calls;
    struct trace_time total;
};

struct saving {
    struct trace_decoder *decoder;
    struct trace_image *owner;
    struct store_writer *store;
    uint32_t thread, phase;
    VEC(struct trace_function *) functions;
    VEC(struct edge_row) edges;
    struct map edge_rows; /* caller and site -> index + 1 */
};

static void add_to_function(struct saving *saving, const struct trace_edge *edge, int64_t self)
{
    struct trace_function *function = edge->site->function;
    if (!function->is_listed) {
        function->is_listed = true;
        function->counts = (struct trace_counts){0};
        function->net_self = 0;
        VEC_PUSH(&saving->functions, function);
    }
    function->counts.calls += edge->counts.calls;
    function->counts.untimed += edge->counts.untimed;
    function->counts.abandoned += edge->counts.abandoned;
    function->net_self += (uint64_t)self;
    trace_time_add(&function->counts.self, edge->counts.self);
    trace_time_add(&function->counts.total, edge->counts.total);
}

static void add_to_edge_row(struct saving *saving, const struct trace_edge *edge)
{
    uint32_t caller = edge->caller->function ? edge->caller->function->location : 0;
    uint64_t *index = map_slot(&saving->edge_rows, map_pair(caller, edge->site->stored), NULL);
    if (!*index) {
        VEC_PUSH(&saving->edges, (struct edge_row){.caller = caller, .site = edge->site->stored});
        *index = saving->edges.count;
    }
    saving->edges.items[*index - 1].calls += edge->counts.calls;
    trace_time_add(&saving->edges.items[*index - 1].total, edge->counts.total);
}

static void save_edge(struct saving *saving, const struct trace_edge *edge)
{
    struct store_counters change = {
        .calls = (int64_t)edge->counts.calls,
        .self_time = nanoseconds(saving->owner, trace_time_net(edge->counts.self)),
    };
    if (change.calls || change.self_time)
        store_add(saving->store,
                  (struct store_key){saving->thread, saving->phase, stored_stack(saving->decoder, edge->callee)},
                  &change);
    add_to_function(saving, edge, change.self_time);
    add_to_edge_row(saving, edge);
    saving->owner->calls += edge->counts.calls;
    saving->owner->untimed += edge->counts.untimed;
}

/* Empties the function's histogram into `out`. */
static void take_durations(const struct trace_image *owner, struct trace_function *function, struct buffer *out)
{
    int64_t previous = 0;
    for (unsigned octave = 0; octave < TRACE_OCTAVES; octave++) {
        uint64_t *counts = function->octaves[octave];
        for (unsigned bucket = 0; counts && bucket < TRACE_BUCKETS; bucket++) {
            if (!counts[bucket])
                continue;
            uint64_t ticks = MIN(MAX(trace_bucket_middle(octave, bucket), function->min), function->max);
            trace_histogram_add(out, &previous,
                                (struct duration_count){nanoseconds(owner, ticks), (int64_t)counts[bucket]});
            counts[bucket] = 0;
        }
    }
}

static void save_function(const struct saving *saving, struct trace_function *function)
{
    const struct trace_image *owner = saving->owner;
    const struct trace_counts *counts = &function->counts;
    bool any_ended = function->min <= function->max;
    CLEANUP(buffer_deinit) struct buffer durations = {0};
    if (any_ended)
        take_durations(owner, function, &durations);
    struct store_trace_function row = {
        .thread = saving->thread,
        .phase = saving->phase,
        .function = function->location,
        .calls = counts->calls,
        .untimed = counts->untimed,
        .abandoned = counts->abandoned,
        .self = (int64_t)function->net_self,
        .total = nanoseconds(owner, trace_time_net(counts->total)),
        .raw_self = nanoseconds(owner, counts->self.ticks),
        .raw_total = nanoseconds(owner, counts->total.ticks),
        .min = KNOWN_IF(any_ended, nanoseconds(owner, function->min)),
        .max = KNOWN_IF(any_ended, nanoseconds(owner, function->max)),
        .durations = durations.data,
        .durations_size = durations.length,
    };
    if (any_ended || counts->calls || counts->abandoned || counts->self.ticks || counts->total.ticks)
        store_add_trace_function(saving->store, &row);
    function->min = UINT64_MAX;
    function->max = 0;
    function->is_listed = false;
}

static void save(struct trace_decoder *decoder)
{
    struct trace_image *owner = owner_of(decoder);
    struct saving saving = {.decoder = decoder, .owner = owner, .store = recorder_store(owner->collector->recorder)};
    saving.thread = image_thread(owner->image, decoder->thread);
    saving.phase = image_phase(owner->image, decoder->phase, saving.thread);
    VEC_FOREACH (edge, &decoder->changed)
        save_edge(&saving, *edge);
    VEC_FOREACH (function, &saving.functions)
        save_function(&saving, *function);
    VEC_FOREACH (row, &saving.edges)
        if (row->calls || row->total.ticks)
            store_add_trace_edge(
                saving.store, &(struct store_trace_edge){saving.thread, saving.phase, row->caller, row->site,
                                                         row->calls, nanoseconds(owner, trace_time_net(row->total))});
    vec_deinit(&saving.functions);
    vec_deinit(&saving.edges);
    map_deinit(&saving.edge_rows);
}

static void seal(struct trace_decoder *decoder)
{
    trace_timeline_seal(decoder->owner);
}

/* The recording's time at a reading of the image's clock. */
static int64_t time_at(const struct trace_image *owner, uint64_t ticks)
{
    const struct trace_collector *collector = owner->collector;
    double ahead = (double)(int64_t)(ticks - trace_clock_at(owner, collector->latest.time)) * trace_tick_ns(owner);
    return MAX(to_integer((double)recorder_time(collector->recorder, collector->latest.time) + ahead), 0);
}

static void take_slow_call(struct trace_decoder *decoder, const struct trace_ending *ending, bool is_abandoned)
{
    struct trace_image *owner = owner_of(decoder);
    struct slow_calls *calls = &owner->collector->slow_calls;
    struct trace_function *function = ending->edge->function;
    struct slow_call call = {
        .site = ending->edge->site->stored, .is_abandoned = is_abandoned, .duration = nanoseconds(owner, ending->net)};
    if (call.duration > slow_calls_floor(calls, function->location)) {
        call.thread = image_thread(owner->image, decoder->thread);
        call.phase = image_phase(owner->image, decoder->phase, call.thread);
        call.start = time_at(owner, ending->since);
        call.end = MAX(call.start, time_at(owner, ending->until));
        slow_calls_add(calls, recorder_store(owner->collector->recorder), function->location, &call);
    }
    /* A call that would round down to the floor is of no interest either. */
    function->slow_floor =
        (uint64_t)to_integer(((double)slow_calls_floor(calls, function->location) + 0.5) / trace_tick_ns(owner) - 0.5);
}

const struct trace_host trace_store_host = {name_site, hook_depth, caller_depth, save, seal, take_slow_call};

/* ---- The process ---- */

static void give_notices(const struct trace_image *owner, uint64_t dropped)
{
    struct recorder *recorder = owner->collector->recorder;
    bool truncated = false, damaged = false;
    VEC_FOREACH (reader, &owner->readers) {
        truncated |= (*reader)->decoder.truncated_edges > 0;
        damaged |= (*reader)->decoder.is_damaged;
    }
    const char *remedy = recorder_settings(recorder)->trace.runtime.drop ? "use --trace-overflow wait" : NULL;
    if (dropped)
        recorder_notice(recorder, owner->image, &(struct store_notice){"dropped-calls", "calls", remedy, true, dropped},
                        "calls were dropped because a trace ring was full or could not be made");
    if (damaged)
        recorder_notice(recorder, owner->image, &(struct store_notice){"damaged-trace", "calls", NULL, true},
                        "the program wrote over a trace ring; its later calls are missing");
    if (truncated)
        recorder_notice(recorder, owner->image, &(struct store_notice){"too-many-call-stacks", "calls"},
                        "past %s distinct call stacks, new ones were put under [truncated]; each function's totals "
                        "are whole",
                        format_count(TRACE_MOST_NODES).text);
    if (owner->untimed && !recorder_settings(recorder)->trace.mute)
        recorder_notice(
            recorder, owner->image, &(struct store_notice){"untimed-calls", "calls", NULL, false, owner->untimed},
            "calls of patched functions were counted but not timed, since they came from code without unwind "
            "tables or from more than %s places",
            format_count(REGION_RETURN_STUBS).text);
    else if (owner->untimed)
        recorder_notice(recorder, owner->image,
                        &(struct store_notice){"muted-calls", "calls", NULL, false, owner->untimed},
                        "calls of hot, tiny functions were counted but not timed; their time is in their callers'");
}

void trace_save_process(struct trace_image *owner, bool last)
{
    static const char *const clocks[REGION_CLOCKS] = {"counter", "fenced", "monotonic"};
    uint64_t dropped = atomic_load(&image_header(owner->image)->losses[REGION_LOST_CALLS]);
    VEC_FOREACH (reader, &owner->readers)
        dropped += atomic_load(&(*reader)->ring->shared->dropped_calls);
    dropped = MIN(dropped, INT64_MAX);
    if (last)
        give_notices(owner, dropped);
    if (!owner->readers.count && !dropped)
        return;

    struct recorder *recorder = owner->collector->recorder;
    uint64_t origin = image_started(owner->image);
    double hook_ticks = owner->readers.count ? (double)owner->readers.items[0]->decoder.hook_cost[0] : 0;
    owner->collector->saw_calls = true;
    struct store_trace_process row = {
        .clock = clocks[owner->clock],
        .tick_ns = trace_tick_ns(owner),
        .origin_ticks = trace_clock_at(owner, origin),
        .origin_time = recorder_time(recorder, origin),
        .hook_ns = hook_ticks / REGION_COST_SCALE * trace_tick_ns(owner),
        .calls = owner->calls,
        .dropped = dropped,
    };
    store_update_trace_process(recorder_store(recorder), image_id(owner->image), &row);
}
