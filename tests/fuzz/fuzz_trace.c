/* The words of a trace ring, and the stored forms of a trace. Whatever the words, the timeline must nest. */
#include <zstd.h>

#include "record/trace/trace_decoder.h"

enum {
    RING_WORDS = 4096,
    SITES = 7,
};

static trace_slices shown;

static void name_site(struct trace_decoder *decoder, struct trace_site *site)
{
    site->stored = (uint32_t)decoder->sites.count;
    site->function->is_shown = true;
}

static int depth_of(struct trace_decoder *decoder, const struct trace_site *site)
{
    (void)decoder;
    return (int)(site->described.hook % 4) - 1;
}

static void save(struct trace_decoder *decoder)
{
    (void)decoder;
}

static void seal(struct trace_decoder *decoder)
{
    static ZSTD_CCtx *compressor;
    if (!compressor)
        compressor = ZSTD_createCCtx();
    CLEANUP(buffer_deinit) struct buffer block = {0};
    size_t expected = shown.count + decoder->timeline.count;
    trace_block_seal(&decoder->timeline, compressor, &block);
    if (!trace_block_read(block.data, block.length, &shown) || shown.count != expected)
        __builtin_trap();
}

static void take_slow_call(struct trace_decoder *decoder, const struct trace_ending *ending, bool is_abandoned)
{
    (void)decoder;
    (void)is_abandoned;
    ending->edge->function->slow_floor = ending->net;
}

/* Slices come in the order of their ends, so each holds or follows every earlier one. */
static void check_nesting(void)
{
    size_t kept = 0;
    VEC_FOREACH (slice, &shown) {
        while (kept && shown.items[kept - 1].start >= slice->start)
            kept--;
        if (kept && shown.items[kept - 1].end > slice->start)
            __builtin_trap();
        shown.items[kept++] = *slice;
    }
}

static size_t put_message(uint64_t *words, size_t at, enum region_trace_control kind, const void *message, size_t size)
{
    words[at] = kind;
    memcpy(&words[at + 1], message, size);
    return at + 1 + size / sizeof *words;
}

/* A thread and some sites, so that random events get past the door. */
static size_t put_prelude(uint64_t *words)
{
    struct region_trace_marker marker = {.thread = 1, .stack_size = REGION_POSITION_SPAN / 2};
    size_t at = put_message(words, 0, REGION_CONTROL_MARKER, &marker, sizeof marker);
    for (uint64_t id = 1; id <= SITES; id++) {
        struct region_trace_site site = {.function = 4 * id, .hook = id, .caller = id / 3, .frame_size = 32};
        site.least_frame_size = id % 2 * site.frame_size;
        site.flags = id < 5 ? 0 : 1U << (id - 5);
        at = put_message(words, at, REGION_CONTROL_SITE, &site, sizeof site);
    }
    return at;
}

static void decode(const uint8_t *data, size_t size, uint64_t kept_bits)
{
    static const struct trace_host host = {name_site, depth_of, depth_of, save, seal, take_slow_call};
    static uint64_t words[RING_WORDS];
    size_t head = put_prelude(words), nodes_left = 50;
    for (size_t at = 0; at + sizeof *words <= size && head < RING_WORDS; at += sizeof *words) {
        memcpy(&words[head], data + at, sizeof *words);
        words[head++] &= kept_bits;
    }
    struct trace_decoder decoder = {.host = &host, .hook_cost = {1000, 100}, .nodes_left = &nodes_left};
    trace_decoder_init(&decoder);
    trace_block_writer_init(&decoder.timeline, 64);
    for (uint64_t tail = 0; tail != head; trace_decoder_save(&decoder))
        tail = trace_decode(&decoder, words, RING_WORDS - 1, tail, head);
    trace_decoder_close(&decoder, 0);
    seal(&decoder);
    check_nesting();
    trace_decoder_deinit(&decoder);
    vec_deinit(&shown);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    decode(data, size, UINT64_MAX);
    decode(data, size, ~((uint64_t)(REGION_MAX_SITES - 1 - SITES) << REGION_EVENT_ID_SHIFT));

    CLEANUP(vec_deinit) trace_slices slices = {0};
    CLEANUP(vec_deinit) duration_counts buckets = {0};
    trace_block_read(data, size, &slices);
    trace_histogram_read(data, size, &buckets);
    return 0;
}
