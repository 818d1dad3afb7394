#include "analysis/tally.h"

#include <math.h>

#include "base/buffer.h"

void tally_init(struct tally *tally, const struct filter *filter, const enum metric *metrics, size_t count)
{
    *tally = (struct tally){.filter = filter, .width = count};
    tally->first_keys = xcalloc(filter->recording->stack_count, sizeof(uint32_t));
    for (size_t i = 0; i < count; i++) {
        tally->metrics[i] = metrics[i];
        tally->is_sampled[i] = metric_info(metrics[i])->is_sampled || filter_is_estimated(filter, metrics[i]);
    }
}

void tally_deinit(struct tally *tally)
{
    vec_deinit(&tally->keys);
    vec_deinit(&tally->cells);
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
    if (known->thread == key.thread && known->phase == key.phase)
        return *first - 1;

    uint64_t *context = map_slot(&tally->contexts, map_pair(key.thread, key.phase), NULL);
    *context = *context ? *context : tally->contexts.count;
    uint64_t *other = map_slot(&tally->other_keys, map_pair((uint32_t)*context, key.stack), NULL);
    *other = *other ? *other : append_key(tally, key);
    return *other - 1;
}

struct pass {
    struct tally *tally;
    bool subtracts;
    bool is_ahead; /* the file has grown past the loaded dictionaries, and rows that they lack will cancel */
};

static double read_real(sqlite3_stmt *row, int column)
{
    double value = sqlite3_column_double(row, column);
    return fabs(value) < 1e100 ? value : 0;
}

static struct error *add_row(sqlite3_stmt *row, void *context)
{
    const struct pass *pass = context;
    struct tally *tally = pass->tally;
    const struct filter *filter = tally->filter;
    const struct recording *recording = filter->recording;
    uint64_t thread = (uint64_t)sqlite3_column_int64(row, 0);
    uint64_t phase = (uint64_t)sqlite3_column_int64(row, 1);
    int64_t stored_stack = sqlite3_column_int64(row, 2);
    uint32_t stack = recording_stack(recording, stored_stack);
    if (!thread || thread >= recording->thread_count || phase >= recording->phase_count ||
        (stack == STACK_NONE && stored_stack))
        return pass->is_ahead ? NULL : reader_damaged(recording->reader, "a counter belongs to no thread or stack");
    stack = filter_stack(filter, stack);
    if (!stack || !filter->threads[thread] || !filter->phases[phase])
        return NULL;

    size_t key = tally_find(tally, (struct tally_key){(uint32_t)thread, (uint32_t)phase, stack});
    struct tally_cell *cells = &tally->cells.items[key * tally->width];
    double sign = pass->subtracts ? -1 : 1;
    int column = 3;
    for (size_t i = 0; i < tally->width; i++) {
        uint64_t value = (uint64_t)sqlite3_column_int64(row, column++);
        cells[i].value = wrapping_add(cells[i].value, (int64_t)(pass->subtracts ? -value : value));
        if (tally->is_sampled[i])
            cells[i].spread += sign * read_real(row, column++);
        if (tally->is_sampled[i] && metric_info(tally->metrics[i])->formula.basis)
            cells[i].basis += sign * read_real(row, column++);
    }
    return NULL;
}

/* The columns that add_row() reads, of the rows where any matters. */
static char *build_query(const struct tally *tally, const char *source)
{
    CLEANUP(buffer_deinit) struct buffer columns = {0};
    CLEANUP(buffer_deinit) struct buffer any = {0};
    for (size_t i = 0; i < tally->width; i++) {
        const struct metric_formula *formula = &metric_info(tally->metrics[i])->formula;
        const char *parts[] = {formula->value, formula->spread, formula->basis};
        for (size_t part = 0; part < (tally->is_sampled[i] ? COUNT_OF(parts) : 1) && parts[part]; part++) {
            buffer_printf(&columns, ", %s", parts[part]);
            buffer_printf(&any, " OR %s", parts[part]);
        }
    }
    return xformat("SELECT thread, phase, stack%s FROM %s (%s)", columns.data, source, any.data + strlen(" OR "));
}

/* Adds the changes after the checkpoint with id `from` through `to`, or takes them away if `to` is the earlier. */
static struct error *add_changes(struct pass pass, int64_t from, int64_t to)
{
    if (from == to)
        return NULL;
    pass.subtracts ^= to < from;
    CLEANUP(free) char *sql = build_query(pass.tally, "change WHERE id >= ?1 AND id < ?2 AND");
    return reader_each(pass.tally->filter->recording->reader, sql, (MIN(from, to) + 1) << 32, (MAX(from, to) + 1) << 32,
                       add_row, &pass);
}

static struct error *add_keyframe(struct pass pass)
{
    CLEANUP(free) char *sql = build_query(pass.tally, "keyframe WHERE");
    return reader_each(pass.tally->filter->recording->reader, sql, 0, 0, add_row, &pass);
}

/* The sum of a range is also the keyframe, less what came before the range, plus what lies between the keyframe and
 * the range's end. The way that reads fewer checkpoints is taken. */
static struct error *add_range(struct tally *tally, uint32_t first, uint32_t last)
{
    const struct recording *recording = tally->filter->recording;
    int64_t from = recording->checkpoints[first].id;
    int64_t to = recording->checkpoints[last].id;
    int64_t keyframe = 0;
    TRY(reader_integer(recording->reader, "SELECT checkpoint FROM keyframe_state", &keyframe));
    if (keyframe < 0 || keyframe >= INT32_MAX)
        return reader_damaged(recording->reader, "a checkpoint is out of range");
    int64_t at = recording_checkpoint_index(recording, keyframe);
    struct pass pass = {.tally = tally, .is_ahead = recording->state == RECORDING_IN_PROGRESS};
    if (!keyframe || first + llabs(at - last) >= last - first)
        return add_changes(pass, from, to);
    TRY(add_keyframe(pass));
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
    struct profile_entry entry = {ids->thread, ids->phase, ids->stack, {cell->value, cell->spread}, 0};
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
