#include "tui/plot.h"

#include <math.h>

#include "base/clock.h"

enum {
    EIGHTHS = 8,
    SCALE_WIDTH = 11,
    TICK_SPACING = 18,
};

static const char *const blocks[EIGHTHS + 1] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};

struct formatted format_plotted(const struct series *series, double value)
{
    int64_t whole = llround(fmax(fmin(value, 9e18), -9e18));
    struct formatted out;
    if (series->unit == METRIC_UNIT_NANOSECONDS && !series->is_level) {
        double percent = 100 * value / NS_PER_SECOND;
        snprintf(out.text, sizeof out.text, "%.*f%%", percent > 0 && percent < 10, percent);
        return out;
    }
    struct formatted amount = series->unit == METRIC_UNIT_BYTES ? format_size(whole) : format_compact(whole);
    snprintf(out.text, sizeof out.text, "%.24s%s", amount.text, series->is_level ? "" : "/s");
    return out;
}

struct formatted format_moment(int64_t time, struct period period)
{
    struct formatted out;
    int64_t span = period.until - period.since;
    long long seconds = time / NS_PER_SECOND;
    int decimals = span < 20 * NS_PER_MS ? 4 : span < NS_PER_SECOND ? 3 : 1;
    if (span < 5 * NS_PER_SECOND || (span < 20 * NS_PER_SECOND && seconds < 100))
        snprintf(out.text, sizeof out.text, "%.*fs", decimals, (double)time / NS_PER_SECOND);
    else if (seconds < 3600)
        snprintf(out.text, sizeof out.text, "%lld:%02lld", seconds / 60, seconds % 60);
    else
        snprintf(out.text, sizeof out.text, "%lld:%02lld:%02lld", seconds / 3600, seconds / 60 % 60, seconds % 60);
    return out;
}

static size_t first_after(const struct series *series, int64_t time)
{
    size_t low = 0, high = series->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (series->times[middle] > time)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

double series_over(const struct series *series, struct period period)
{
    double highest = NAN, sum = 0, covered = 0;
    for (size_t i = MAX(first_after(series, period.since), 1); i < series->count && series->times[i - 1] < period.until;
         i++) {
        double length = (double)series->times[i] - (double)series->times[i - 1];
        double overlap = (double)MIN(series->times[i], period.until) - (double)MAX(series->times[i - 1], period.since);
        if (series->values[i] == UNKNOWN && series->is_level)
            continue;
        highest = fmax(highest, (double)series->values[i]);
        sum += length > 0 ? (double)series->values[i] * overlap / length : 0;
        covered += overlap;
    }
    return series->is_level ? highest : covered > 0 ? sum / covered * NS_PER_SECOND : NAN;
}

int64_t time_at(struct period period, int column, int width)
{
    return period.since + (int64_t)((double)(period.until - period.since) * column / width);
}

/* Gives a value for each column, and widens the bounds to hold them all. The caller frees the values. */
static double *resample(const struct series *series, struct period period, int width, double *low, double *high)
{
    double *columns = xcalloc((size_t)width + 1, sizeof *columns);
    for (int x = 0; x < width; x++) {
        columns[x] = series_over(series, (struct period){time_at(period, x, width), time_at(period, x + 1, width)});
        *low = fmin(*low, columns[x]);
        *high = fmax(*high, columns[x]);
    }
    return columns;
}

/* Anything above the floor shows, however little. */
static int height_of(double value, double low, double high, int steps)
{
    return value > low ? (int)fmax(1, round((value - low) / (high - low) * steps)) : 0;
}

double series_highest(const struct series *series)
{
    double highest = 0;
    for (size_t i = 1; i < series->count; i++)
        highest = fmax(highest, series_over(series, (struct period){series->times[i - 1], series->times[i]}));
    return highest;
}

void pen_sparkline(struct pen *pen, int width, enum paint paint, const struct series *series, struct period period,
                   double tallest)
{
    double low = 0, high = 0;
    CLEANUP(free) double *columns = resample(series, period, MAX(width, 0), &low, &high);
    /* A sparkline stops short of the top of its cell, so that the rows stay apart. */
    int steps = (int)fmax(2, round((EIGHTHS - 1) * (tallest > high ? sqrt(high / tallest) : 1)));
    for (int x = 0; x < width; x++)
        pen_repeat(pen, paint, blocks[height_of(columns[x], low, high, steps)], 1);
}

void draw_time_axis(struct pen pen, struct period period)
{
    int width = pen_room(&pen);
    int start = pen.x;
    int ticks = MAX(width / TICK_SPACING, 1);
    for (int tick = 0; width > 0 && tick <= ticks; tick++) {
        struct formatted label = format_moment(time_at(period, tick, ticks), period);
        int length = (int)strlen(label.text);
        pen.x = MAX(pen.x, start + (width - length) * tick / ticks);
        pen_print(&pen, PAINT_DIM, "%s", label.text);
    }
}

void draw_chart(struct rect area, const struct series *series, const struct series *behind, struct period period)
{
    int width = area.width - SCALE_WIDTH - 2;
    if (width < 2 || area.height < 3)
        return;
    struct pen axis = pen_at(take_bottom(&area, 1), 0);
    draw_time_axis((struct pen){axis.x + SCALE_WIDTH + 1, axis.y, axis.end - 1}, period);
    double low = 0, high = 0;
    CLEANUP(free) double *front = resample(series, period, width, &low, &high);
    CLEANUP(free) double *back = resample(behind ? behind : series, period, width, &low, &high);
    for (int y = 0; y < area.height; y++) {
        struct pen pen = pen_at(area, y);
        int floor = (area.height - 1 - y) * EIGHTHS;
        bool is_labelled = !floor || (!y && high > low);
        pen_cell(&pen, SCALE_WIDTH, FIT_RIGHT, PAINT_DIM,
                 is_labelled ? format_plotted(series, floor ? high : low).text : "");
        pen_print(&pen, PAINT_DIM, is_labelled ? "┤" : "│");
        for (int x = 0; x < width; x++) {
            int part = height_of(front[x], low, high, area.height * EIGHTHS) - floor;
            int whole = height_of(back[x], low, high, area.height * EIGHTHS) - floor;
            /* A cell has one colour: that of whichever fills more of it. */
            pen_repeat(&pen, 2 * part >= MIN(whole, EIGHTHS) ? PAINT_PLOT : PAINT_PLOT_BEHIND,
                       blocks[MAX(MIN(MAX(part, whole), EIGHTHS), 0)], 1);
        }
    }
}
