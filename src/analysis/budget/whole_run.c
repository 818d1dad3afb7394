#include "analysis/budget/whole_run.h"

#include "analysis/memory/ledger.h"
#include "analysis/notice_effects.h"
#include "analysis/summary.h"
#include "analysis/trace/iterations.h"
#include "analysis/trace/phases.h"
#include "base/text.h"
#include "store/read_memory.h"

static bool ended_by(const struct process *process, const char *ending)
{
    return process->ending && text_equal(process->ending, ending);
}

static bool was_seen_from_start(const struct process *process)
{
    return !text_equal(process->origin, "attach") && !text_equal(process->origin, "reset");
}

/* ---- Resident memory ---- */

struct heights {
    const struct filter *filter;
    int64_t seen, bound; /* the highest that was certainly reached, and the highest that may have been */
    uint32_t largest;
    bool *has_mark; /* by process */
};

/* The kernel's mark covers the whole life of a process, so for a part of that it is only a bound. */
static struct error *take_height(const struct ledger_height *height, void *context)
{
    struct heights *heights = context;
    const struct filter *filter = heights->filter;
    if (height->process >= filter->recording->process_count || !filter->processes[height->process])
        return NULL;
    bool has_start = !filter->first && was_seen_from_start(&filter->recording->processes[height->process]);
    int64_t seen = MAX(height->rss, has_start ? height->kernel_mark : UNKNOWN);
    if (seen > heights->seen) {
        heights->seen = seen;
        heights->largest = (uint32_t)height->process;
    }
    heights->bound = MAX(heights->bound, MAX(seen, height->kernel_mark));
    heights->has_mark[height->process] = height->kernel_mark != UNKNOWN;
    return NULL;
}

/* The runtime takes a last reading as its process exits. Any other ending leaves the last moments unseen. */
static void note_unseen_memory(const struct heights *heights, struct standing *standing)
{
    const struct filter *filter = heights->filter;
    const struct recording *recording = filter->recording;
    for (uint32_t id = 1; id < recording->process_count; id++) {
        const struct process *process = &recording->processes[id];
        bool ends_in_range = process->ended != UNKNOWN && process->ended >= filter_since(filter) &&
                             (filter->is_whole_time || process->ended <= filter_until(filter));
        bool is_read = heights->has_mark[id] && ended_by(process, "exit") && was_seen_from_start(process);
        if (filter->processes[id] && ends_in_range && !is_read && !ended_by(process, "exec") &&
            !ended_by(process, "detached") && !ended_by(process, "reset"))
            standing_add_gap(standing, "no-last-reading",
                             "let it exit by itself, or end the range earlier with --until",
                             "the memory of %s was not read as it ended", process->name);
    }
    for (uint32_t id = 1; id < recording->notice_count; id++) {
        const struct notice *notice = &recording->notices[id];
        unsigned effects = notice_effects(notice);
        if (effects & EFFECT_OF_OTHER_PROCESS ? !filter->selection.process
                                              : effects & EFFECT_NO_RUNTIME && filter->processes[notice->process] &&
                                                    was_seen_from_start(&recording->processes[notice->process]))
            standing_add_gap(standing, notice->kind, "", "%s", notice->message);
    }
}

static struct error *measure_rss(const struct filter *filter, struct whole_measure *out)
{
    const struct recording *recording = filter->recording;
    if (filter->selection.phase)
        return error_hint(error_new(STATUS_FAILED, "rss is not divided by phase"),
                          "Narrow it with --since and --until.");
    CLEANUP(free) bool *has_mark = xcalloc(recording->process_count, sizeof *has_mark);
    struct heights heights = {filter, .has_mark = has_mark};
    int64_t until = filter->last + 1 == recording->checkpoint_count ? INT64_MAX : filter_until(filter);
    TRY(read_ledger_heights(recording->reader, filter_since(filter), until, take_height, &heights));
    if (!heights.largest)
        return error_hint(
            error_new(STATUS_FAILED, "%s has no reading of resident memory for the selection", recording->path),
            "Choose a longer range, or record with a shorter -i.");
    struct selection largest = filter->selection;
    largest.process_id = heights.largest;
    CLEANUP(ledger_destroy) struct ledger *ledger = NULL;
    TRY(ledger_read(recording, &largest, &ledger));
    out->value = (double)heights.seen;
    out->overhead = (double)MIN(known_or_zero(ledger->peak.point.sonde), heights.seen);
    out->standing.shortfall = heights.bound - heights.seen;
    note_unseen_memory(&heights, &out->standing);
    return NULL;
}

/* ---- Elapsed time ---- */

static struct error *measure_phase(const struct filter *filter, struct whole_measure *out)
{
    const struct recording *recording = filter->recording;
    CLEANUP(repetitions_deinit) struct repetitions repetitions = {0};
    TRY(repetitions_read(recording, &filter->selection, &repetitions));
    if (repetitions.failed && !filter->selection.include_failed)
        return error_hint(
            error_new(STATUS_FAILED, "%zu phase repetitions failed in %s", repetitions.failed, recording->path),
            "`sonde calls` says why; --include-failed counts them all the same.");
    for (const struct repetition *one = repetitions.items; one < repetitions.items + repetitions.count; one++) {
        if (one->elapsed == UNKNOWN)
            standing_add_gap(&out->standing, "unfinished", "", "a repetition of %s never ended",
                             recording->phases[one->id].name);
        else
            out->value += (double)one->elapsed;
    }
    return repetitions.count ? NULL
                             : error_new(STATUS_FAILED, "no repetition of %s is selected", filter->selection.phase);
}

/* A launched program's time counts from the start of its run, as in the report. */
static struct error *measure_lives(const struct filter *filter, struct whole_measure *out)
{
    const struct recording *recording = filter->recording;
    if (filter->selection.since || filter->selection.has_until)
        return error_hint(error_new(STATUS_FAILED, "the elapsed time of a range is only its length"),
                          "Leave out --since and --until, or name a phase with `during`.");
    for (uint32_t id = 1; id < recording->process_count; id++) {
        const struct process *first = &recording->processes[id];
        bool is_launched = text_equal(first->origin, "launch");
        if (!filter->processes[id] || (!filter->selection.process && !is_launched && was_seen_from_start(first)))
            continue;
        const struct process *last = &recording->processes[process_last_image(recording, id)];
        int64_t start = is_launched ? recording->runs[first->run].started : first->started;
        double life = (double)(last->ended == UNKNOWN ? recording->duration : last->ended) - (double)MAX(start, 0);
        if (life > out->value) {
            out->value = life;
            out->overhead = MIN((double)MAX(last->own_cpu, 0), life);
        }
        if (!was_seen_from_start(first) || last->ended == UNKNOWN || ended_by(last, "detached") ||
            ended_by(last, "reset"))
            standing_add_gap(&out->standing, "unfinished", "record its whole life with `sonde run`",
                             "%s also ran while it was not recorded", first->name);
    }
    return out->value > 0 ? NULL : error_new(STATUS_FAILED, "%s has no process", recording->path);
}

struct error *whole_measure_take(const struct rule *rule, const struct recording *recording, struct selection selection,
                                 struct whole_measure *out)
{
    *out = (struct whole_measure){.standing = {rule->metric, STANDING_EXACT}};
    int64_t iterations = 1;
    selection.phase = rule->phase ?: selection.phase;
    if (selection.focus || selection.ignore || selection.label_count || (selection.thread && !selection.phase))
        return error_hint(
            error_new(STATUS_FAILED, "%s is not divided by function, label or thread", rule_metric_name(rule)),
            "Check this rule without those filters; --process does apply.");
    if (rule->per_iteration)
        TRY(iterations_count(recording, &selection, &iterations));
    CLEANUP(filter_destroy) struct filter *filter = NULL;
    TRY(filter_create(recording, &selection, &filter));
    TRY((rule->subject == SUBJECT_RSS ? measure_rss : selection.phase ? measure_phase : measure_lives)(filter, out));
    out->value /= (double)iterations;
    for (uint32_t id = 1; id < recording->process_count; id++)
        out->standing.process_count += filter->processes[id] && !ended_by(&recording->processes[id], "exec");
    if (out->overhead > 0 || out->standing.shortfall)
        out->standing.kind = MAX(out->standing.kind, STANDING_ESTIMATED);
    return NULL;
}
