/* Two profiles of one metric, matched by name so that rebuilds and moved lines do not matter. */
#pragma once

#include "analysis/group.h"
#include "base/intern.h"

/* One of the two. */
struct diff_side {
    const struct profile *profile;
    double divisor; /* 1, or the iterations or seconds that every value is divided by */
};

/* A figure on both sides, already divided. */
struct change {
    double before, after;
    double variance; /* of their difference; 0 when both are exact */
};

struct diff_row {
    const char *name;
    struct change self, total;
};

struct diff {
    enum metric metric;
    enum group_by by;
    struct change total;
    VEC(struct diff_row) rows; /* those that changed, the largest change first */
    size_t leading_count;      /* the first this many changed in the figure that they are ordered by */
    struct interner names;
};

/* `by` is one of function, module, thread, command and phase. */
void diff_init(struct diff *diff, struct diff_side before, struct diff_side after, enum group_by by,
               enum group_order order);
void diff_deinit(struct diff *diff);
DEFINE_DEINIT(diff_deinit, struct diff)

/* 0 for what is only the rounding of a division. */
double change_delta(struct change change);

/* Half the width of the difference's 95% interval. */
double change_margin(struct change change);

/* Whether sampling alone could have made the difference. */
bool change_is_noise(struct change change);

/* Of the value before; infinite if that was 0. */
double change_percent(struct change change);

/* Like format_metric(), but a small value that came from a division keeps its fraction. */
struct formatted format_divided(enum metric metric, double value);
