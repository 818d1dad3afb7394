/* The part of time that charts show: zooming and panning. */
#include "analysis/time/trail.h"
#include "base/clock.h"
#include "base/utf8.h"
#include "tui/ui.h"

#define MINUTE (60 * NS_PER_SECOND)
#define HOUR (60 * MINUTE)
#define WHOLE INT64_MAX

enum {
    CHART_USUAL,
    CHART_TALL,
    CHART_HIDDEN,
    CHART_SIZES,
    LEAST_CHART = 5,
    PAN_STEPS = 4, /* to a window */
};

/* Those under a second are only for the metrics whose samples have their time. */
static const int64_t spans[] = {
    5 * NS_PER_MS,   10 * NS_PER_MS, 20 * NS_PER_MS,    50 * NS_PER_MS,    100 * NS_PER_MS,    200 * NS_PER_MS,
    500 * NS_PER_MS, NS_PER_SECOND,  2 * NS_PER_SECOND, 5 * NS_PER_SECOND, 10 * NS_PER_SECOND, 30 * NS_PER_SECOND,
    MINUTE,          2 * MINUTE,     5 * MINUTE,        15 * MINUTE,       30 * MINUTE,        HOUR,
    3 * HOUR,        6 * HOUR,       12 * HOUR,         24 * HOUR,
};

/* Gives the time of the whole recording, or what --since and --until leave of it. */
static struct period bounds(const struct ui *ui)
{
    const struct selection *asked = &ui->selection;
    struct selection range = {.since = asked->since, .until = asked->until, .has_until = asked->has_until};
    CLEANUP(filter_destroy) struct filter *filter = NULL;
    CLEANUP(error_free) struct error *error = filter_create(ui->recording, &range, &filter);
    return error ? (struct period){0, ui->recording->duration}
                 : (struct period){filter_since(filter), filter_until(filter)};
}

struct period ui_window(const struct ui *ui)
{
    /* A history costs in proportion to its length, and that of a running program is read again at each checkpoint. */
    int64_t usual = ui->recording->state == RECORDING_IN_PROGRESS ? 2 * MINUTE : HOUR;
    struct period all = bounds(ui);
    int64_t span = MIN(ui->span ? ui->span : usual, all.until - all.since);
    int64_t until = ui->end ? MAX(MIN(ui->end, all.until), all.since + span) : all.until;
    return (struct period){until - span, until};
}

bool ui_has_checkpoints(const struct ui *ui)
{
    return ui->recording->checkpoint_count > 2 || ui->recording->state == RECORDING_IN_PROGRESS;
}

static bool is_timed(const struct ui *ui)
{
    bool shows_metric = tabs[ui->tab].topic || ui->tab == TAB_THREADS;
    return shows_metric && metric_is_timed(ui->recording, ui_metric(ui));
}

bool ui_has_history(const struct ui *ui)
{
    return ui_has_checkpoints(ui) || is_timed(ui);
}

static void end_window_at(struct ui *ui, int64_t end)
{
    ui->end = end >= bounds(ui).until ? 0 : MAX(end, 1);
}

/* A window that follows the end of the recording keeps doing so. Any other window keeps its middle. */
static void zoom(struct ui *ui, int direction)
{
    struct period window = ui_window(ui);
    int64_t span = window.until - window.since;
    int64_t shortest = is_timed(ui) ? spans[0] : MIN(span, NS_PER_SECOND);
    int64_t chosen = direction > 0 ? shortest : WHOLE;
    for (size_t i = 0; i < COUNT_OF(spans); i++) {
        if (direction > 0 && spans[i] >= shortest && spans[i] < span - span / 10)
            chosen = spans[i];
        if (direction < 0 && spans[i] > span)
            chosen = MIN(chosen, spans[i]);
    }
    ui->span = chosen;
    if (ui->end)
        end_window_at(ui, wrapping_add(window.until, (chosen - span) / 2));
}

/* `place` is in thousandths of the window. */
static void zoom_in_at(struct ui *ui, int place)
{
    int64_t middle = time_at(ui_window(ui), place, 1000);
    zoom(ui, 1);
    zoom(ui, 1);
    end_window_at(ui, wrapping_add(middle, ui->span / 2));
}

void window_zoom_on_click(struct ui *ui, struct rect area)
{
    for (int x = 0; x < area.width; x++)
        ui_on_click(ui, (struct rect){area.x + x, area.y, 1, area.height}, zoom_in_at, (1000 * x + 500) / area.width);
}

/* Gives the next burst or stall among the findings, starting again after the last, or NULL if there is none. */
static const struct finding_moment *take_spike(struct ui *ui)
{
    const struct findings *findings = model_findings(&ui->model);
    for (size_t tried = 0; findings && tried < findings->items.count; tried++) {
        const struct finding *finding = &findings->items.items[ui->next_spike++ % findings->items.count];
        if (finding->moment.thread)
            return &finding->moment;
    }
    return NULL;
}

static void show_spike(struct ui *ui, int unused)
{
    (void)unused;
    const struct finding_moment *spike = take_spike(ui);
    if (!spike)
        return;
    int64_t length = spike->until - spike->since;
    ui->span = wrapping_add(length, length);
    end_window_at(ui, wrapping_add(spike->until, length / 2));
    ui->is_windowed = true;
    ui->places[TAB_THREADS] = (struct place){.key = spike->thread, .has_key = true, .is_touched = true};
    buffer_clear(&ui->search);
    ui_show_tab(ui, TAB_THREADS);
}

/* Finding them reads every sample, which waits until the key is pressed. */
static bool may_have_spikes(const struct ui *ui)
{
    if (!ui->model.findings)
        return metric_is_timed(ui->recording, METRIC_CPU) || metric_is_timed(ui->recording, METRIC_WALL);
    VEC_FOREACH (finding, &ui->model.findings->items)
        if (finding->moment.thread)
            return true;
    return false;
}

const struct binding spike_keys[] = {
    {{'n'}, show_spike, 0, "n", "Zoom to the next burst or stall that was found", "n", "Next spike", may_have_spikes},
    {{0}},
};

static void pan(struct ui *ui, int direction)
{
    struct period window = ui_window(ui);
    int64_t span = window.until - window.since;
    end_window_at(ui, MAX(wrapping_add(window.until, direction * span / PAN_STEPS), bounds(ui).since + span));
}

static void show_whole(struct ui *ui, int unused)
{
    (void)unused;
    ui->span = WHOLE;
    ui->end = 0;
}

static void toggle_windowed(struct ui *ui, int unused)
{
    (void)unused;
    ui->is_windowed = !ui->is_windowed;
}

static bool has_range(const struct ui *ui)
{
    return tabs[ui->tab].topic && ui_has_history(ui);
}

static void resize_chart(struct ui *ui, int unused)
{
    (void)unused;
    ui->chart_size = (ui->chart_size + 1) % CHART_SIZES;
}

const struct binding time_keys[] = {
    {{'+', '='}, zoom, 1, "+ -", "Zoom the chart in and out, from 5 ms to a day", "+-", "Zoom", ui_has_history},
    {{'-', '_'}, zoom, -1},
    {{PRESS_LEFT, 'h'},
     pan,
     -1,
     "Left Right h l",
     "Pan; at the right end the chart follows the recording",
     "←→",
     "Pan",
     ui_has_history},
    {{PRESS_RIGHT, 'l'}, pan, 1},
    {{'0'}, show_whole, 0, "0", "Chart the whole recording"},
    {{'r'},
     toggle_windowed,
     0,
     "r",
     "Count only the range that the chart shows, or everything again",
     "r",
     "Range",
     has_range},
    {{'c'}, resize_chart, 0, "c", "Make the chart tall, hide it, or bring it back"},
    {{0}},
};

struct rect window_take_chart(const struct ui *ui, struct rect *area)
{
    if (!ui_has_history(ui))
        return take_bottom(area, 1);
    int height = ui->chart_size == CHART_TALL ? area->height * 3 / 4 : MIN(area->height * 2 / 5, area->height / 5 + 5);
    return take_bottom(area, ui->chart_size == CHART_HIDDEN || height < LEAST_CHART ? 0 : height);
}

void window_draw_rule(struct rect line, const char *name, const char *remark)
{
    struct pen pen = pen_at(line, 0);
    pen_print(&pen, PAINT_DIM, "─ ");
    pen_name(&pen, MAX(pen_room(&pen) - (int)utf8_width(remark) - 3, line.width / 3), PAINT_BOLD, name);
    pen_print(&pen, PAINT_PLAIN, "%s%s ", *remark ? " " : "", remark);
    pen_repeat(&pen, PAINT_DIM, "─", pen_room(&pen));
}
