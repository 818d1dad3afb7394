/* A profile over time: what each stack added in each step. It reads every change in the range, so bound the range when
 * the recording is long. For whole processes, timeline.h is much cheaper. */
#pragma once

#include "analysis/group.h"

/* Step 0 is the state at the start of the range, and is empty unless the metric is a level. Step N, from 1, runs from
 * times[N - 1] to times[N]. A level at times[N] is the sum of steps 0 to N. The history of peak is that of live. */
struct history {
    const struct recording *recording;
    enum metric metric;
    uint32_t step_count;           /* step 0 included */
    int64_t *times;                /* step_count of them */
    size_t *starts;                /* step N is entries[starts[N]] up to entries[starts[N + 1]] */
    struct profile_entry *entries; /* signed for levels and growth, as are their variances */
};

/* Joins neighbouring checkpoints so that there are at most `max_steps` steps after step 0. */
struct error *history_read(const struct recording *recording, const struct selection *selection, enum metric metric,
                           uint32_t max_steps, struct history **out);
/* Divides the range into just `steps` equal ones, for a chart. Gives NULL where history_read() is nearly as fine, or
 * the only way, as for a metric whose samples have no time. */
struct error *history_read_finely(const struct recording *recording, const struct selection *selection,
                                  enum metric metric, uint32_t steps, struct history **out);
void history_destroy(struct history *history);
DEFINE_CLEANUP(history_destroy, struct history *)

/* Gives the series of several rows of a grouping, one after the other. Each has step_count values: for a level its
 * height at times[N], and otherwise what step N added. The value of keys[K] at step N is at [K * step_count + N].
 * `order` chooses self or total. The caller frees the result. */
int64_t *history_series_of(const struct history *history, enum group_by by, enum group_order order,
                           const uint32_t *keys, size_t key_count);
