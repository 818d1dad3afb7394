/* Differential flame graphs: two profiles of one metric, matched by function name. They may be of two recordings.
 * A box is as wide as the larger of its two values, so that what vanished is still seen. Red is more, blue is less. */
#pragma once

#include "analysis/profile.h"

struct comparison_side {
    const struct profile *profile;
    const char *label; /* a file's name, or a time range */
    double scale;      /* multiplies every value: 1, or the inverse of the iterations or seconds */
};

struct comparison {
    struct comparison_side before, after;
    const char *per; /* what the scales stand for, such as "per iteration"; NULL if both are 1 */
};

struct error *comparison_write_svg(const struct comparison *comparison, FILE *out);
struct error *comparison_write_html(const struct comparison *comparison, FILE *out);
