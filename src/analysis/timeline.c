#include "analysis/timeline.h"

#include "base/vec.h"

/* The columns of `reading`. From LIVE on they are levels, which end with their process. */
enum {
    CPU_TIME,
    ALLOCS,
    ALLOCATED,
    LIVE,
    LIVE_BLOCKS,
    RSS,
    FIGURE_COUNT
};

struct ending {
    int64_t time;
    uint32_t process;
};

/* Replays the readings in order. A process keeps its figures until it reports new ones. */
struct replay {
    const struct filter *filter;
    struct timeline *timeline;
    uint32_t steps;
    uint32_t at;                     /* the index of the checkpoint whose readings are arriving */
    int64_t (*latest)[FIGURE_COUNT]; /* by process */
    int64_t sums[FIGURE_COUNT];
    int64_t max_live, max_rss;
    VEC(struct ending) endings; /* latest first */
};

static void set_figure(struct replay *replay, uint32_t process, int figure, int64_t value)
{
    int64_t *sum = &replay->sums[figure];
    *sum = wrapping_add(*sum == UNKNOWN ? 0 : *sum, value - replay->latest[process][figure]);
    replay->latest[process][figure] = value;
}

static void close_checkpoint(struct replay *replay)
{
    const struct filter *filter = replay->filter;
    const int64_t *sums = replay->sums;
    int64_t time = filter->recording->checkpoints[replay->at].time;
    if (replay->at >= filter->first) {
        replay->max_live = MAX(replay->max_live, sums[LIVE]);
        replay->max_rss = MAX(replay->max_rss, sums[RSS]);
    }
    struct timeline *timeline = replay->timeline;
    if (replay->at == filter_step_end(filter, (uint32_t)timeline->point_count, replay->steps)) {
        timeline->points[timeline->point_count++] = (struct timeline_point){
            time,      sums[CPU_TIME],   sums[ALLOCS],   sums[ALLOCATED], sums[LIVE], sums[LIVE_BLOCKS],
            sums[RSS], replay->max_live, replay->max_rss};
        replay->max_live = replay->max_rss = UNKNOWN;
    }
    while (replay->endings.count && VEC_LAST(&replay->endings).time <= time && replay->at) {
        uint32_t process = VEC_POP(&replay->endings).process;
        for (int figure = LIVE; figure < FIGURE_COUNT; figure++)
            if (replay->latest[process][figure])
                set_figure(replay, process, figure, 0);
    }
    replay->at++;
}

static struct error *add_reading(sqlite3_stmt *row, void *context)
{
    struct replay *replay = context;
    const struct recording *recording = replay->filter->recording;
    int64_t checkpoint = sqlite3_column_int64(row, 0);
    uint64_t process = (uint64_t)sqlite3_column_int64(row, 1);
    while (replay->at < replay->filter->last && recording->checkpoints[replay->at].id < checkpoint)
        close_checkpoint(replay);
    if (process >= recording->process_count || !replay->filter->processes[process])
        return NULL;
    for (int figure = 0; figure < FIGURE_COUNT; figure++) {
        int64_t value = row_integer(row, 2 + figure);
        if (value >= 0)
            set_figure(replay, (uint32_t)process, figure, value);
    }
    return NULL;
}

static int compare_endings(const void *a, const void *b)
{
    return COMPARE(((const struct ending *)b)->time, ((const struct ending *)a)->time);
}

struct error *timeline_read_filtered(const struct filter *filter, uint32_t max_points, struct timeline **out)
{
    const struct recording *recording = filter->recording;
    CLEANUP(timeline_destroy) struct timeline *timeline = xcalloc(1, sizeof *timeline);
    struct replay replay = {.filter = filter,
                            .timeline = timeline,
                            .steps = MIN(filter->last - filter->first, MAX(max_points, 1)),
                            .latest = xcalloc(recording->process_count, sizeof *replay.latest),
                            .max_live = UNKNOWN,
                            .max_rss = UNKNOWN};
    timeline->points = xcalloc((size_t)replay.steps + 1, sizeof *timeline->points);
    for (int figure = 0; figure < FIGURE_COUNT; figure++)
        replay.sums[figure] = UNKNOWN;
    for (uint32_t id = 1; id < recording->process_count; id++)
        if (recording->processes[id].ended != UNKNOWN)
            VEC_PUSH(&replay.endings, {recording->processes[id].ended, id});
    VEC_SORT(&replay.endings, compare_endings);

    struct error *error = reader_each(recording->reader,
                                      "SELECT checkpoint, process, cpu_time, allocs, allocated, live, live_blocks, rss"
                                      " FROM reading WHERE checkpoint <= ?1 ORDER BY checkpoint",
                                      recording->checkpoints[filter->last].id, 0, add_reading, &replay);
    while (replay.at <= filter->last)
        close_checkpoint(&replay);
    free(replay.latest);
    vec_deinit(&replay.endings);
    if (!error)
        *out = TAKE(timeline);
    return error;
}

struct error *timeline_read(const struct recording *recording, const struct selection *selection, uint32_t max_points,
                            struct timeline **out)
{
    CLEANUP(filter_destroy) struct filter *filter = NULL;
    TRY(filter_create(recording, selection, &filter));
    return timeline_read_filtered(filter, max_points, out);
}

void timeline_destroy(struct timeline *timeline)
{
    if (timeline)
        free(timeline->points);
    free(timeline);
}
