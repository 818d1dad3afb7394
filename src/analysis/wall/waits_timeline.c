#include "analysis/wall/waits.h"

#include "analysis/time/trail.h"
#include "base/alloc.h"
#include "store/read_waits.h"

/* With more samples than this in the range, the stored slices are fine enough and quicker to read. */
enum {
    MOST_SAMPLES = 400000
};

/* The slices of time are read twice: first to choose the threads to show, and then to fill in columns for those
 * alone. */
struct timeline_reader {
    const struct filter *filter;
    struct state_timeline *timeline;
    struct state_times *totals;   /* by thread */
    struct state_times **columns; /* by thread; NULL on the first reading */
};

/* A slice's time is taken to be spread evenly over it. */
struct slice {
    enum thread_state state;
    double started, ended, density;
};

static void add_overlap(struct state_times *times, const struct slice *slice, double from, double to)
{
    double overlap = MIN(slice->ended, to) - MAX(slice->started, from);
    if (overlap > 0)
        times->time[slice->state] = wrapping_add(times->time[slice->state], (int64_t)(overlap * slice->density));
}

static void add_to_columns(const struct state_timeline *timeline, const struct slice *slice,
                           struct state_times *columns)
{
    double since = (double)timeline->since;
    double width = ((double)timeline->until - since) / (double)timeline->column_count;
    for (size_t i = (size_t)(MAX(slice->started - since, 0) / width); i < timeline->column_count; i++) {
        double from = since + (double)i * width;
        if (from >= slice->ended)
            break;
        add_overlap(&columns[i], slice, from, from + width);
    }
}

static struct error *read_slice(const struct stored_state_slice *stored, void *context)
{
    const struct timeline_reader *reader = context;
    uint64_t thread = stored->thread;
    if (thread >= reader->filter->recording->thread_count) /* it started after the recording was last refreshed */
        return NULL;
    struct slice slice = {stored->state, (double)stored->started, (double)stored->ended};
    slice.density = MIN((double)stored->time / (slice.ended - slice.started), 1);

    if (!reader->columns && reader->filter->threads[thread])
        add_overlap(&reader->totals[thread], &slice, (double)reader->timeline->since, (double)reader->timeline->until);
    else if (reader->columns && reader->columns[thread])
        add_to_columns(reader->timeline, &slice, reader->columns[thread]);
    return NULL;
}

static void read_samples_as_slices(const struct sample *samples, size_t count, void *reader)
{
    for (const struct sample *sample = samples; sample < samples + count; sample++) {
        struct stored_state_slice slice = {sample->thread, sample->state, sample->time - sample->weight, sample->time,
                                           sample->weight};
        error_free(read_slice(&slice, reader));
    }
}

static struct error *read_slices(struct timeline_reader *reader)
{
    const struct recording *recording = reader->filter->recording;
    struct sample_query query = {SAMPLES_WALL, reader->timeline->since, reader->timeline->until, .is_unfiltered = true};
    int64_t count = metric_sample_count(recording, METRIC_WALL, query.since, query.until);
    if (count != UNKNOWN && count <= MOST_SAMPLES)
        return samples_visit(reader->filter, &query, read_samples_as_slices, reader);
    return read_state_slices(recording->reader, query.since, query.until, read_slice, reader);
}

static double busy_time(const struct thread_lane *lane)
{
    return (double)state_times_total(&lane->total) * (100 - state_times_idle_share(&lane->total));
}

static int main_then_busiest(const void *left_lane, const void *right_lane)
{
    const struct thread_lane *left = left_lane;
    const struct thread_lane *right = right_lane;
    if (left->is_main != right->is_main)
        return left->is_main ? -1 : 1;
    int order = left->is_main ? 0 : COMPARE(busy_time(right), busy_time(left));
    return order ? order : COMPARE(left->thread, right->thread);
}

static void choose_lanes(struct timeline_reader *reader, size_t max_lanes)
{
    const struct recording *recording = reader->filter->recording;
    struct state_timeline *timeline = reader->timeline;
    size_t count = 0;
    timeline->lanes = xcalloc(recording->thread_count, sizeof *timeline->lanes);
    for (uint32_t thread = 1; thread < recording->thread_count; thread++)
        if (state_times_total(&reader->totals[thread]) > 0)
            timeline->lanes[count++] = (struct thread_lane){
                .thread = thread, .is_main = thread_is_main(recording, thread), .total = reader->totals[thread]};
    qsort(timeline->lanes, count, sizeof *timeline->lanes, main_then_busiest);

    timeline->lane_count = MIN(count, max_lanes);
    timeline->omitted_lanes = count - timeline->lane_count;
    for (size_t i = 0; i < timeline->lane_count; i++) {
        struct thread_lane *lane = &timeline->lanes[i];
        lane->columns = reader->columns[lane->thread] = xcalloc(timeline->column_count, sizeof *lane->columns);
    }
}

static struct error *read_lanes(const struct filter *filter, size_t max_lanes, struct state_timeline *timeline)
{
    const struct recording *recording = filter->recording;
    CLEANUP(free) struct state_times *totals = xcalloc(recording->thread_count, sizeof *totals);
    CLEANUP(free) struct state_times **columns = xcalloc(recording->thread_count, sizeof(struct state_times *));
    struct timeline_reader reader = {.filter = filter, .timeline = timeline, .totals = totals};
    TRY(read_slices(&reader));
    reader.columns = columns;
    choose_lanes(&reader, max_lanes);
    return read_slices(&reader);
}

struct error *state_timeline_read(const struct recording *recording, const struct selection *selection,
                                  size_t column_count, size_t max_lanes, struct state_timeline **out)
{
    CLEANUP(filter_destroy) struct filter *filter = NULL;
    TRY(filter_create(recording, selection, &filter));
    CLEANUP(state_timeline_destroy) struct state_timeline *timeline = xcalloc(1, sizeof *timeline);
    timeline->since = filter_since(filter);
    timeline->until = filter_until(filter);
    timeline->column_count = column_count;
    if (recording_has(recording, METRIC_WALL) && (double)timeline->until > (double)timeline->since && column_count > 0)
        TRY(read_lanes(filter, max_lanes, timeline));
    *out = TAKE(timeline);
    return NULL;
}

void state_timeline_destroy(struct state_timeline *timeline)
{
    if (!timeline)
        return;
    for (size_t i = 0; i < timeline->lane_count; i++)
        free(timeline->lanes[i].columns);
    free(timeline->lanes);
    free(timeline);
}
