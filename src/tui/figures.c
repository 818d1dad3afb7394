/* What the screens of a profile share: its heading, its figures, and the keys that change what is measured. */
#include "analysis/standing_text.h"
#include "base/files.h"
#include "tui/ui.h"

void draw_model_error(const struct ui *ui, struct rect area)
{
    const struct error *error = ui->model.error;
    bool is_starting = ui->recording->state == RECORDING_IN_PROGRESS && ui->recording->checkpoint_count < 2;
    if (is_starting || !error)
        draw_notice(area, "Waiting for the first checkpoint…", NULL);
    else
        draw_notice(area, error->message, error->hint);
}

struct formatted format_figure(const struct profile *profile, enum metric metric, int64_t value)
{
    struct formatted out = {"·"};
    if (value)
        snprintf(out.text, sizeof out.text, "%s%.28s", profile->is_estimated ? "~" : "",
                 format_metric_brief(metric, value).text);
    return out;
}

void pen_figure(struct pen *pen, int width, const struct profile *profile, int64_t value)
{
    pen_cell(pen, width, FIT_RIGHT, value ? PAINT_PLAIN : PAINT_DIM,
             format_figure(profile, profile->metric, value).text);
}

void pen_share(struct pen *pen, int width, const struct profile *profile, int64_t value)
{
    double share = profile_share(profile, value);
    pen_cell(pen, width, FIT_RIGHT, paint_of_share(share), value ? format_percent(share).text : "");
}

char *describe_place(const struct group_label *label)
{
    if (label->tid || label->pid)
        return xformat("%s %lld", label->tid ? "tid" : "pid", (long long)(label->tid ? label->tid : label->pid));
    if (label->file && label->line)
        return xformat("%s:%u", path_basename(label->file), label->line);
    return xstrdup(label->module_name ?: "");
}

struct spot spot_of_function(const struct recording *recording, uint32_t function)
{
    return (struct spot){function, recording->functions[function].file, 0};
}

enum paint paint_of_function(struct ui *ui, uint32_t function)
{
    if (function && ui->recording->functions[function].kind != FUNCTION_NAMED)
        return PAINT_DIM;
    return function && model_is_own(&ui->model, function) ? PAINT_BOLD : PAINT_PLAIN;
}

void pen_filter(struct pen *pen, const char *kind, const char *value)
{
    if (!value)
        return;
    pen_print(pen, PAINT_DIM, " · ");
    pen_print(pen, PAINT_WARNING, "%s%s", kind, value);
}

void pen_filters(struct pen *pen, const struct ui *ui)
{
    const struct selection *selection = &ui->model.question.selection;
    const struct recording *recording = ui->recording;
    pen_filter(pen, "process ",
               selection->process_id ? recording->processes[selection->process_id].name : selection->process);
    pen_filter(pen, "thread ",
               selection->thread_id ? recording->threads[selection->thread_id].name : selection->thread);
    pen_filter(pen, "/", ui->search.length ? ui->search.data : NULL);
    if (!tabs[ui->tab].topic)
        return;
    pen_filter(pen, "phase ", selection->phase);
    for (size_t i = 0; i < selection->label_count; i++)
        pen_filter(pen, "", selection->labels[i]);
    pen_filter(pen, "kind ", selection->wait_kind);
    for (const char *const *pattern = selection->focus; pattern && *pattern; pattern++)
        pen_filter(pen, "focus ", *pattern);
    for (const char *const *pattern = selection->ignore; pattern && *pattern; pattern++)
        pen_filter(pen, "ignore ", *pattern);
    pen_shape(pen, ui);
}

static void draw_heading(struct ui *ui, struct pen pen, const struct profile *profile, const char *view)
{
    const struct recording *recording = ui->recording;
    const struct standing *standing = &profile->standing;
    pen_print(&pen, PAINT_BOLD, " %s %s", metric_info(profile->metric)->title,
              standing_figure(standing, profile->total).text);
    pen_print(&pen, standing_is_flawed(standing) ? PAINT_WARNING : PAINT_DIM, "%s", standing_mark(standing).text);
    if (standing->process_count > 1 && profile->metric != METRIC_PEAK && metric_info(profile->metric)->is_level)
        pen_print(&pen, PAINT_PLAIN, " summed over %u processes", standing->process_count);
    if (profile->is_estimated)
        pen_print(&pen, PAINT_PLAIN, " %s (sampled)", format_margin(profile->total, profile->metric).text);
    if (profile->metric == METRIC_PEAK && recording->process_count > 2 && profile->peak_process)
        pen_print(&pen, PAINT_PLAIN, " in %s", recording->processes[profile->peak_process].name);
    struct period range = {profile->since, profile->until};
    if (range.since || range.until != recording->duration) {
        CLEANUP(free)
        char *text =
            xformat("%s to %s", format_moment(range.since, range).text, format_moment(range.until, range).text);
        pen_filter(&pen, "", text);
    }
    pen_filters(&pen, ui);
    pen_print(&pen, PAINT_DIM, " · ");
    enum charge charge = model_selection(&ui->model).charge;
    const char *code = charge == CHARGE_OWN    ? "own code"
                       : charge == CHARGE_SITE ? "your code first"
                       : ui->shape.tidies      ? "all code"
                                               : "all frames";
    pen_print(&pen, charge == CHARGE_OWN ? PAINT_WARNING : PAINT_PLAIN, "%s", code);
    pen_print(&pen, PAINT_DIM, " · ");
    pen_print(&pen, PAINT_PLAIN, "%s", view);
}

const struct profile *figures_begin(struct ui *ui, struct rect *area, const char *view)
{
    const struct profile *profile = model_profile(&ui->model);
    struct pen pen = pen_at(take_top(area, 1), 0);
    ui->spot = (struct spot){0};
    if (!profile || ui->recording->checkpoint_count < 2) {
        pen_print(&pen, PAINT_BOLD, " %s", metric_info(ui_metric(ui))->title);
        pen_filters(&pen, ui);
        draw_model_error(ui, *area);
        return NULL;
    }
    draw_heading(ui, pen, profile, view);
    for (size_t i = 0; i < profile->note_count; i++) {
        /* The heading gives the range that is counted, and the window is nearly always snapped. */
        if (ui->is_windowed && profile->range_notes >> i & 1)
            continue;
        pen = pen_at(take_bottom(area, 1), 0);
        pen_print(&pen, PAINT_WARNING, " Note: %s", profile->notes[i]);
    }
    if (!profile->entry_count && standing_is_flawed(&profile->standing))
        draw_notice(*area, profile->standing.reason, *profile->standing.remedy ? profile->standing.remedy : NULL);
    else if (!profile->entry_count)
        draw_notice(*area, "Nothing of this kind was counted here.", "m chooses another metric.");
    return profile->entry_count ? profile : NULL;
}

static void toggle_own(struct ui *ui, int unused)
{
    (void)unused;
    ui->selection.charge = ui->selection.charge == CHARGE_OWN ? CHARGE_LEAF : CHARGE_OWN;
}

static void toggle_flame(struct ui *ui, int unused)
{
    (void)unused;
    ui->view = ui->view == &flame_screen ? &table_screen : &flame_screen;
}

static bool has_phases(const struct ui *ui)
{
    return ui->recording->phase_count > 1 && tabs[ui->tab].topic;
}

static bool shows_waits(const struct ui *ui)
{
    return ui->tab == TAB_WAITS;
}

const struct binding profile_keys[] = {
    {{'f'}, toggle_flame, 0, "f", "The flame graph, and back", "f", "Flame"},
    {{'s'},
     source_open,
     0,
     "s",
     "The source of the selected function with the cost of each line, and back",
     "s",
     "Source"},
    {{'m'}, picker_open, PICK_METRIC, "m", "Choose the metric", "m", "Metric"},
    {{'o'}, toggle_own, 0, "o", "Charge everything to your own code, or show all code again", "o", "Own"},
    {{0}},
};

const struct binding filter_keys[] = {
    {{'t'}, picker_open, PICK_THREAD, "t", "Choose a thread", "t", "Thread"},
    {{'p'}, picker_open, PICK_PROCESS, "p", "Choose a process", "p", "Process"},
    {{'P'}, picker_open, PICK_PHASE, "P", "Choose a phase, if the program marks any", "P", "Phase", has_phases},
    {{'w'}, picker_open, PICK_WAIT_KIND, "w", "Choose a kind of wait, in Waits", "w", "Kind", shows_waits},
    {{0}},
};
