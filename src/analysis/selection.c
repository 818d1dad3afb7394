#include "analysis/selection.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "analysis/choices.h"
#include "analysis/labels/labels.h"
#include "analysis/names/own.h"
#include "analysis/names/pattern.h"
#include "analysis/profile.h"
#include "analysis/shape.h"
#include "analysis/time/exact_range.h"
#include "analysis/unrecorded.h"
#include "base/alloc.h"
#include "base/buffer.h"
#include "base/files.h"
#include "base/text.h"
#include "base/units.h"

static bool name_matches(const char *pattern, const char *name)
{
    return name && (strcmp(pattern, name) == 0 || fnmatch(pattern, name, 0) == 0);
}

static bool number_matches(const char *pattern, int64_t number)
{
    char *end = NULL;
    return strtoll(pattern, &end, 10) == number && end != pattern && *end == '\0';
}

static bool process_matches(const char *pattern, const struct process *process)
{
    if (!pattern || number_matches(pattern, process->pid) || name_matches(pattern, process->name))
        return true;
    if (process->executable && name_matches(pattern, path_basename(process->executable)))
        return true;
    if (name_matches(pattern, process->title))
        return true;
    /* `make*` must not also select every program whose path or arguments begin so. */
    return strpbrk(pattern, "/ ") &&
           (name_matches(pattern, process->executable) || name_matches(pattern, process->command));
}

static struct error *select_processes(struct filter *filter, const struct selection *selection)
{
    const struct recording *recording = filter->recording;
    bool any = false;
    for (uint32_t id = 1; id < recording->process_count; id++) {
        filter->processes[id] = (!selection->process_id || selection->process_id == id) &&
                                process_matches(selection->process, &recording->processes[id]);
        any |= filter->processes[id];
    }
    if (any || !selection->process)
        return NULL;
    struct choices choices = {0};
    for (uint32_t id = 1; id < recording->process_count; id++)
        choices_offer(&choices, recording->processes[id].name, recording->processes[id].pid);
    return choices_no_match(&choices, "process", selection->process);
}

static struct error *select_threads(struct filter *filter, const struct selection *selection)
{
    const struct recording *recording = filter->recording;
    const char *pattern = selection->thread;
    bool any = false;
    for (uint32_t id = 1; id < recording->thread_count; id++) {
        const struct thread *thread = &recording->threads[id];
        filter->threads[id] = filter->processes[thread->process] &&
                              (!selection->thread_id || selection->thread_id == id) &&
                              (!pattern || number_matches(pattern, thread->tid) || name_matches(pattern, thread->name));
        any |= filter->threads[id];
    }
    if (pattern && !any) {
        struct choices choices = {0};
        for (uint32_t id = 1; id < recording->thread_count; id++)
            if (filter->processes[recording->threads[id].process])
                choices_offer(&choices, recording->threads[id].name, recording->threads[id].tid);
        return choices_no_match(&choices, "thread", pattern);
    }
    if (pattern || selection->thread_id) {
        memset(filter->processes, 0, recording->process_count * sizeof(bool));
        for (uint32_t id = 1; id < recording->thread_count; id++)
            filter->processes[recording->threads[id].process] |= filter->threads[id];
    }
    return NULL;
}

static struct error *select_phases(struct filter *filter, const char *pattern)
{
    const struct recording *recording = filter->recording;
    bool any = filter->phases[0] = !pattern;
    for (uint32_t id = 1; id < recording->phase_count; id++) {
        filter->phases[id] = !pattern || name_matches(pattern, recording->phases[id].name);
        any |= filter->phases[id];
    }
    if (any)
        return NULL;
    struct choices choices = {0};
    for (uint32_t id = 1; id < recording->phase_count; id++)
        choices_offer(&choices, recording->phases[id].name, UNKNOWN);
    return choices_no_match(&choices, "phase", pattern);
}

static struct error *select_range(struct filter *filter, const struct selection *selection)
{
    const struct recording *recording = filter->recording;
    int64_t end = recording->duration;
    int64_t since = selection->since < 0 ? end + selection->since : selection->since;
    int64_t until = !selection->has_until ? end : selection->until < 0 ? end + selection->until : selection->until;
    if (since > end)
        return error_new(STATUS_FAILED, "the range begins at %s, but the recording ends at %s",
                         format_duration(since).text, format_duration(end).text);
    if (since > until && selection->since)
        return error_new(STATUS_USAGE, "the range begins at %s, after its end at %s", format_duration(since).text,
                         format_duration(until).text);

    filter->asked_since = MAX(since, 0);
    filter->asked_until = MAX(MIN(until, end), 0);
    uint32_t final = recording->checkpoint_count - 1;
    filter->first = recording_checkpoint_near(recording, since);
    filter->last = until >= end ? final : recording_checkpoint_near(recording, until);
    /* A range that falls between two checkpoints is widened to reach both. */
    if (filter->first == filter->last && since < until) {
        if (recording->checkpoints[filter->last].time < since + (until - since) / 2 || filter->first == 0)
            filter->last += filter->last < final;
        else
            filter->first--;
    }
    filter->is_whole_time = filter->first == 0 && filter->last == final;
    return NULL;
}

/* For each stack, whether it has a frame whose name matches. */
static struct error *match_stacks(const struct recording *recording, const char *const *patterns,
                                  const char **unmatched, bool **out)
{
    CLEANUP(free) bool *functions = NULL;
    TRY(patterns_match(recording, patterns, true, &functions, unmatched));
    *out = stacks_through(recording, functions);
    return NULL;
}

static bool *match_wait_kind(const struct recording *recording, const char *kind, bool *unmatched)
{
    /* The first format counted every poll as a wait on the network. */
    if (text_equal(kind, "poll") && reader_format(recording->reader) == 1)
        kind = "network";
    CLEANUP(free) char *marker = xformat("[wait: %s]", kind);
    CLEANUP(free) bool *functions = xcalloc(recording->function_count, sizeof(bool));
    *unmatched = true;
    for (uint32_t id = 1; id < recording->function_count; id++) {
        const struct function *function = &recording->functions[id];
        functions[id] = function->kind == FUNCTION_MARKER && strcasecmp(function->name, marker) == 0;
        *unmatched &= !functions[id];
    }
    return stacks_through(recording, functions);
}

/* The filters look at all the frames of a recorded stack. Only afterwards is it shaped, cut at the frame that it is
 * charged to, and tidied. */
static struct error *select_stacks(struct filter *filter, const struct selection *selection)
{
    const struct recording *recording = filter->recording;
    CLEANUP(free) bool *focused = NULL;
    CLEANUP(free) bool *ignored = NULL;
    CLEANUP(free) bool *waiting = NULL;
    if (selection->focus)
        TRY(match_stacks(recording, selection->focus, &filter->focus_unmatched, &focused));
    if (selection->ignore)
        TRY(match_stacks(recording, selection->ignore, &filter->ignore_unmatched, &ignored));
    if (selection->wait_kind)
        waiting = match_wait_kind(recording, selection->wait_kind, &filter->wait_kind_unmatched);

    if (selection->charge != CHARGE_LEAF) {
        filter->own_frames = own_frames_find(recording, selection->own_path);
        filter->charged = own_charge_stacks(recording, filter->own_frames, selection->charge);
    }
    bool is_shaped = selection->form != FORM_RECORDED && recording_is_shaped(recording);
    if (!focused && !ignored && !waiting && !filter->charged && !is_shaped && selection->form != FORM_TIDY)
        return NULL;
    filter->stacks = xcalloc(recording->stack_count, sizeof(uint32_t));
    for (uint32_t id = 1; id < recording->stack_count; id++) {
        if ((focused && !focused[id]) || (ignored && ignored[id]) || (waiting && !waiting[id]))
            continue;
        uint32_t stack = is_shaped ? stack_shaped(recording, id) : id;
        stack = filter->charged ? filter->charged[stack] : stack;
        if (selection->form == FORM_TIDY)
            stack = filter->charged ? site_tidied(recording, stack) : stack_tidied(recording, stack);
        filter->stacks[id] = stack;
    }
    return NULL;
}

static struct error *resolve(struct filter *filter, const struct selection *selection)
{
    TRY(select_stacks(filter, selection));
    TRY(select_range(filter, selection));
    TRY(select_processes(filter, selection));
    TRY(select_threads(filter, selection));
    TRY(select_phases(filter, selection->phase));
    TRY(labels_select(filter));
    return exact_range_resolve(filter);
}

struct selection selection_for_people(const struct recording *recording, struct selection selection, enum metric metric)
{
    enum source source = metric_info(metric)->source;
    enum topic topic = source_info(source)->topic;
    if (!recording_shape(recording)->tidies || source == SOURCE_RETAINED || source == SOURCE_CALLS)
        return selection;
    selection.form = FORM_TIDY;
    if (selection.charge == CHARGE_LEAF && (topic == TOPIC_MEMORY || topic == TOPIC_WAITS))
        selection.charge = CHARGE_SITE;
    return selection;
}

struct error *filter_create(const struct recording *recording, const struct selection *selection, struct filter **out)
{
    struct filter *filter = xcalloc(1, sizeof *filter);
    filter->recording = recording;
    filter->selection = selection ? *selection : (struct selection){0};
    filter->processes = xcalloc(recording->process_count, sizeof(bool));
    filter->threads = xcalloc(recording->thread_count, sizeof(bool));
    filter->phases = xcalloc(recording->phase_count, sizeof(bool));
    struct error *error = resolve(filter, &filter->selection);
    if (error)
        filter_destroy(filter);
    else
        *out = filter;
    return error;
}

void filter_destroy(struct filter *filter)
{
    if (!filter)
        return;
    free(filter->processes);
    free(filter->threads);
    free(filter->phases);
    free(filter->label_sets);
    free(filter->stacks);
    free(filter->charged);
    free(filter->own_frames);
    free(filter);
}

bool filter_has(const struct filter *filter, enum metric metric)
{
    for (uint32_t id = 1; id < filter->recording->process_count; id++)
        if (filter->processes[id] && process_has(&filter->recording->processes[id], metric))
            return true;
    return false;
}

bool filter_applies_to(const struct filter *filter, enum metric metric)
{
    if (selection_uses_labels(&filter->selection) && !metric_has_labels(metric))
        return false;
    enum source source = metric_info(metric)->source;
    return !(source_is_of_waits(source) && filter->selection.phase) &&
           (source == SOURCE_WALL || !filter->selection.wait_kind);
}

static struct error *not_recorded(const struct filter *filter, enum metric metric)
{
    const char *name = metric_info(metric)->name;
    struct error *error = recording_has(filter->recording, metric)
                              ? error_new(STATUS_FAILED, "%s was not recorded for the selected processes", name)
                              : error_new(STATUS_FAILED, "%s was not recorded in %s", name, filter->recording->path);
    struct standing standing = standing_of(filter, metric);
    if (text_equal(standing.cause, "not-recorded"))
        return error_hint(error, "To get it, %s.", standing.remedy);
    return error_hint(error, "The cause: %s%s%s.", standing.reason, *standing.remedy ? "; " : "", standing.remedy);
}

struct error *filter_require(const struct filter *filter, enum metric metric)
{
    if (!filter_has(filter, metric))
        return not_recorded(filter, metric);
    const struct metric_info *info = metric_info(metric);
    if (source_is_of_waits(info->source) && filter->selection.phase)
        return error_hint(error_new(STATUS_FAILED, "%s is not divided by phase", info->name),
                          "Narrow it by function, or with --since and --until.");
    if (selection_uses_labels(&filter->selection) && !metric_has_labels(metric))
        return error_hint(error_new(STATUS_FAILED, "%s is not divided by label", info->name),
                          "CPU time, waits and the heap are. Narrow it by function, thread or time.");
    return NULL;
}

bool filter_is_estimated(const struct filter *filter, enum metric metric)
{
    if (metric_info(metric)->source != SOURCE_HEAP)
        return source_has_period(filter->recording, metric_info(metric)->source);
    for (uint32_t id = 1; id < filter->recording->process_count; id++)
        if (filter->processes[id] && filter->recording->processes[id].heap_interval > 1)
            return true;
    return false;
}

bool filter_keeps_whole_processes(const struct filter *filter)
{
    const struct selection *selection = &filter->selection;
    return filter->is_whole_time && !filter->is_exact && !selection->thread && !selection->thread_id &&
           !selection->phase && !selection->label_count && !selection->focus && !selection->ignore &&
           !selection->wait_kind;
}

char *filter_describe_snapping(const struct filter *filter)
{
    int64_t since = filter->recording->checkpoints[filter->first].time;
    int64_t until = filter->recording->checkpoints[filter->last].time;
    if (since == filter->asked_since && until == filter->asked_until)
        return NULL;
    return xformat("%sthe range is snapped to checkpoints: %s to %s",
                   filter->is_exact ? "except for CPU and wall time, " : "", format_duration(since).text,
                   format_duration(until).text);
}

char *filter_describe_unmatched(const struct filter *filter)
{
    if (filter->focus_unmatched)
        return xformat("--focus '%s' matches no function on any stack", filter->focus_unmatched);
    if (filter->wait_kind_unmatched)
        return xformat("--wait-kind '%s' matches no wait", filter->selection.wait_kind);
    if (filter->ignore_unmatched)
        return xformat("--ignore '%s' matches no function on any stack", filter->ignore_unmatched);
    if (shape_unmatched(filter->recording))
        return xformat("--hide '%s' matches no function on any stack", shape_unmatched(filter->recording));
    return NULL;
}
