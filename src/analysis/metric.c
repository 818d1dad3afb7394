#include "analysis/metric.h"

#include <ctype.h>
#include <math.h>

#include "base/buffer.h"

#define NS METRIC_UNIT_NANOSECONDS
#define BYTES METRIC_UNIT_BYTES
#define COUNT METRIC_UNIT_COUNT

static const struct metric_info metrics[METRIC_COUNT] = {
    [METRIC_CPU] = {"cpu", "CPU time", "CPU time, user and system", NS, SOURCE_CPU, false, false},
    [METRIC_WALL] = {"wall", "Wall time", "thread time in any state", NS, SOURCE_WALL, false, false},
    [METRIC_WAIT] = {"wait", "Waiting time", "thread time spent off the CPU", NS, SOURCE_WALL, false, false},
    [METRIC_ALLOCS] = {"allocs", "Allocations", "successful allocations", COUNT, SOURCE_HEAP, false, false},
    [METRIC_ALLOCATED] = {"allocated", "Bytes allocated", "bytes requested", BYTES, SOURCE_HEAP, false, false},
    [METRIC_FREES] = {"frees", "Frees", "blocks freed, by the stack that allocated them", COUNT, SOURCE_HEAP, false,
                      false},
    [METRIC_FREED] = {"freed", "Bytes freed", "bytes freed, by the stack that allocated them", BYTES, SOURCE_HEAP,
                      false, false},
    [METRIC_LIVE] = {"live", "Live heap", "bytes not yet freed at the end, or at --until", BYTES, SOURCE_HEAP, true,
                     false},
    [METRIC_LIVE_BLOCKS] = {"live-blocks", "Live blocks", "blocks not yet freed at the end, or at --until", COUNT,
                            SOURCE_HEAP, true, false},
    [METRIC_GROWTH] = {"growth", "Heap growth", "live at --until less live at --since", BYTES, SOURCE_HEAP, false,
                       true},
    [METRIC_PEAK] = {"peak", "Peak heap", "bytes live when the heap was highest", BYTES, SOURCE_HEAP, true, false},
    [METRIC_TEMPORARY] = {"temporary", "Temporary allocations", "blocks freed before the thread allocated again", COUNT,
                          SOURCE_HEAP, false, false},
    [METRIC_LEAKED] = {"leaked", "Leaked", "unreachable bytes, directly or indirectly", BYTES, SOURCE_LEAKS, true,
                       false},
    [METRIC_MAPPED] = {"mapped", "Mapped", "live anonymous mappings that the program made itself", BYTES, SOURCE_MAPPED,
                       true, false},
    [METRIC_CALLS] = {"calls", "Calls", "traced calls", COUNT, SOURCE_CALLS, false, false},
    [METRIC_SELF_TIME] = {"self-time", "Self time", "self time of traced calls", NS, SOURCE_CALLS, false, false},
};

static const struct {
    const char *name, *remedy;
} sources[SOURCE_COUNT] = {
    [SOURCE_CPU] = {"cpu", "record with --cpu 250"},
    [SOURCE_WALL] = {"wall", "record with --wall 100"},
    [SOURCE_HEAP] = {"heap", "record with --heap exact or --heap sampled"},
    [SOURCE_LEAKS] = {"leaks", "record with --leaks and let the program exit; -m live shows what was not freed"},
    [SOURCE_MAPPED] = {"mapped", "record with --heap exact or --heap sampled"},
    [SOURCE_CALLS] = {"calls", "build with -finstrument-functions and record with --trace"},
};

const struct metric_info *metric_info(enum metric metric)
{
    return &metrics[metric];
}

static bool spells(const char *typed, const char *name)
{
    for (; *typed && *name; typed++, name++)
        if ((*typed == '_' ? '-' : tolower((unsigned char)*typed)) != *name)
            return false;
    return *typed == *name;
}

struct error *metric_parse(const char *name, enum metric *out)
{
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        if (spells(name, metrics[metric].name)) {
            *out = metric;
            return NULL;
        }
    }
    CLEANUP(buffer_deinit) struct buffer known = {0};
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        buffer_printf(&known, "%s%s", metric ? ", " : "", metrics[metric].name);
    return error_hint(error_new(STATUS_USAGE, "unknown metric '%s'", name), "Choose one of %s.", known.data);
}

const char *metric_unit_name(enum metric metric)
{
    static const char *const names[] = {[NS] = "ns", [BYTES] = "bytes", [COUNT] = "count"};
    return names[metrics[metric].unit];
}

const char *source_name(enum source source)
{
    return sources[source].name;
}

const char *source_remedy(enum source source)
{
    return sources[source].remedy;
}

static int64_t round_saturating(double value)
{
    const double limit = 9e18;
    return isnan(value) ? 0 : llround(fmax(-limit, fmin(limit, value)));
}

/* A sum of weighted samples is a scaled Poisson count, whose variance grows with the true value. The usual
 * value ± z·σ is too low when samples are few, so this is the score interval: with w = variance / value as the weight
 * of one sample, the roots t of (t - value)² = z²·w·t. A difference of two sums has no such skew. */
struct interval estimate_interval(struct estimate estimate, enum metric metric)
{
    const double z = 1.959964;
    if (!(estimate.variance > 0))
        return (struct interval){estimate.value, estimate.value};
    double value = (double)estimate.value;
    double shift = metrics[metric].is_signed || value <= 0 ? 0 : z * z * estimate.variance / value / 2;
    double reach = sqrt(z * z * estimate.variance + shift * shift);
    double low = value + shift - reach;
    return (struct interval){round_saturating(metrics[metric].is_signed ? low : fmax(low, 0)),
                             round_saturating(value + shift + reach)};
}

struct formatted format_metric(enum metric metric, int64_t value)
{
    switch (metric_info(metric)->unit) {
    case METRIC_UNIT_NANOSECONDS:
        return format_duration(value);
    case METRIC_UNIT_BYTES:
        return format_size(value);
    default:
        return format_count(value);
    }
}

struct formatted format_metric_brief(enum metric metric, int64_t value)
{
    bool is_long = metric_info(metric)->unit == METRIC_UNIT_COUNT && magnitude(value) >= 10000000;
    return is_long ? format_compact(value) : format_metric(metric, value);
}

struct formatted format_margin(struct estimate estimate, enum metric metric)
{
    struct formatted out = {""};
    double value = (double)estimate.value;
    double percent = 100 * ((double)estimate_interval(estimate, metric).high - value) / fabs(value);
    if (estimate.value)
        snprintf(out.text, sizeof out.text, "±%.*f%%", percent < 1 ? 1 : 0, fmin(percent, 9999));
    return out;
}
