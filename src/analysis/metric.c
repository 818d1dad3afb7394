#include "analysis/metric.h"

#include <ctype.h>
#include <limits.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/buffer.h"

/* These are the metrics and sources that recordings have defined. An entry is complete before its count is raised, so
 * only adding one needs the lock. */
static struct {
    pthread_mutex_t lock;
    struct metric_info metrics[METRIC_LIMIT - METRICS_BUILT_IN];
    struct source_info sources[SOURCE_LIMIT - SOURCES_BUILT_IN];
    _Atomic unsigned metric_count, source_count;
} defined = {.lock = PTHREAD_MUTEX_INITIALIZER};

enum metric metric_count(void)
{
    return METRICS_BUILT_IN + defined.metric_count;
}

enum source source_count(void)
{
    return SOURCES_BUILT_IN + defined.source_count;
}

const struct metric_info *metric_info(enum metric metric)
{
    return metric < METRICS_BUILT_IN ? &built_in_metrics[metric] : &defined.metrics[metric - METRICS_BUILT_IN];
}

const struct source_info *source_info(enum source source)
{
    return source < SOURCES_BUILT_IN ? &built_in_sources[source] : &defined.sources[source - SOURCES_BUILT_IN];
}

enum metric metric_named(const char *name)
{
    for (enum metric metric = 0; name && metric < metric_count(); metric++)
        if (strcmp(name, metric_info(metric)->name) == 0)
            return metric;
    return METRIC_NONE;
}

enum source source_named(const char *name)
{
    for (enum source source = 0; name && source < source_count(); source++)
        if (strcmp(name, source_info(source)->name) == 0)
            return source;
    return SOURCE_LIMIT;
}

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-"
#define PROSE_CHARACTERS NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ ,.;:()/_=+"

static bool is_plain(const char *text, const char *allowed, size_t max_length)
{
    return text && isalpha((unsigned char)*text) && !text[strspn(text, allowed)] && strlen(text) <= max_length;
}

static bool can_be_shown(const struct metric_info *metric, const struct source_info *source)
{
    enum {
        MAX_NAME = 40,
        MAX_SENTENCE = 200
    };
    return is_plain(metric->name, NAME_CHARACTERS, MAX_NAME) && is_plain(source->name, NAME_CHARACTERS, MAX_NAME) &&
           is_plain(metric->title, PROSE_CHARACTERS, MAX_NAME) &&
           is_plain(metric->meaning, PROSE_CHARACTERS, MAX_SENTENCE) &&
           is_plain(source->remedy, PROSE_CHARACTERS, MAX_SENTENCE) && metric->unit <= METRIC_UNIT_COUNT &&
           metric->formula.value && (metric->formula.spread || !metric->formula.basis);
}

static enum source define_source(const struct source_info *source)
{
    enum source id = source_named(source->name);
    if (id != SOURCE_LIMIT || source_count() == SOURCE_LIMIT)
        return id;
    enum topic topic = source->topic > TOPIC_NONE && source->topic <= TOPIC_WAITS ? source->topic : TOPIC_CPU;
    defined.sources[defined.source_count] = (struct source_info){xstrdup(source->name), xstrdup(source->remedy), topic};
    return SOURCES_BUILT_IN + defined.source_count++;
}

static char *copy_if_given(const char *text)
{
    return text ? xstrdup(text) : NULL;
}

static void define_metric(const struct metric_info *metric, enum source source)
{
    if (source == SOURCE_LIMIT)
        return;
    const struct metric_formula *formula = &metric->formula;
    defined.metrics[defined.metric_count] = (struct metric_info){
        .name = xstrdup(metric->name),
        .title = xstrdup(metric->title),
        .meaning = xstrdup(metric->meaning),
        .formula = {xstrdup(formula->value), copy_if_given(formula->spread), copy_if_given(formula->basis)},
        .unit = metric->unit,
        .source = source,
        .is_level = metric->is_level,
        .is_signed = metric->is_signed,
        .is_sampled = metric->is_sampled,
        .headline = metric->headline,
    };
    defined.metric_count++;
}

void metric_define(const struct metric_info *metric, const struct source_info *source)
{
    pthread_mutex_lock(&defined.lock);
    if (metric_named(metric->name) == METRIC_NONE && metric_count() < METRIC_LIMIT && can_be_shown(metric, source))
        define_metric(metric, define_source(source));
    pthread_mutex_unlock(&defined.lock);
}

static unsigned rank_of(enum metric metric)
{
    return metric_info(metric)->rank ? metric_info(metric)->rank : UINT_MAX;
}

size_t topic_metrics(enum topic topic, enum metric *out)
{
    size_t count = 0;
    for (enum metric metric = 0; metric < metric_count(); metric++) {
        if (source_info(metric_info(metric)->source)->topic != topic)
            continue;
        size_t at = count++;
        for (; at && rank_of(out[at - 1]) > rank_of(metric); at--)
            out[at] = out[at - 1];
        out[at] = metric;
    }
    return count;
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
    for (enum metric metric = 0; metric < metric_count(); metric++) {
        if (spells(name, metric_info(metric)->name)) {
            *out = metric;
            return NULL;
        }
    }
    CLEANUP(buffer_deinit) struct buffer known = {0};
    for (enum metric metric = 0; metric < metric_count(); metric++)
        buffer_printf(&known, "%s%s", metric ? ", " : "", metric_info(metric)->name);
    return error_hint(error_new(STATUS_USAGE, "unknown metric '%s'", name), "Choose one of %s.", known.data);
}

const char *metric_unit_name(enum metric metric)
{
    static const char *const names[] = {
        [METRIC_UNIT_NANOSECONDS] = "ns", [METRIC_UNIT_BYTES] = "bytes", [METRIC_UNIT_COUNT] = "count"};
    return names[metric_info(metric)->unit];
}

const char *source_name(enum source source)
{
    return source_info(source)->name;
}

const char *source_remedy(enum source source)
{
    return source_info(source)->remedy;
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
    double shift = metric_info(metric)->is_signed || value <= 0 ? 0 : z * z * estimate.variance / value / 2;
    double reach = sqrt(z * z * estimate.variance + shift * shift);
    double low = value + shift - reach;
    return (struct interval){round_saturating(metric_info(metric)->is_signed ? low : fmax(low, 0)),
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
