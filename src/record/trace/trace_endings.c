/* Puts calls that have ended in histograms and in the timeline.
 *
 * Both store to addresses that depend on the data, and later loads wait for those. So they work on batches, apart from
 * the decoder's loop, and find a batch's addresses before they store to any. */
#include "record/trace/trace_frames.h"

void trace_count_durations(struct trace_decoder *decoder, const struct trace_ending *endings, size_t count,
                           bool is_abandoned)
{
    uint64_t *buckets[TRACE_MOST_ENDINGS];
    for (size_t i = 0; i < count; i++) {
        struct trace_function *function = endings[i].edge->function;
        uint64_t ticks = endings[i].net;
        unsigned shift = 63 - TRACE_BUCKET_BITS - (unsigned)__builtin_clzll(ticks | TRACE_BUCKETS);
        unsigned index = (shift << TRACE_BUCKET_BITS) + (unsigned)(ticks >> shift);
        uint64_t **octave = &function->octaves[index / TRACE_BUCKETS];
        if (TRACE_RARELY(!*octave))
            *octave = xcalloc(TRACE_BUCKETS, sizeof **octave);
        buckets[i] = &(*octave)[index % TRACE_BUCKETS];
        if (TRACE_RARELY(ticks < function->min))
            function->min = ticks;
        if (TRACE_RARELY(ticks > function->max))
            function->max = ticks;
        if (TRACE_RARELY(ticks > function->slow_floor))
            decoder->host->take_slow_call(decoder, &endings[i], is_abandoned);
    }
    for (size_t i = 0; i < count; i++)
        ++*buckets[i];
}

/* Returns the first that found no room. The writer is copied so that it can live in registers. */
static const struct trace_ending *show_while_room(struct trace_decoder *decoder, const struct trace_ending *ending,
                                                  const struct trace_ending *end, bool is_cut)
{
    struct trace_block_writer writer = decoder->timeline;
    const uint64_t least = decoder->least_shown;
    for (; ending < end; ending++) {
        uint32_t site = ending->edge->shown_as;
        if (ending->until - ending->since < least || !site)
            continue;
        if (TRACE_RARELY(writer.count == writer.capacity))
            break;
        trace_block_add(&writer, (struct trace_slice){ending->since, ending->until, site, is_cut});
    }
    decoder->timeline = writer;
    return ending;
}

void trace_show(struct trace_decoder *decoder, const struct trace_ending *endings, size_t count, bool is_cut)
{
    const struct trace_ending *end = endings + count;
    while (decoder->least_shown != UINT64_MAX && (endings = show_while_room(decoder, endings, end, is_cut)) < end)
        decoder->host->seal(decoder);
}
