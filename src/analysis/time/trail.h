/* A thread's trail: its wall samples, with a stack for every stretch.
 *
 * A look at a thread that is running or ready to run finds no stack. Each moment of such a stretch gets that of the
 * thread's nearest CPU sample, and keeps [not sampled] if there is none nearby. */
#pragma once

#include "analysis/time/samples.h"

/* Visits the samples that make up a metric over the query's range: the CPU samples, or else the trail. For `wait`, the
 * running stretches are left out. The query's kind is not used. */
struct error *metric_samples_visit(const struct filter *filter, enum metric metric, const struct sample_query *query,
                                   sample_run_fn *visit, void *context);

/* Whether the metric's samples keep their time, and if so of what kind they are. */
bool metric_sample_kind(enum metric metric, enum sample_kind *out);

/* Tells quickly whether the metric was recorded with the times of its samples. They may still be missing in places. */
bool metric_is_timed(const struct recording *recording, enum metric metric);

/* Gives the number of samples that a visit of the range would read, or UNKNOWN if the metric's times are not known for
 * all of it. */
int64_t metric_sample_count(const struct recording *recording, enum metric metric, int64_t since, int64_t until);
