#include "analysis/trace/slowest.h"

#include "analysis/shape.h"
#include "analysis/time/samples.h"
#include "base/map.h"
#include "store/read_trace.h"

enum {
    LEAST_GRAINS = 10
};

struct search {
    struct slowest *slowest;
    const struct filter *filter;
    const bool *functions;
    call_sites sites;
    size_t limit;
    enum sample_kind kind;
    int64_t wall_period;
    struct map times; /* by the index of a call and a stack */
};

/* ---- The calls ---- */

static struct error *take_floor(int64_t location, int64_t duration, void *context)
{
    struct search *search = context;
    if (!search->functions || search->functions[function_at_location(search->filter->recording, location)])
        search->slowest->floor = MAX(search->slowest->floor, duration);
    return NULL;
}

static bool is_selected(const struct filter *filter, const struct slow_call *call)
{
    const struct recording *recording = filter->recording;
    return call->thread < recording->thread_count && filter->threads[call->thread] &&
           call->phase < recording->phase_count && filter->phases[call->phase] &&
           (!recording->phases[call->phase].failure || filter->selection.include_failed) &&
           call->end >= filter->asked_since && (!filter->selection.has_until || call->start <= filter->asked_until);
}

static struct error *take_call(const struct slow_call *call, void *context)
{
    struct search *search = context;
    struct slowest *slowest = search->slowest;
    slowest->has_any = true;
    if (slowest->calls.count == search->limit || call->duration < slowest->floor || call->site >= search->sites.count ||
        !is_selected(search->filter, call))
        return NULL;
    struct call_site site = search->sites.items[call->site];
    if (!search->functions || search->functions[site.function])
        VEC_PUSH(&slowest->calls, (struct slowest_call){*call, site});
    return NULL;
}

/* ---- The samples inside them ---- */

/* Gives the innermost part of the stack that ends in the function, or 0. */
static uint32_t find_in_stack(const struct recording *recording, uint32_t stack, uint32_t function)
{
    while (stack && stack_frame(recording, stack)->function != function)
        stack = recording->stacks[stack].parent;
    return stack;
}

/* The ends of a wait are known only to a period, so a short overlap may belong to the wait before or after the call. */
static int64_t time_inside(const struct search *search, const struct slowest_call *call, const struct sample *sample)
{
    int64_t overlap = MIN(sample->time, call->stored.end) - MAX(sample->time - sample->weight, call->stored.start);
    if (search->kind == SAMPLES_CPU)
        return sample->time <= call->stored.end ? overlap : 0;
    if (sample->state == THREAD_RUNNING || overlap <= 0)
        return 0;
    if (overlap > search->wall_period)
        return overlap;
    bool is_mostly_inside = 2 * overlap >= sample->weight;
    return is_mostly_inside && find_in_stack(search->filter->recording, sample->stack, call->site.function) ? overlap
                                                                                                            : 0;
}

static uint64_t key_of(size_t call, enum thread_state state, uint32_t id)
{
    return map_pair((uint32_t)call * THREAD_STATE_COUNT + state, id);
}

static void take_samples(const struct sample *samples, size_t count, void *context)
{
    struct search *search = context;
    for (size_t index = 0; count && index < search->slowest->calls.count; index++) {
        struct slowest_call *call = &search->slowest->calls.items[index];
        if (call->lacks_times || call->stored.thread != samples->thread || samples[count - 1].time < call->stored.start)
            continue;
        for (const struct sample *sample = samples; sample < samples + count; sample++) {
            int64_t time = time_inside(search, call, sample);
            if (time <= 0)
                continue;
            *map_slot(&search->times, key_of(index, sample->state, sample->stack), NULL) += (uint64_t)time;
            call->cpu_samples += search->kind == SAMPLES_CPU ? sample->count : 0;
        }
    }
}

static int heaviest_first(const void *a, const void *b)
{
    const struct call_part *first = a, *second = b;
    return COMPARE(second->time, first->time) ?: COMPARE(first->stack, second->stack);
}

/* A sample stands for more time than a short call has, so the parts are scaled down to fit. */
static void finish_call(struct slowest_call *call)
{
    double sum = 0;
    VEC_FOREACH (part, &call->parts)
        sum += (double)part->time;
    call->unsampled = call->stored.duration;
    VEC_FOREACH (part, &call->parts) {
        if (sum > (double)call->stored.duration)
            part->time = (int64_t)((double)part->time / sum * (double)call->stored.duration);
        call->unsampled -= MIN(part->time, call->unsampled);
    }
    VEC_SORT(&call->parts, heaviest_first);
}

static void make_parts(const struct search *search)
{
    const struct recording *recording = search->filter->recording;
    CLEANUP(map_deinit) struct map places = {0};
    struct map_entry entry;
    for (size_t at = 0; map_next(&search->times, &at, &entry);) {
        size_t index = (entry.key >> 32) / THREAD_STATE_COUNT;
        struct slowest_call *call = &search->slowest->calls.items[index];
        struct call_part found = {(entry.key >> 32) % THREAD_STATE_COUNT,
                                  .stack = stack_shaped(recording, (uint32_t)entry.key)};
        while (found.stack && stack_function(recording, found.stack)->kind == FUNCTION_MARKER)
            found.stack = recording->stacks[found.stack].parent;
        found.function = found.stack ? stack_frame(recording, found.stack)->function : 0;
        uint64_t *place = map_slot(&places, key_of(index, found.state, found.function), NULL);
        if (!*place) {
            VEC_PUSH(&call->parts, found);
            *place = call->parts.count;
        }
        struct call_part *part = &call->parts.items[*place - 1];
        part->time += (int64_t)entry.value;
        if ((int64_t)entry.value > part->stack_time) {
            part->stack = found.stack;
            part->stack_time = (int64_t)entry.value;
        }
    }
    VEC_FOREACH (call, &search->slowest->calls)
        finish_call(call);
}

/* Samples that were thinned still serve for a call that is much longer than their grain. */
static struct error *find_lack(const struct recording *recording, int64_t since, int64_t until, int64_t duration,
                               bool *lacks)
{
    for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++) {
        struct sample_condition condition;
        TRY(samples_condition(recording, kind, since, until, &condition));
        *lacks |= condition.missing_until || condition.grain > duration / LEAST_GRAINS;
    }
    return NULL;
}

static struct error *explain_calls(struct search *search)
{
    struct sample_query query = {.since = INT64_MAX, .is_unfiltered = true};
    VEC_FOREACH (call, &search->slowest->calls) {
        query.since = MIN(query.since, call->stored.start);
        query.until = MAX(query.until, call->stored.end + 1);
    }
    bool any_lacks = false;
    TRY(find_lack(search->filter->recording, query.since, query.until, 0, &any_lacks));
    VEC_FOREACH (call, &search->slowest->calls)
        if (any_lacks)
            TRY(find_lack(search->filter->recording, call->stored.start, call->stored.end + 1, call->stored.duration,
                          &call->lacks_times));
    search->wall_period = samples_wall_period(search->filter->recording);
    query.kind = search->kind = SAMPLES_CPU;
    TRY(samples_visit(search->filter, &query, take_samples, search));
    /* The range must not cut a wait so short that it seems to lie inside a call. */
    query.since -= MIN(query.since, 2 * search->wall_period);
    query.until += 2 * search->wall_period;
    query.kind = search->kind = SAMPLES_WALL;
    TRY(samples_visit(search->filter, &query, take_samples, search));
    make_parts(search);
    return NULL;
}

static struct error *find_calls(struct search *search)
{
    const struct recording *recording = search->filter->recording;
    TRY(call_sites_read(recording, &search->sites));
    TRY(read_slow_floors(recording->reader, take_floor, search));
    TRY(read_slow_calls(recording->reader, take_call, search));
    if (search->slowest->calls.count == search->limit)
        search->slowest->floor = 0;
    return search->slowest->calls.count ? explain_calls(search) : NULL;
}

struct error *slowest_read(const struct recording *recording, const struct selection *selection, const bool *functions,
                           size_t limit, struct slowest *out)
{
    *out = (struct slowest){recording, .knows_waits = recording_has(recording, METRIC_WALL)};
    CLEANUP(filter_destroy) struct filter *filter = NULL;
    TRY(filter_create(recording, selection, &filter));
    struct search search = {out, filter, functions, .limit = limit ?: SIZE_MAX};
    struct error *error = find_calls(&search);
    vec_deinit(&search.sites);
    map_deinit(&search.times);
    return error;
}

void slowest_deinit(struct slowest *slowest)
{
    VEC_FOREACH (call, &slowest->calls)
        vec_deinit(&call->parts);
    vec_deinit(&slowest->calls);
}

function_path call_part_path(const struct recording *recording, const struct slowest_call *call,
                             const struct call_part *part)
{
    uint32_t end = find_in_stack(recording, part->stack, call->site.function);
    if (end && end == part->stack)
        end = recording->stacks[end].parent;
    size_t count = 0;
    for (uint32_t stack = part->stack; stack != end; stack = recording->stacks[stack].parent)
        count++;
    function_path path = {0};
    VEC_RESIZE(&path, count);
    for (uint32_t stack = part->stack; count; stack = recording->stacks[stack].parent)
        path.items[--count] = stack_frame(recording, stack)->function;
    return path;
}
