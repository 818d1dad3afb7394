/* Differential flame graphs: the two sides of a comparison, matched by function name.
 * A box is as wide as the larger of its two values, so that what vanished is still seen. Red is more, blue is less. */
#pragma once

#include "analysis/comparison.h"

struct error *comparison_write_svg(const struct comparison *comparison, FILE *out);
struct error *comparison_write_html(const struct comparison *comparison, FILE *out);
