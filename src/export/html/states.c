/* What each thread was doing over time, where --wall recorded it. */
#include <math.h>

#include "analysis/wall/waits.h"
#include "export/html/page.h"

enum {
    COLUMNS = 400,
    MOST_LANES = 100,
};

/* A column is the percentage of it spent in each state, as pairs of state and percentage. */
static void write_column(struct json *json, const struct state_times *times, double duration)
{
    json_begin_array(json, NULL);
    for (enum thread_state state = 0; state < THREAD_STATE_COUNT; state++) {
        double percent = fmin(100, round(100 * (double)times->time[state] / duration));
        if (percent > 0) {
            json_uint(json, NULL, state);
            json_double(json, NULL, percent);
        }
    }
    json_end_array(json);
}

static void write_lane(struct json *json, const struct state_timeline *timeline, const struct thread_lane *lane)
{
    double duration = fmax(1, ((double)timeline->until - (double)timeline->since) / (double)timeline->column_count);
    json_begin_object(json, NULL);
    json_uint(json, "thread", lane->thread);
    json_begin_array(json, "columns");
    for (size_t column = 0; column < timeline->column_count; column++)
        write_column(json, &lane->columns[column], duration);
    json_end_array(json);
    json_end_object(json);
}

struct error *page_write_states(struct page *page)
{
    if (!page->has_metric[METRIC_WALL])
        return NULL;
    struct json *json = &page->json;
    CLEANUP(state_timeline_destroy) struct state_timeline *timeline = NULL;
    TRY(state_timeline_read(page->recording, &page->selection, COLUMNS, MOST_LANES, &timeline));
    json_begin_object(json, "states");
    json_int(json, "since", timeline->since);
    json_int(json, "until", timeline->until);
    json_uint(json, "omitted", timeline->omitted_lanes);
    json_begin_array(json, "kinds");
    for (enum thread_state state = 0; state < THREAD_STATE_COUNT; state++) {
        json_begin_array(json, NULL);
        json_string(json, NULL, thread_state_name(state));
        json_string(json, NULL, thread_state_title(state));
        json_end_array(json);
    }
    json_end_array(json);
    json_begin_array(json, "lanes");
    for (size_t lane = 0; lane < timeline->lane_count; lane++)
        write_lane(json, timeline, &timeline->lanes[lane]);
    json_end_array(json);
    json_end_object(json);
    return NULL;
}
