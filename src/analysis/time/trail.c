#include "analysis/time/trail.h"

#include "base/clock.h"
#include "base/map.h"
#include "base/text.h"

/* A CPU sample that is further away says nothing about a stretch. */
#define FARTHEST_SAMPLE (100 * NS_PER_MS)

/* The range is read in windows, so that only one window's CPU samples are in memory. */
#define SHORTEST_WINDOW (16 * NS_PER_SECOND)
#define MOST_WINDOWS 256

struct trail {
    const struct filter *filter;
    bool is_unfiltered, only_waits;
    sample_run_fn *visit;
    void *context;
    struct map wait_stacks; /* by a stack and a state: that stack with the state's marker under it */
    sample_vec cpu, run;
};

static void trail_deinit(struct trail *trail)
{
    map_deinit(&trail->wait_stacks);
    vec_deinit(&trail->cpu);
    vec_deinit(&trail->run);
}
DEFINE_DEINIT(trail_deinit, struct trail)

bool metric_sample_kind(enum metric metric, enum sample_kind *out)
{
    *out = metric == METRIC_CPU ? SAMPLES_CPU : SAMPLES_WALL;
    return metric == METRIC_CPU || metric == METRIC_WALL || metric == METRIC_WAIT;
}

bool metric_is_timed(const struct recording *recording, enum metric metric)
{
    enum sample_kind kind;
    const char *setting = recording_provenance(recording, "setting.sample_times");
    return metric_sample_kind(metric, &kind) && recording_has(recording, metric) && setting &&
           !text_equal(setting, "off");
}

int64_t metric_sample_count(const struct recording *recording, enum metric metric, int64_t since, int64_t until)
{
    enum sample_kind kind;
    if (!metric_sample_kind(metric, &kind) || !recording_has(recording, metric))
        return UNKNOWN;
    int64_t count = 0;
    for (enum sample_kind needed = SAMPLES_CPU; needed <= kind; needed++) {
        struct sample_condition condition;
        CLEANUP(error_free) struct error *error = samples_condition(recording, needed, since, until, &condition);
        if (error || condition.missing_until)
            return UNKNOWN;
        count += condition.count;
    }
    return count;
}

static void find_wait_stacks(struct trail *trail, enum thread_state state)
{
    const struct recording *recording = trail->filter->recording;
    CLEANUP(free) char *marker = xformat(WAIT_MARKER_FORMAT, thread_state_name(state));
    for (uint32_t id = 1; id < recording->stack_count; id++) {
        const struct function *function = stack_function(recording, id);
        if (function->kind == FUNCTION_MARKER && text_equal(function->name, marker))
            map_put(&trail->wait_stacks, map_pair(recording->stacks[id].parent, state), id);
    }
}

/* Adds the part of a stretch between two times. It joins the previous part if nothing tells them apart. */
static void add_part(struct trail *trail, struct sample part, int64_t start, int64_t end)
{
    part.stack = trail->is_unfiltered ? part.stack : filter_stack(trail->filter, part.stack);
    if (!part.stack || end <= start || (!trail->is_unfiltered && !trail->filter->label_sets[part.labels]))
        return;
    struct sample *last = trail->run.count ? &VEC_LAST(&trail->run) : NULL;
    bool is_joined = last && last->time == start && last->stack == part.stack && last->state == part.state &&
                     last->labels == part.labels && (!part.count || !thread_state_is_blocked(part.state));
    part.time = end;
    part.weight = end - start + (is_joined ? last->weight : 0);
    trail->run.count -= is_joined;
    VEC_PUSH(&trail->run, part);
}

/* Gives the index of the first CPU sample that does not come before this thread and time. */
static size_t find_cpu_sample(const sample_vec *cpu, uint32_t thread, int64_t time)
{
    size_t low = 0, high = cpu->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const struct sample *at = &cpu->items[middle];
        if (at->thread < thread || (at->thread == thread && at->time < time))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void add_with_stacks(struct trail *trail, const struct sample *stretch)
{
    int64_t start = stretch->time - stretch->weight;
    const struct sample *end = trail->cpu.items + trail->cpu.count;
    const struct sample *at = trail->cpu.items + find_cpu_sample(&trail->cpu, stretch->thread, start);
    at -= at > trail->cpu.items && at[-1].thread == stretch->thread;
    for (; at < end && at->thread == stretch->thread && start < stretch->time; at++) {
        int64_t from = MIN(MAX(start, at->time - FARTHEST_SAMPLE), stretch->time);
        int64_t to = MIN(stretch->time, at->time + FARTHEST_SAMPLE);
        if (at + 1 < end && at[1].thread == at->thread)
            to = MIN(to, at->time + (at[1].time - at->time) / 2 / SAMPLE_TIME_UNIT * SAMPLE_TIME_UNIT);
        struct sample part = *stretch;
        part.labels = at->labels;
        uint64_t stack = at->stack;
        if (part.state == THREAD_RUNNING || map_get(&trail->wait_stacks, map_pair(at->stack, part.state), &stack))
            part.stack = (uint32_t)stack;
        add_part(trail, *stretch, start, from);
        add_part(trail, part, from, to);
        start = MAX(from, to);
    }
    add_part(trail, *stretch, start, stretch->time);
}

static void take_run(const struct sample *samples, size_t count, void *context)
{
    struct trail *trail = context;
    trail->run.count = 0;
    for (const struct sample *sample = samples; sample < samples + count; sample++) {
        if (thread_state_is_blocked(sample->state))
            add_part(trail, *sample, sample->time - sample->weight, sample->time);
        else if (sample->state != THREAD_RUNNING || !trail->only_waits)
            add_with_stacks(trail, sample);
    }
    if (trail->run.count)
        trail->visit(trail->run.items, trail->run.count, trail->context);
}

struct error *metric_samples_visit(const struct filter *filter, enum metric metric, const struct sample_query *query,
                                   sample_run_fn *visit, void *context)
{
    if (metric == METRIC_CPU) {
        struct sample_query cpu = *query;
        cpu.kind = SAMPLES_CPU;
        return samples_visit(filter, &cpu, visit, context);
    }
    CLEANUP(trail_deinit) struct trail trail = {filter, query->is_unfiltered, metric == METRIC_WAIT, visit, context};
    find_wait_stacks(&trail, THREAD_RUNNABLE);
    find_wait_stacks(&trail, THREAD_THROTTLED);
    int64_t end = MIN(query->until, MIN(filter->recording->duration, SAMPLE_TIME_MAX));
    int64_t width = MAX(SHORTEST_WINDOW, (end - query->since) / MOST_WINDOWS / NS_PER_SECOND * NS_PER_SECOND);
    for (int64_t since = query->since; since < end; since += width) {
        struct sample_query wall = {SAMPLES_WALL, since, MIN(since + width, end), query->thread, true};
        struct sample_query cpu = {SAMPLES_CPU, since - FARTHEST_SAMPLE, wall.until + FARTHEST_SAMPLE, wall.thread,
                                   true};
        trail.cpu.count = 0;
        TRY(samples_read(filter, &cpu, &trail.cpu));
        TRY(samples_visit(filter, &wall, take_run, &trail));
    }
    return NULL;
}
