/* Adds up the stored counters between two checkpoints, for each thread, phase, set of labels and stack that a filter
 * keeps. Profiles and histories are made from these sums. */
#pragma once

#include "analysis/profile.h"
#include "base/map.h"
#include "base/vec.h"
#include "store/read_counts.h"

struct tally_key {
    uint32_t thread, phase, stack, labels;
};

struct tally_cell {
    int64_t value;
    double spread, basis; /* the sums of those parts of the metric's formula */
};

struct tally {
    const struct filter *filter;
    enum metric metrics[METRIC_LIMIT];
    size_t width;              /* the number of metrics */
    struct count_query *query; /* NULL until the first read */
    VEC(struct tally_key) keys;
    VEC(struct tally_cell) cells; /* `width` for each key */
    uint32_t *first_keys;         /* by stack, 1 + the index of the first key that has it */
    struct map contexts, other_keys;
};

void tally_init(struct tally *tally, const struct filter *filter, const enum metric *metrics, size_t count);
void tally_deinit(struct tally *tally);
DEFINE_DEINIT(tally_deinit, struct tally)

/* Forgets the sums, in time proportional to their number. */
void tally_clear(struct tally *tally);

/* Adds what happened after the checkpoint with index `first`, through `last`. Uses the keyframe when that is less to
 * read. */
struct error *tally_add(struct tally *tally, uint32_t first, uint32_t last);

/* Gives the index of a key, which is added if it is new. */
size_t tally_find(struct tally *tally, struct tally_key key);

/* Gives the sum for one key and one of the metrics. */
struct profile_entry tally_entry(const struct tally *tally, size_t key, size_t column);

/* Tells whether a filter counts the failed phase repetitions in a metric. Memory that one of them allocated is still
 * held, so leaving it out would understate the state of the whole process. */
bool counts_failed_phases(const struct filter *filter, enum metric metric);
