#include "analysis/history.h"

#include "analysis/tally.h"
#include "analysis/time/exact_range.h"

static void append_step(struct history *history, size_t *capacity, struct tally *tally, int64_t time)
{
    const struct recording *recording = history->recording;
    bool counts_failed = counts_failed_phases(tally->filter, history->metric);
    size_t count = history->starts[history->step_count];
    history->entries = vec_reserve(history->entries, capacity, count + tally->keys.count + 1, sizeof *history->entries);
    for (size_t key = 0; key < tally->keys.count; key++) {
        struct profile_entry entry = tally_entry(tally, key, 0);
        if (entry.weight.value && (counts_failed || !recording->phases[entry.phase].failure))
            history->entries[count++] = entry;
    }
    history->times[history->step_count++] = time;
    history->starts[history->step_count] = count;
    tally_clear(tally);
}

static struct error *read_steps(struct history *history, const struct filter *filter, uint32_t steps)
{
    const struct checkpoint *checkpoints = filter->recording->checkpoints;
    size_t capacity = 0;
    CLEANUP(tally_deinit) struct tally tally;
    tally_init(&tally, filter, &(enum metric){history->metric == METRIC_PEAK ? METRIC_LIVE : history->metric}, 1);
    if (metric_info(history->metric)->is_level)
        TRY(tally_add(&tally, 0, filter->first));
    bool is_exact = filter_is_exact_for(filter, history->metric);
    append_step(history, &capacity, &tally, is_exact ? filter_since(filter) : checkpoints[filter->first].time);
    for (uint32_t step = 1; step <= steps; step++) {
        uint32_t last = filter_step_end(filter, step, steps);
        int64_t end = is_exact && step == steps ? filter_until(filter) : checkpoints[last].time;
        TRY(is_exact ? exact_range_add(&tally, history->times[step - 1], end)
                     : tally_add(&tally, filter_step_end(filter, step - 1, steps), last));
        append_step(history, &capacity, &tally, end);
    }
    return NULL;
}

struct error *history_read(const struct recording *recording, const struct selection *selection, enum metric metric,
                           uint32_t max_steps, struct history **out)
{
    CLEANUP(filter_destroy) struct filter *filter = NULL;
    TRY(filter_create(recording, selection, &filter));
    TRY(filter_require(filter, metric));
    uint32_t steps = MIN(filter->last - filter->first, MAX(max_steps, 1));
    CLEANUP(history_destroy) struct history *history = xcalloc(1, sizeof *history);
    *history = (struct history){.recording = recording,
                                .metric = metric,
                                .times = xcalloc((size_t)steps + 1, sizeof(int64_t)),
                                .starts = xcalloc((size_t)steps + 2, sizeof(size_t))};
    TRY(reader_begin(recording->reader));
    struct error *error = read_steps(history, filter, steps);
    reader_end(recording->reader);
    if (!error)
        *out = TAKE(history);
    return error;
}

void history_destroy(struct history *history)
{
    if (!history)
        return;
    free(history->times);
    free(history->starts);
    free(history->entries);
    free(history);
}

static void accumulate_level(const struct history *history, int64_t *series)
{
    for (uint32_t step = 1; metric_info(history->metric)->is_level && step < history->step_count; step++)
        series[step] = wrapping_add(series[step], series[step - 1]);
}

struct series_set {
    struct group_keys keys;
    uint32_t *rows;  /* by key: 1 + its place among the series, or 0 */
    size_t *counted; /* by row: 1 + the last entry added, so that recursion counts once */
    int64_t *values;
};

static void add_entry(struct series_set *set, const struct history *history, uint32_t key, uint32_t step, size_t entry)
{
    size_t row = set->rows[key];
    if (!row || set->counted[row] == entry + 1)
        return;
    set->counted[row] = entry + 1;
    int64_t *value = &set->values[(row - 1) * history->step_count + step];
    *value = wrapping_add(*value, history->entries[entry].weight.value);
}

int64_t *history_series_of(const struct history *history, enum group_by by, enum group_order order,
                           const uint32_t *keys, size_t key_count)
{
    const struct recording *recording = history->recording;
    struct series_set set = {.counted = xcalloc(key_count + 1, sizeof(size_t)),
                             .values = xcalloc(key_count * history->step_count + 1, sizeof(int64_t))};
    group_keys_init(&set.keys, recording, by);
    set.rows = xcalloc(set.keys.count, sizeof(uint32_t));
    for (size_t row = 0; row < key_count; row++)
        if (keys[row] < set.keys.count)
            set.rows[keys[row]] = (uint32_t)row + 1;

    bool with_callers = order == GROUP_ORDER_TOTAL && group_by_frames(by);
    for (uint32_t step = 0; step < history->step_count; step++) {
        for (size_t i = history->starts[step]; i < history->starts[step + 1]; i++) {
            add_entry(&set, history, group_key_of_entry(&set.keys, &history->entries[i]), step, i);
            for (uint32_t stack = history->entries[i].stack; with_callers && stack;
                 stack = recording->stacks[stack].parent)
                add_entry(&set, history, group_key_of_frame(&set.keys, stack_frame(recording, stack)), step, i);
        }
    }
    for (size_t row = 0; row < key_count; row++)
        accumulate_level(history, set.values + row * history->step_count);
    group_keys_deinit(&set.keys);
    free(set.rows);
    free(set.counted);
    return set.values;
}
