#include "analysis/time/exact_range.h"

#include "analysis/time/samples.h"
#include "base/text.h"

bool metric_sample_kind(enum metric metric, enum sample_kind *out)
{
    *out = metric == METRIC_CPU ? SAMPLES_CPU : SAMPLES_WALL;
    return metric == METRIC_CPU || metric == METRIC_WALL || metric == METRIC_WAIT;
}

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

static struct parts divide(const struct filter *filter)
{
    const struct checkpoint *checkpoints = filter->recording->checkpoints;
    int64_t since = filter->asked_since, until = filter->asked_until;
    uint32_t first = recording_checkpoint_near(filter->recording, since);
    uint32_t last = recording_checkpoint_near(filter->recording, until);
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
    struct parts parts = divide(filter);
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

/* Adds the time of `count` samples under a key that the filter has not seen yet. */
static void add_time(struct tally *tally, struct tally_key key, enum thread_state state, int64_t time, double count)
{
    key.stack = filter_stack(tally->filter, key.stack);
    if (!key.stack || !tally->filter->phases[key.phase])
        return;
    size_t index = tally_find(tally, key);
    for (size_t column = 0; column < tally->width; column++) {
        struct tally_cell *cell = &tally->cells.items[index * tally->width + column];
        if (tally->metrics[column] != METRIC_WAIT || state != THREAD_RUNNING)
            cell->value = wrapping_add(cell->value, time);
        cell->spread += (double)time;
        cell->basis += count;
    }
}

static void add_cpu_run(const struct sample *samples, size_t count, void *tally)
{
    for (const struct sample *sample = samples; sample < samples + count; sample++)
        add_time(tally, (struct tally_key){sample->thread, sample->phase, sample->stack}, THREAD_RUNNING,
                 sample->weight, sample->count);
}

static struct error *add_cpu(struct tally *tally, struct edge edge)
{
    struct sample_query query = {SAMPLES_CPU, edge.since, edge.until, .is_unfiltered = true};
    return samples_visit(tally->filter, &query, add_cpu_run, tally);
}

/* A look at a thread that is running or ready to run finds no stack. That time is shared out among the thread's CPU
 * samples of the same edge, as the recorder does for a checkpoint. */
struct wall_edge {
    struct tally *tally;
    double period; /* between looks */
    sample_vec cpu;
    struct map first_of_thread; /* indexes in `cpu` */
    struct map wait_stacks;     /* by a stack and a state: that stack with the state's marker under it */
    struct map unplaced;        /* by a thread and a state: an index in `without_stack`, plus one */
    sample_vec without_stack;
};

static bool has_own_stack(enum thread_state state)
{
    return state != THREAD_RUNNING && state != THREAD_RUNNABLE && state != THREAD_THROTTLED;
}

static void add_wall_time(const struct wall_edge *edge, const struct sample *sample, uint32_t stack, int64_t time)
{
    add_time(edge->tally, (struct tally_key){sample->thread, 0, stack}, sample->state, time,
             (double)time / edge->period);
}

static void add_wall_run(const struct sample *samples, size_t count, void *context)
{
    struct wall_edge *edge = context;
    for (const struct sample *sample = samples; sample < samples + count; sample++) {
        if (has_own_stack(sample->state)) {
            add_wall_time(edge, sample, sample->stack, sample->weight);
            continue;
        }
        uint64_t *place = map_slot(&edge->unplaced, map_pair(sample->thread, sample->state), NULL);
        if (*place) {
            int64_t *sum = &edge->without_stack.items[*place - 1].weight;
            *sum = wrapping_add(*sum, sample->weight);
        } else {
            VEC_PUSH(&edge->without_stack, *sample);
            *place = edge->without_stack.count;
        }
    }
}

static void find_wait_stacks(struct wall_edge *edge, enum thread_state state)
{
    const struct recording *recording = edge->tally->filter->recording;
    CLEANUP(free) char *marker = xformat(WAIT_MARKER_FORMAT, thread_state_name(state));
    for (uint32_t id = 1; id < recording->stack_count; id++) {
        const struct function *function = stack_function(recording, id);
        if (function->kind == FUNCTION_MARKER && text_equal(function->name, marker))
            map_put(&edge->wait_stacks, map_pair(recording->stacks[id].parent, state), id);
    }
}

static void share_out(const struct wall_edge *edge, const struct sample *whole)
{
    uint64_t first = edge->cpu.count;
    map_get(&edge->first_of_thread, whole->thread, &first);
    size_t end = first;
    double total = 0, passed = 0;
    for (; end < edge->cpu.count && edge->cpu.items[end].thread == whole->thread; end++)
        total += (double)edge->cpu.items[end].weight;
    int64_t given = 0;
    for (size_t i = first; i < end && total > 0 && whole->weight > 0; i++) {
        passed += (double)edge->cpu.items[i].weight;
        int64_t due = (int64_t)((double)MIN(whole->weight, SAMPLE_TIME_MAX) * (passed / total)) - given;
        uint64_t stack = edge->cpu.items[i].stack;
        if (whole->state != THREAD_RUNNING &&
            !map_get(&edge->wait_stacks, map_pair((uint32_t)stack, whole->state), &stack))
            stack = whole->stack;
        add_wall_time(edge, whole, (uint32_t)stack, due);
        given += due;
    }
    add_wall_time(edge, whole, whole->stack, whole->weight - given);
}

static struct error *read_wall_edge(struct wall_edge *edge, struct edge range)
{
    const struct filter *filter = edge->tally->filter;
    struct sample_query query = {SAMPLES_WALL, range.since, range.until, .is_unfiltered = true};
    TRY(samples_visit(filter, &query, add_wall_run, edge));
    query.kind = SAMPLES_CPU;
    TRY(samples_read(filter, &query, &edge->cpu));
    for (size_t i = edge->cpu.count; i-- > 0;)
        map_put(&edge->first_of_thread, edge->cpu.items[i].thread, i);
    find_wait_stacks(edge, THREAD_RUNNABLE);
    find_wait_stacks(edge, THREAD_THROTTLED);
    VEC_FOREACH (whole, &edge->without_stack)
        share_out(edge, whole);
    return NULL;
}

static struct error *add_wall(struct tally *tally, struct edge range)
{
    struct wall_edge edge = {tally, .period = (double)samples_wall_period(tally->filter->recording)};
    struct error *error = read_wall_edge(&edge, range);
    vec_deinit(&edge.cpu);
    vec_deinit(&edge.without_stack);
    map_deinit(&edge.first_of_thread);
    map_deinit(&edge.wait_stacks);
    map_deinit(&edge.unplaced);
    return error;
}

struct error *exact_range_add(struct tally *tally)
{
    const struct filter *filter = tally->filter;
    bool is_cpu = tally->metrics[0] == METRIC_CPU;
    /* A checkpoint reads the counters a moment after its time, so a sample near it may be counted on either side. While
     * every sample is there, the samples alone make neighbouring ranges add up to the whole. */
    struct sample_condition condition;
    TRY(samples_condition(filter->recording, SAMPLES_CPU, filter->asked_since, filter->asked_until, &condition));
    if (is_cpu && !condition.grain && !condition.missing_until)
        return add_cpu(tally, (struct edge){filter->asked_since, filter->asked_until});
    struct parts parts = divide(filter);
    TRY(tally_add(tally, parts.first, parts.last));
    for (const struct edge *edge = parts.edges; edge < parts.edges + COUNT_OF(parts.edges); edge++)
        if (edge->since < edge->until)
            TRY(is_cpu ? add_cpu(tally, *edge) : add_wall(tally, *edge));
    return NULL;
}
