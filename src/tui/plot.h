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

/* "1.5 MiB" for a level; else a rate, with time as a share of one CPU: "1.5 MiB/s", "98%". */
struct formatted format_plotted(const struct series *series, double value);

/* "0:42", "1:02:03"; with decimals if `period` is short. */
struct formatted format_moment(int64_t time, struct period period);

/* The highest level, or the mean rate per second. NAN where the series has nothing. */
double series_over(const struct series *series, struct period period);

/* The highest value of any step. */
double series_highest(const struct series *series);

/* It has a scale of its own, but is drawn lower the further it stays below `tallest`, the highest value of its
 * neighbours. 0 gives it the full height. */
void pen_sparkline(struct pen *pen, int width, enum paint paint, const struct series *series, struct period period,
                   double tallest);

/* With both axes. `behind` may be NULL; it is a whole of which `series` is a part. */
void draw_chart(struct rect area, const struct series *series, const struct series *behind, struct period period);

/* Marks times along a line that spans the period. */
void draw_time_axis(struct pen pen, struct period period);
