/* The quantities that a profile can weigh stacks by. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/units.h"

enum metric {
    METRIC_CPU,
    METRIC_WALL,
    METRIC_WAIT,
    METRIC_ALLOCS,
    METRIC_ALLOCATED,
    METRIC_FREES,
    METRIC_FREED,
    METRIC_LIVE,
    METRIC_LIVE_BLOCKS,
    METRIC_GROWTH,
    METRIC_PEAK,
    METRIC_TEMPORARY,
    METRIC_LEAKED,
    METRIC_MAPPED,
    METRIC_CALLS,
    METRIC_SELF_TIME,
    METRIC_COUNT,
};

enum metric_unit {
    METRIC_UNIT_NANOSECONDS,
    METRIC_UNIT_BYTES,
    METRIC_UNIT_COUNT,
};

/* What has to be switched on for a metric to exist. */
enum source {
    SOURCE_CPU,
    SOURCE_WALL,
    SOURCE_HEAP,
    SOURCE_LEAKS,
    SOURCE_MAPPED,
    SOURCE_CALLS,
    SOURCE_COUNT,
};

struct metric_info {
    const char *name;    /* as given to -m */
    const char *title;   /* "CPU time" */
    const char *meaning; /* one line */
    enum metric_unit unit;
    enum source source;
    bool is_level;  /* a state at one instant, like live; the others add up over a range */
    bool is_signed; /* growth */
};

/* A value with its uncertainty. Independent estimates add, both members alike. */
struct estimate {
    int64_t value;
    double variance; /* 0 when exact. Sampled times have one too, for telling a change from noise. */
};

struct interval {
    int64_t low, high;
};

const struct metric_info *metric_info(enum metric metric);

/* Any letter case, and _ for -. An unknown name is a usage error that lists the known ones. */
struct error *metric_parse(const char *name, enum metric *out);

/* "ns", "bytes" or "count". */
const char *metric_unit_name(enum metric metric);

/* The word in the `affects` column of notices. */
const char *source_name(enum source source);

/* How to get this source next time: "record with --leaks". */
const char *source_remedy(enum source source);

/* Wraps on overflow, which only a damaged file can cause. */
static inline int64_t wrapping_add(int64_t a, int64_t b)
{
    return (int64_t)((uint64_t)a + (uint64_t)b);
}

static inline uint64_t magnitude(int64_t value)
{
    return value < 0 ? -(uint64_t)value : (uint64_t)value;
}

/* For sorting with the largest first. */
static inline int compare_magnitudes(int64_t a, int64_t b)
{
    return COMPARE(magnitude(b), magnitude(a));
}

static inline void estimate_add(struct estimate *sum, struct estimate term)
{
    sum->value = wrapping_add(sum->value, term.value);
    sum->variance += term.variance;
}

/* The 95% confidence interval. Both ends equal the value when it is exact. */
struct interval estimate_interval(struct estimate estimate, enum metric metric);

/* In the metric's unit: "1.23 s", "4.00 MiB", "1,234,567". */
struct formatted format_metric(enum metric metric, int64_t value);

/* The same, with large counts as "123M". */
struct formatted format_metric_brief(enum metric metric, int64_t value);

/* How far the 95% interval reaches from the value, on its longer side: "±12%". */
struct formatted format_margin(struct estimate estimate, enum metric metric);
