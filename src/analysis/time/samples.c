#include "analysis/time/samples.h"

#include "base/clock.h"
#include "base/text.h"

struct visit {
    const struct filter *filter;
    struct sample_query query;
    sample_run_fn *take;
    void *context;
    sample_vec run;
};

static void end_run(struct visit *visit)
{
    if (visit->run.count)
        visit->take(visit->run.items, visit->run.count, visit->context);
    visit->run.count = 0;
}

/* Returns false if none of the sample lies in the range. */
static bool cut_to_range(const struct sample_query *query, struct sample *sample)
{
    if (query->kind == SAMPLES_CPU)
        return sample->time >= query->since && sample->time < query->until;
    int64_t start = MAX(sample->time - sample->weight, query->since);
    sample->time = MIN(sample->time, query->until);
    sample->weight = sample->time - start;
    return sample->weight > 0;
}

static bool is_kept(const struct filter *filter, struct sample *sample)
{
    sample->stack = filter_stack(filter, sample->stack);
    return sample->stack && filter->phases[sample->phase] && filter->label_sets[sample->labels] &&
           (filter->selection.include_failed || !filter->recording->phases[sample->phase].failure);
}

static struct error *take_block(const stored_sample_vec *samples, void *context)
{
    struct visit *visit = context;
    const struct filter *filter = visit->filter;
    const struct recording *recording = filter->recording;
    VEC_FOREACH (stored, samples) {
        struct store_key key = stored->key;
        struct sample sample = {stored->time,  stored->weight, key.thread, key.phase, 0,
                                stored->count, stored->state,  key.labels};
        if ((visit->query.thread && key.thread != visit->query.thread) || !cut_to_range(&visit->query, &sample))
            continue;
        sample.stack = recording_stack(recording, key.stack);
        if (!key.thread || key.thread >= recording->thread_count || key.phase >= recording->phase_count ||
            key.labels >= recording->label_set_count || (sample.stack == STACK_NONE && key.stack)) {
            if (recording->state == RECORDING_IN_PROGRESS) /* It was written since the recording was refreshed. */
                continue;
            return reader_damaged(recording->reader, "a sample belongs to no thread or stack");
        }
        if (!filter->threads[key.thread] || (!visit->query.is_unfiltered && !is_kept(filter, &sample)))
            continue;
        if (visit->run.count && visit->run.items[0].thread != key.thread)
            end_run(visit);
        VEC_PUSH(&visit->run, sample);
    }
    end_run(visit);
    return NULL;
}

struct error *samples_visit(const struct filter *filter, const struct sample_query *query, sample_run_fn *take,
                            void *context)
{
    const struct recording *recording = filter->recording;
    struct visit visit = {filter, *query, take, context};
    /* The last checkpoint reads the counters a moment after it has taken its time. */
    if (query->until >= recording->duration && recording->state != RECORDING_IN_PROGRESS)
        visit.query.until = INT64_MAX;
    struct error *error =
        read_sample_blocks(recording->reader, query->kind, visit.query.since, visit.query.until, take_block, &visit);
    vec_deinit(&visit.run);
    return error;
}

void samples_append(const struct sample *samples, size_t count, void *vector)
{
    sample_vec *all = vector;
    VEC_RESERVE(all, all->count + count);
    memcpy(all->items + all->count, samples, count * sizeof *samples);
    all->count += count;
}

static int by_time(const void *left, const void *right)
{
    return COMPARE(((const struct sample *)left)->time, ((const struct sample *)right)->time);
}

/* Each thread's samples are nearly always in order already, so they only need to be brought together. */
void samples_sort(sample_vec *samples, const struct recording *recording)
{
    uint32_t thread_count = recording->thread_count;
    CLEANUP(free) size_t *places = xcalloc((size_t)thread_count + 1, sizeof *places);
    struct sample *sorted = xreallocarray(NULL, samples->count + 1, sizeof *sorted);
    VEC_FOREACH (sample, samples)
        places[sample->thread + 1]++;
    for (uint32_t thread = 1; thread < thread_count; thread++)
        places[thread + 1] += places[thread];
    VEC_FOREACH (sample, samples)
        sorted[places[sample->thread]++] = *sample;
    for (uint32_t thread = 1; thread < thread_count; thread++) {
        size_t first = places[thread - 1], ordered = first + 1;
        while (ordered < places[thread] && sorted[ordered - 1].time <= sorted[ordered].time)
            ordered++;
        if (ordered < places[thread])
            qsort(sorted + first, places[thread] - first, sizeof *sorted, by_time);
    }
    free(samples->items);
    *samples = (sample_vec){sorted, samples->count, samples->count + 1};
}

struct error *samples_read(const struct filter *filter, const struct sample_query *query, sample_vec *out)
{
    TRY(samples_visit(filter, query, samples_append, out));
    samples_sort(out, filter->recording);
    return NULL;
}

static bool run_has_times(const struct recording *recording, uint32_t run)
{
    for (uint32_t id = 1; id < recording->provenance_count; id++) {
        const struct provenance *fact = &recording->provenance[id];
        if (fact->run == run && text_equal(fact->key, "setting.sample_times"))
            return !text_equal(fact->value, "off");
    }
    return false;
}

struct error *samples_condition(const struct recording *recording, enum sample_kind kind, int64_t since, int64_t until,
                                struct sample_condition *out)
{
    TRY(read_sample_condition(recording->reader, kind, since, until, out));
    if (recording->run_count < 2)
        out->missing_until = MAX(recording->duration, 1);
    for (uint32_t run = 1; run < recording->run_count; run++) {
        int64_t ended = run + 1 < recording->run_count ? recording->runs[run + 1].started : recording->duration;
        if (recording->runs[run].started <= until && ended >= since && !run_has_times(recording, run))
            out->missing_until = MAX(MAX(out->missing_until, ended), 1);
    }
    return NULL;
}

int64_t samples_wall_period(const struct recording *recording)
{
    const char *rate = recording_provenance(recording, "setting.wall");
    long hz = rate ? strtol(rate, NULL, 10) : 0;
    return hz > 0 && hz < NS_PER_SECOND ? NS_PER_SECOND / hz : 10 * NS_PER_MS;
}
