/* The quantities that a profile can weigh stacks by. Those of store/sources.h are always known, and opening a recording
 * adds any others that it defines. A metric keeps its number until the process ends. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/units.h"
#include "store/sources.h"

/* An estimate is a value with its variance. To add independent estimates, add the values and add the variances. */
struct estimate {
    int64_t value;
    double variance; /* 0 when exact. Sampled times have one too, for telling a change from noise. */
};

struct interval {
    int64_t low, high;
};

/* The known metrics and sources are numbered from 0 up to these counts, which can grow. */
enum metric metric_count(void);
enum source source_count(void);

const struct metric_info *metric_info(enum metric metric);
const struct source_info *source_info(enum source source);

/* Makes a recording's metric and its source known, by copying them. One whose name is known already is left as it is.
 * So is one past the limits, and one with text that is not plain enough for every view to show without escaping. */
void metric_define(const struct metric_info *metric, const struct source_info *source);

/* These take an exact name, and give METRIC_NONE or SOURCE_LIMIT if it is not known. */
enum metric metric_named(const char *name);
enum source source_named(const char *name);

/* Fills `out`, which has room for METRIC_LIMIT, with a topic's metrics in the order of their ranks. Gives their number.
 */
size_t topic_metrics(enum topic topic, enum metric *out);

/* Accepts any letter case, and _ in place of -. An unknown name is a usage error that lists the known ones. */
struct error *metric_parse(const char *name, enum metric *out);

/* Gives "ns", "bytes" or "count". */
const char *metric_unit_name(enum metric metric);

/* Gives the word in the `affects` column of notices. */
const char *source_name(enum source source);

/* Says how to get this source next time, such as "record with --leaks". */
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

/* Orders two values by their size without the sign, the largest first. */
static inline int compare_magnitudes(int64_t a, int64_t b)
{
    return COMPARE(magnitude(b), magnitude(a));
}

static inline void estimate_add(struct estimate *sum, struct estimate term)
{
    sum->value = wrapping_add(sum->value, term.value);
    sum->variance += term.variance;
}

/* Gives the 95% confidence interval. Both ends equal the value when it is exact. */
struct interval estimate_interval(struct estimate estimate, enum metric metric);

/* Formats a value in the metric's unit: "1.23 s", "4.00 MiB" or "1,234,567". */
struct formatted format_metric(enum metric metric, int64_t value);

/* Does the same, but shortens large counts, as in "123M". */
struct formatted format_metric_brief(enum metric metric, int64_t value);

/* Says how far the 95% interval reaches from the value, on its longer side: "±12%". */
struct formatted format_margin(struct estimate estimate, enum metric metric);
