/* The line of meters under the title: whole processes over the window. */
#include <math.h>

#include "tui/ui.h"

enum {
    METER_WIDTH = 26, /* at the least */
};

static const struct meter {
    const char *title;
    size_t member;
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

/* While the window follows a running program the figure is the latest; otherwise it is the mean or the highest. */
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
    struct series series = {times, values, count, meter->is_level, meter->unit};
    struct period window = ui->model.question.window;
    bool is_now = ui->recording->state == RECORDING_IN_PROGRESS && !ui->end;
    double value = series_over(&series, is_now ? (struct period){times[count - 2], times[count - 1]} : window);
    struct formatted text = isnan(value) ? (struct formatted){"·"} : format_plotted(&series, value);
    pen_print(&pen, PAINT_PLAIN, " %s ", meter->title);
    if (!is_now)
        pen_print(&pen, PAINT_DIM, meter->is_level ? "max " : "avg ");
    pen_print(&pen, PAINT_BOLD, "%s ", text.text);
    pen_sparkline(&pen, pen_room(&pen) - 1, meter->paint, &series, window);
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
