/* Values over time, as sparklines and charts. */
#pragma once

#include "analysis/recording.h"
#include "tui/draw.h"

struct period {
    int64_t since, until;
};

/* values[N] is a level at times[N], or what was added between times[N - 1] and times[N]. */
struct series {
    const int64_t *times, *values;
    size_t count;
    bool is_level;
    enum metric_unit unit;
};

/* Formats a level as "1.5 MiB" and anything else as a rate, such as "1.5 MiB/s". A rate of time is a share of one CPU,
 * such as "98%". */
struct formatted format_plotted(const struct series *series, double value);

/* Formats a time as "0:42" or "1:02:03", with decimals if `period` is short. */
struct formatted format_moment(int64_t time, struct period period);

/* Gives the time at the left edge of one of `width` columns. */
int64_t time_at(struct period period, int column, int width);

/* Gives the highest level in the period, or the mean rate per second. It is NAN if the series has nothing there. */
double series_over(const struct series *series, struct period period);

/* Gives the highest value of any step. */
double series_highest(const struct series *series);

/* Draws a sparkline on a scale of its own. It is drawn lower the further it stays below `tallest`, the highest value of
 * its neighbours. If `tallest` is 0, it gets the full height. */
void pen_sparkline(struct pen *pen, int width, enum paint paint, const struct series *series, struct period period,
                   double tallest);

/* Draws a chart with both axes. `behind` is the whole of which `series` is a part, and may be NULL. */
void draw_chart(struct rect area, const struct series *series, const struct series *behind, struct period period);

/* Marks times along a line that spans the period. */
void draw_time_axis(struct pen pen, struct period period);
