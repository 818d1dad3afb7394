/* The keys that change which frames a profile shows. */
#include "analysis/names/run_names.h"
#include "tui/ui.h"

#define REGEX_SPECIALS ".[]{}()*+?|^$\\"

static void add_pattern(struct ui *ui, const char *pattern)
{
    ui->hidden.count -= ui->hidden.count > 0;
    VEC_PUSH(&ui->hidden, pattern);
    VEC_PUSH(&ui->hidden, NULL);
}

void ui_shape_init(struct ui *ui)
{
    recording_use_run_names(ui->request->recording);
    ui->shape = *recording_shape(ui->recording);
    ui->shape.tidies = !ui->request->shows_all_frames;
    for (const char *const *pattern = ui->shape.hide; pattern && *pattern; pattern++)
        add_pattern(ui, *pattern);
    ui->is_reshaped = true;
}

void ui_shape_apply(struct ui *ui)
{
    if (!ui->is_reshaped)
        return;
    ui->is_reshaped = false;
    ui->shape.hide = ui->hidden.count ? ui->hidden.items : NULL;
    model_forget(&ui->model);
    ui->model.error = recording_reshape(ui->request->recording, &ui->shape);
}

void pen_shape(struct pen *pen, const struct ui *ui)
{
    size_t count = ui->hidden.count ? ui->hidden.count - 1 : 0;
    CLEANUP(free) char *several = xformat("%zu names", count);
    pen_filter(pen, "hiding ", count > 1 ? several : count ? ui->hidden.items[0] : NULL);
    pen_filter(pen, "", ui->shape.no_inline ? "no inline" : NULL);
    pen_filter(pen, "", ui->shape.fold_recursion ? "recursion folded" : NULL);
}

/* A plain name would match wherever it occurs, so it is anchored. */
static void hide_selected(struct ui *ui, int unused)
{
    (void)unused;
    if (!ui->spot.function)
        return;
    const char *name = ui->recording->functions[ui->spot.function].name;
    CLEANUP(free) char *pattern = strpbrk(name, REGEX_SPECIALS) ? xstrdup(name) : xformat("^%s$", name);
    add_pattern(ui, intern_text(&ui->patterns, pattern));
    ui->is_reshaped = true;
}

static void hide_nothing(struct ui *ui, int unused)
{
    (void)unused;
    ui->hidden.count = 0;
    ui->is_reshaped = true;
}

static bool hides_something(const struct ui *ui)
{
    return ui->hidden.count > 0;
}

enum shape_switch {
    SWITCH_TIDY,
    SWITCH_INLINE,
    SWITCH_RECURSION,
};

static void toggle(struct ui *ui, int which)
{
    bool *switches[] = {&ui->shape.tidies, &ui->shape.no_inline, &ui->shape.fold_recursion};
    *switches[which] = !*switches[which];
    ui->is_reshaped = true;
}

const struct binding shape_keys[] = {
    {{'A'},
     toggle,
     SWITCH_TIDY,
     "A",
     "Show all frames: start-up code, allocator wrappers and library internals too",
     "A",
     "All"},
    {{'x'}, hide_selected, 0, "x", "Hide the selected function, and give its cost to its callers", "x", "Hide"},
    {{'X'}, hide_nothing, 0, "X", "Bring back all that is hidden", "X", "Unhide", hides_something},
    {{'L'}, toggle, SWITCH_INLINE, "L", "Count inlined functions as part of their callers, or apart again"},
    {{'R'}, toggle, SWITCH_RECURSION, "R", "Show a cycle of calls as one level, or every level again"},
    {{0}},
};
