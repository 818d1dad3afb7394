/* The list of everything that limits how far a recording can be trusted, for views to show: what was lost, unnamed or
 * unsampled, and what Sonde itself cost. What this means for a given figure is decided in standing.h. */
#pragma once

#include "analysis/coverage.h"

struct trust_item {
    const char *kind;    /* a stable word: a notice's kind, or interrupted, incomplete-stacks, unnamed-frames, ... */
    const char *affects; /* a source_name(); NULL for everything */
    bool is_warning;     /* otherwise it is a note */
    int64_t count;       /* may be UNKNOWN */
    char *message;
    char *remedy; /* may be NULL */
};

/* These are the percentages of a metric that lie in stacks with each kind of defect. */
struct stack_quality {
    bool is_known; /* the metric was recorded and is not zero */
    double incomplete, truncated;
    double unnamed; /* the innermost frame has no name */
};

/* Only the processes of a selection apply to this. Its figures may be UNKNOWN. */
struct trust {
    struct trust_item *items; /* warnings first */
    size_t item_count, warning_count;
    int64_t dropped_events;
    struct stack_quality cpu_stacks, heap_stacks; /* by cpu and by allocs */
    int64_t elapsed;
    struct cpu_coverage cpu;
    int64_t cpu_samples;
    uint32_t unsampled_threads, unsampled_processes;
    int64_t runtime_memory; /* Sonde inside the program */
    int64_t recorder_cpu, recorder_memory;
    int64_t peak_error;
    bool mostly_waiting; /* elapsed time far exceeds CPU time, and --wall was off */
};

struct error *trust_assess(const struct recording *recording, const struct selection *selection, struct trust **out);

/* Gives only the items that need no pass over the counters. */
struct trust *trust_assess_losses(const struct filter *filter);

/* Adds the rest, from unfiltered profiles of cpu and allocs that the caller has read anyway. Either may be NULL. */
void trust_measure(struct trust *trust, const struct filter *filter, const struct profile *cpu,
                   const struct profile *allocs);

void trust_destroy(struct trust *trust);
DEFINE_CLEANUP(trust_destroy, struct trust *)
