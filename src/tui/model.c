#include "tui/model.h"

#include "analysis/names/own.h"
#include "analysis/time/trail.h"

enum {
    MOST_STEPS = 240,
    MOST_LANES = 2000,
    FINEST_FLAME = 2000, /* no terminal has more columns */
};

static void forget_rows(struct model *model)
{
    if (model->rows)
        vec_deinit(&model->rows->items);
    free(TAKE(model->rows));
}

static void forget_neighbourhood(struct model *model)
{
    grouping_destroy(TAKE(model->neighbourhood.callers));
    grouping_destroy(TAKE(model->neighbourhood.callees));
}

static void forget_annotation(struct model *model)
{
    annotation_destroy(TAKE(model->annotation));
    error_free(TAKE(model->annotation_error));
}

static void forget_profile(struct model *model)
{
    forget_rows(model);
    forget_neighbourhood(model);
    forget_annotation(model);
    for (size_t i = 0; i < COUNT_OF(model->trees); i++)
        call_tree_destroy(TAKE(model->trees[i]));
    if (model->calls)
        calls_destroy(TAKE(model->calls));
    profile_destroy(TAKE(model->profile));
    profile_destroy(TAKE(model->annotated_profile));
}

static void forget_window(struct model *model)
{
    history_destroy(TAKE(model->history));
    timeline_destroy(TAKE(model->timeline));
    ledger_destroy(TAKE(model->ledger));
    state_timeline_destroy(TAKE(model->states));
}

void model_forget(struct model *model)
{
    forget_profile(model);
    forget_window(model);
    trust_destroy(TAKE(model->losses));
    trust_destroy(TAKE(model->trust));
    findings_destroy(TAKE(model->findings));
    free(TAKE(model->own_functions));
    error_free(TAKE(model->error));
}

/* Compares the members of a selection that the UI can change. */
static bool same_selection(const struct selection *a, const struct selection *b)
{
    return a->process_id == b->process_id && a->thread_id == b->thread_id && a->process == b->process &&
           a->thread == b->thread && a->phase == b->phase && a->wait_kind == b->wait_kind && a->charge == b->charge;
}

void model_ask(struct model *model, const struct question *question)
{
    const struct question *old = &model->question;
    bool moved = old->window.since != question->window.since || old->window.until != question->window.until;
    if (!same_selection(&old->selection, &question->selection))
        model_forget(model);
    bool changes_stacks = old->metric != question->metric || old->keeps_callees != question->keeps_callees ||
                          (old->by == GROUP_BY_MODULE) != (question->by == GROUP_BY_MODULE);
    if (changes_stacks || old->is_windowed != question->is_windowed || (moved && old->is_windowed))
        forget_profile(model);
    if (changes_stacks)
        history_destroy(TAKE(model->history));
    if (moved)
        forget_window(model);
    if (old->by != question->by)
        forget_rows(model);
    model->question = *question;
}

static void keep_error(struct model *model, struct error *error)
{
    if (!error)
        return;
    error_free(model->error);
    model->error = error;
}

struct selection model_selection(const struct model *model)
{
    const struct question *question = &model->question;
    if (question->by == GROUP_BY_MODULE)
        return question->selection;
    struct selection selection = selection_for_people(model->recording, question->selection, question->metric);
    selection.charge = question->keeps_callees ? question->selection.charge : selection.charge;
    return selection;
}

static struct selection selection_within(struct selection selection, struct period period)
{
    selection.since = period.since;
    selection.until = period.until;
    selection.has_until = true;
    return selection;
}

static struct selection selection_of_figures(const struct model *model)
{
    const struct question *question = &model->question;
    return question->is_windowed ? selection_within(model_selection(model), question->window) : model_selection(model);
}

/* Gives the window, widened to checkpoints so that a chart has data up to both of its edges. */
static struct selection selection_of_charts(const struct model *model, struct selection selection)
{
    const struct recording *recording = model->recording;
    const struct checkpoint *checkpoints = recording->checkpoints;
    struct period window = model->question.window;
    uint32_t first = recording_checkpoint_near(recording, window.since);
    uint32_t last = recording_checkpoint_near(recording, window.until);
    first -= first > 0 && checkpoints[first].time > window.since;
    last += last + 1 < recording->checkpoint_count && checkpoints[last].time < window.until;
    return selection_within(selection, (struct period){checkpoints[first].time, checkpoints[last].time});
}

const struct profile *model_profile(struct model *model)
{
    struct selection selection = selection_of_figures(model);
    if (!model->profile)
        keep_error(model, profile_read(model->recording, &selection, model->question.metric, &model->profile));
    return model->profile;
}

const struct rows *model_rows(struct model *model)
{
    if (model->rows || !model_profile(model))
        return model->rows;
    CLEANUP(grouping_destroy) struct grouping *grouping = grouping_create(model->profile, model->question.by);
    model->rows = xcalloc(1, sizeof *model->rows);
    for (const struct group_row *row = grouping->rows; row < grouping->rows + grouping->row_count; row++)
        VEC_PUSH(&model->rows->items, {row->key, row->self, row->total});
    return model->rows;
}

/* Gives a profile's rows, indexed by key. The caller frees them. */
static struct group_row *rows_by_key(const struct profile *profile, enum group_by by)
{
    CLEANUP(group_keys_deinit) struct group_keys keys;
    group_keys_init(&keys, profile->recording, by);
    CLEANUP(grouping_destroy) struct grouping *grouping = grouping_create(profile, by);
    struct group_row *rows = xcalloc(keys.count, sizeof *rows);
    for (size_t i = 0; i < grouping->row_count; i++)
        rows[grouping->rows[i].key] = grouping->rows[i];
    return rows;
}

static struct error *add_last_interval(struct model *model)
{
    const struct recording *recording = model->recording;
    uint32_t last = recording_checkpoint_near(recording, model->profile->until);
    if (!last)
        return NULL;
    struct period interval = {recording->checkpoints[last - 1].time, recording->checkpoints[last].time};
    struct selection selection = selection_within(model_selection(model), interval);
    CLEANUP(history_destroy) struct history *history = NULL;
    TRY(history_read(recording, &selection, model->question.metric, 1, &history));
    if (history->step_count < 2)
        return NULL;
    struct profile step = *model->profile;
    step.entries = history->entries + history->starts[1];
    step.entry_count = history->starts[2] - history->starts[1];
    CLEANUP(free) struct group_row *added = rows_by_key(&step, model->question.by);
    VEC_FOREACH (row, &model->rows->items) {
        row->last_self = added[row->key].self.value;
        row->last_total = added[row->key].total.value;
    }
    model->rows->last_interval = history->times[1] - history->times[0];
    return NULL;
}

enum metric model_companion(enum metric metric)
{
    return metric_named(metric_info(metric)->companion);
}

static struct error *add_companion(struct model *model)
{
    enum metric metric = model_companion(model->question.metric);
    if (metric == METRIC_NONE)
        return NULL;
    struct selection selection = selection_of_figures(model);
    CLEANUP(profile_destroy) struct profile *profile = NULL;
    TRY(profile_read(model->recording, &selection, metric, &profile));
    CLEANUP(free) struct group_row *rows = rows_by_key(profile, model->question.by);
    VEC_FOREACH (row, &model->rows->items) {
        row->companion = rows[row->key].self.value;
        rows[row->key].self.value = 0;
    }
    /* A function can be so quick that no time is left once the cost of the hooks is taken off. It was still called. */
    CLEANUP(group_keys_deinit) struct group_keys keys;
    group_keys_init(&keys, model->recording, model->question.by);
    for (uint32_t key = 0; metric == METRIC_CALLS && key < keys.count; key++)
        if (rows[key].self.value)
            VEC_PUSH(&model->rows->items, {.key = key, .companion = rows[key].self.value});
    return NULL;
}

void model_add_details(struct model *model)
{
    if (!model_rows(model) || model->rows->has_details)
        return;
    struct error *error = add_last_interval(model) ?: add_companion(model);
    model->rows->has_details = !error;
    keep_error(model, error);
}

const struct call_tree *model_tree(struct model *model, bool is_inverted)
{
    struct call_tree **tree = &model->trees[is_inverted];
    if (!*tree && model_profile(model))
        *tree = is_inverted ? call_tree_create_inverted(model->profile, magnitude(model->profile->whole) / FINEST_FLAME)
                            : call_tree_create(model->profile);
    return *tree;
}

const struct neighbourhood *model_neighbourhood(struct model *model, uint32_t function)
{
    if (!model_profile(model))
        return NULL;
    if (!model->neighbourhood.callers || model->neighbourhood.itself.key != function) {
        forget_neighbourhood(model);
        CLEANUP(free) struct group_row *rows = rows_by_key(model->profile, GROUP_BY_FUNCTION);
        rows[function].key = function;
        model->neighbourhood = (struct neighbourhood){rows[function], grouping_create_callers(model->profile, function),
                                                      grouping_create_callees(model->profile, function)};
    }
    return &model->neighbourhood;
}

const struct annotation *model_annotation(struct model *model, struct annotation_request request)
{
    const struct annotation_request *old = &model->annotated;
    if (old->function != request.function || old->file != request.file ||
        old->has_instructions != request.has_instructions)
        forget_annotation(model);
    model->annotated = request;
    /* The lines and instructions of a function are told by the frames as they were recorded. */
    struct selection selection = selection_of_figures(model);
    selection.form = FORM_RECORDED;
    if (!model->annotated_profile)
        keep_error(model,
                   profile_read(model->recording, &selection, model->question.metric, &model->annotated_profile));
    if (!model->annotation && !model->annotation_error && model->annotated_profile)
        model->annotation_error = annotation_create(model->annotated_profile, request, &model->annotation);
    return model->annotation;
}

char *model_describe_calls(struct model *model, uint32_t function)
{
    struct selection selection = selection_of_figures(model);
    if (!model->calls && metric_info(model->question.metric)->source == SOURCE_CALLS)
        keep_error(model, calls_read(model->recording, &selection, &model->calls));
    const struct call_function *found = NULL;
    size_t phases = 0;
    for (size_t i = 0; model->calls && i < model->calls->phase_count; i++) {
        const struct call_phase *phase = &model->calls->phases[i];
        for (size_t k = 0; k < phase->function_count; k++) {
            if (phase->functions[k].function == function) {
                found = &phase->functions[k];
                phases++;
            }
        }
    }
    if (phases != 1 || found->median == UNKNOWN)
        return xstrdup("");
    return xformat("median %s, p99 %s · ", format_duration(found->median).text, format_duration(found->p99).text);
}

const struct history *model_history(struct model *model)
{
    enum metric metric = model->question.metric;
    struct selection exact = selection_within(model_selection(model), model->question.window);
    struct selection wider = selection_of_charts(model, model_selection(model));
    if (!model->history && metric_is_timed(model->recording, metric))
        keep_error(model, history_read_finely(model->recording, &exact, metric, MOST_STEPS, &model->history));
    if (!model->history)
        keep_error(model, history_read(model->recording, &wider, metric, MOST_STEPS, &model->history));
    return model->history;
}

struct series model_series(const struct history *history, const int64_t *values)
{
    const struct metric_info *info = metric_info(history->metric);
    return (struct series){history->times, values, history->step_count, info->is_level, info->unit};
}

const struct timeline *model_timeline(struct model *model)
{
    struct selection selection = selection_of_charts(model, model->question.selection);
    if (!model->timeline)
        keep_error(model, timeline_read(model->recording, &selection, MOST_STEPS, &model->timeline));
    return model->timeline;
}

const struct ledger *model_ledger(struct model *model)
{
    struct selection selection = selection_of_charts(model, model->question.selection);
    if (!model->ledger)
        keep_error(model, ledger_read(model->recording, &selection, &model->ledger));
    return model->ledger;
}

const struct state_timeline *model_states(struct model *model, size_t column_count)
{
    struct period window = model->question.window;
    bool is_timed = metric_sample_count(model->recording, METRIC_WALL, window.since, window.until) != UNKNOWN;
    struct selection selection = is_timed ? selection_within(model->question.selection, window)
                                          : selection_of_charts(model, model->question.selection);
    if (model->states && model->states->column_count != column_count)
        state_timeline_destroy(TAKE(model->states));
    if (!model->states)
        keep_error(model, state_timeline_read(model->recording, &selection, column_count, MOST_LANES, &model->states));
    return model->states;
}

const struct trust *model_losses(struct model *model)
{
    if (model->losses)
        return model->losses;
    const struct selection *selection = &model->question.selection;
    struct selection processes = {.process = selection->process, .process_id = selection->process_id};
    CLEANUP(filter_destroy) struct filter *filter = NULL;
    keep_error(model, filter_create(model->recording, &processes, &filter));
    return model->losses = filter ? trust_assess_losses(filter) : NULL;
}

const struct trust *model_trust(struct model *model)
{
    if (!model->trust)
        keep_error(model, trust_assess(model->recording, &model->question.selection, &model->trust));
    return model->trust;
}

const struct findings *model_findings(struct model *model)
{
    if (!model->findings)
        keep_error(model, findings_read(model->recording, &model->question.selection, &model->findings));
    return model->findings;
}

bool model_is_own(struct model *model, uint32_t function)
{
    if (!model->own_functions)
        model->own_functions = own_functions_find(model->recording, model->question.selection.own_path);
    return model->own_functions[function];
}
