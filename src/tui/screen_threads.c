/* A lane for each thread: its states over time, or without --wall its use of the CPU. Under them are the stacks of
 * the selected one. */
#include <limits.h>
#include <math.h>

#include "analysis/unrecorded.h"
#include "base/clock.h"
#include "tui/ui.h"

enum {
    NAME_WIDTH = 16,
    TID_WIDTH = 8,
    LABEL_WIDTH = 1 + NAME_WIDTH + TID_WIDTH + SHARE_WIDTH + 1,
};

/* Each state has a character of its own, so that colour is not needed. Idle states get faint ones. */
static const struct {
    const char *glyph;
    enum paint paint;
} state_looks[THREAD_STATE_COUNT] = {
    [THREAD_RUNNING] = {"▇", PAINT_GOOD},
    [THREAD_LOCK] = {"L", PAINT_STATE_LOCK},
    [THREAD_CONDITION] = {"c", PAINT_DIM},
    [THREAD_SLEEP] = {"·", PAINT_DIM},
    [THREAD_FILE] = {"F", PAINT_STATE_FILE},
    [THREAD_NETWORK] = {"n", PAINT_ACCENT},
    [THREAD_CHILD] = {"w", PAINT_ACCENT},
    [THREAD_RUNNABLE] = {"R", PAINT_STATE_STARVED},
    [THREAD_THROTTLED] = {"T", PAINT_STATE_STARVED},
    [THREAD_OTHER] = {"?", PAINT_PLAIN},
    [THREAD_POLL] = {"p", PAINT_DIM},
};

struct lanes {
    VEC(uint32_t) threads;
    VEC(size_t) origins; /* the index of each in what it was taken from */
};

static void lanes_deinit(struct lanes *lanes)
{
    vec_deinit(&lanes->threads);
    vec_deinit(&lanes->origins);
}
DEFINE_DEINIT(lanes_deinit, struct lanes)

static void offer_lane(struct ui *ui, struct lanes *lanes, uint32_t thread, size_t origin)
{
    if (!ui_matches(ui, ui->recording->threads[thread].name))
        return;
    VEC_PUSH(&lanes->threads, thread);
    VEC_PUSH(&lanes->origins, origin);
}

static void draw_heading(struct ui *ui, struct rect *area, const char *title, const char *remark, struct period period)
{
    struct pen pen = pen_at(take_top(area, 1), 0);
    pen_print(&pen, PAINT_BOLD, " %s", title);
    pen_filters(&pen, ui);
    pen_print(&pen, PAINT_DIM, "%s", remark);
    struct rect line = take_top(area, 1);
    pen = pen_at(line, 0);
    pen_cell(&pen, 1 + NAME_WIDTH, FIT_LEFT, PAINT_HEADING, " Thread");
    pen_cell(&pen, TID_WIDTH, FIT_RIGHT, PAINT_HEADING, "Tid");
    pen_cell(&pen, SHARE_WIDTH + 1, FIT_RIGHT, PAINT_HEADING, "On CPU ");
    pen.end--;
    window_zoom_on_click(ui, (struct rect){pen.x, pen.y, pen_room(&pen), 1});
    draw_time_axis(pen, period);
    terminal_repaint(line, PAINT_HEADING);
}

static void pen_thread(const struct ui *ui, struct pen *pen, uint32_t id, double running)
{
    const struct thread *thread = &ui->recording->threads[id];
    pen->x++;
    pen_cell(pen, NAME_WIDTH, FIT_LEFT, thread_is_main(ui->recording, id) ? PAINT_BOLD : PAINT_PLAIN, thread->name);
    pen_print(pen, PAINT_DIM, "%*lld", TID_WIDTH, (long long)thread->tid);
    pen_cell(pen, SHARE_WIDTH, FIT_RIGHT, PAINT_PLAIN, format_percent(running).text);
    pen->x++;
}

/* Only the label is marked, since the lane's colours mean something. */
static void mark_lane(const struct place *place, struct rect area, const struct lanes *lanes)
{
    area.width = MIN(area.width, LABEL_WIDTH - 1);
    list_mark(place, area, lanes->threads.count);
}

/* The stacks get the room of a chart, and any that the lanes do not need. */
static struct rect take_stack_area(const struct ui *ui, struct rect *area, size_t lane_count)
{
    struct rect chart = window_take_chart(ui, area);
    int spare = chart.height > 1 ? MAX(area->height - (int)MIN(lane_count, INT_MAX), 0) : 0;
    area->height -= spare;
    return (struct rect){chart.x, chart.y - spare, chart.width, chart.height + spare};
}

/* The stacks line up with the lanes. */
static void draw_stacks(struct ui *ui, struct rect area, uint32_t thread, struct period period)
{
    if (area.height < 2)
        return;
    window_draw_rule(take_top(&area, 1), ui->recording->threads[thread].name, "· its stacks over time");
    struct rect stacks = {area.x + LABEL_WIDTH, area.y, area.width - LABEL_WIDTH - 1, area.height};
    ui->has_gaps |= ui->is_hasty && !ui->model.history;
    const struct history *history = ui->is_hasty ? ui->model.history : model_history(&ui->model);
    if (history)
        stack_chart_draw(ui, stacks, history, thread, period);
    window_zoom_on_click(ui, stacks);
}

/* The legend gives every state that is on the screen, with the selected thread's share of it. */
static void draw_legend(struct rect area, const struct state_timeline *timeline, const struct thread_lane *selected)
{
    int line = 0;
    struct pen pen = pen_at(area, line);
    for (enum thread_state state = 0; state < THREAD_STATE_COUNT; state++) {
        bool is_used = false;
        for (size_t i = 0; i < timeline->lane_count; i++)
            is_used |= timeline->lanes[i].total.time[state] > 0;
        if (!is_used)
            continue;
        int64_t time = selected->total.time[state];
        struct formatted share = format_percent(percent_of(time, state_times_total(&selected->total)));
        CLEANUP(free)
        char *text = xformat(" %s%s%s ", thread_state_name(state), time ? " " : "", time ? share.text : "");
        if ((int)strlen(text) + 2 > pen_room(&pen))
            pen = pen_at(area, ++line);
        pen.x++;
        pen_print(&pen, state_looks[state].paint, "%s", state_looks[state].glyph);
        pen_print(&pen, time ? PAINT_PLAIN : PAINT_DIM, "%s", text);
    }
}

static void draw_states(struct ui *ui, struct rect area, const struct state_timeline *timeline)
{
    CLEANUP(lanes_deinit) struct lanes lanes = {0};
    for (size_t i = 0; i < timeline->lane_count; i++)
        offer_lane(ui, &lanes, timeline->lanes[i].thread, i);
    CLEANUP(free)
    char *remark = timeline->omitted_lanes ? xformat(" · %zu idler ones are left out", timeline->omitted_lanes)
                                           : xstrdup(" · each column shows the longest");
    draw_heading(ui, &area, "Thread states", remark, (struct period){timeline->since, timeline->until});
    struct rect legend = take_bottom(&area, area.height > 6 ? 2 : 0);
    struct rect stacks = take_stack_area(ui, &area, lanes.threads.count);
    struct place *place = &ui->places[TAB_THREADS];
    int shown = list_show(ui, place, area, lanes.threads.items, lanes.threads.count);
    if (!lanes.origins.count)
        return;
    for (int y = 0; y < shown; y++) {
        const struct thread_lane *lane = &timeline->lanes[lanes.origins.items[place->top + y]];
        struct pen pen = pen_at(area, y);
        pen_thread(ui, &pen, lane->thread,
                   percent_of(lane->total.time[THREAD_RUNNING], state_times_total(&lane->total)));
        for (size_t x = 0; x < timeline->column_count; x++) {
            enum thread_state state = state_times_dominant(&lane->columns[x]);
            if (state == THREAD_STATE_COUNT)
                pen.x++;
            else
                pen_repeat(&pen, state_looks[state].paint, state_looks[state].glyph, 1);
        }
    }
    mark_lane(place, area, &lanes);
    const struct thread_lane *selected = &timeline->lanes[lanes.origins.items[place->index]];
    draw_stacks(ui, stacks, selected->thread, (struct period){timeline->since, timeline->until});
    draw_legend(legend, timeline, selected);
}

static void draw_cpu_use(struct ui *ui, struct rect area, const struct history *history)
{
    struct profile whole = {
        .recording = ui->recording, .entries = history->entries, .entry_count = history->starts[history->step_count]};
    CLEANUP(grouping_destroy) struct grouping *threads = grouping_create(&whole, GROUP_BY_THREAD);
    CLEANUP(lanes_deinit) struct lanes lanes = {0};
    for (size_t i = 0; i < threads->row_count; i++)
        offer_lane(ui, &lanes, threads->rows[i].key, i);
    struct period window = ui->model.question.window;
    bool was_asked = source_was_asked_for(ui->recording, SOURCE_WALL);
    draw_heading(ui, &area, "CPU by thread", was_asked ? "" : " · record with --wall 100 to see what they wait for",
                 window);
    struct rect stacks = take_stack_area(ui, &area, lanes.threads.count);
    struct place *place = &ui->places[TAB_THREADS];
    int shown = list_show(ui, place, area, lanes.threads.items, lanes.threads.count);
    if (!lanes.threads.count)
        return;
    const uint32_t *keys = lanes.threads.items + place->top;
    CLEANUP(free) int64_t *values = history_series_of(history, GROUP_BY_THREAD, GROUP_ORDER_SELF, keys, (size_t)shown);
    for (int y = 0; y < shown; y++) {
        struct series series = model_series(history, values + (size_t)y * history->step_count);
        struct pen pen = pen_at(area, y);
        pen_thread(ui, &pen, keys[y], fmax(100 * series_over(&series, window) / NS_PER_SECOND, 0));
        pen_sparkline(&pen, pen_room(&pen) - 1, PAINT_GOOD, &series, window, NS_PER_SECOND);
    }
    mark_lane(place, area, &lanes);
    draw_stacks(ui, stacks, lanes.threads.items[place->index], window);
}

static void draw(struct ui *ui, struct rect area)
{
    bool has_states = recording_has(ui->recording, METRIC_WALL);
    size_t columns = (size_t)MAX(area.width - LABEL_WIDTH - 1, 1);
    const struct state_timeline *timeline = has_states ? model_states(&ui->model, columns) : NULL;
    const struct history *history = has_states ? NULL : model_history(&ui->model);
    if (timeline)
        draw_states(ui, area, timeline);
    else if (history)
        draw_cpu_use(ui, area, history);
    else
        draw_model_error(ui, area);
}

static void open_thread(struct ui *ui, int unused)
{
    (void)unused;
    if (!ui->place || !ui->place->has_key)
        return;
    ui_choose(ui, PICK_THREAD, ui->place->key);
    buffer_clear(&ui->search);
    ui_show_tab(ui, TAB_CPU);
    if (recording_has(ui->recording, METRIC_WALL))
        ui_show_metric(ui, METRIC_WALL);
}

static const struct binding keys[] = {
    {{PRESS_ENTER}, open_thread, 0, NULL, NULL, "Enter", "Its profile"},
    {{0}},
};

const struct screen threads_screen = {draw, {keys, spike_keys, search_keys, filter_keys, time_keys, move_keys}};
