#include "analysis/trace/calls.h"

#include <math.h>

#include "analysis/profile.h"
#include "analysis/trace/phases.h"
#include "analysis/trace/trace_sites.h"
#include "base/hash.h"
#include "base/intern.h"
#include "store/read_trace.h"

#define NOT_COUNTED UINT32_MAX

/* This holds the lowest and the highest of a figure, of which each repetition has one. */
struct range {
    double low, high, sum;
    uint32_t count;
};

struct function_sums {
    struct call_function figures;
    uint32_t group;
    duration_counts durations;
    size_t merged_durations; /* how many there were after they were last merged */
    struct range totals;
};

/* A group is the repetitions of the phases with one name, or whatever ran outside any phase. */
struct group {
    struct call_phase figures;
    struct range elapsed;
    VEC(struct call_edge) edges;
};

struct gathering {
    const struct recording *recording;
    struct filter *filter;
    struct calls *calls;
    VEC(struct group) groups;
    uint32_t *group_of; /* by repetition; NOT_COUNTED if it is left out */
    VEC(struct function_sums) functions;
    struct map function_indexes;  /* group and function -> index + 1 */
    struct map repetition_totals; /* repetition and function's index -> its total time */
    struct map edge_indexes;      /* hash of group and edge -> index + 1 */
    call_sites sites;
};

static void gathering_deinit(struct gathering *gathering)
{
    if (gathering->filter)
        filter_destroy(gathering->filter);
    VEC_FOREACH (group, &gathering->groups)
        vec_deinit(&group->edges);
    VEC_FOREACH (function, &gathering->functions)
        vec_deinit(&function->durations);
    vec_deinit(&gathering->groups);
    vec_deinit(&gathering->functions);
    vec_deinit(&gathering->sites);
    map_deinit(&gathering->function_indexes);
    map_deinit(&gathering->repetition_totals);
    map_deinit(&gathering->edge_indexes);
    free(gathering->group_of);
}
DEFINE_DEINIT(gathering_deinit, struct gathering)

static void range_add(struct range *range, double value)
{
    range->low = range->count ? fmin(range->low, value) : value;
    range->high = range->count ? fmax(range->high, value) : value;
    range->sum += value;
    range->count++;
}

/* Repetitions that gave no figure count as zero. */
static double range_spread(struct range range, uint32_t repetitions)
{
    if (repetitions < 2 || range.sum <= 0)
        return NAN;
    return 100 * (range.high - (range.count < repetitions ? 0 : range.low)) / (range.sum / repetitions);
}

static void add_to(int64_t *sum, int64_t term)
{
    *sum = wrapping_add(*sum, term);
}

static double per_iteration_of(const struct phase *repetition, int64_t value)
{
    return (double)value / (double)(repetition->iterations > 0 ? repetition->iterations : 1);
}

/* ---- Repetitions ---- */

static bool is_in_range(const struct filter *filter, const struct phase *phase)
{
    const struct checkpoint *checkpoints = filter->recording->checkpoints;
    return filter->is_whole_time ||
           (phase->started >= checkpoints[filter->first].time && phase->ended <= checkpoints[filter->last].time);
}

static void count_repetition(struct gathering *gathering, struct group *group, const struct repetition *repetition)
{
    const struct phase *phase = &gathering->recording->phases[repetition->id];
    struct call_phase *figures = &group->figures;
    figures->repetitions++;
    bool is_whole = repetition->elapsed != UNKNOWN && is_in_range(gathering->filter, phase);
    if (!is_whole || phase->iterations <= 0 || figures->iterations == UNKNOWN)
        figures->iterations = UNKNOWN;
    else
        add_to(&figures->iterations, phase->iterations);
    if (repetition->elapsed != UNKNOWN) {
        add_to(&figures->elapsed, repetition->elapsed);
        range_add(&group->elapsed, per_iteration_of(phase, repetition->elapsed));
    }
}

static struct error *group_repetitions(struct gathering *gathering, const struct selection *selection)
{
    const struct recording *recording = gathering->recording;
    CLEANUP(repetitions_deinit) struct repetitions repetitions = {0};
    TRY(repetitions_read(recording, selection, &repetitions));
    gathering->group_of = xreallocarray(NULL, recording->phase_count, sizeof *gathering->group_of);
    memset(gathering->group_of, 0xff, recording->phase_count * sizeof *gathering->group_of);

    CLEANUP(interner_deinit) struct interner names = {0};
    for (size_t i = 0; i < repetitions.count; i++) {
        const struct repetition *repetition = &repetitions.items[i];
        const char *name = recording->phases[repetition->id].name;
        uint32_t index = intern(&names, name);
        if (index == gathering->groups.count)
            VEC_ADD(&gathering->groups)->figures.name = name;
        struct group *group = &gathering->groups.items[index];
        group->figures.failed += repetition->verdict == VERDICT_FAIL;
        if (repetition->verdict == VERDICT_FAIL && !selection->include_failed)
            continue;
        gathering->group_of[repetition->id] = index;
        count_repetition(gathering, group, repetition);
    }
    if (gathering->filter->phases[0]) {
        gathering->group_of[0] = (uint32_t)gathering->groups.count;
        VEC_ADD(&gathering->groups)->figures = (struct call_phase){.iterations = UNKNOWN, .elapsed = UNKNOWN};
    }
    return NULL;
}

/* Gives NOT_COUNTED if the selection leaves out the thread or the repetition. */
static uint32_t group_of_work(const struct gathering *gathering, uint64_t thread, uint64_t phase)
{
    if (thread >= gathering->recording->thread_count || phase >= gathering->recording->phase_count ||
        !gathering->filter->threads[thread])
        return NOT_COUNTED;
    return gathering->group_of[phase];
}

/* ---- Functions ---- */

static int compare_durations(const void *a, const void *b)
{
    return COMPARE(((const struct duration_count *)a)->duration, ((const struct duration_count *)b)->duration);
}

static void merge_durations(struct function_sums *function)
{
    duration_counts *durations = &function->durations;
    VEC_SORT(durations, compare_durations);
    size_t kept = 0;
    VEC_FOREACH (bucket, durations) {
        if (kept && durations->items[kept - 1].duration == bucket->duration)
            add_to(&durations->items[kept - 1].count, bucket->count);
        else
            durations->items[kept++] = *bucket;
    }
    function->merged_durations = durations->count = kept;
}

/* Gives the least duration that this share of the calls did not exceed. Equal durations must have been merged. */
static int64_t percentile(const duration_counts *durations, double share)
{
    double total = 0, seen = 0;
    VEC_FOREACH (bucket, durations)
        total += (double)bucket->count;
    VEC_FOREACH (bucket, durations) {
        seen += (double)bucket->count;
        if (seen >= share * total)
            return bucket->duration;
    }
    return UNKNOWN;
}

static struct function_sums *function_in(struct gathering *gathering, uint32_t group, uint32_t function)
{
    uint64_t *index = map_slot(&gathering->function_indexes, map_pair(group, function), NULL);
    if (!*index) {
        struct call_function figures = {.function = function, .min = UNKNOWN, .max = UNKNOWN};
        VEC_PUSH(&gathering->functions, (struct function_sums){.figures = figures, .group = group});
        *index = gathering->functions.count;
    }
    return &gathering->functions.items[*index - 1];
}

static struct error *add_function(const struct stored_traced_function *stored, void *context)
{
    struct gathering *gathering = context;
    uint32_t group = group_of_work(gathering, stored->thread, stored->phase);
    if (group == NOT_COUNTED)
        return NULL;
    struct function_sums *function =
        function_in(gathering, group, function_at_location(gathering->recording, stored->function));
    struct call_function *figures = &function->figures;
    add_to(&figures->calls, stored->calls);
    add_to(&figures->untimed, stored->untimed);
    add_to(&figures->abandoned, stored->abandoned);
    add_to(&figures->self, stored->self);
    add_to(&figures->total, stored->total);
    add_to(&figures->raw_self, stored->raw_self);
    add_to(&figures->raw_total, stored->raw_total);
    if (stored->phase) {
        uint64_t key = map_pair((uint32_t)stored->phase, (uint32_t)(function - gathering->functions.items));
        *map_slot(&gathering->repetition_totals, key, NULL) += (uint64_t)stored->total;
    }

    if (stored->min != UNKNOWN && (figures->min == UNKNOWN || stored->min < figures->min))
        figures->min = stored->min;
    figures->max = MAX(figures->max, stored->max);
    VEC_FOREACH (bucket, &stored->durations)
        VEC_PUSH(&function->durations, *bucket);
    if (function->durations.count > 2 * function->merged_durations + 4096)
        merge_durations(function);
    return NULL;
}

/* ---- Edges ---- */

static struct error *add_edge(const struct stored_call_edge *stored, void *context)
{
    struct gathering *gathering = context;
    uint32_t group_index = group_of_work(gathering, stored->thread, stored->phase);
    uint64_t site_id = stored->site;
    if (group_index == NOT_COUNTED || site_id >= gathering->sites.count)
        return NULL;
    struct group *group = &gathering->groups.items[group_index];
    const struct call_site *site = &gathering->sites.items[site_id];
    struct call_edge edge = {function_at_location(gathering->recording, stored->caller), site->function, site->file,
                             site->line};
    uint64_t *index =
        map_slot(&gathering->edge_indexes, hash_combine(hash_bytes(&edge, sizeof edge), group_index), NULL);
    if (!*index || *index > group->edges.count) {
        VEC_PUSH(&group->edges, edge);
        *index = group->edges.count;
    }
    add_to(&group->edges.items[*index - 1].calls, stored->calls);
    add_to(&group->edges.items[*index - 1].total, stored->total);
    return NULL;
}

/* ---- Allocations ---- */

/* Gives the innermost function of the stack that was traced in this group, or NULL. */
static struct function_sums *traced_function_of(const struct gathering *gathering, uint32_t group, uint32_t stack)
{
    const struct recording *recording = gathering->recording;
    uint64_t index;
    for (; stack && gathering->functions.count; stack = recording->stacks[stack].parent)
        if (map_get(&gathering->function_indexes, map_pair(group, stack_frame(recording, stack)->function), &index))
            return &gathering->functions.items[index - 1];
    return NULL;
}

static struct error *read_allocations(struct gathering *gathering, const struct selection *selection,
                                      enum metric metric)
{
    CLEANUP(profile_destroy) struct profile *profile = NULL;
    TRY(profile_read(gathering->recording, selection, metric, &profile));
    gathering->calls->allocs_estimated = profile->is_estimated;
    for (size_t i = 0; i < profile->entry_count; i++) {
        const struct profile_entry *entry = &profile->entries[i];
        uint32_t group = gathering->group_of[entry->phase];
        if (group == NOT_COUNTED)
            continue;
        struct call_phase *figures = &gathering->groups.items[group].figures;
        add_to(metric == METRIC_ALLOCS ? &figures->allocs : &figures->allocated, entry->weight.value);
        struct function_sums *function =
            metric == METRIC_ALLOCS ? traced_function_of(gathering, group, entry->stack) : NULL;
        if (function)
            add_to(&function->figures.allocs, entry->weight.value);
    }
    return NULL;
}

/* ---- The result ---- */

static struct error *add_process(const struct stored_traced_process *stored, void *context)
{
    const struct gathering *gathering = context;
    struct calls *calls = gathering->calls;
    if (stored->process >= gathering->recording->process_count || !gathering->filter->processes[stored->process])
        return NULL;
    calls->is_traced = true;
    add_to(&calls->dropped, stored->dropped);
    calls->hook_ns = stored->hook_ns;
    calls->clock = stored->clock ? stored->clock : calls->clock;
    return NULL;
}

static int compare_functions(const void *a, const void *b)
{
    const struct call_function *first = a, *second = b;
    int order = COMPARE(second->self, first->self);
    order = order ? order : COMPARE(second->calls, first->calls);
    return order ? order : COMPARE(first->function, second->function);
}

static int compare_edges(const void *a, const void *b)
{
    const struct call_edge *first = a, *second = b;
    int order = COMPARE(second->calls, first->calls);
    return order ? order : memcmp(first, second, offsetof(struct call_edge, calls));
}

static void finish_function(struct function_sums *function, struct call_phase *phase, bool with_heap)
{
    struct call_function *figures = &function->figures;
    merge_durations(function);
    /* A function may have been called before the phase and only return inside it. Its call is then counted
     * elsewhere. */
    if (!figures->calls) {
        function->durations.count = 0;
        figures->min = figures->max = UNKNOWN;
    }
    figures->median = percentile(&function->durations, 0.5);
    figures->p99 = percentile(&function->durations, 0.99);
    figures->total = MAX(figures->total, figures->self); /* each was kept from going below zero on its own */
    figures->spread = range_spread(function->totals, phase->repetitions);
    if (!with_heap)
        figures->allocs = UNKNOWN;
    add_to(&phase->calls, figures->calls);
    add_to(&phase->self, figures->self);
    phase->functions[phase->function_count++] = *figures;
}

static void finish(struct gathering *gathering, bool with_heap)
{
    struct map_entry entry;
    for (size_t at = 0; map_next(&gathering->repetition_totals, &at, &entry);)
        range_add(&gathering->functions.items[(uint32_t)entry.key].totals,
                  per_iteration_of(&gathering->recording->phases[entry.key >> 32], (int64_t)entry.value));
    CLEANUP(free) size_t *counts = xcalloc(gathering->groups.count + 1, sizeof *counts);
    VEC_FOREACH (function, &gathering->functions)
        counts[function->group]++;
    for (size_t i = 0; i < gathering->groups.count; i++)
        gathering->groups.items[i].figures.functions = xcalloc(counts[i] + 1, sizeof(struct call_function));
    VEC_FOREACH (function, &gathering->functions)
        finish_function(function, &gathering->groups.items[function->group].figures, with_heap);

    struct calls *calls = gathering->calls;
    calls->phases = xcalloc(gathering->groups.count + 1, sizeof *calls->phases);
    VEC_FOREACH (group, &gathering->groups) {
        struct call_phase *phase = &group->figures;
        if (!phase->name && !phase->function_count) {
            free(phase->functions);
            continue;
        }
        qsort(phase->functions, phase->function_count, sizeof *phase->functions, compare_functions);
        VEC_SORT(&group->edges, compare_edges);
        while (group->edges.count && !VEC_LAST(&group->edges).calls)
            group->edges.count--;
        phase->edge_count = group->edges.count;
        phase->edges = TAKE(group->edges.items);
        phase->spread = range_spread(group->elapsed, group->elapsed.count);
        if (!phase->repetitions)
            phase->iterations = phase->elapsed = UNKNOWN;
        if (!with_heap)
            phase->allocs = phase->allocated = UNKNOWN;
        calls->phases[calls->phase_count++] = *phase;
    }
}

static struct error *gather(struct gathering *gathering, const struct selection *selection)
{
    const struct recording *recording = gathering->recording;
    struct reader *reader = recording->reader;
    TRY(filter_create(recording, selection, &gathering->filter));
    TRY(group_repetitions(gathering, selection));
    TRY(read_traced_processes(reader, add_process, gathering));
    TRY(call_sites_read(recording, &gathering->sites));
    int64_t first = recording->checkpoints[gathering->filter->first].id;
    int64_t last = recording->checkpoints[gathering->filter->last].id;
    TRY(read_traced_functions(reader, first, last, add_function, gathering));
    TRY(read_call_edges(reader, first, last, add_edge, gathering));
    struct calls *calls = gathering->calls;
    calls->standing = standing_of(gathering->filter, METRIC_CALLS);
    calls->allocs_standing = standing_of(gathering->filter, METRIC_ALLOCS);
    bool with_heap = calls->allocs_standing.kind != STANDING_UNKNOWN;
    if (with_heap) {
        TRY(read_allocations(gathering, selection, METRIC_ALLOCS));
        TRY(read_allocations(gathering, selection, METRIC_ALLOCATED));
    }
    finish(gathering, with_heap);
    return NULL;
}

struct error *calls_read(const struct recording *recording, const struct selection *selection, struct calls **out)
{
    if (recording->phase_count <= 1)
        TRY(recording_require(recording, METRIC_CALLS));
    struct selection applied = selection ? *selection : (struct selection){0};
    applied.focus = applied.ignore = NULL;
    applied.wait_kind = NULL;
    applied.form = FORM_RECORDED;
    applied.charge = CHARGE_LEAF;

    CLEANUP(calls_destroy) struct calls *calls = xcalloc(1, sizeof *calls);
    calls->recording = recording;
    CLEANUP(gathering_deinit) struct gathering gathering = {.recording = recording, .calls = calls};
    TRY(gather(&gathering, &applied));
    *out = TAKE(calls);
    return NULL;
}

void calls_destroy(struct calls *calls)
{
    if (!calls)
        return;
    for (size_t i = 0; i < calls->phase_count; i++) {
        free(calls->phases[i].functions);
        free(calls->phases[i].edges);
    }
    free(calls->phases);
    free(calls);
}

double calls_per_iteration(const struct call_phase *phase, int64_t value)
{
    return phase->iterations <= 0 || value == UNKNOWN ? NAN : (double)value / (double)phase->iterations;
}
