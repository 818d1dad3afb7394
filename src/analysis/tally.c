#include "analysis/tally.h"

#include <math.h>

/* The query has this many terms for each metric, in this order. */
enum {
    TERM_VALUE,
    TERM_SPREAD,
    TERM_BASIS,
    TERMS_PER_METRIC
};

void tally_init(struct tally *tally, const struct filter *filter, const enum metric *metrics, size_t count)
{
    *tally = (struct tally){.filter = filter, .width = count};
    tally->first_keys = xcalloc(filter->recording->stack_count, sizeof(uint32_t));
    for (size_t i = 0; i < count; i++)
        tally->metrics[i] = metrics[i];
}

void tally_deinit(struct tally *tally)
{
    vec_deinit(&tally->keys);
    vec_deinit(&tally->cells);
    count_query_destroy(tally->query);
    free(tally->first_keys);
    map_deinit(&tally->contexts);
    map_deinit(&tally->other_keys);
}

void tally_clear(struct tally *tally)
{
    VEC_FOREACH (key, &tally->keys)
        tally->first_keys[key->stack] = 0;
    tally->keys.count = tally->cells.count = 0;
    map_deinit(&tally->other_keys);
}

static uint32_t append_key(struct tally *tally, struct tally_key key)
{
    VEC_PUSH(&tally->keys, key);
    VEC_RESIZE(&tally->cells, tally->cells.count + tally->width);
    return (uint32_t)tally->keys.count;
}

/* Most stacks belong to one thread and phase, and need no hashing. */
size_t tally_find(struct tally *tally, struct tally_key key)
{
    uint32_t *first = &tally->first_keys[key.stack];
    if (!*first)
        *first = append_key(tally, key);
    const struct tally_key *known = &tally->keys.items[*first - 1];
    if (known->thread == key.thread && known->phase == key.phase && known->labels == key.labels)
        return *first - 1;

    uint64_t *context =
        map_slot(&tally->contexts, store_key_hash((struct store_key){key.thread, key.phase, 0, key.labels}), NULL);
    *context = *context ? *context : tally->contexts.count;
    uint64_t *other = map_slot(&tally->other_keys, map_pair((uint32_t)*context, key.stack), NULL);
    *other = *other ? *other : append_key(tally, key);
    return *other - 1;
}

struct pass {
    struct tally *tally;
    bool subtracts;
    /* The file may have grown since its threads and stacks were loaded. Rows that name newer ones are left out, which
     * is right because such a row is both added, with the keyframe, and taken away again. */
    bool is_ahead;
};

static struct error *add_counts(const struct stored_counts *counts, void *context)
{
    const struct pass *pass = context;
    struct tally *tally = pass->tally;
    const struct filter *filter = tally->filter;
    const struct recording *recording = filter->recording;
    uint32_t stack = recording_stack(recording, (int64_t)counts->stack);
    if (!counts->thread || counts->thread >= recording->thread_count || counts->phase >= recording->phase_count ||
        counts->labels >= recording->label_set_count || (stack == STACK_NONE && counts->stack))
        return pass->is_ahead ? NULL : reader_damaged(recording->reader, "a counter belongs to no thread or stack");
    stack = filter_stack(filter, stack);
    if (!stack || !filter->threads[counts->thread] || !filter->phases[counts->phase] ||
        !filter->label_sets[counts->labels])
        return NULL;

    size_t key = tally_find(
        tally, (struct tally_key){(uint32_t)counts->thread, (uint32_t)counts->phase, stack, (uint32_t)counts->labels});
    struct tally_cell *cells = &tally->cells.items[key * tally->width];
    for (const struct term_value *gain = counts->values; gain < counts->values + counts->value_count; gain++) {
        struct tally_cell *cell = &cells[gain->term / TERMS_PER_METRIC];
        size_t part = gain->term % TERMS_PER_METRIC;
        uint64_t whole = (uint64_t)gain->whole;
        if (part == TERM_VALUE)
            cell->value = wrapping_add(cell->value, (int64_t)(pass->subtracts ? -whole : whole));
        else
            *(part == TERM_SPREAD ? &cell->spread : &cell->basis) += pass->subtracts ? -gain->real : gain->real;
    }
    return NULL;
}

/* Of an exact metric, only the value is read. */
static struct error *create_query(struct tally *tally)
{
    const char *terms[METRIC_LIMIT * TERMS_PER_METRIC];
    for (size_t i = 0; i < tally->width; i++) {
        const struct metric_info *info = metric_info(tally->metrics[i]);
        bool has_variance = info->is_sampled || filter_is_estimated(tally->filter, tally->metrics[i]);
        terms[i * TERMS_PER_METRIC + TERM_VALUE] = info->formula.value;
        terms[i * TERMS_PER_METRIC + TERM_SPREAD] = has_variance ? info->formula.spread : NULL;
        terms[i * TERMS_PER_METRIC + TERM_BASIS] = has_variance ? info->formula.basis : NULL;
    }
    return count_query_create(tally->filter->recording->reader, terms, tally->width * TERMS_PER_METRIC, &tally->query);
}

/* Adds the changes after the checkpoint with id `from` through `to`, or takes them away if `to` is the earlier. */
static struct error *add_changes(struct pass pass, int64_t from, int64_t to)
{
    pass.subtracts = to < from;
    return from == to ? NULL : read_counts(pass.tally->query, MIN(from, to), MAX(from, to), add_counts, &pass);
}

/* The sum of a range is also the keyframe, less what came before the range, plus what lies between the keyframe and
 * the range's end. The way that reads fewer checkpoints is taken. */
static struct error *add_range(struct tally *tally, uint32_t first, uint32_t last)
{
    const struct recording *recording = tally->filter->recording;
    int64_t from = recording->checkpoints[first].id;
    int64_t to = recording->checkpoints[last].id;
    int64_t keyframe = 0;
    if (!tally->query)
        TRY(create_query(tally));
    TRY(read_keyframe_checkpoint(recording->reader, &keyframe));
    int64_t at = recording_checkpoint_index(recording, keyframe);
    struct pass pass = {.tally = tally, .is_ahead = recording->state == RECORDING_IN_PROGRESS};
    if (!keyframe || first + llabs(at - last) >= last - first)
        return add_changes(pass, from, to);
    TRY(read_keyframe(tally->query, add_counts, &pass));
    TRY(add_changes(pass, keyframe, to));
    return add_changes(pass, from, 0);
}

struct error *tally_add(struct tally *tally, uint32_t first, uint32_t last)
{
    struct reader *reader = tally->filter->recording->reader;
    TRY(reader_begin(reader));
    struct error *error = add_range(tally, first, last);
    reader_end(reader);
    return error;
}

struct profile_entry tally_entry(const struct tally *tally, size_t key, size_t column)
{
    const struct tally_key *ids = &tally->keys.items[key];
    const struct tally_cell *cell = &tally->cells.items[key * tally->width + column];
    enum metric metric = tally->metrics[column];
    struct profile_entry entry = {ids->thread, ids->phase, ids->stack, ids->labels, {cell->value, cell->spread}, 0};
    if (metric_info(metric)->formula.basis) {
        double weight = cell->basis > 0 && cell->spread > 0 ? cell->spread / cell->basis : 0;
        entry.weight.variance = (double)magnitude(cell->value) * weight;
        if (metric_info(metric)->is_sampled && weight >= 1)
            entry.samples = llround((double)cell->value / weight);
    }
    return entry;
}

bool counts_failed_phases(const struct filter *filter, enum metric metric)
{
    bool is_memory_state = metric_info(metric)->is_level || metric == METRIC_GROWTH;
    return filter->selection.include_failed || (is_memory_state && !filter->selection.phase);
}
