#include "analysis/trace/trace_timeline.h"

#include <math.h>

#include "store/trace_block.h"

struct listing {
    struct trace_blocks *blocks;
    const struct filter *filter;
};

static struct error *list_block(sqlite3_stmt *row, void *context)
{
    const struct listing *listing = context;
    uint64_t thread = (uint64_t)sqlite3_column_int64(row, 0);
    if (thread >= listing->filter->recording->thread_count || !listing->filter->threads[thread])
        return NULL;
    VEC_PUSH(&listing->blocks->entries, (struct trace_block_entry){(uint32_t)thread, sqlite3_column_int64(row, 1)});
    listing->blocks->call_count += (uint32_t)sqlite3_column_int64(row, 2);
    return NULL;
}

struct error *trace_blocks_init(struct trace_blocks *out, const struct filter *filter)
{
    *out = (struct trace_blocks){.recording = filter->recording};
    TRY(call_sites_read(filter->recording, &out->sites));
    return reader_each(filter->recording->reader, "SELECT thread, id, calls FROM trace_block ORDER BY thread, id", 0, 0,
                       list_block, &(struct listing){out, filter});
}

void trace_blocks_deinit(struct trace_blocks *blocks)
{
    vec_deinit(&blocks->sites);
    vec_deinit(&blocks->entries);
}

struct block_reading {
    const struct trace_blocks *blocks;
    trace_slices slices;
    timed_calls *calls;
};

#define BLOCK_SQL \
    "SELECT data, tick_ns, origin_ticks, origin_time FROM trace_block, trace_process WHERE id = ?1 AND process = ?2"

/* It never falls as the ticks rise, so calls that nest still do. */
static int64_t time_of(uint64_t ticks, uint64_t origin_ticks, double origin_time, double tick_ns)
{
    return (int64_t)fmin(fmax(origin_time + (double)(int64_t)(ticks - origin_ticks) * tick_ns, 0), 0x1p62);
}

static struct error *read_block(sqlite3_stmt *row, void *context)
{
    struct block_reading *reading = context;
    const void *data = sqlite3_column_blob(row, 0);
    double tick_ns = sqlite3_column_double(row, 1), origin_time = sqlite3_column_double(row, 3);
    uint64_t origin = (uint64_t)sqlite3_column_int64(row, 2);
    reading->slices.count = 0;
    if (!trace_block_read(data, (size_t)sqlite3_column_bytes(row, 0), &reading->slices))
        return reader_damaged(reading->blocks->recording->reader, "a block of its timeline cannot be read");
    VEC_FOREACH (slice, &reading->slices) {
        int64_t start = time_of(slice->start, origin, origin_time, tick_ns);
        int64_t end = time_of(slice->end, origin, origin_time, tick_ns);
        VEC_PUSH(reading->calls, (struct timed_call){start, MAX(start, end),
                                                     slice->site < reading->blocks->sites.count ? slice->site : 0,
                                                     reading->calls->count & INT32_MAX, slice->is_cut});
    }
    return NULL;
}

/* Of two calls with the same times, the outer ended later. */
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
    const struct recording *recording = blocks->recording;
    struct block_reading reading = {.blocks = blocks, .calls = out};
    struct error *error = NULL;
    out->count = 0;
    for (size_t at = first_entry_of(blocks, thread);
         !error && at < blocks->entries.count && blocks->entries.items[at].thread == thread; at++)
        error = reader_each(recording->reader, BLOCK_SQL, blocks->entries.items[at].id,
                            recording->threads[thread].process, read_block, &reading);
    vec_deinit(&reading.slices);
    VEC_SORT(out, compare_calls);
    separate_times(out);
    return error;
}
