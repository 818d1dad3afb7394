/* The rows of a comparison, matched by name so that rebuilds and moved lines do not matter. */
#pragma once

#include "analysis/comparison.h"
#include "analysis/group.h"
#include "base/intern.h"

struct diff_row {
    const char *name;
    struct change self, total;
};

struct diff {
    enum metric metric;
    enum group_by by;
    const char *by_label; /* the key, with GROUP_BY_LABEL */
    struct change total;
    VEC(struct diff_row) rows; /* those that changed, the largest change first */
    size_t leading_count;      /* the first this many changed in the figure that they are ordered by */
    struct interner names;
};

/* `by` is one of function, module, thread, command, phase and label. */
void diff_init(struct diff *diff, const struct comparison *comparison, enum group_by by, enum group_order order);
void diff_deinit(struct diff *diff);
DEFINE_DEINIT(diff_deinit, struct diff)

/* Like format_metric(), but a small value that came from a division keeps its fraction. */
struct formatted format_divided(enum metric metric, double value);
