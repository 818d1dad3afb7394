#include "analysis/time/exact_range.h"

#include "analysis/time/trail.h"

bool filter_is_exact_for(const struct filter *filter, enum metric metric)
{
    enum sample_kind kind;
    return filter->is_exact && metric_sample_kind(metric, &kind);
}

/* The checkpoints that lie inside a range, and the edges that are left on either side of them. */
struct parts {
    uint32_t first, last;
    struct edge {
        int64_t since, until;
    } edges[2];
};

static struct parts divide(const struct recording *recording, int64_t since, int64_t until)
{
    const struct checkpoint *checkpoints = recording->checkpoints;
    uint32_t first = recording_checkpoint_near(recording, since);
    uint32_t last = recording_checkpoint_near(recording, until);
    first += checkpoints[first].time < since;
    last -= last && checkpoints[last].time > until;
    if (first >= last)
        return (struct parts){.edges = {{since, until}}};
    return (struct parts){first, last, {{since, checkpoints[first].time}, {checkpoints[last].time, until}}};
}

struct error *exact_range_resolve(struct filter *filter)
{
    const struct recording *recording = filter->recording;
    if (filter->asked_since == recording->checkpoints[filter->first].time &&
        filter->asked_until == recording->checkpoints[filter->last].time)
        return NULL;
    if (!filter_has(filter, METRIC_CPU) && !filter_has(filter, METRIC_WALL))
        return NULL;
    struct parts parts = divide(recording, filter->asked_since, filter->asked_until);
    int64_t grain = 0;
    for (const struct edge *edge = parts.edges; edge < parts.edges + COUNT_OF(parts.edges); edge++) {
        for (enum sample_kind kind = 0; kind < SAMPLE_KINDS && edge->since < edge->until; kind++) {
            struct sample_condition condition;
            TRY(samples_condition(recording, kind, edge->since, edge->until, &condition));
            if (condition.missing_until)
                return NULL;
            grain = MAX(grain, condition.grain);
        }
    }
    filter->is_exact = true;
    filter->grain = grain;
    return NULL;
}

struct adding {
    struct tally *tally;
    double wall_period; /* 0 for CPU samples */
};

static void add_run(const struct sample *samples, size_t count, void *context)
{
    const struct adding *adding = context;
    struct tally *tally = adding->tally;
    for (const struct sample *sample = samples; sample < samples + count; sample++) {
        struct tally_key key = {sample->thread, sample->phase, filter_stack(tally->filter, sample->stack),
                                sample->labels};
        if (!key.stack || !tally->filter->phases[key.phase] || !tally->filter->label_sets[key.labels])
            continue;
        size_t index = tally_find(tally, key);
        for (size_t column = 0; column < tally->width; column++) {
            struct tally_cell *cell = &tally->cells.items[index * tally->width + column];
            if (tally->metrics[column] != METRIC_WAIT || sample->state != THREAD_RUNNING)
                cell->value = wrapping_add(cell->value, sample->weight);
            cell->spread += (double)sample->weight;
            cell->basis += adding->wall_period > 0 ? (double)sample->weight / adding->wall_period : sample->count;
        }
    }
}

/* The samples come unfiltered, since a tally keeps those of failed phase repetitions. */
static struct error *add_samples(struct tally *tally, struct edge edge)
{
    bool is_cpu = tally->metrics[0] == METRIC_CPU;
    struct adding adding = {tally, is_cpu ? 0 : (double)samples_wall_period(tally->filter->recording)};
    struct sample_query query = {.since = edge.since, .until = edge.until, .is_unfiltered = true};
    return metric_samples_visit(tally->filter, is_cpu ? METRIC_CPU : METRIC_WALL, &query, add_run, &adding);
}

struct error *exact_range_add(struct tally *tally, int64_t since, int64_t until)
{
    const struct recording *recording = tally->filter->recording;
    /* A checkpoint reads the counters a moment after its time, so a sample near it may be counted on either side. While
     * every sample is there, the samples alone make neighbouring ranges add up to the whole. */
    struct sample_condition condition;
    TRY(samples_condition(recording, SAMPLES_CPU, since, until, &condition));
    if (tally->metrics[0] == METRIC_CPU && !condition.grain && !condition.missing_until)
        return add_samples(tally, (struct edge){since, until});
    struct parts parts = divide(recording, since, until);
    TRY(tally_add(tally, parts.first, parts.last));
    for (const struct edge *edge = parts.edges; edge < parts.edges + COUNT_OF(parts.edges); edge++)
        if (edge->since < edge->until)
            TRY(add_samples(tally, *edge));
    return NULL;
}
