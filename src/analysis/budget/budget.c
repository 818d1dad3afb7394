#include "analysis/budget/budget.h"

#include <fnmatch.h>
#include <math.h>

#include "analysis/budget/traced.h"
#include "analysis/budget/whole_run.h"
#include "analysis/diff.h"
#include "analysis/labels/labels.h"
#include "analysis/names/abbreviate.h"
#include "analysis/names/function_glob.h"
#include "analysis/names/own.h"
#include "analysis/shape.h"
#include "analysis/standing_text.h"
#include "analysis/summary.h"
#include "analysis/trace/iterations.h"
#include "base/alloc.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/text.h"

#define NOTABLE_OVERHEAD 0.01

enum {
    SHOWN_FRAMES = 8,
    SHOWN_NAME_WIDTH = 70,
};

/* This is what a rule measures in one recording. */
struct measure {
    struct profile *profile;
    struct estimate *by_stack; /* 0 for the stacks that the rule leaves out */
    struct estimate sum;
    struct standing standing; /* of the sum */
    int64_t unattributed;     /* in stacks that lack their outer frames, and so may pass through the function unseen */
    bool function_exists;
    double divisor;
};

static void measure_deinit(struct measure *measure)
{
    profile_destroy(measure->profile);
    free(measure->by_stack);
}
DEFINE_DEINIT(measure_deinit, struct measure)

const char *outcome_name(enum outcome outcome)
{
    return (const char *[]){[OUTCOME_PASS] = "pass", [OUTCOME_FAIL] = "fail", [OUTCOME_ERROR] = "error"}[outcome];
}

/* Gives the error for a figure that may be wrong in a way that could change the outcome. */
static struct error *untrusted(const struct measure *measure)
{
    const struct standing *standing = &measure->standing;
    const char *name = metric_info(standing->metric)->name, *path = measure->profile->recording->path;
    if (!standing_is_flawed(standing))
        return error_hint(error_new(STATUS_FAILED, "%s is %s, but with several threads it may be up to %s higher", name,
                                    format_metric(standing->metric, measure->sum.value).text,
                                    format_metric(standing->metric, standing->shortfall).text),
                          "Leave that much room in the limit.");
    struct error *error = error_new(STATUS_FAILED, "%s cannot be trusted: %s is %s: %s", path, name,
                                    standing_name(standing->kind), standing->reason);
    return error_remedy(error, *standing->remedy ? standing->remedy : NULL);
}

static struct error *require_complete(const struct recording *recording)
{
    if (recording->state != RECORDING_COMPLETE)
        return error_hint(error_new(STATUS_FAILED, "%s is not complete: it is %s", recording->path,
                                    recording_state_name(recording->state)),
                          "Check a recording that `sonde` has finished.");
    return NULL;
}

static struct error *require_finished(const struct profile *profile, const struct filter *filter)
{
    const struct recording *recording = profile->recording;
    TRY(require_complete(recording));
    if (profile->failed_repetitions && !profile->failed_included)
        return error_hint(
            error_new(STATUS_FAILED, "%u phase repetitions failed in %s", profile->failed_repetitions, recording->path),
            "`sonde calls` says why; --include-failed counts them all the same.");
    if (filter->focus_unmatched)
        return error_hint(
            error_new(STATUS_FAILED, "--focus '%s' matches no function on any stack", filter->focus_unmatched),
            "A rule with `in FUNCTION` also knows the functions that did nothing.");
    return NULL;
}

/* Sonde's hooks take the place of the allocator's functions, so no stack of a memory metric passes through one. This
 * gives the first of them that the pattern matches, or NULL. */
static const char *matching_allocator(const char *pattern)
{
    static const char *const names[] = {"malloc",           "calloc",         "realloc",        "reallocarray",
                                        "aligned_alloc",    "posix_memalign", "memalign",       "valloc",
                                        "pvalloc",          "free",           "mmap",           "mmap64",
                                        "mremap",           "operator new",   "operator new[]", "operator delete",
                                        "operator delete[]"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (text_equal(pattern, names[i]) || fnmatch(pattern, names[i], 0) == 0)
            return names[i];
    return NULL;
}

/* Refuses a rule about an allocator's function, which would always come to zero. A glob that merely includes one is
 * accepted if it also matched some cost, or if the program had no cost at all. */
static struct error *refuse_allocator(const struct rule *rule, const struct measure *measure)
{
    const char *allocator = matching_allocator(rule->function);
    if (!allocator ||
        (!text_equal(allocator, rule->function) && (measure->sum.value || !measure->profile->entry_count)))
        return NULL;
    return error_hint(error_new(STATUS_FAILED, "stacks of %s end at the caller of %s, so none passes through it",
                                metric_info(rule->metric)->name, allocator),
                      "Name the caller, or leave out `in` to count everything.");
}

static bool *stacks_cut_short(const struct recording *recording)
{
    CLEANUP(free) bool *markers = xcalloc(recording->function_count, sizeof *markers);
    for (uint32_t id = 1; id < recording->function_count; id++) {
        const char *name = recording->functions[id].name;
        markers[id] = text_equal(name, "[incomplete]") || text_equal(name, "[truncated]");
    }
    return stacks_through(recording, markers);
}

/* Keeps the stacks that pass through the rule's function. For the metric `calls`, it keeps those that end in it. */
static struct error *narrow_to_function(struct measure *measure, const struct rule *rule)
{
    const struct recording *recording = measure->profile->recording;
    CLEANUP(free) bool *functions = NULL;
    CLEANUP(free) bool *modules = NULL;
    if (metric_info(rule->metric)->source == SOURCE_CALLS)
        TRY(traced_modules_find(recording, &modules));
    bool by_leaf = rule->metric == METRIC_CALLS;
    TRY(function_glob_match(recording, rule->function, !by_leaf, modules, &functions, &measure->function_exists));
    if (modules)
        TRY(traced_weigh_rule(recording, rule, functions, &measure->standing));
    CLEANUP(free) bool *through = stacks_through(recording, functions);
    CLEANUP(free) bool *cut_short = stacks_cut_short(recording);
    for (uint32_t stack = 1; stack < recording->stack_count; stack++) {
        if (by_leaf ? functions[stack_frame(recording, stack)->function] : through[stack])
            continue;
        if (cut_short[stack] && !by_leaf)
            measure->unattributed = wrapping_add(measure->unattributed, MAX(measure->by_stack[stack].value, 0));
        measure->by_stack[stack] = (struct estimate){0};
    }
    return NULL;
}

static struct error *take_measure(struct measure *measure, const struct rule *rule, const struct recording *recording,
                                  struct selection selection)
{
    int64_t iterations = 1;
    selection.form = FORM_RECORDED;
    if (rule->phase)
        selection.phase = rule->phase;
    VEC_FOREACH (label, &rule->labels)
        selection_drop_key(&selection, *label);
    VEC_FOREACH (label, &rule->labels)
        TRY(selection_add_label(&selection, *label));
    if (rule->per_iteration)
        TRY(iterations_count(recording, &selection, &iterations));
    measure->divisor = (double)iterations;
    TRY(profile_read(recording, &selection, rule->metric, &measure->profile));
    CLEANUP(filter_destroy) struct filter *filter = NULL;
    TRY(filter_create(recording, &selection, &filter));
    TRY(require_finished(measure->profile, filter));
    measure->standing = measure->profile->standing;
    if (measure->standing.kind == STANDING_UNKNOWN)
        return untrusted(measure);
    measure->by_stack = profile_by_stack(measure->profile);
    if (rule->function)
        TRY(narrow_to_function(measure, rule));
    for (uint32_t stack = 1; stack < recording->stack_count; stack++)
        estimate_add(&measure->sum, measure->by_stack[stack]);
    if (measure->standing.cause && text_equal(measure->standing.cause, "not-instrumented") && !measure->sum.value) {
        measure->standing.kind = STANDING_UNKNOWN;
        return untrusted(measure);
    }
    if (!rule->function && summary_exact_total(filter, measure->profile, &measure->sum))
        standing_drop_sampling(&measure->standing);
    return NULL;
}

/* Gives for each stack a hash of its function names, which is the same in every build. The caller frees it. */
static uint64_t *hash_stacks(const struct recording *recording)
{
    CLEANUP(free) uint64_t *names = xcalloc(recording->function_count, sizeof *names);
    for (uint32_t id = 1; id < recording->function_count; id++)
        names[id] = hash_bytes(recording->functions[id].name, strlen(recording->functions[id].name));
    uint64_t *hashes = xcalloc(recording->stack_count, sizeof *hashes);
    for (uint32_t stack = 1; stack < recording->stack_count; stack++)
        hashes[stack] =
            hash_u64(hashes[recording->stacks[stack].parent] + names[stack_frame(recording, stack)->function]);
    return hashes;
}

/* Gives for each stack the part of it that people are shown. The caller frees it. */
static uint32_t *find_sites(const struct profile *profile)
{
    const struct recording *recording = profile->recording;
    enum charge charge = selection_for_people(recording, (struct selection){0}, profile->metric).charge;
    CLEANUP(free) bool *own_frames = own_frames_find(recording, NULL);
    uint32_t *sites = own_charge_stacks(recording, own_frames, CHARGE_SITE);
    for (uint32_t stack = 1; charge == CHARGE_LEAF && stack < recording->stack_count; stack++)
        sites[stack] = stack;
    return sites;
}

typedef VEC(struct culprit) culprit_vec;

/* Adds the current recording's stacks to `culprits`, or takes the base's from their excess. */
static void weigh_culprits(culprit_vec *culprits, struct map *index, const struct measure *measure, bool is_base)
{
    const struct recording *recording = measure->profile->recording;
    CLEANUP(free) uint64_t *hashes = hash_stacks(recording);
    CLEANUP(free) uint32_t *sites = find_sites(measure->profile);
    bool by_site = recording_shape(recording)->tidies;
    for (uint32_t stack = 1; stack < recording->stack_count; stack++) {
        double value = (double)measure->by_stack[stack].value / measure->divisor;
        uint32_t shaped = stack_shaped(recording, stack);
        uint64_t at = culprits->count, hash = hashes[by_site ? site_tidied(recording, sites[shaped]) : shaped];
        if (value == 0 || (!map_get(index, hash, &at) && is_base))
            continue;
        if (at >= culprits->count) {
            map_put(index, hash, at);
            VEC_PUSH(culprits, {0});
        }
        struct culprit *culprit = &culprits->items[at];
        culprit->excess += is_base ? -value : value;
        if (is_base)
            continue;
        culprit->value += value;
        if (measure->by_stack[stack].value > culprit->heaviest || !culprit->stack) {
            culprit->heaviest = measure->by_stack[stack].value;
            culprit->stack = shaped;
            culprit->site = sites[shaped];
        }
    }
}

static int compare_culprits(const void *left, const void *right)
{
    const struct culprit *a = left, *b = right;
    return a->excess != b->excess ? COMPARE(b->excess, a->excess) : COMPARE(a->stack, b->stack);
}

static void find_culprits(struct judgement *judgement, const struct measure *current, const struct measure *base)
{
    CLEANUP(vec_deinit) culprit_vec culprits = {0};
    CLEANUP(map_deinit) struct map index = {0};
    weigh_culprits(&culprits, &index, current, false);
    if (base->profile)
        weigh_culprits(&culprits, &index, base, true);
    VEC_SORT(&culprits, compare_culprits);
    VEC_FOREACH (culprit, &culprits)
        if (culprit->excess > 0 && judgement->culprit_count < MOST_CULPRITS)
            judgement->culprits[judgement->culprit_count++] = *culprit;
}

/* A sampled figure breaks its rule only if its whole interval lies above the limit. `limit_margin` is the uncertainty
 * of a limit that was taken from a base recording, and `extra` is added to the figure first. */
static bool exceeds(const struct judgement *judgement, double extra, double limit_margin)
{
    struct change over = {judgement->limit, judgement->value + extra};
    return change_delta(over) > hypot(judgement->value - judgement->low, limit_margin);
}

/* Zero is a right answer only for a function that the metric would have seen. */
static struct error *require_function(const struct rule *rule, const struct measure *measure)
{
    enum source source = metric_info(rule->metric)->source;
    if (source == SOURCE_HEAP || source == SOURCE_LEAKS || source == SOURCE_MAPPED)
        TRY(refuse_allocator(rule, measure));
    if (measure->function_exists)
        return NULL;
    if (source == SOURCE_CALLS)
        return error_hint(
            error_new(STATUS_FAILED, "no function in the traced modules matches %s", rule->function),
            "Use the name that `sonde calls` shows. Only code built with -finstrument-functions is traced.");
    return function_glob_not_found(measure->profile->recording, rule->function);
}

static struct error *judge(struct judgement *judgement, const struct recording *recording,
                           const struct recording *base_recording, const struct selection *selection)
{
    const struct rule *rule = judgement->rule;
    CLEANUP(measure_deinit) struct measure current = {0}, base = {0};
    struct error *error = take_measure(&current, rule, recording, *selection);
    if (!error || current.standing.cause)
        judgement->standing = current.standing;
    TRY(error);
    if (rule->function)
        TRY(require_function(rule, &current));

    struct interval interval = estimate_interval(current.sum, rule->metric);
    judgement->value = (double)current.sum.value / current.divisor;
    judgement->low = (double)interval.low / current.divisor;
    judgement->high = (double)interval.high / current.divisor;
    judgement->is_estimated =
        (current.profile->is_estimated && current.standing.is_sampled) || interval.low != interval.high;
    double shortfall =
        current.standing.shortfall == UNKNOWN ? NAN : (double)current.standing.shortfall / current.divisor;
    judgement->at_most = judgement->high + shortfall;
    judgement->limit = rule->limit;
    double limit_margin = 0;
    if (rule->is_relative) {
        TRY(error_wrap(take_measure(&base, rule, base_recording, *selection), "the base"));
        if (standing_is_flawed(&base.standing))
            return error_wrap(untrusted(&base), "the base");
        judgement->base = (double)base.sum.value / base.divisor;
        judgement->limit = judgement->base + fabs(judgement->base) * rule->limit / 100;
        limit_margin = change_margin((struct change){.variance = base.sum.variance}) / base.divisor;
    }

    /* What was seen is enough to break a rule, unless it may be too high. To pass, the rule must also hold with all
     * that may be missing. */
    if (exceeds(judgement, 0, limit_margin)) {
        if (current.standing.may_be_high)
            return untrusted(&current);
        judgement->outcome = OUTCOME_FAIL;
        find_culprits(judgement, &current, &base);
        return NULL;
    }
    if (isnan(shortfall) || exceeds(judgement, shortfall, limit_margin))
        return untrusted(&current);
    if (exceeds(judgement, shortfall + (double)current.unattributed / current.divisor, limit_margin))
        return error_hint(error_new(STATUS_FAILED, "%s more are in stacks that are not whole, and may pass through %s",
                                    format_metric(rule->metric, current.unattributed).text, rule->function),
                          "`sonde tree --focus 'incomplete|truncated'` shows them.");
    judgement->outcome = OUTCOME_PASS;
    return NULL;
}

static struct error *doubt_whole(const struct rule *rule, const struct standing *standing, const char *path)
{
    struct error *error = error_new(STATUS_FAILED, "%s cannot be trusted: %s is %s: %s", path, rule_metric_name(rule),
                                    standing_name(standing->kind), standing->reason);
    return error_remedy(error, *standing->remedy ? standing->remedy : NULL);
}

/* The figure includes Sonde's overhead, so it breaks a fixed limit only if it would do so without that. A base has the
 * same overhead. */
static struct error *judge_whole(struct judgement *judgement, const struct recording *recording,
                                 const struct recording *base_recording, const struct selection *selection)
{
    const struct rule *rule = judgement->rule;
    struct whole_measure current, base;
    TRY(require_complete(recording));
    TRY(whole_measure_take(rule, recording, *selection, &current));
    judgement->standing = current.standing;
    judgement->value = judgement->high = current.value;
    judgement->low = current.value - current.overhead;
    judgement->at_most =
        current.standing.shortfall == UNKNOWN ? NAN : current.value + (double)current.standing.shortfall;
    judgement->limit = rule->limit;
    if (rule->is_relative) {
        TRY(error_wrap(require_complete(base_recording), "the base"));
        TRY(error_wrap(whole_measure_take(rule, base_recording, *selection, &base), "the base"));
        if (standing_is_flawed(&base.standing))
            return error_wrap(doubt_whole(rule, &base.standing, base_recording->path), "the base");
        judgement->base = base.value;
        judgement->limit = base.value * (1 + rule->limit / 100);
    }
    bool is_broken = (rule->is_relative ? judgement->value : judgement->low) > judgement->limit;
    judgement->outcome = is_broken ? OUTCOME_FAIL : OUTCOME_PASS;
    if (is_broken || judgement->at_most <= judgement->limit)
        return NULL;
    if (standing_is_flawed(&current.standing))
        return doubt_whole(rule, &current.standing, recording->path);
    struct formatted value = format_divided(rule->metric, current.value);
    if (current.value <= judgement->limit)
        return error_hint(error_new(STATUS_FAILED, "rss was %s when it was read, but may have reached %s in between",
                                    value.text, format_divided(rule->metric, judgement->at_most).text),
                          "Record the program's whole life, or leave that much room in the limit.");
    return error_hint(error_new(STATUS_FAILED, "%s is %s, but up to %s of that is Sonde's overhead",
                                rule_metric_name(rule), value.text,
                                format_divided(rule->metric, current.overhead).text),
                      "Record with --heap sampled or --heap off, or leave that much room in the limit.");
}

struct judgement budget_judge(const struct rule *rule, const struct recording *recording, const struct recording *base,
                              const struct selection *selection)
{
    struct judgement judgement = {.rule = rule, .standing = {rule->metric, STANDING_UNKNOWN, .shortfall = UNKNOWN}};
    struct error *error =
        (rule->subject == SUBJECT_METRIC ? judge : judge_whole)(&judgement, recording, base, selection);
    return error ? (struct judgement){.rule = rule,
                                      .outcome = OUTCOME_ERROR,
                                      .error = error,
                                      .standing = judgement.standing}
                 : judgement;
}

void judgement_deinit(struct judgement *judgement)
{
    error_free(judgement->error);
}

char *judgement_describe(const struct judgement *judgement)
{
    const struct error *error = judgement->error;
    if (error)
        return xformat("%s%s%s", error->message, error->hint ? ". " : "", error->hint ? error->hint : "");
    enum metric metric = judgement->rule->metric;
    struct formatted value = format_divided(metric, judgement->value), limit = format_divided(metric, judgement->limit);
    struct buffer text = {0};
    buffer_printf(&text, "%s%s%s", judgement->is_estimated ? "~" : "", value.text,
                  standing_mark(&judgement->standing).text);
    if (judgement->rule->subject != SUBJECT_METRIC && judgement->low < judgement->value * (1 - NOTABLE_OVERHEAD))
        buffer_printf(&text, " (with up to %s of overhead)",
                      format_divided(metric, judgement->value - judgement->low).text);
    else if (judgement->rule->subject == SUBJECT_METRIC && judgement->low != judgement->high)
        buffer_printf(&text, " (95%% interval %s to %s)", format_divided(metric, judgement->low).text,
                      format_divided(metric, judgement->high).text);
    if (judgement->outcome == OUTCOME_FAIL)
        buffer_printf(&text, ", which is %s over", format_divided(metric, judgement->value - judgement->limit).text);
    if (judgement->rule->is_relative)
        buffer_printf(&text, "; the base has %s, so the limit is %s", format_divided(metric, judgement->base).text,
                      limit.text);
    return buffer_take(&text);
}

char *culprit_describe(const struct judgement *judgement, const struct culprit *culprit,
                       const struct recording *recording)
{
    enum metric metric = judgement->rule->metric;
    struct buffer text = {0};
    buffer_puts(&text, format_divided(metric, culprit->value).text);
    if (judgement->rule->is_relative)
        buffer_printf(&text, " (+%s)", format_divided(metric, culprit->excess).text);
    unsigned shown = 0;
    uint32_t callee = own_callee(recording, culprit->stack, culprit->site);
    for (uint32_t stack = site_tidied(recording, culprit->site); stack; stack = recording->stacks[stack].parent) {
        if (shown++ == SHOWN_FRAMES) {
            buffer_puts(&text, "\n  ...");
            break;
        }
        const struct frame *frame = stack_frame(recording, stack);
        CLEANUP(free) char *name = abbreviate_name(stack_function(recording, stack)->name, SHOWN_NAME_WIDTH);
        buffer_printf(&text, "\n  %s", name);
        if (frame->line)
            buffer_printf(&text, "  %s:%u", path_basename(recording->files[frame->file]), frame->line);
        if (shown == 1 && callee) {
            CLEANUP(free) char *called = abbreviate_name(recording->functions[callee].name, SHOWN_NAME_WIDTH / 2);
            buffer_printf(&text, "  → %s", called);
        }
    }
    return buffer_take(&text);
}
