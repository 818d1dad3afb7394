/* A history whose steps are equal parts of the range, however short. It is made from the samples. */
#include "analysis/history.h"
#include "analysis/time/trail.h"
#include "base/map.h"
#include "store/counters.h"

/* With more samples than this in the range, checkpoints are fine enough and far quicker to read. */
enum {
    MOST_SAMPLES = 400000
};

struct step {
    VEC(struct profile_entry) entries;
    struct map index_of_key;
};

struct binning {
    const struct history *history;
    struct step *steps;
};

static void add_to_step(struct step *step, const struct sample *sample, int64_t time)
{
    bool is_new;
    uint64_t key = store_key_hash((struct store_key){sample->thread, 0, sample->stack, sample->labels});
    uint64_t *index = map_slot(&step->index_of_key, key, &is_new);
    if (is_new) {
        *index = step->entries.count;
        VEC_PUSH(&step->entries,
                 (struct profile_entry){sample->thread, .stack = sample->stack, .labels = sample->labels});
    }
    estimate_add(&step->entries.items[*index].weight, (struct estimate){time});
}

/* A CPU sample too is spread over the time that leads up to it, or a step shorter than it would seem to use many CPUs.
 */
static void take_run(const struct sample *samples, size_t count, void *context)
{
    const struct binning *binning = context;
    const int64_t *times = binning->history->times;
    uint32_t last = binning->history->step_count - 1;
    double width = (double)(times[last] - times[0]) / last;
    for (const struct sample *sample = samples; sample < samples + count; sample++) {
        int64_t start = MAX(sample->time - sample->weight, times[0]);
        uint32_t step = (uint32_t)MAX(MIN((double)(start - times[0]) / width, last), 1);
        for (; step <= last && times[step - 1] < sample->time; step++) {
            int64_t overlap = MIN(sample->time, times[step]) - MAX(start, times[step - 1]);
            if (overlap > 0)
                add_to_step(&binning->steps[step], sample, overlap);
        }
    }
}

static struct error *read_steps(const struct filter *filter, struct history *history)
{
    const int64_t longest_sample = 100 * 1000 * 1000;
    struct binning binning = {history, xcalloc(history->step_count, sizeof *binning.steps)};
    struct sample_query query = {.since = filter->asked_since,
                                 .until = MIN(filter->asked_until, SAMPLE_TIME_MAX) + longest_sample};
    struct error *error = metric_samples_visit(filter, history->metric, &query, take_run, &binning);
    VEC(struct profile_entry) entries = {0};
    VEC_RESERVE(&entries, 1);
    for (uint32_t step = 0; step < history->step_count; step++) {
        VEC_FOREACH (entry, &binning.steps[step].entries)
            VEC_PUSH(&entries, *entry);
        history->starts[step + 1] = entries.count;
        vec_deinit(&binning.steps[step].entries);
        map_deinit(&binning.steps[step].index_of_key);
    }
    free(binning.steps);
    history->entries = entries.items;
    return error;
}

struct error *history_read_finely(const struct recording *recording, const struct selection *selection,
                                  enum metric metric, uint32_t steps, struct history **out)
{
    *out = NULL;
    CLEANUP(filter_destroy) struct filter *filter = NULL;
    TRY(filter_create(recording, selection, &filter));
    TRY(filter_require(filter, metric));
    int64_t since = filter->asked_since, length = filter->asked_until - since;
    int64_t count = filter->last - filter->first < steps / 4
                        ? metric_sample_count(recording, metric, since, since + length)
                        : UNKNOWN;
    if (count == UNKNOWN || count > MOST_SAMPLES || length < steps)
        return NULL;
    CLEANUP(history_destroy) struct history *history = xcalloc(1, sizeof *history);
    *history = (struct history){.recording = recording,
                                .metric = metric,
                                .step_count = steps + 1,
                                .times = xcalloc((size_t)steps + 1, sizeof(int64_t)),
                                .starts = xcalloc((size_t)steps + 2, sizeof(size_t))};
    for (uint32_t step = 0; step <= steps; step++)
        history->times[step] = since + (int64_t)((__int128)length * step / steps);
    TRY(read_steps(filter, history));
    *out = TAKE(history);
    return NULL;
}
