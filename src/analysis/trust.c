#include "analysis/trust.h"

#include "analysis/names/debug_info.h"
#include "analysis/names/run_names.h"
#include "analysis/unrecorded.h"
#include "base/text.h"
#include "base/units.h"
#include "base/vec.h"

/* A flaw below these thresholds changes no conclusion, and gets no warning. */
#define BROKEN_STACKS_PERCENT 1.0
#define UNNAMED_PERCENT 10.0
#define WAITING_NS 250000000
enum {
    FLAWED_EVENTS = 5
};

/* Adds an item, and takes ownership of its strings. Warnings stay ahead of notes. */
static void add_item(struct trust *trust, struct trust_item item)
{
    trust->items = xreallocarray(trust->items, trust->item_count + 1, sizeof item);
    size_t at = item.is_warning ? trust->warning_count++ : trust->item_count;
    memmove(&trust->items[at + 1], &trust->items[at], (trust->item_count++ - at) * sizeof item);
    trust->items[at] = item;
}

static void assess_state(struct trust *trust, const struct recording *recording)
{
    struct formatted end = format_duration(recording->duration);
    bool was_interrupted = recording->state == RECORDING_INTERRUPTED;
    for (uint32_t id = 1; id + 1 < recording->run_count; id++)
        was_interrupted |= recording->runs[id].ended == UNKNOWN;
    if (was_interrupted)
        add_item(trust, (struct trust_item){
                            "interrupted", NULL, true, UNKNOWN,
                            xformat("the recording is incomplete: the recorder stopped early, and what came after its "
                                    "last checkpoint, at %s, is missing",
                                    end.text),
                            xstrdup("check for a full disk or the OOM killer, and record again")});
    if (recording->state == RECORDING_IN_PROGRESS)
        add_item(trust, (struct trust_item){"in-progress", NULL, false, UNKNOWN,
                                            xformat("still being recorded; this is the first %s", end.text), NULL});
}

static bool same_notice(const struct notice *a, const struct notice *b)
{
    return a->kind == b->kind && a->affects == b->affects && a->is_warning == b->is_warning;
}

struct notice_group {
    const struct notice *first;
    int64_t count;
    size_t others;
};

/* A script of a thousand commands may raise one notice a thousand times; it is said once. */
static void assess_notices(struct trust *trust, const struct filter *filter)
{
    enum {
        MAX_GROUPS = 100
    };
    const struct recording *recording = filter->recording;
    CLEANUP(vec_deinit) VEC(struct notice_group) groups = {0};
    for (uint32_t id = 1; id < recording->notice_count; id++) {
        const struct notice *notice = &recording->notices[id];
        if (notice->process && !filter->processes[notice->process])
            continue;
        if (text_starts_with(notice->kind, "lost-") || text_starts_with(notice->kind, "dropped-"))
            add_known(&trust->dropped_events, notice->count);
        if (text_equal(notice->kind, "unsampled-threads"))
            trust->unsampled_threads += (uint32_t)MAX(notice->count, 1);
        if (text_equal(notice->kind, "unrecorded-process"))
            trust->unsampled_processes += (uint32_t)MAX(notice->count, 1);
        size_t at = 0;
        while (at < groups.count && !same_notice(groups.items[at].first, notice))
            at++;
        if (at < groups.count)
            groups.items[at].others++;
        else if (groups.count < MAX_GROUPS)
            VEC_PUSH(&groups, {notice, UNKNOWN, 0});
        if (at < groups.count)
            add_known(&groups.items[at].count, notice->count);
    }
    VEC_FOREACH (group, &groups) {
        const struct notice *notice = group->first;
        char *message = group->others ? xformat("%s (and %zu more like this)", notice->message, group->others)
                                      : xstrdup(notice->message);
        add_item(trust, (struct trust_item){notice->kind, notice->affects, notice->is_warning, group->count, message,
                                            notice->remedy ? xstrdup(notice->remedy) : NULL});
    }
}

/* A child that is forked while a source is off has none of it, although the recording does. */
static void assess_never_on(struct trust *trust, const struct filter *filter, enum source source)
{
    const struct recording *recording = filter->recording;
    bool is_cpu = source == SOURCE_CPU, is_recorded = false;
    uint32_t without = 0;
    for (uint32_t id = 1; id < recording->process_count; id++) {
        const struct process *process = &recording->processes[id];
        bool was_on = (is_cpu ? process->cpu_hz : process->heap_interval) > 0;
        is_recorded |= was_on;
        without += filter->processes[id] && !was_on;
    }
    if (is_recorded && without)
        add_item(trust,
                 (struct trust_item){is_cpu ? "cpu-never-on" : "heap-never-on", source_name(source), false, without,
                                     xformat("%s was never on in %u process%s",
                                             is_cpu ? "CPU sampling" : "counting of allocations", without,
                                             without == 1 ? "" : "es"),
                                     NULL});
}

static void assess_costs(struct trust *trust, const struct filter *filter)
{
    const struct recording *recording = filter->recording;
    bool heap_late = false;
    for (uint32_t id = 1; id < recording->process_count; id++) {
        const struct process *process = &recording->processes[id];
        if (!filter->processes[id])
            continue;
        trust->runtime_memory = MAX(trust->runtime_memory, process->own_memory);
        trust->peak_error = MAX(trust->peak_error, process->peak_error);
        heap_late |= process->heap_late;
    }
    for (uint32_t id = 1; id < recording->run_count; id++) {
        add_known(&trust->recorder_cpu, recording->runs[id].own_cpu);
        trust->recorder_memory = MAX(trust->recorder_memory, recording->runs[id].own_memory);
    }
    if (heap_late)
        add_item(trust, (struct trust_item){"heap-started-late", source_name(SOURCE_HEAP), false, UNKNOWN,
                                            xstrdup("blocks allocated before the heap was switched on are not counted"),
                                            NULL});
}

static void assess_debug_information(struct trust *trust, const struct recording *recording)
{
    CLEANUP(vec_deinit) debug_info_flaw_vec flaws = debug_info_find_flaws(recording);
    VEC_FOREACH (flaw, &flaws)
        add_item(trust, (struct trust_item){flaw->kind, NULL, flaw->is_warning, UNKNOWN, flaw->message, flaw->remedy});
}

struct trust *trust_assess_losses(const struct filter *filter)
{
    struct trust *trust = xcalloc(1, sizeof *trust);
    trust->elapsed = filter->recording->duration;
    trust->cpu = cpu_coverage_of(filter, NULL);
    trust->cpu_samples = trust->peak_error = UNKNOWN;
    trust->runtime_memory = trust->recorder_cpu = trust->recorder_memory = UNKNOWN;
    assess_state(trust, filter->recording);
    assess_notices(trust, filter);
    assess_costs(trust, filter);
    assess_never_on(trust, filter, SOURCE_CPU);
    assess_never_on(trust, filter, SOURCE_HEAP);
    int64_t running = recording_last_ending(filter->recording);
    trust->mostly_waiting = running >= WAITING_NS && trust->cpu.by_kernel != UNKNOWN &&
                            trust->cpu.by_kernel < running / 3 && !recording_has(filter->recording, METRIC_WALL) &&
                            !source_was_asked_for(filter->recording, SOURCE_WALL);
    return trust;
}

enum root {
    ROOT_WHOLE,
    ROOT_INCOMPLETE,
    ROOT_TRUNCATED,
    ROOT_KINDS
};

static uint8_t *classify_roots(const struct recording *recording)
{
    uint8_t *roots = xcalloc(recording->stack_count, 1);
    for (uint32_t id = 1; id < recording->stack_count; id++) {
        uint32_t parent = recording->stacks[id].parent;
        if (parent)
            roots[id] = roots[parent];
        else if (id == STACK_NONE || text_equal(stack_function(recording, id)->name, "[incomplete]"))
            roots[id] = ROOT_INCOMPLETE;
        else if (text_equal(stack_function(recording, id)->name, "[truncated]"))
            roots[id] = ROOT_TRUNCATED;
    }
    return roots;
}

/* Adds each module's share of unnamed leaves to `unnamed`, where a handful of samples counts for little. */
static struct stack_quality measure_stacks(const struct profile *profile, const uint8_t *roots, double *unnamed)
{
    if (!profile || profile->total.value <= 0)
        return (struct stack_quality){0};
    double weight = profile->metric == METRIC_CPU && profile->samples < 2 * FLAWED_EVENTS ? 0.01 : 1;
    struct stack_quality quality = {.is_known = true};
    for (size_t i = 0; i < profile->entry_count; i++) {
        uint32_t stack = profile->entries[i].stack;
        double share = profile_share(profile, profile->entries[i].weight.value);
        const struct function *leaf = stack_function(profile->recording, stack);
        quality.incomplete += roots[stack] == ROOT_INCOMPLETE ? share : 0;
        quality.truncated += roots[stack] == ROOT_TRUNCATED ? share : 0;
        quality.unnamed += leaf->kind == FUNCTION_UNNAMED ? share : 0;
        unnamed[leaf->module] += leaf->kind == FUNCTION_UNNAMED ? share * weight : 0;
    }
    return quality;
}

/* Names the metrics whose share passes the threshold, as in "3.0% of CPU time and 12.0% of allocations". It gives NULL
 * if neither does. */
static char *describe_flaw(const struct trust *trust, double cpu, double heap, int64_t allocs, double threshold)
{
    bool in_cpu = cpu >= threshold && cpu / 100 * (double)trust->cpu_samples >= FLAWED_EVENTS;
    bool in_heap = heap >= threshold && heap / 100 * (double)allocs >= FLAWED_EVENTS;
    if (in_cpu && in_heap)
        return xformat("%s of CPU time and %s of allocations", format_percent(cpu).text, format_percent(heap).text);
    if (in_cpu || in_heap)
        return xformat("%s of %s", format_percent(in_cpu ? cpu : heap).text, in_cpu ? "CPU time" : "allocations");
    return NULL;
}

static void assess_stacks(struct trust *trust, const struct recording *recording, int64_t allocs, const double *unnamed)
{
    const struct stack_quality *cpu = &trust->cpu_stacks;
    const struct stack_quality *heap = &trust->heap_stacks;
    CLEANUP(free)
    char *incomplete = describe_flaw(trust, cpu->incomplete, heap->incomplete, allocs, BROKEN_STACKS_PERCENT);
    if (incomplete)
        add_item(trust, (struct trust_item){"incomplete-stacks", NULL, true, UNKNOWN,
                                            xformat("stacks are incomplete for %s", incomplete),
                                            xstrdup("build with -fasynchronous-unwind-tables or "
                                                    "-fno-omit-frame-pointer; --focus '^.incomplete' shows where")});
    CLEANUP(free)
    char *truncated = describe_flaw(trust, cpu->truncated, heap->truncated, allocs, BROKEN_STACKS_PERCENT);
    if (truncated)
        add_item(trust, (struct trust_item){"truncated-stacks", NULL, true, UNKNOWN,
                                            xformat("stacks are truncated at the depth limit for %s", truncated),
                                            xstrdup("self figures hold; the totals of outer callers are too low")});
    CLEANUP(free) char *nameless = describe_flaw(trust, cpu->unnamed, heap->unnamed, allocs, UNNAMED_PERCENT);
    if (!nameless)
        return;
    uint32_t worst = 0;
    for (uint32_t id = 1; id < recording->module_count; id++)
        worst = unnamed[id] > unnamed[worst] ? id : worst;
    const struct module *module = &recording->modules[worst];
    const char *remedy = "keep the symbols, or add them with: sonde symbolize FILE --debug-dir DIR";
    add_item(trust, (struct trust_item){"unnamed-frames", NULL, true, UNKNOWN,
                                        xformat("unnamed code, most of it in %s, accounts for %s",
                                                worst ? module_run_name(recording, worst) : "no module", nameless),
                                        xstrdup(module->hint ? module->hint : remedy)});
}

static void add_gap(struct trust *trust, struct coverage_gap gap, int64_t count)
{
    add_item(trust,
             (struct trust_item){gap.kind, source_name(SOURCE_CPU), true, count, gap.message, xstrdup(gap.remedy)});
}

static void assess_sampling(struct trust *trust, const struct filter *filter, const struct profile *cpu)
{
    struct coverage_gap gap;
    trust->cpu = cpu_coverage_of(filter, cpu);
    trust->cpu_samples = cpu->samples;
    trust->mostly_waiting &= trust->cpu.by_kernel < recording_last_ending(filter->recording) / 3;
    /* Threads that the recorder knew to be unsampled have a notice already. */
    if (!trust->unsampled_threads && coverage_find_unsampled_threads(&trust->cpu, &gap)) {
        trust->unsampled_threads = trust->cpu.unsampled_threads;
        add_gap(trust, gap, trust->unsampled_threads);
    }
    if (coverage_find_missed_time(&trust->cpu, &gap))
        add_gap(trust, gap, UNKNOWN);
}

void trust_measure(struct trust *trust, const struct filter *filter, const struct profile *cpu,
                   const struct profile *allocs)
{
    const struct recording *recording = filter->recording;
    CLEANUP(free) uint8_t *roots = classify_roots(recording);
    CLEANUP(free) double *unnamed = xcalloc(recording->module_count, sizeof(double));
    trust->cpu_stacks = measure_stacks(cpu, roots, unnamed);
    trust->heap_stacks = measure_stacks(allocs, roots, unnamed);
    if (cpu)
        assess_sampling(trust, filter, cpu);
    assess_stacks(trust, recording, allocs ? allocs->total.value : 0, unnamed);
    assess_debug_information(trust, recording);
}

struct error *trust_assess(const struct recording *recording, const struct selection *selection, struct trust **out)
{
    struct selection processes = {.include_failed = true, .form = FORM_RECORDED};
    if (selection) {
        processes.process = selection->process;
        processes.process_id = selection->process_id;
    }
    CLEANUP(filter_destroy) struct filter *filter = NULL;
    TRY(filter_create(recording, &processes, &filter));
    struct profile *profiles[METRIC_LIMIT];
    TRY(profile_read_many(filter, (bool[METRIC_LIMIT]){[METRIC_CPU] = true, [METRIC_ALLOCS] = true}, profiles));
    *out = trust_assess_losses(filter);
    trust_measure(*out, filter, profiles[METRIC_CPU], profiles[METRIC_ALLOCS]);
    profile_destroy(profiles[METRIC_CPU]);
    profile_destroy(profiles[METRIC_ALLOCS]);
    return NULL;
}

void trust_destroy(struct trust *trust)
{
    if (!trust)
        return;
    for (size_t i = 0; i < trust->item_count; i++) {
        free(trust->items[i].message);
        free(trust->items[i].remedy);
    }
    free(trust->items);
    free(trust);
}
