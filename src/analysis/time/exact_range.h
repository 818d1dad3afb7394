/* Adds up CPU and wall time over the very range that was asked for. The counters know only checkpoints, so this takes
 * what lies between checkpoints from the samples. */
#pragma once

#include "analysis/tally.h"
#include "store/read_samples.h"

/* Whether the metric's samples keep their time, and if so of what kind they are. */
bool metric_sample_kind(enum metric metric, enum sample_kind *out);

/* Sets the filter's `is_exact` and `grain`, given the range that was asked for. */
struct error *exact_range_resolve(struct filter *filter);

/* Whether the metric is read over the range as it was asked for, although that does not lie on checkpoints. */
bool filter_is_exact_for(const struct filter *filter, enum metric metric);

/* Adds the range to a tally of such metrics, which must all be of one source. */
struct error *exact_range_add(struct tally *tally);
