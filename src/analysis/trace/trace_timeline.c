#include "analysis/trace/trace_timeline.h"

#include <math.h>

#include "store/read_trace.h"

struct listing {
    struct trace_blocks *blocks;
    const struct filter *filter;
};

static struct error *list_block(const struct stored_trace_block *block, void *context)
{
    const struct listing *listing = context;
    uint64_t thread = block->thread;
    if (thread >= listing->filter->recording->thread_count || !listing->filter->threads[thread])
        return NULL;
    VEC_PUSH(&listing->blocks->entries, (struct trace_block_entry){(uint32_t)thread, block->id});
    listing->blocks->call_count += block->calls;
    return NULL;
}

struct error *trace_blocks_init(struct trace_blocks *out, const struct filter *filter)
{
    *out = (struct trace_blocks){.recording = filter->recording};
    TRY(call_sites_read(filter->recording, &out->sites));
    return read_trace_block_list(filter->recording->reader, list_block, &(struct listing){out, filter});
}

void trace_blocks_deinit(struct trace_blocks *blocks)
{
    vec_deinit(&blocks->sites);
    vec_deinit(&blocks->entries);
}

/* The result never falls as the ticks rise, so calls that nest in ticks still nest in time. */
static int64_t time_of(uint64_t ticks, const struct trace_clock *clock)
{
    double since_origin = (double)(int64_t)(ticks - clock->origin_ticks) * clock->tick_ns;
    return (int64_t)fmin(fmax(clock->origin_time + since_origin, 0), 0x1p62);
}

static struct error *add_block(const struct trace_blocks *blocks, const struct trace_block_entry *entry,
                               trace_slices *slices, timed_calls *calls)
{
    const struct recording *recording = blocks->recording;
    struct trace_clock clock = {0};
    TRY(read_trace_block(recording->reader, entry->id, recording->threads[entry->thread].process, slices, &clock));
    VEC_FOREACH (slice, slices) {
        int64_t start = time_of(slice->start, &clock), end = time_of(slice->end, &clock);
        VEC_PUSH(calls, (struct timed_call){start, MAX(start, end), slice->site < blocks->sites.count ? slice->site : 0,
                                            calls->count & INT32_MAX, slice->is_cut});
    }
    return NULL;
}

/* Sorts calls by their start. Of two calls with the same times, the outer one is that which was recorded as ending
 * later. */
static int compare_calls(const void *a, const void *b)
{
    const struct timed_call *first = a, *second = b;
    if (first->start != second->start)
        return COMPARE(first->start, second->start);
    return first->end != second->end ? COMPARE(second->end, first->end) : (int)second->order - (int)first->order;
}

/* Viewers may take equal times in either order, the more so as they add a start and a duration in floating point. So
 * each call ends a nanosecond early, and where there is room it keeps that far from its neighbours' starts and ends. */
static void separate_times(timed_calls *calls)
{
    struct enclosing {
        int64_t true_end, end, latest_inner_end;
    };
    CLEANUP(vec_deinit) VEC(struct enclosing) around = {0};
    int64_t earliest = 0;
    VEC_FOREACH (call, calls) {
        int64_t true_end = call->end;
        for (; around.count && VEC_LAST(&around).true_end < true_end; around.count--)
            earliest = MAX(earliest, VEC_LAST(&around).end + 1);
        call->start = MAX(call->start, earliest);
        call->end = MAX(call->start, true_end - 1);
        if (around.count)
            call->end = MIN(call->end, VEC_LAST(&around).latest_inner_end);
        call->start = MIN(call->start, call->end);
        earliest = call->start + 1;
        VEC_PUSH(&around, (struct enclosing){true_end, call->end, MAX(call->start, call->end - 1)});
    }
}

static size_t first_entry_of(const struct trace_blocks *blocks, uint32_t thread)
{
    size_t low = 0;
    for (size_t high = blocks->entries.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (blocks->entries.items[middle].thread < thread)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct error *trace_blocks_read_thread(const struct trace_blocks *blocks, uint32_t thread, timed_calls *out)
{
    CLEANUP(vec_deinit) trace_slices slices = {0};
    struct error *error = NULL;
    out->count = 0;
    for (size_t at = first_entry_of(blocks, thread);
         !error && at < blocks->entries.count && blocks->entries.items[at].thread == thread; at++)
        error = add_block(blocks, &blocks->entries.items[at], &slices, out);
    VEC_SORT(out, compare_calls);
    separate_times(out);
    return error;
}
