/* CPU and wall samples with their time: what each thread was doing between two moments. */
#pragma once

#include "analysis/selection.h"
#include "store/read_samples.h"

/* A CPU sample is `weight` of CPU time that the thread had used up at `time`, and belongs to a range if
 * since <= time < until. A wall sample is one state for the `weight` that ends at `time`, and is cut to the range.
 * While a thread is running or ready to run, a wall sample's stack is [not sampled]: the CPU samples have the real one.
 */
struct sample {
    int64_t time, weight;
    uint32_t thread, phase;
    uint32_t stack;          /* as the filter charges it; never 0 */
    uint32_t count;          /* as in struct stored_sample */
    enum thread_state state; /* THREAD_RUNNING for a CPU sample */
    uint32_t labels;         /* a set; 0 for none */
};

typedef VEC(struct sample) sample_vec;

struct sample_query {
    enum sample_kind kind;
    int64_t since,
        until;          /* these take the place of the filter's range; the end of the recording includes all the rest */
    uint32_t thread;    /* only this one; 0 for all that the filter selects */
    bool is_unfiltered; /* of the filter, only the processes and threads apply */
};

/* Gets a run of one thread's samples, in order of time. Successive runs of a thread follow each other in time. */
typedef void sample_run_fn(const struct sample *samples, size_t count, void *context);

/* Visits the samples that the filter keeps, in little memory. Failed phase repetitions are left out as for `cpu`. */
struct error *samples_visit(const struct filter *filter, const struct sample_query *query, sample_run_fn *visit,
                            void *context);

/* Appends those samples, and sorts them by thread and then by time. */
struct error *samples_read(const struct filter *filter, const struct sample_query *query, sample_vec *out);

/* The two halves of that. The first is a sample_run_fn for a sample_vec. */
void samples_append(const struct sample *samples, size_t count, void *vector);
void samples_sort(sample_vec *samples, const struct recording *recording);

/* Says how well the times are known between two moments. With `missing_until` set, the samples do not add up to the
 * totals there: the file is of format 1, times were off, or some were dropped. */
struct error *samples_condition(const struct recording *recording, enum sample_kind kind, int64_t since, int64_t until,
                                struct sample_condition *out);

/* Gives the time between two looks of --wall, which is how well the ends of a wall sample are known. */
int64_t samples_wall_period(const struct recording *recording);
