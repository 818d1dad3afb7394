/* The line of meters under the title: whole processes over the window. */
#include <math.h>

#include "tui/ui.h"

enum {
    METER_WIDTH = 26, /* at the least */
};

static const struct meter {
    const char *title;
    size_t member; /* of a level, its highest since the point before */
    bool is_level;
    enum metric_unit unit;
    enum paint paint;
} meters[] = {
    {"CPU", offsetof(struct timeline_point, cpu_time), false, METRIC_UNIT_NANOSECONDS, PAINT_GOOD},
    {"Heap", offsetof(struct timeline_point, max_live), true, METRIC_UNIT_BYTES, PAINT_ACCENT},
    {"RSS", offsetof(struct timeline_point, max_rss), true, METRIC_UNIT_BYTES, PAINT_ACCENT},
    {"Allocs", offsetof(struct timeline_point, allocs), false, METRIC_UNIT_COUNT, PAINT_GOOD},
};

static int64_t reading_of(const struct timeline *timeline, size_t point, const struct meter *meter)
{
    int64_t value;
    memcpy(&value, (const char *)&timeline->points[point] + meter->member, sizeof value);
    return value;
}

/* The meters are of whole processes, so of the selection only the processes apply. */
static struct selection selected_processes(const struct ui *ui)
{
    return (struct selection){.process = ui->selection.process, .process_id = ui->selection.process_id};
}

/* Gives the character in front of a figure of the heap, or NULL if there is no figure to show. */
static const char *heap_sign(const struct ui *ui, const struct meter *meter)
{
    struct selection processes = selected_processes(ui);
    struct standing standing = {.kind = STANDING_UNKNOWN};
    error_free(standing_read(ui->recording, &processes, meter->is_level ? METRIC_LIVE : METRIC_ALLOCS, &standing));
    if (standing.kind == STANDING_UNKNOWN)
        return NULL;
    if (standing.kind == STANDING_PARTIAL)
        return standing.may_be_high ? "~" : "≥";
    return standing.is_sampled && meter->is_level ? "~" : "";
}

/* The heap's peak can lie between checkpoints. */
static double highest_peak(const struct ui *ui, struct period window)
{
    double highest = NAN;
    struct selection processes = selected_processes(ui);
    CLEANUP(filter_destroy) struct filter *filter = NULL;
    error_free(filter_create(ui->recording, &processes, &filter));
    for (uint32_t id = 1; filter && id < ui->recording->process_count; id++) {
        const struct process *process = &ui->recording->processes[id];
        if (filter->processes[id] && process->peak_time >= window.since && process->peak_time <= window.until)
            highest = fmax(highest, (double)known_or_zero(process->peak));
    }
    return highest;
}

/* While the window follows a running program, the figure is the latest one. Otherwise it is the mean of a rate, or the
 * highest of a level. */
static void draw_meter(struct ui *ui, struct pen pen, const struct timeline *timeline, const struct meter *meter)
{
    size_t count = timeline->point_count;
    CLEANUP(free) int64_t *times = xcalloc(count, sizeof *times);
    CLEANUP(free) int64_t *values = xcalloc(count, sizeof *values);
    for (size_t i = 0; i < count; i++) {
        times[i] = timeline->points[i].time;
        values[i] = reading_of(timeline, i, meter);
        if (!meter->is_level && i)
            values[i] = known_or_zero(values[i]) - known_or_zero(reading_of(timeline, i - 1, meter));
    }
    int64_t last_ending = recording_last_ending(ui->recording);
    if (!meter->is_level && count > 1 && last_ending > times[count - 2])
        times[count - 1] = MIN(times[count - 1], last_ending);
    struct series series = {times, values, count, meter->is_level, meter->unit};
    struct period window = ui->model.question.window;
    bool is_now = ui->recording->state == RECORDING_IN_PROGRESS && !ui->end;
    double value = series_over(&series, is_now ? (struct period){times[count - 2], times[count - 1]} : window);
    bool is_heap = meter->member == offsetof(struct timeline_point, max_live);
    const struct timeline_point *latest = &timeline->points[count - 1];
    if (is_now && meter->is_level)
        value = (double)known_or_zero(is_heap ? latest->live : latest->rss);
    else if (is_heap)
        value = fmax(value, highest_peak(ui, window));
    struct formatted text = isnan(value) ? (struct formatted){"·"} : format_plotted(&series, value);
    pen_print(&pen, PAINT_PLAIN, " %s ", meter->title);
    bool is_of_heap = is_heap || meter->member == offsetof(struct timeline_point, allocs);
    const char *sign = is_of_heap ? heap_sign(ui, meter) : "";
    if (!sign) {
        pen_print(&pen, PAINT_WARNING, "unknown");
        return;
    }
    /* Meters are read at checkpoints, so they cannot speak for a window that is far shorter. */
    bool is_coarse = count <= 3 && window.until - window.since < (times[count - 1] - times[0]) / 3;
    if (!is_now)
        pen_print(&pen, PAINT_DIM, is_coarse ? "near " : meter->is_level ? "max " : "avg ");
    pen_print(&pen, PAINT_BOLD, "%s%s ", sign, text.text);
    if (ui_has_checkpoints(ui))
        pen_sparkline(&pen, pen_room(&pen) - 1, meter->paint, &series, window, 0);
}

void meters_draw(struct ui *ui, struct rect line)
{
    ui->has_gaps |= ui->is_hasty && !ui->model.timeline;
    const struct timeline *timeline = ui->is_hasty ? ui->model.timeline : model_timeline(&ui->model);
    if (!timeline || timeline->point_count < 2)
        return;
    const struct meter *shown[COUNT_OF(meters)];
    int count = 0;
    for (const struct meter *meter = meters; meter < meters + COUNT_OF(meters); meter++)
        if (reading_of(timeline, timeline->point_count - 1, meter) != UNKNOWN && count < line.width / METER_WIDTH)
            shown[count++] = meter;
    for (int i = 0; i < count; i++)
        draw_meter(ui, (struct pen){line.width * i / count, line.y, line.width * (i + 1) / count}, timeline, shown[i]);
}
