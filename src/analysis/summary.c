#include "analysis/summary.h"

#include <signal.h>

#include "analysis/memory/ledger.h"
#include "analysis/names/functions.h"
#include "analysis/names/own.h"
#include "analysis/shape.h"
#include "analysis/timeline.h"
#include "base/alloc.h"
#include "base/map.h"
#include "base/signal_name.h"
#include "base/text.h"

#define ANY_UNNAMED UINT32_MAX

/* For each of a metric's sites, this tracks which line or callee has been given the most weight. */
struct heaviest {
    struct map weights; /* by site and id */
    uint32_t ids[SUMMARY_MAX_SITES];
    uint64_t best[SUMMARY_MAX_SITES];
};

static void weigh(struct heaviest *heaviest, uint32_t site, uint32_t id, int64_t value)
{
    uint64_t *weight = map_slot(&heaviest->weights, map_pair(site, id), NULL);
    *weight += magnitude(value);
    if (*weight > heaviest->best[site]) {
        heaviest->best[site] = *weight;
        heaviest->ids[site] = id;
    }
}

/* `keys` runs parallel to the metric's sites. */
static void insert_site(struct summary_metric *metric, uint32_t *keys, uint32_t key, struct estimate weight)
{
    size_t at = metric->site_count;
    while (at && metric->sites[at - 1].weight.value < weight.value)
        at--;
    if (at == SUMMARY_MAX_SITES)
        return;
    metric->site_count = MIN(metric->site_count + 1, SUMMARY_MAX_SITES);
    memmove(&metric->sites[at + 1], &metric->sites[at], (metric->site_count - 1 - at) * sizeof *metric->sites);
    memmove(&keys[at + 1], &keys[at], (metric->site_count - 1 - at) * sizeof *keys);
    metric->sites[at] = (struct summary_site){.weight = weight};
    keys[at] = key;
}

/* Gives for each stack the outermost named function that its site calls. Failing that it gives the outermost unnamed
 * one, or 0. */
static uint32_t *find_callees(const struct recording *recording, const uint32_t *charged)
{
    uint32_t *callees = xcalloc(recording->stack_count, sizeof(uint32_t));
    for (uint32_t id = 1; id < recording->stack_count; id++) {
        if (charged[id] == id)
            continue;
        uint32_t outer = callees[recording->stacks[id].parent];
        /* The kinds are in order of preference, and function 0 is a marker. */
        bool is_better = stack_function(recording, id)->kind < recording->functions[outer].kind;
        callees[id] = is_better ? stack_frame(recording, id)->function : outer;
    }
    return callees;
}

/* A site is a source line. A file of format 1 keeps the sites that it was first reported with: whole functions, each
 * shown at its heaviest line. */
static uint32_t site_key(const struct frame *frame, bool by_function)
{
    return by_function ? frame->function : frame->source_line;
}

static void find_sites(struct summary_metric *metric, const struct profile *profile, const uint32_t *charged,
                       const uint32_t *callees)
{
    const struct recording *recording = profile->recording;
    const struct profile_entry *entries = profile->entries;
    bool by_function = functions_are_merged(recording);
    uint32_t key_count = by_function ? recording->function_count : recording->source_line_count;
    CLEANUP(free) struct estimate *weights = xcalloc(key_count, sizeof *weights);
    for (size_t i = 0; i < profile->entry_count; i++)
        estimate_add(&weights[site_key(stack_frame(recording, charged[entries[i].stack]), by_function)],
                     entries[i].weight);
    uint32_t keys[SUMMARY_MAX_SITES] = {0};
    for (uint32_t key = 1; key < key_count; key++)
        if (weights[key].value > 0)
            insert_site(metric, keys, key, weights[key]);

    CLEANUP(free) uint8_t *ranks = xcalloc(key_count, 1);
    for (size_t site = 0; site < metric->site_count; site++)
        ranks[keys[site]] = (uint8_t)(site + 1);
    struct heaviest lines = {0};
    struct heaviest vias = {0};
    for (size_t i = 0; i < profile->entry_count; i++) {
        const struct frame *frame = stack_frame(recording, charged[entries[i].stack]);
        uint8_t rank = ranks[site_key(frame, by_function)];
        if (!rank)
            continue;
        weigh(&lines, rank - 1U, frame->source_line, entries[i].weight.value);
        uint32_t callee = callees[entries[i].stack];
        bool is_unnamed = recording->functions[callee].kind == FUNCTION_UNNAMED;
        weigh(&vias, rank - 1U, is_unnamed ? ANY_UNNAMED : callee, entries[i].weight.value);
    }
    for (size_t i = 0; i < metric->site_count; i++) {
        struct summary_site *site = &metric->sites[i];
        site->function = recording->source_lines[lines.ids[i]].function;
        site->file = recording->source_lines[lines.ids[i]].file;
        site->line = recording->source_lines[lines.ids[i]].line;
        uint32_t via = vias.best[i] > magnitude(site->weight.value) / 2 ? vias.ids[i] : 0;
        site->via_unnamed = via == ANY_UNNAMED;
        site->via = site->via_unnamed ? 0 : via;
        site->share = profile_share(profile, site->weight.value);
    }
    map_deinit(&lines.weights);
    map_deinit(&vias.weights);
}

static void keep_notes(struct summary *summary, const struct profile *profile)
{
    for (size_t i = 0; i < profile->note_count && summary->note_count < PROFILE_MAX_NOTES; i++) {
        size_t at = 0;
        while (at < summary->note_count && !text_equal(summary->notes[at], profile->notes[i]))
            at++;
        if (at == summary->note_count)
            summary->notes[summary->note_count++] = xstrdup(profile->notes[i]);
    }
}

bool summary_exact_total(const struct filter *filter, const struct profile *profile, struct estimate *out)
{
    if (!profile || (profile->metric != METRIC_ALLOCS && profile->metric != METRIC_ALLOCATED) ||
        !profile->is_estimated || !filter_keeps_whole_processes(filter) || profile->failed_repetitions)
        return false;
    struct estimate total = {0};
    for (uint32_t id = 1; id < filter->recording->process_count; id++) {
        const struct process *process = &filter->recording->processes[id];
        int64_t counted = profile->metric == METRIC_ALLOCS ? process->allocs : process->allocated;
        if (!filter->processes[id] || !process_has(process, profile->metric))
            continue;
        if (counted == UNKNOWN)
            return false;
        estimate_add(&total, (struct estimate){counted, 0});
    }
    *out = total;
    return true;
}

static void use_exact_total(struct summary_metric *metric, const struct filter *filter, const struct profile *profile)
{
    if (summary_exact_total(filter, profile, &metric->total))
        standing_drop_sampling(&metric->standing);
}

static void add_metrics(struct summary *summary, const struct filter *filter, struct profile *const *profiles)
{
    const struct recording *recording = filter->recording;
    CLEANUP(free) bool *own = own_frames_find(recording, filter->selection.own_path);
    CLEANUP(free) uint32_t *charged = own_charge_stacks(recording, own, CHARGE_SITE);
    CLEANUP(free) uint32_t *callees = find_callees(recording, charged);
    for (enum metric metric = 0; metric < metric_count(); metric++) {
        const struct profile *profile = profiles[metric];
        if (!profile) {
            summary->metrics[metric].standing = standing_of(filter, metric);
            continue;
        }
        summary->metrics[metric] = (struct summary_metric){.is_recorded = true,
                                                           .is_estimated = profile->is_estimated,
                                                           .total = profile->total,
                                                           .standing = profile->standing,
                                                           .samples = profile->samples};
        use_exact_total(&summary->metrics[metric], filter, profile);
        find_sites(&summary->metrics[metric], profile, charged, callees);
        if (metric == METRIC_CPU || metric == METRIC_ALLOCS || metric == METRIC_PEAK || metric == METRIC_SELF_TIME)
            keep_notes(summary, profile);
    }
    if (profiles[METRIC_PEAK]) {
        summary->peak_process = profiles[METRIC_PEAK]->peak_process;
        summary->peak_time = profiles[METRIC_PEAK]->peak_time;
    }
}

static void count_processes(struct summary *summary, const struct filter *filter)
{
    const struct recording *recording = filter->recording;
    CLEANUP(map_deinit) struct map pids = {0};
    CLEANUP(map_deinit) struct map tids = {0};
    for (uint32_t id = 1; id < recording->process_count; id++) {
        const struct process *process = &recording->processes[id];
        if (filter->processes[id])
            map_put(&pids, map_pair(process->run, (uint32_t)process->pid), 1);
        if (filter->processes[id] && !summary->first_image)
            summary->first_image = id;
    }
    for (uint32_t id = 1; id < recording->thread_count; id++) {
        const struct thread *thread = &recording->threads[id];
        if (filter->threads[id])
            map_put(&tids, map_pair(recording->processes[thread->process].run, (uint32_t)thread->tid), 1);
    }
    summary->main_process = process_last_image(recording, summary->first_image);
    summary->process_count = (uint32_t)pids.count;
    summary->thread_count = (uint32_t)tids.count;
}

static struct error *assess(struct summary *summary, const struct filter *filter, struct profile *const *profiles)
{
    if (!filter_keeps_whole_processes(filter) || filter->selection.charge != CHARGE_LEAF ||
        recording_is_shaped(filter->recording))
        return trust_assess(filter->recording, &filter->selection, &summary->trust);
    summary->trust = trust_assess_losses(filter);
    trust_measure(summary->trust, filter, profiles[METRIC_CPU], profiles[METRIC_ALLOCS]);
    return NULL;
}

static bool is_explained(const struct summary *summary, const struct standing *standing)
{
    for (size_t i = 0; i < summary->trust->item_count; i++)
        if (text_equal(summary->trust->items[i].kind, standing->cause))
            return true;
    for (size_t i = 0; i < summary->doubt_count; i++)
        if (text_equal(summary->doubts[i]->cause, standing->cause))
            return true;
    return false;
}

static void list_doubts(struct summary *summary)
{
    for (enum metric metric = 0; metric < metric_count(); metric++) {
        const struct summary_metric *of = &summary->metrics[metric];
        bool is_expected = of->is_recorded || (of->standing.is_warning && summary_covers(metric));
        if (is_expected && standing_is_flawed(&of->standing) && !is_explained(summary, &of->standing))
            summary->doubts[summary->doubt_count++] = &of->standing;
    }
}

struct error *summary_create(const struct recording *recording, const struct selection *selection, struct summary **out)
{
    CLEANUP(filter_destroy) struct filter *filter = NULL;
    CLEANUP(timeline_destroy) struct timeline *timeline = NULL;
    TRY(filter_create(recording, selection, &filter));
    TRY(timeline_read_filtered(filter, 1, &timeline));
    CLEANUP(summary_destroy) struct summary *summary = xcalloc(1, sizeof *summary);
    summary->recording = recording;
    summary->since = filter_since(filter);
    summary->until = filter_until(filter);
    summary->is_whole_time = filter->is_whole_time && !filter->is_exact;
    summary->peak_time = UNKNOWN;
    summary->peak_rss = MAX(timeline->points[0].max_rss, timeline->points[timeline->point_count - 1].max_rss);
    TRY(ledger_raise_to_highest_rss(filter, &summary->peak_rss));
    count_processes(summary, filter);

    bool wanted[METRIC_LIMIT] = {false};
    for (enum metric metric = 0; metric < metric_count(); metric++)
        wanted[metric] = summary_covers(metric) && filter_applies_to(filter, metric);
    struct profile *profiles[METRIC_LIMIT];
    TRY(profile_read_many(filter, wanted, profiles));
    add_metrics(summary, filter, profiles);
    struct error *error = assess(summary, filter, profiles);
    for (enum metric metric = 0; metric < metric_count(); metric++)
        profile_destroy(profiles[metric]);
    TRY(error);
    list_doubts(summary);
    *out = TAKE(summary);
    return NULL;
}

void summary_destroy(struct summary *summary)
{
    if (!summary)
        return;
    for (size_t i = 0; i < summary->note_count; i++)
        free(summary->notes[i]);
    trust_destroy(summary->trust);
    free(summary);
}

uint32_t process_last_image(const struct recording *recording, uint32_t process)
{
    for (uint32_t id = process + 1; id < recording->process_count; id++) {
        const struct process *image = &recording->processes[process];
        if (!image->ending || !(text_equal(image->ending, "exec") || text_equal(image->ending, "reset")))
            break;
        if (recording->processes[id].pid == image->pid && recording->processes[id].run == image->run)
            process = id;
    }
    return process;
}

/* A launched program's time counts from zero, like that of its peak, and so includes its exec and loading. */
int64_t process_lifetime(const struct recording *recording, uint32_t first_image)
{
    const struct process *first = &recording->processes[first_image];
    const struct process *last = &recording->processes[process_last_image(recording, first_image)];
    if (!first_image || last->ended == UNKNOWN || last->started == UNKNOWN || recording->run_count != 2)
        return recording->duration;
    return last->ended - (text_equal(first->origin, "launch") ? 0 : first->started);
}

char *process_describe_ending(const struct recording *recording, uint32_t process)
{
    const char *ending = recording->processes[process].ending;
    int64_t status = recording->processes[process].status;
    if (!ending)
        return xstrdup(recording->state == RECORDING_IN_PROGRESS ? "is still running" : "was last seen running");
    if (text_equal(ending, "exit") && status != UNKNOWN)
        return xformat("exited with status %d", (int)status);
    if (text_equal(ending, "signal") && status != UNKNOWN) {
        const char *name = signal_name(status);
        return name ? xformat("was killed by SIG%s", name) : xformat("was killed by signal %d", (int)status);
    }
    if (text_equal(ending, "exec"))
        return xstrdup("called exec");
    return xstrdup(text_equal(ending, "detached") || text_equal(ending, "reset") ? "was left running" : "ended");
}
