/* Adds up CPU and wall time over the very range that was asked for. The counters know only checkpoints, so this takes
 * what lies between checkpoints from the samples. */
#pragma once

#include "analysis/tally.h"

/* Sets the filter's `is_exact` and `grain`, given the range that was asked for. */
struct error *exact_range_resolve(struct filter *filter);

/* Whether the metric is read over the range as it was asked for, although that does not lie on checkpoints. */
bool filter_is_exact_for(const struct filter *filter, enum metric metric);

/* Adds that range, or a part of it, to a tally of such metrics. They must all be of one source. */
struct error *exact_range_add(struct tally *tally, int64_t since, int64_t until);
