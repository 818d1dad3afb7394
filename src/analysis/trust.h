/* How far a recording can be trusted: what was lost, unnamed or unsampled, and what Sonde itself cost. */
#pragma once

#include "analysis/profile.h"

struct trust_item {
    const char *kind;    /* a stable word: a notice's kind, or interrupted, incomplete-stacks, unnamed-frames, ... */
    const char *affects; /* a source_name(); NULL for everything */
    bool is_warning;     /* else a note: the figures hold */
    bool loses_data;     /* the totals of `affects` are too low, and not merely some stacks or names unknown */
    int64_t count;       /* may be UNKNOWN */
    char *message;
    char *remedy; /* may be NULL */
};

/* Percentages of a metric, by what its stacks are like. */
struct stack_quality {
    bool is_known; /* the metric was recorded and is not zero */
    double incomplete, truncated;
    double unnamed; /* the innermost frame has no name */
};

/* Of a selection, only the processes apply. Figures may be UNKNOWN. */
struct trust {
    struct trust_item *items; /* warnings first */
    size_t item_count, warning_count;
    int64_t dropped_events;
    struct stack_quality cpu_stacks, heap_stacks; /* by cpu and by allocs */
    int64_t elapsed;
    int64_t true_cpu;    /* by the kernel's clocks */
    int64_t watched_cpu; /* the part of it during which sampling was on */
    int64_t sampled_cpu; /* in the program's stacks */
    int64_t cpu_samples;
    uint32_t unsampled_threads, unsampled_processes;
    int64_t runtime_cpu, runtime_memory; /* Sonde inside the program */
    int64_t recorder_cpu, recorder_memory;
    int64_t peak_error;
    bool mostly_waiting; /* elapsed time far exceeds CPU time, and --wall was off */
};

struct error *trust_assess(const struct recording *recording, const struct selection *selection, struct trust **out);

/* The items that need no pass over the counters: every one that `loses_data` is among them. */
struct trust *trust_assess_losses(const struct filter *filter);

/* Adds the rest, from unfiltered profiles of cpu and allocs that the caller has read anyway. Either may be NULL. */
void trust_measure(struct trust *trust, const struct filter *filter, const struct profile *cpu,
                   const struct profile *allocs);

void trust_destroy(struct trust *trust);
DEFINE_CLEANUP(trust_destroy, struct trust *)

/* The percentage of the watched CPU time that was sampled, in the program or in Sonde; NaN if that is not known. */
double trust_cpu_coverage(const struct trust *trust);

/* Whether an item bears on a metric. */
bool trust_item_affects(const struct trust_item *item, enum metric metric);

/* The first warning that makes the totals of `metric` too low, or NULL. */
const struct trust_item *trust_objection(const struct trust *trust, enum metric metric);
