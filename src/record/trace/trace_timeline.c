/* Holds the timeline to its filters and its budget.
 *
 * The first half of the budget takes every call. Each time half of the rest is used, the least duration rises tenfold,
 * so the long calls of the whole run are kept. The flight recorder instead drops the oldest blocks. */
#include <zstd.h>

#include "base/clock.h"
#include "base/units.h"
#include "record/trace/trace_image.h"
#include "symbols/symbols.h"

enum {
    BLOCK_OVERHEAD = 32,      /* of a row */
    BUDGET_BYTES_A_CALL = 64, /* so that a block is a small part of the budget */
    FIRST_BLOCK_CALLS = 1024,
};

static struct error *compile(const char *pattern, const char *option, regex_t *regex, bool *compiled)
{
    if (!pattern)
        return NULL;
    int result = regcomp(regex, pattern, REG_EXTENDED | REG_NOSUB);
    *compiled = result == 0;
    if (*compiled)
        return NULL;
    char reason[128];
    regerror(result, regex, reason, sizeof reason);
    return error_hint(error_new(STATUS_USAGE, "--%s '%s': %s", option, pattern, reason),
                      "Give an extended regular expression, such as '^parse_|render'.");
}

struct error *trace_timeline_init(struct trace_timeline *timeline, struct recorder *recorder)
{
    const struct trace_settings *settings = &recorder_settings(recorder)->trace;
    *timeline = (struct trace_timeline){
        .settings = settings,
        .store = recorder_store(recorder),
        .budget = settings->budget ? settings->budget : TRACE_DEFAULT_BUDGET,
        .least_duration = settings->no_timeline ? UINT64_MAX : settings->least_duration,
    };
    if (recorder_settings(recorder)->max_size)
        timeline->budget = MIN(timeline->budget, recorder_settings(recorder)->max_size / 2);
    TRY(compile(settings->only, "trace-only", &timeline->only, &timeline->has_only));
    return compile(settings->skip, "trace-skip", &timeline->skip, &timeline->has_skip);
}

void trace_timeline_deinit(struct trace_timeline *timeline)
{
    if (timeline->has_only)
        regfree(&timeline->only);
    if (timeline->has_skip)
        regfree(&timeline->skip);
    ZSTD_freeCCtx(timeline->compressor);
    buffer_deinit(&timeline->block);
    vec_deinit(&timeline->kept);
}

bool trace_timeline_shows(const struct trace_timeline *timeline, struct image *image,
                          const struct trace_function *function)
{
    if (!timeline->has_only && !timeline->has_skip)
        return true;
    struct symbols_location location = image_symbols(image, function->module, function->address);
    const char *name = location.count ? location.frames[location.count - 1].function.name : "";
    return (!timeline->has_only || regexec(&timeline->only, name, 0, NULL, 0) == 0) &&
           (!timeline->has_skip || regexec(&timeline->skip, name, 0, NULL, 0) != 0);
}

static void drop_oldest(struct trace_timeline *timeline)
{
    const struct trace_kept_block *oldest = &timeline->kept.items[timeline->oldest_kept++];
    store_drop_trace_block(timeline->store, oldest->id);
    timeline->used -= oldest->size;
    timeline->dropped_calls += oldest->calls;
    if (timeline->oldest_kept * 2 < timeline->kept.count)
        return;
    timeline->kept.count -= timeline->oldest_kept;
    memmove(timeline->kept.items, oldest + 1, timeline->kept.count * sizeof *oldest);
    timeline->oldest_kept = 0;
}

static void raise_least_duration(struct trace_timeline *timeline)
{
    uint64_t least = NS_PER_US, left = timeline->budget - timeline->used;
    for (uint64_t part = timeline->budget / 2; left < part && least < 10 * NS_PER_SECOND; part /= 2, least *= 10)
        timeline->least_duration = MAX(timeline->least_duration, least);
}

static void store_block(struct trace_timeline *timeline, uint32_t thread, uint32_t calls)
{
    size_t size = timeline->block.length + BLOCK_OVERHEAD;
    while (timeline->settings->keep_last && timeline->used + size > timeline->budget && timeline->kept.count)
        drop_oldest(timeline);
    if (timeline->used + size > timeline->budget) {
        timeline->least_duration = UINT64_MAX;
        return;
    }
    int64_t id = store_add_trace_block(timeline->store, thread, calls, timeline->block.data, timeline->block.length);
    timeline->used += size;
    if (timeline->settings->keep_last)
        VEC_PUSH(&timeline->kept, (struct trace_kept_block){id, size, calls});
    else
        raise_least_duration(timeline);
}

/* Blocks start small, since most threads make few calls, and shrink with the room that is left. */
static uint32_t next_capacity(const struct trace_timeline *timeline, const struct trace_block_writer *writer,
                              bool was_full)
{
    uint64_t room = timeline->settings->keep_last ? timeline->budget : timeline->budget - timeline->used;
    uint64_t wanted = MAX(was_full ? 4 * writer->capacity : writer->capacity, FIRST_BLOCK_CALLS);
    return (uint32_t)MIN(MIN(wanted, TRACE_BLOCK_MAX_CALLS), room / BUDGET_BYTES_A_CALL + 1);
}

void trace_timeline_seal(struct trace_reader *reader)
{
    struct trace_timeline *timeline = &reader->owner->collector->timeline;
    struct trace_decoder *decoder = &reader->decoder;
    struct trace_block_writer *writer = &decoder->timeline;
    uint32_t calls = writer->count;
    if (calls) {
        if (!timeline->compressor)
            timeline->compressor = ZSTD_createCCtx();
        trace_block_seal(writer, timeline->compressor, &timeline->block);
        store_block(timeline, image_thread(reader->owner->image, decoder->thread), calls);
    }
    uint32_t capacity = next_capacity(timeline, writer, calls == writer->capacity);
    if (capacity != writer->capacity) {
        trace_block_writer_deinit(writer);
        trace_block_writer_init(writer, capacity);
    }
    double least = (double)timeline->least_duration / trace_tick_ns(reader->owner);
    decoder->least_shown = timeline->least_duration == UINT64_MAX || least > 0x1p62 ? UINT64_MAX : (uint64_t)least;
    decoder->deepest_shown = timeline->settings->depth;
}

void trace_timeline_report(const struct trace_timeline *timeline, struct recorder *recorder)
{
    struct formatted budget = format_size((int64_t)timeline->budget);
    struct store_notice notice = {
        .kind = "timeline-budget",
        .affects = "calls",
        .remedy = "raise --trace-budget, or filter with --trace-min-duration, --trace-depth or --trace-skip",
    };
    if (timeline->dropped_calls) {
        notice = (struct store_notice){.kind = "timeline-last", .affects = "calls", .count = timeline->dropped_calls};
        recorder_notice(recorder, NULL, &notice, "the timeline holds the last %s of calls; the totals are whole",
                        budget.text);
    } else if (timeline->least_duration == UINT64_MAX && !timeline->settings->no_timeline) {
        recorder_notice(recorder, NULL, &notice, "the timeline filled its %s and ends early; the totals are whole",
                        budget.text);
    } else if (timeline->least_duration > timeline->settings->least_duration && !timeline->settings->no_timeline) {
        recorder_notice(recorder, NULL, &notice,
                        "to stay within %s, the later timeline lacks calls shorter than %s; the totals are whole",
                        budget.text, format_duration((int64_t)timeline->least_duration).text);
    }
}
