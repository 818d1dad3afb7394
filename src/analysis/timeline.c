#include "analysis/timeline.h"

#include "base/vec.h"
#include "store/read_counts.h"

struct ending {
    int64_t time;
    uint32_t process;
};

/* The timeline is made by replaying the readings in order. A process keeps its figures until it reports new ones. */
struct replay {
    const struct filter *filter;
    struct timeline *timeline;
    uint32_t steps;
    uint32_t at;                        /* the index of the checkpoint whose readings are arriving */
    int64_t (*latest)[READING_FIGURES]; /* by process */
    int64_t sums[READING_FIGURES];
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
        replay->max_live = MAX(replay->max_live, sums[READING_LIVE]);
        replay->max_rss = MAX(replay->max_rss, sums[READING_RSS]);
    }
    struct timeline *timeline = replay->timeline;
    if (replay->at == filter_step_end(filter, (uint32_t)timeline->point_count, replay->steps)) {
        timeline->points[timeline->point_count++] = (struct timeline_point){time,
                                                                            sums[READING_CPU_TIME],
                                                                            sums[READING_ALLOCS],
                                                                            sums[READING_ALLOCATED],
                                                                            sums[READING_LIVE],
                                                                            sums[READING_LIVE_BLOCKS],
                                                                            sums[READING_RSS],
                                                                            replay->max_live,
                                                                            replay->max_rss};
        replay->max_live = replay->max_rss = UNKNOWN;
    }
    while (replay->endings.count && VEC_LAST(&replay->endings).time <= time && replay->at) {
        uint32_t process = VEC_POP(&replay->endings).process;
        for (int figure = READING_LIVE; figure < READING_FIGURES; figure++)
            if (replay->latest[process][figure])
                set_figure(replay, process, figure, 0);
    }
    replay->at++;
}

static void add_reading(const struct stored_reading *reading, void *context)
{
    struct replay *replay = context;
    const struct recording *recording = replay->filter->recording;
    while (replay->at < replay->filter->last && recording->checkpoints[replay->at].id < reading->checkpoint)
        close_checkpoint(replay);
    if (reading->process >= recording->process_count || !replay->filter->processes[reading->process])
        return;
    for (int figure = 0; figure < READING_FIGURES; figure++)
        if (reading->figures[figure] >= 0)
            set_figure(replay, (uint32_t)reading->process, figure, reading->figures[figure]);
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
    for (int figure = 0; figure < READING_FIGURES; figure++)
        replay.sums[figure] = UNKNOWN;
    for (uint32_t id = 1; id < recording->process_count; id++)
        if (recording->processes[id].ended != UNKNOWN)
            VEC_PUSH(&replay.endings, {recording->processes[id].ended, id});
    VEC_SORT(&replay.endings, compare_endings);

    struct error *error =
        read_readings(recording->reader, recording->checkpoints[filter->last].id, add_reading, &replay);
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
