#include "analysis/memory/growth.h"

#include <math.h>

#include "analysis/history.h"
#include "analysis/memory/memory_scope.h"
#include "base/clock.h"
#include "base/map.h"

enum {
    STEPS = 128,
    WINDOWS = 8,
    LEAST_GAIN = 4096,
};

/* Growth is steady while its last stretch keeps this share of its mean slope. */
#define STEADY_SLOPE 0.25

/* ---- Judging one level ---- */

/* The floor of a series is its lowest point in each stretch of time. Buffers come and go above the floor, but memory
 * that has leaked raises it. */
struct floor {
    size_t count;
    size_t at[WINDOWS];
    double time[WINDOWS], level[WINDOWS];
};

static struct floor find_floor(const int64_t *times, const int64_t *levels, size_t count)
{
    struct floor floor = {.count = MIN(count, WINDOWS)};
    for (size_t window = 0; window < floor.count; window++) {
        size_t lowest = window * count / floor.count, end = (window + 1) * count / floor.count;
        for (size_t i = lowest; i < end; i++)
            if (levels[i] < levels[lowest])
                lowest = i;
        floor.at[window] = lowest;
        floor.time[window] = (double)times[lowest];
        floor.level[window] = (double)levels[lowest];
    }
    return floor;
}

static double slope(const struct floor *floor, size_t from, size_t to)
{
    return (floor->level[to] - floor->level[from]) / fmax(floor->time[to] - floor->time[from], 1);
}

/* A vector or a hash table that doubles its size stays level for longer each time, although it keeps growing. This
 * recognises that pattern. */
static bool keeps_doubling(const int64_t *times, const int64_t *levels, size_t count, size_t *last_jump)
{
    size_t jumps = 0, last = 0, before_last = 0;
    for (size_t i = 1; i < count; i++) {
        if (levels[i] == levels[i - 1])
            continue;
        if ((double)levels[i] < 1.4 * (double)levels[i - 1])
            return false;
        jumps++;
        before_last = last;
        last = i;
    }
    *last_jump = last;
    double pause = (double)times[last] - (double)times[before_last];
    return jumps >= 3 && last > before_last + 1 && (double)times[count - 1] - (double)times[last] <= 2.5 * pause;
}

enum growth_verdict growth_judge(const int64_t *times, const int64_t *levels, size_t count, size_t *first, size_t *last)
{
    if (count < GROWTH_MIN_POINTS)
        return GROWTH_NONE;
    *first = 0;
    if (keeps_doubling(times, levels, count, last))
        return GROWTH_STEADY;

    struct floor floor = find_floor(times, levels, count);
    size_t start = 0, end = floor.count - 1, rises = 0;
    double gain = floor.level[end] - floor.level[0], largest_drop = 0;
    for (size_t i = 1; i <= end; i++) {
        largest_drop = fmax(largest_drop, floor.level[i - 1] - floor.level[i]);
        rises += floor.level[i] > floor.level[i - 1];
        if (floor.level[i] <= floor.level[0])
            start = i;
    }
    if (gain <= 4 * largest_drop)
        return GROWTH_NONE;

    *first = floor.at[start];
    size_t stretches = end - start;
    if (slope(&floor, end - 1, end) >= STEADY_SLOPE * slope(&floor, start, end)) {
        *last = floor.at[end];
        return stretches >= GROWTH_MIN_POINTS - 1 && 3 * rises >= 2 * stretches ? GROWTH_STEADY : GROWTH_NONE;
    }
    for (*last = *first + 1; (double)levels[*last] < floor.level[end] - gain / 50;)
        ++*last;
    return GROWTH_LEVELLED;
}

/* ---- Judging each stack ---- */

struct series {
    uint32_t process, stack;
    int64_t levels[STEPS + 1];
    double variances[STEPS + 1];
};

typedef VEC(struct series) series_vec;

static uint64_t key_of(const struct history *history, const struct profile_entry *entry)
{
    return map_pair(history->recording->threads[entry->thread].process, entry->stack);
}

/* Most stacks never gain enough to matter, and get no series. */
static void find_candidates(const struct history *history, struct map *series_of_key, series_vec *series)
{
    CLEANUP(map_deinit) struct map gains = {0};
    for (size_t i = history->starts[1]; i < history->starts[history->step_count]; i++) {
        const struct profile_entry *entry = &history->entries[i];
        uint64_t key = key_of(history, entry);
        if (entry->weight.value <= 0)
            continue;
        /* The count of rising steps is in the high half, and the gain, capped, in the low one. */
        uint64_t *gain = map_slot(&gains, key, NULL);
        *gain = map_pair((uint32_t)(*gain >> 32) + 1,
                         (uint32_t)MIN((uint32_t)*gain + (uint64_t)entry->weight.value, LEAST_GAIN));
        if (*gain >> 32 >= 2 && (uint32_t)*gain >= LEAST_GAIN && !map_find(series_of_key, key)) {
            map_put(series_of_key, key, series->count);
            struct series *added = VEC_ADD(series);
            added->process = (uint32_t)(key >> 32);
            added->stack = entry->stack;
        }
    }
}

static void build_series(const struct history *history, series_vec *series)
{
    CLEANUP(map_deinit) struct map series_of_key = {0};
    find_candidates(history, &series_of_key, series);
    for (uint32_t step = 0; step < history->step_count; step++) {
        for (size_t i = history->starts[step]; i < history->starts[step + 1]; i++) {
            uint64_t index;
            if (!series->count || !map_get(&series_of_key, key_of(history, &history->entries[i]), &index))
                continue;
            struct series *one = &series->items[index];
            one->levels[step] = wrapping_add(one->levels[step], history->entries[i].weight.value);
            one->variances[step] += history->entries[i].weight.variance;
        }
    }
    VEC_FOREACH (one, series) {
        for (uint32_t step = 1; step < history->step_count; step++) {
            one->levels[step] = wrapping_add(one->levels[step], one->levels[step - 1]);
            one->variances[step] += one->variances[step - 1];
        }
    }
}

/* Finds the steps during which a process was running, and returns how many there are. The last one is left out, since a
 * program frees much of its memory as it exits. */
static size_t steps_alive(const struct history *history, const struct process *process, size_t *first)
{
    size_t end = history->step_count;
    for (*first = 0; *first < end && history->times[*first] <= process->started;)
        ++*first;
    while (end > *first && process->ended != UNKNOWN && history->times[end - 1] >= process->ended)
        end--;
    return end - *first;
}

static void judge_series(const struct memory_scope *scope, const struct history *history, const struct series *series,
                         struct growth *growth)
{
    size_t offset, first, last, count = steps_alive(history, &scope->recording->processes[series->process], &offset);
    const int64_t *times = history->times + offset, *levels = series->levels + offset;
    enum growth_verdict verdict = growth_judge(times, levels, count, &first, &last);
    if (verdict == GROWTH_NONE)
        return;
    struct growth_site site = {
        .verdict = verdict,
        .metric = history->metric,
        .process = series->process,
        .stack = series->stack,
        .site = scope->filter->charged[series->stack],
        .gain = {(int64_t)((uint64_t)levels[last] - (uint64_t)levels[first]),
                 fmax(series->variances[offset + last] + series->variances[offset + first], 0)},
        .since = times[first],
        .until = times[last],
        .bytes = levels[count - 1],
        .shape_count = (uint32_t)MIN(count, GROWTH_SHAPE_POINTS),
    };
    if (site.gain.value < LEAST_GAIN || (double)site.gain.value < 2 * sqrt(site.gain.variance))
        return;
    double seconds = fmax((double)site.until - (double)site.since, 1) / NS_PER_SECOND;
    site.rate = (int64_t)fmin((double)site.gain.value / seconds, 0x1p62);
    for (size_t i = 0; i < site.shape_count; i++)
        site.shape[i] = levels[i * (count - 1) / (site.shape_count - 1)];
    VEC_PUSH(&growth->sites, site);
}

static struct error *judge_metric(const struct memory_scope *scope, enum metric metric, struct growth *growth)
{
    if (!memory_scope_has(scope, metric_info(metric)->source))
        return NULL;
    CLEANUP(history_destroy) struct history *history = NULL;
    TRY(history_read(scope->recording, &scope->selection, metric, STEPS, &history));
    for (uint32_t id = 1; id < scope->recording->process_count; id++) {
        size_t first;
        growth->is_judged |= scope->filter->processes[id] &&
                             steps_alive(history, &scope->recording->processes[id], &first) >= GROWTH_MIN_POINTS;
    }
    CLEANUP(vec_deinit) series_vec series = {0};
    if (growth->is_judged)
        build_series(history, &series);
    VEC_FOREACH (one, &series)
        judge_series(scope, history, one, growth);
    return NULL;
}

static int compare_sites(const void *left, const void *right)
{
    const struct growth_site *a = left, *b = right;
    if (a->verdict != b->verdict)
        return COMPARE(b->verdict, a->verdict);
    return a->gain.value != b->gain.value ? COMPARE(b->gain.value, a->gain.value) : COMPARE(a->stack, b->stack);
}

struct error *growth_read(const struct recording *recording, const struct selection *selection, struct growth **out)
{
    CLEANUP(memory_scope_deinit) struct memory_scope scope = {0};
    TRY(memory_scope_init(&scope, recording, selection));
    CLEANUP(growth_destroy) struct growth *growth = xcalloc(1, sizeof *growth);
    growth->standing = standing_of(scope.filter, METRIC_GROWTH);
    if (scope.filter->last - scope.filter->first + 1 >= GROWTH_MIN_POINTS) {
        TRY(judge_metric(&scope, METRIC_LIVE, growth));
        TRY(judge_metric(&scope, METRIC_MAPPED, growth));
    }
    VEC_SORT(&growth->sites, compare_sites);
    *out = TAKE(growth);
    return NULL;
}

void growth_destroy(struct growth *growth)
{
    if (growth)
        vec_deinit(&growth->sites);
    free(growth);
}
