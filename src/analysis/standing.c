#include "analysis/standing.h"

#include <inttypes.h>

#include "analysis/coverage.h"
#include "analysis/labels/labels.h"
#include "analysis/memory/object_heaps.h"
#include "analysis/notice_effects.h"
#include "analysis/unrecorded.h"
#include "base/map.h"
#include "base/text.h"

/* ---- Flaws ---- */

/* One reason to doubt a figure. The members mean what they do in struct standing. */
struct flaw {
    const char *cause;
    bool is_warning, may_be_high;
    int64_t shortfall;
    const char *remedy; /* may be NULL */
};

/* This holds a standing while the evidence is being weighed. */
struct assessment {
    const struct filter *filter;
    struct standing standing;
    int gravity;                      /* of the flaw that the standing describes */
    uint32_t seen;                    /* images in which the source saw something, or would have */
    int64_t largest, largest_at_most; /* for the peak: the highest that was seen, and the highest that is possible */
    struct map pids;
    int64_t object_heap_bound; /* see object_heaps.h; 0 unless it is known */
};

/* A figure that may be too low can pass for a clean result, so that is the flaw to speak of first. Of equals,
 * the one that comes with a remedy is the more useful. */
static int gravity_of(struct flaw flaw)
{
    return 1 + 8 * (flaw.shortfall == UNKNOWN) + 4 * flaw.is_warning + 2 * (flaw.shortfall != 0) +
           (flaw.remedy != NULL);
}

static PRINTF_LIKE(3) void add_flaw(struct assessment *assessment, struct flaw flaw, const char *format, ...)
{
    struct standing *standing = &assessment->standing;
    standing->kind = MAX(standing->kind, STANDING_PARTIAL);
    standing->may_be_high |= flaw.may_be_high;
    if (flaw.shortfall == UNKNOWN || standing->shortfall == UNKNOWN)
        standing->shortfall = UNKNOWN;
    else
        standing->shortfall = MAX(standing->shortfall, flaw.shortfall);
    if (gravity_of(flaw) <= assessment->gravity)
        return;
    assessment->gravity = gravity_of(flaw);
    standing->cause = flaw.cause;
    standing->is_warning = flaw.is_warning;
    snprintf(standing->remedy, sizeof standing->remedy, "%s", flaw.remedy ? flaw.remedy : "");
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(standing->reason, sizeof standing->reason, format, arguments);
    va_end(arguments);
}

void standing_add_gap(struct standing *standing, const char *cause, const char *remedy, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    CLEANUP(free) char *reason = xvformat(format, arguments);
    va_end(arguments);
    struct assessment assessment = {.standing = *standing};
    add_flaw(&assessment, (struct flaw){cause, true, .shortfall = UNKNOWN, .remedy = remedy}, "%s", reason);
    *standing = assessment.standing;
}

/* ---- Notices ---- */

/* These are the notices that bear on one metric, as a list for each process. Process 0 stands for the whole recording.
 */
struct evidence {
    uint32_t *first; /* by process */
    uint32_t *next;  /* by notice */
};

static struct evidence evidence_gather(const struct recording *recording, enum metric metric)
{
    struct evidence evidence = {xcalloc(recording->process_count, sizeof(uint32_t)),
                                xcalloc(recording->notice_count, sizeof(uint32_t))};
    for (uint32_t id = recording->notice_count - 1; id > 0; id--) {
        const struct notice *notice = &recording->notices[id];
        if (!notice_bears_on(notice, metric) || !notice_effects(notice))
            continue;
        /* A script of a thousand commands may raise one notice a thousand times, and the earliest speaks for all. */
        uint32_t later = evidence.first[notice->process];
        const struct notice *other = &recording->notices[later];
        bool is_repeat = later && other->kind == notice->kind && other->is_warning == notice->is_warning;
        evidence.next[id] = is_repeat ? evidence.next[later] : later;
        evidence.first[notice->process] = id;
    }
    return evidence;
}

static void evidence_deinit(struct evidence *evidence)
{
    free(evidence->first);
    free(evidence->next);
}
DEFINE_DEINIT(evidence_deinit, struct evidence)

/* Tells whether the metric is what was allocated less what was freed, in some form. */
static bool is_net_of_frees(enum metric metric)
{
    const struct metric_info *info = metric_info(metric);
    return (info->source == SOURCE_HEAP || source_is_of_scan(info->source)) && (info->is_level || info->is_signed);
}

static bool is_run(const struct recording *recording)
{
    const char *mode = recording_provenance(recording, "mode");
    return mode && text_equal(mode, "run");
}

static void weigh_notice(struct assessment *assessment, const struct notice *notice)
{
    enum metric metric = assessment->standing.metric;
    unsigned effects = notice_effects(notice);
    if (effects & EFFECT_ONLY_UNDER_RUN && !is_run(assessment->filter->recording))
        return;
    bool counts_frees = metric == METRIC_FREES || metric == METRIC_FREED || metric == METRIC_TEMPORARY;
    bool is_low =
        effects & (EFFECT_MISSED_EVENTS | EFFECT_UNSEEN_ALLOCATOR | EFFECT_NOTHING_SEEN | EFFECT_EITHER_WAY) ||
        (effects & EFFECT_MISSED_FREES && counts_frees);
    /* What is missing from a signed figure may be negative. */
    bool is_high = effects & EFFECT_EITHER_WAY || (effects & EFFECT_MISSED_FREES && is_net_of_frees(metric)) ||
                   (is_low && metric_info(metric)->is_signed);
    int64_t shortfall = is_low ? UNKNOWN : 0;
    if (assessment->object_heap_bound && notice_is_of_object_heap(notice))
        shortfall = assessment->object_heap_bound;
    if (is_low || is_high)
        add_flaw(assessment, (struct flaw){notice->kind, notice->is_warning, is_high, shortfall, notice->remedy}, "%s",
                 notice->message);
}

/* Weighs the notices of one process, or with 0 those of the whole recording. Returns all their effects. */
static unsigned weigh_notices(struct assessment *assessment, const struct evidence *evidence, uint32_t process,
                              unsigned ignored_effects)
{
    const struct notice *notices = assessment->filter->recording->notices;
    unsigned effects = 0;
    for (uint32_t id = evidence->first[process]; id; id = evidence->next[id]) {
        if (notice_effects(&notices[id]) & ignored_effects)
            continue;
        effects |= notice_effects(&notices[id]);
        weigh_notice(assessment, &notices[id]);
    }
    return effects;
}

/* ---- Processes ---- */

/* Blocks from before the heap was switched on are missing from every level. Under `sonde run` the user expects the
 * whole life of the program, so they are missing from the sums too. */
static void weigh_late_heap(struct assessment *assessment, const struct process *process)
{
    const struct metric_info *info = metric_info(assessment->standing.metric);
    bool is_of_heap = info->source == SOURCE_HEAP || source_is_of_scan(info->source) || info->source == SOURCE_MAPPED;
    if (!process->heap_late || !is_of_heap || info->is_signed)
        return;
    if (info->is_level || is_run(assessment->filter->recording))
        add_flaw(assessment,
                 (struct flaw){"heap-started-late", .shortfall = UNKNOWN,
                               .remedy = "count the heap from the program's start, or judge `growth`"},
                 "what %s allocated before its heap was switched on is not counted", process->name);
}

/* The runtime's peak may be a little too low when several threads allocate. Inside a time range the figure is that of
 * the highest checkpoint, which weigh_peak_in_range() compares with the true peak. */
static void note_peak(struct assessment *assessment, const struct process *process)
{
    int64_t peak = MAX(process->peak, 0);
    assessment->largest = MAX(assessment->largest, peak);
    assessment->largest_at_most = MAX(assessment->largest_at_most, peak + MAX(process->peak_error, 0));
}

static void weigh_absence(struct assessment *assessment, const struct process *process)
{
    enum source source = metric_info(assessment->standing.metric)->source;
    struct absence absence;
    if (!absence_of(assessment->filter->recording, process, source, &absence))
        return;
    struct flaw flaw = {absence.cause, absence.is_warning, .shortfall = UNKNOWN, absence.remedy};
    if (source == SOURCE_LEAKS)
        add_flaw(assessment, flaw, "%s (pid %" PRId64 ") was not scanned for leaks: %s", process->name, process->pid,
                 absence.reason);
    else if (source == SOURCE_RETAINED)
        add_flaw(assessment, flaw, "%s (pid %" PRId64 ") was not scanned for retainers", process->name, process->pid);
    else
        add_flaw(assessment, flaw, "`%s` was never switched on in %s (pid %" PRId64 ")", source_name(source),
                 process->name, process->pid);
}

static void weigh_process(struct assessment *assessment, const struct evidence *evidence, uint32_t id)
{
    const struct process *process = &assessment->filter->recording->processes[id];
    struct standing *standing = &assessment->standing;
    unsigned effects = weigh_notices(assessment, evidence, id, 0);
    if (effects & EFFECT_NOTHING_SEEN || (effects & EFFECT_UNSEEN_ALLOCATOR && process->allocs <= 0))
        return;
    if (!process_has(process, standing->metric)) {
        weigh_absence(assessment, process);
        return;
    }
    assessment->seen++;
    map_put(&assessment->pids, map_pair(process->run, (uint32_t)process->pid), 1);
    standing->is_sampled |= metric_info(standing->metric)->source == SOURCE_HEAP && process->heap_interval > 1;
    weigh_late_heap(assessment, process);
    if (standing->metric == METRIC_PEAK)
        note_peak(assessment, process);
}

/* ---- The whole ---- */

static struct assessment assessment_begin(const struct filter *filter, enum metric metric)
{
    const struct metric_info *info = metric_info(metric);
    bool is_sampled = info->is_sampled || source_has_period(filter->recording, info->source);
    return (struct assessment){filter, {.metric = metric, .is_sampled = is_sampled}};
}

static void weigh_interruption(struct assessment *assessment, uint32_t run)
{
    const struct recording *recording = assessment->filter->recording;
    bool is_last = run == recording->run_count - 1;
    if (recording->runs[run].ended != UNKNOWN || (is_last && recording->state != RECORDING_INTERRUPTED))
        return;
    if (!is_last || assessment->filter->last == recording->checkpoint_count - 1)
        add_flaw(assessment,
                 (struct flaw){"interrupted", true, .shortfall = UNKNOWN,
                               .remedy = "check for a full disk or the OOM killer, and record again"},
                 "the recording is incomplete: the recorder stopped early");
}

/* Replaces whatever was found before, for a reason that makes the rest beside the point. */
static void rule_out(struct assessment *assessment, const char *cause, const char *reason, const char *remedy)
{
    assessment->gravity = 0;
    assessment->seen = 0;
    add_flaw(assessment, (struct flaw){cause, .shortfall = UNKNOWN, .remedy = remedy}, "%s", reason);
}

static void weigh_selection(struct assessment *assessment)
{
    const struct filter *filter = assessment->filter;
    enum metric metric = assessment->standing.metric;
    if (assessment->seen && metric == METRIC_LEAKED && filter_ends_before_scan(filter))
        rule_out(assessment, "before-scan", "leaks are found when the program exits, which is after this time range",
                 "-m live shows what was not yet freed at that time");
    else if (assessment->seen && metric_info(metric)->source == SOURCE_RETAINED && filter_ends_before_scan(filter))
        rule_out(assessment, "before-scan", "it describes the latest scan, which may be after this time range",
                 "leave out --until");
    else if (assessment->seen && source_is_of_waits(metric_info(metric)->source) && filter->selection.phase)
        rule_out(assessment, "not-by-phase", "waits are not divided by phase",
                 "narrow them by function, or with --since and --until");
    else if (assessment->seen && selection_uses_labels(&filter->selection) && !metric_has_labels(metric))
        rule_out(assessment, "not-by-label", "it is not divided by label", "narrow it by function, thread or time");
    else if (assessment->seen && filter->merged_key)
        add_flaw(assessment, (struct flaw){"merged-labels", .shortfall = UNKNOWN, .remedy = "give it fewer values"},
                 "the label %s had too many values, and the later ones count as [other]", filter->merged_key);
    else if (assessment->seen && selection_uses_labels(&filter->selection) && labels_were_refused(filter))
        add_flaw(assessment, (struct flaw){"lost-labels", .shortfall = UNKNOWN, .remedy = "use at most 12 valid keys"},
                 "some labels were refused, so their work was counted without them");
}

static struct standing assessment_end(struct assessment *assessment, const struct evidence *evidence,
                                      bool is_one_process)
{
    struct standing *standing = &assessment->standing;
    const struct recording *recording = assessment->filter->recording;
    enum source source = metric_info(standing->metric)->source;
    /* A source that nobody asked for is missing from every process, so the reason names none. */
    if (!assessment->seen && !source_was_asked_for(recording, source) && !recording_has(recording, standing->metric))
        rule_out(assessment, "not-recorded", "it was not recorded", source_remedy(source));
    else if (weigh_notices(assessment, evidence, 0, is_one_process ? EFFECT_OF_OTHER_PROCESS : 0) & EFFECT_NOTHING_SEEN)
        assessment->seen = 0;
    weigh_selection(assessment);
    if (!assessment->seen && !standing->cause)
        rule_out(assessment, "not-recorded", "no selected process recorded it", absence_remedy(recording, source));

    if (standing->shortfall != UNKNOWN && assessment->filter->is_whole_time)
        standing->shortfall += assessment->largest_at_most - assessment->largest;
    if (!assessment->seen)
        standing->kind = STANDING_UNKNOWN;
    else if (standing->is_sampled || standing->shortfall)
        standing->kind = MAX(standing->kind, STANDING_ESTIMATED);
    standing->process_count = (uint32_t)assessment->pids.count;
    standing->image_count = assessment->seen;
    map_deinit(&assessment->pids);
    return *standing;
}

/* A selection by name may also match a process that went unrecorded, but a selection by pid cannot. */
static bool selects_one_process(const struct selection *selection)
{
    const char *process = selection->process;
    return selection->process_id || selection->thread_id || (process && !process[strspn(process, "0123456789")]);
}

/* 0 if there is none. A ledger that cannot be read gives no bound either, which only makes the standing more wary. */
static int64_t object_heap_bound(const struct filter *filter, enum metric metric)
{
    int64_t bound = 0;
    if (metric != METRIC_PEAK && metric != METRIC_LIVE)
        return 0;
    CLEANUP(error_free) struct error *error = object_heaps_read_bound(filter, &bound);
    return error || bound == UNKNOWN ? 0 : bound;
}

struct standing standing_of(const struct filter *filter, enum metric metric)
{
    const struct recording *recording = filter->recording;
    CLEANUP(evidence_deinit) struct evidence evidence = evidence_gather(recording, metric);
    struct assessment assessment = assessment_begin(filter, metric);
    assessment.object_heap_bound = object_heap_bound(filter, metric);
    for (uint32_t id = 1, run = 0; id < recording->process_count; id++) {
        if (!filter->processes[id])
            continue;
        weigh_process(&assessment, &evidence, id);
        if (recording->processes[id].run != run)
            weigh_interruption(&assessment, run = recording->processes[id].run);
    }
    return assessment_end(&assessment, &evidence, selects_one_process(&filter->selection));
}

void standing_of_each_process(const struct filter *filter, enum metric metric, standing_visit_fn *visit, void *context)
{
    const struct recording *recording = filter->recording;
    CLEANUP(evidence_deinit) struct evidence evidence = evidence_gather(recording, metric);
    for (uint32_t id = 1; id < recording->process_count; id++) {
        if (!filter->processes[id])
            continue;
        struct assessment assessment = assessment_begin(filter, metric);
        weigh_process(&assessment, &evidence, id);
        weigh_interruption(&assessment, recording->processes[id].run);
        struct standing standing = assessment_end(&assessment, &evidence, true);
        visit(id, &standing, context);
    }
}

/* ---- Figures against independent evidence ---- */

static struct assessment assessment_resume(const struct filter *filter, const struct standing *standing)
{
    struct flaw gravest = {.is_warning = standing->is_warning, .shortfall = standing->shortfall, .remedy = ""};
    return (struct assessment){filter, *standing, standing->cause ? gravity_of(gravest) : 0};
}

static struct error *weigh_cpu_coverage(struct assessment *assessment, const struct profile *profile)
{
    struct cpu_coverage coverage;
    TRY(cpu_coverage_read(assessment->filter, profile, &coverage));
    CLEANUP(coverage_gap_deinit) struct coverage_gap gap = {0};
    if (coverage_find_missed_time(&coverage, &gap) || coverage_find_unsampled_threads(&coverage, &gap))
        add_flaw(assessment, (struct flaw){gap.kind, true, .shortfall = MAX(coverage_missed(&coverage), 1), gap.remedy},
                 "%s", gap.message);
    return NULL;
}

/* The heap is seen only at checkpoints inside a range. If a process reached its true peak in the range, that tells how
 * much they missed. */
static void weigh_peak_in_range(struct assessment *assessment, const struct profile *profile)
{
    const struct recording *recording = profile->recording;
    int64_t highest = 0, time = 0;
    for (uint32_t id = 1; id < recording->process_count; id++) {
        const struct process *process = &recording->processes[id];
        int64_t at_most = MAX(process->peak, 0) + MAX(process->peak_error, 0);
        if (assessment->filter->processes[id] && process->peak_time >= profile->since &&
            process->peak_time <= profile->until && at_most > highest) {
            highest = at_most;
            time = process->peak_time;
        }
    }
    if (!assessment->standing.is_sampled && highest > profile->total.value && profile->total.value >= 0)
        add_flaw(assessment,
                 (struct flaw){"peak-between-checkpoints", .shortfall = highest - profile->total.value,
                               .remedy = "leave out --since and --until"},
                 "the heap reached up to %s at %s, between two checkpoints", format_size(highest).text,
                 format_duration(time).text);
}

struct error *standing_assign(struct profile *profile, const struct filter *filter)
{
    profile->standing = standing_of(filter, profile->metric);
    if (profile->standing.kind == STANDING_UNKNOWN)
        return NULL;
    struct assessment assessment = assessment_resume(filter, &profile->standing);
    if (profile->metric == METRIC_CPU)
        TRY(weigh_cpu_coverage(&assessment, profile));
    if (profile->metric == METRIC_PEAK && !filter->is_whole_time)
        weigh_peak_in_range(&assessment, profile);
    profile->standing = assessment.standing;
    return NULL;
}

struct error *standing_read(const struct recording *recording, const struct selection *selection, enum metric metric,
                            struct standing *out)
{
    struct selection processes = selection ? *selection : (struct selection){0};
    processes.focus = processes.ignore = NULL;
    processes.wait_kind = NULL;
    processes.charge = CHARGE_LEAF;
    CLEANUP(filter_destroy) struct filter *filter = NULL;
    TRY(filter_create(recording, &processes, &filter));
    *out = standing_of(filter, metric);
    bool needs_figures = metric == METRIC_CPU || (metric == METRIC_PEAK && !filter->is_whole_time);
    if (out->kind == STANDING_UNKNOWN || !needs_figures)
        return NULL;
    CLEANUP(profile_destroy) struct profile *profile = NULL;
    TRY(profile_read(recording, &processes, metric, &profile));
    *out = profile->standing;
    return NULL;
}

struct interval standing_interval(const struct standing *standing, struct estimate figure)
{
    if (standing->kind == STANDING_UNKNOWN)
        return (struct interval){UNKNOWN, UNKNOWN};
    struct interval interval = estimate_interval(figure, standing->metric);
    /* Without any sample there is no variance either, but that does not show that there was nothing. */
    bool is_open = standing->shortfall == UNKNOWN || (standing->is_sampled && !figure.value && !(figure.variance > 0));
    return (struct interval){standing->may_be_high ? UNKNOWN : interval.low,
                             is_open ? UNKNOWN : wrapping_add(interval.high, standing->shortfall)};
}
