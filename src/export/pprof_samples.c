#include "export/pprof_samples.h"

#include "analysis/running.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/map.h"

/* Go's heap types, in Go's order. */
static const enum metric heap_types[] = {METRIC_ALLOCS, METRIC_ALLOCATED, METRIC_LIVE_BLOCKS, METRIC_LIVE};

enum {
    MOST_PERIOD_SHORTENING = 100
};

struct reading {
    struct pprof_samples *samples;
    const struct export_request *request;
    const struct pprof_options *options;
    struct map contexts;  /* a number for each (thread, phase, labels) */
    struct map sample_of; /* by (context, stack) */
};

static struct pprof_type type_of(enum metric metric)
{
    const struct metric_info *info = metric_info(metric);
    struct pprof_type type = {.unit = info->unit == METRIC_UNIT_NANOSECONDS ? "nanoseconds" : metric_unit_name(metric)};
    snprintf(type.name, sizeof type.name, "%s", info->pprof_name ? info->pprof_name : info->name);
    /* Pyroscope refuses a dash in a type's name. */
    for (char *dash = type.name; (dash = strchr(dash, '-'));)
        *dash = '_';
    return type;
}

static struct pprof_sample *sample_for(struct reading *reading, const struct profile_entry *entry)
{
    struct pprof_sample key = {.stack = entry->stack, .labels = entry->labels};
    if (!reading->options->merges_threads) {
        key.thread = entry->thread;
        key.phase = entry->phase;
    }
    bool is_new;
    uint64_t *context =
        map_slot(&reading->contexts, hash_combine(hash_u64(map_pair(key.thread, key.phase)), key.labels), &is_new);
    if (is_new)
        *context = reading->contexts.count;
    uint64_t *index = map_slot(&reading->sample_of, map_pair((uint32_t)*context, key.stack), &is_new);
    if (is_new) {
        *index = reading->samples->list.count;
        VEC_PUSH(&reading->samples->list, key);
    }
    return &reading->samples->list.items[*index];
}

/* Adds a profile to the newest type, or takes it away. */
static void add_profile(struct reading *reading, const struct profile *profile, bool subtract)
{
    const struct recording *recording = profile->recording;
    bool needs_running = reading->options->is_live && metric_info(profile->metric)->is_level;
    for (size_t i = 0; i < profile->entry_count; i++) {
        const struct profile_entry *entry = &profile->entries[i];
        const struct process *process = &recording->processes[recording->threads[entry->thread].process];
        if (needs_running && !process_runs_at(recording, process, profile->until))
            continue;
        int64_t *value = &sample_for(reading, entry)->values[reading->samples->type_count - 1];
        *value = wrapping_add(*value, subtract ? (int64_t)(0 - (uint64_t)entry->weight.value) : entry->weight.value);
    }
}

static struct error *add_metric(struct reading *reading, enum metric metric)
{
    const struct export_request *request = reading->request;
    CLEANUP(profile_destroy) struct profile *other = NULL;
    if (metric != request->metric)
        TRY(profile_read(request->recording, request->selection, metric, &other));
    add_profile(reading, other ? other : reading->samples->profile, false);
    return NULL;
}

static struct error *subtract_level_at_start(struct reading *reading, enum metric metric)
{
    const struct export_request *request = reading->request;
    struct selection before = request->selection ? *request->selection : (struct selection){0};
    before.since = 0;
    before.until = reading->samples->profile->since;
    before.has_until = true;
    CLEANUP(profile_destroy) struct profile *level = NULL;
    TRY(profile_read(request->recording, &before, metric, &level));
    add_profile(reading, level, true);
    return NULL;
}

static void begin_type(struct reading *reading, enum metric metric)
{
    struct pprof_samples *samples = reading->samples;
    if (metric == reading->request->metric)
        samples->default_type = samples->type_count;
    samples->types[samples->type_count++] = type_of(metric);
}

static struct error *add_heap_types(struct reading *reading)
{
    for (size_t i = 0; i < COUNT_OF(heap_types); i++) {
        begin_type(reading, heap_types[i]);
        TRY(add_metric(reading, heap_types[i]));
        if (reading->options->is_delta && metric_info(heap_types[i])->is_level)
            TRY(subtract_level_at_start(reading, heap_types[i]));
    }
    return NULL;
}

/* The period that the first process was sampled with, or 1 where the metric has none. */
static int64_t configured_period(const struct profile *profile)
{
    const struct recording *recording = profile->recording;
    enum source source = metric_info(profile->metric)->source;
    int64_t period = 0;
    for (uint32_t id = 1; id < recording->process_count && period <= 0; id++) {
        const struct process *process = &recording->processes[id];
        if (source == SOURCE_HEAP)
            period = process->heap_interval;
        else if (source == SOURCE_CPU && process->cpu_hz > 0)
            period = NS_PER_SECOND / process->cpu_hz;
    }
    return MAX(period, 1);
}

/* The time that an average sample stands for. */
static int64_t mean_period(const struct profile *profile)
{
    int64_t count = 0;
    for (size_t i = 0; i < profile->entry_count; i++)
        count = wrapping_add(count, profile->entries[i].samples);
    return count > 0 ? MAX(profile->total.value / count, 1) : 1;
}

static uint64_t common_divisor(uint64_t a, uint64_t b)
{
    return b ? common_divisor(b, a % b) : a;
}

/* Readers such as Parca take the time to be the count of samples times the period. One of our samples can stand for
 * several periods, or for another rate, so the count (type 0) is derived from the time (type 1). A shorter period is
 * used if it divides every time. Otherwise each rounding error is carried into the next count, so that the total is
 * right to half a period. */
static void count_periods(struct pprof_samples *samples)
{
    uint64_t divisor = (uint64_t)samples->period;
    VEC_FOREACH (sample, &samples->list)
        divisor = common_divisor(magnitude(sample->values[1]), divisor);
    if (divisor >= (uint64_t)samples->period / MOST_PERIOD_SHORTENING)
        samples->period = (int64_t)divisor;
    int64_t carried = samples->period / 2;
    VEC_FOREACH (sample, &samples->list) {
        int64_t time = wrapping_add(sample->values[1], carried);
        sample->values[0] = time / samples->period;
        carried = time % samples->period;
    }
}

static struct error *add_types(struct reading *reading)
{
    enum metric metric = reading->request->metric;
    struct pprof_samples *samples = reading->samples;
    samples->default_type = PPROF_MAX_TYPES;
    if (metric_info(metric)->source == SOURCE_HEAP)
        TRY(add_heap_types(reading));
    bool has_counts = metric_info(metric)->is_sampled && metric != METRIC_WAIT;
    if (has_counts)
        samples->types[samples->type_count++] = (struct pprof_type){"samples", "count"};
    samples->period = configured_period(samples->profile);
    if (has_counts && samples->period == 1)
        samples->period = mean_period(samples->profile);
    if (samples->default_type < PPROF_MAX_TYPES)
        return NULL;
    begin_type(reading, metric);
    TRY(add_metric(reading, metric));
    if (has_counts)
        count_periods(samples);
    return NULL;
}

/* A delta would otherwise list every stack that holds memory. */
static void drop_empty_samples(struct pprof_samples *samples)
{
    static const int64_t zeros[PPROF_MAX_TYPES];
    size_t kept = 0;
    VEC_FOREACH (sample, &samples->list)
        if (memcmp(sample->values, zeros, sizeof zeros) != 0)
            samples->list.items[kept++] = *sample;
    samples->list.count = kept;
}

struct error *pprof_samples_read(struct pprof_samples *samples, const struct export_request *request,
                                 const struct pprof_options *options)
{
    TRY(export_read_profile(request, &samples->profile));
    struct reading reading = {.samples = samples, .request = request, .options = options};
    struct error *error = add_types(&reading);
    drop_empty_samples(samples);
    map_deinit(&reading.contexts);
    map_deinit(&reading.sample_of);
    return error;
}

void pprof_samples_deinit(struct pprof_samples *samples)
{
    vec_deinit(&samples->list);
    if (samples->profile)
        profile_destroy(samples->profile);
}

static void rank_samples(struct pprof_samples *samples)
{
    for (size_t type = 0; type < samples->type_count; type++) {
        double whole = 1;
        VEC_FOREACH (sample, &samples->list)
            whole += (double)magnitude(sample->values[type]);
        VEC_FOREACH (sample, &samples->list) {
            float share = sample->stack ? (float)((double)magnitude(sample->values[type]) / whole) : 0;
            sample->rank = type ? MAX(sample->rank, share) : share;
        }
    }
}

static int compare_ranks(const void *left, const void *right)
{
    const struct pprof_sample *a = left, *b = right;
    return a->rank != b->rank ? COMPARE(b->rank, a->rank) : COMPARE(b->stack, a->stack);
}

void pprof_samples_limit(struct pprof_samples *samples, size_t limit)
{
    if (samples->list.count <= limit)
        return;
    rank_samples(samples);
    VEC_SORT(&samples->list, compare_ranks);
    struct pprof_sample other = {0};
    while (samples->list.count >= limit) {
        struct pprof_sample light = VEC_POP(&samples->list);
        for (size_t type = 0; type < samples->type_count; type++)
            other.values[type] = wrapping_add(other.values[type], light.values[type]);
    }
    VEC_PUSH(&samples->list, other);
}
