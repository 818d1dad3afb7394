/* What surrounds every screen: the title, the tabs, warnings, and the keys in the footer. */
#include "analysis/notice_effects.h"
#include "analysis/summary.h"
#include "base/utf8.h"
#include "tui/ui.h"

enum {
    ROOMY_HEIGHT = 20,
    FOOTER_MAX_LINES = 2,
};

static char *describe_state(const struct ui *ui, enum paint *paint)
{
    const struct recording *recording = ui->recording;
    struct formatted duration = format_duration(recording->duration);
    *paint = ui->is_paused || recording->state == RECORDING_INTERRUPTED ? PAINT_WARNING : PAINT_GOOD;
    if (recording->state == RECORDING_IN_PROGRESS)
        return xformat("%s %s", ui->is_paused ? "PAUSED at" : "● live", duration.text);
    if (recording->state == RECORDING_INTERRUPTED || recording->process_count < 2)
        return xformat("%s after %s", recording->process_count < 2 ? "ended" : "cut short", duration.text);
    uint32_t process = process_last_image(recording, 1);
    *paint = recording->processes[process].status > 0 ? PAINT_WARNING : PAINT_PLAIN;
    CLEANUP(free) char *ending = process_describe_ending(recording, process);
    return xformat("%s after %s", ending, format_duration(process_lifetime(recording, 1)).text);
}

static void draw_title(const struct ui *ui, struct rect line)
{
    enum paint paint;
    CLEANUP(free) char *state = describe_state(ui, &paint);
    struct pen pen = pen_at(line, 0);
    pen_print(&pen, PAINT_KEY, " sonde ");
    pen_cell(&pen, pen_room(&pen) - (int)utf8_width(state) - 3, FIT_LEFT, PAINT_BOLD, recording_command(ui->recording));
    pen_print(&pen, paint, "  %s", state);
}

static bool tab_has_data(const struct ui *ui, enum tab tab)
{
    return !tabs[tab].topic || recording_has(ui->recording, ui_first_metric(ui, tab));
}

static void draw_tabs(struct ui *ui, struct rect line)
{
    int needed = 0;
    for (enum tab tab = 0; tab < TAB_COUNT; tab++)
        needed += ui_has_tab(ui, tab) ? (int)strlen(" 1  ") + (int)strlen(tabs[tab].title) : 0;
    struct pen pen = pen_at(line, 0);
    for (enum tab tab = 0; tab < TAB_COUNT && ui_has_tab(ui, tab); tab++) {
        int start = pen.x;
        bool is_shown = tab == ui->tab;
        bool has_news = tab == TAB_OUTPUT && ui->output.has_news && !is_shown;
        enum paint paint = has_news ? PAINT_WARNING : tab_has_data(ui, tab) ? PAINT_PLAIN : PAINT_DIM;
        pen_print(&pen, is_shown ? PAINT_TAB : PAINT_KEY, " %d ", tab + 1);
        if (is_shown || needed <= line.width)
            pen_print(&pen, is_shown ? PAINT_TAB : paint, "%s%s", tabs[tab].title, has_news ? "*" : " ");
        ui_on_click(ui, (struct rect){start, line.y, pen.x - start, 1}, ui_show_tab, (int)tab);
    }
}

static void draw_warning(struct ui *ui, struct rect *area)
{
    const struct trust *losses = tabs[ui->tab].topic && !ui->overlay ? model_losses(&ui->model) : NULL;
    const char *message = ui->refresh_error ? ui->refresh_error->message : NULL;
    for (size_t i = 0; losses && !message && i < losses->item_count; i++)
        if (losses->items[i].is_warning && source_bears_on(losses->items[i].affects, ui_metric(ui)))
            message = losses->items[i].message;
    if (!message)
        return;
    struct rect line = take_bottom(area, 1);
    struct pen pen = pen_at(line, 0);
    pen_print(&pen, PAINT_WARNING, " Warning (tab %d): %s", TAB_FINDINGS + 1, message);
    ui_on_click(ui, line, ui_show_tab, TAB_FINDINGS);
}

/* ---- The footer ---- */

typedef VEC(const struct binding *) binding_list;

static void list_hints(const struct ui *ui, const struct binding *bindings, binding_list *out)
{
    for (const struct binding *binding = bindings; binding && binding->action; binding++)
        if (binding->hint && (!binding->applies || binding->applies(ui)))
            VEC_PUSH(out, binding);
}

static int hint_width(const struct binding *binding)
{
    return (int)(utf8_width(binding->hint) + strlen(binding->label) + strlen("   "));
}

static int hints_width(const binding_list *hints)
{
    int width = 0;
    VEC_FOREACH (hint, hints)
        width += hint_width(*hint);
    return width;
}

/* Draws as many hints as fit, starting at `next`, and gives the index of the first that did not fit. */
static size_t draw_hints(struct ui *ui, struct pen pen, const binding_list *hints, size_t next)
{
    for (; next < hints->count && hint_width(hints->items[next]) <= pen_room(&pen); next++) {
        const struct binding *binding = hints->items[next];
        ui_on_click(ui, (struct rect){pen.x, pen.y, hint_width(binding), 1}, binding->action, binding->argument);
        pen_print(&pen, PAINT_KEY, " %s ", binding->hint);
        pen_print(&pen, PAINT_PLAIN, "%s ", binding->label);
    }
    return next;
}

static void draw_prompt(struct ui *ui, struct rect line)
{
    bool is_input = ui->prompt == PROMPT_INPUT;
    const char *keys = is_input ? "  Enter sends, Ctrl-D ends input, Esc leaves" : "  Enter keeps it, Esc clears";
    const char *text = buffer_text(is_input ? &ui->input : ui_search(ui));
    struct pen pen = pen_at(line, 0);
    pen_print(&pen, PAINT_KEY, is_input ? " Input: " : " Search: ");
    pen_cell(&pen, MIN((int)utf8_width(text), pen_room(&pen) - 1), FIT_PATH, PAINT_PLAIN, text);
    pen_print(&pen, PAINT_SELECTED, " ");
    pen_cell(&pen, pen_room(&pen) - 1, FIT_RIGHT, PAINT_DIM, keys);
}

/* The keys that work everywhere keep their place, at the bottom right. */
static void draw_footer(struct ui *ui, struct rect *area, bool is_roomy)
{
    CLEANUP(vec_deinit) binding_list local = {0};
    CLEANUP(vec_deinit) binding_list global = {0};
    for (size_t i = 0; i < SCREEN_MAX_TABLES; i++)
        list_hints(ui, ui_screen(ui)->bindings[i], &local);
    list_hints(ui, global_keys, &global);
    bool fits = hints_width(&local) + hints_width(&global) <= area->width;
    struct rect footer = take_bottom(area, fits || !is_roomy ? 1 : FOOTER_MAX_LINES);
    if (ui->prompt) {
        draw_prompt(ui, take_bottom(&footer, 1));
        return;
    }
    size_t next = footer.height > 1 ? draw_hints(ui, pen_at(footer, 0), &local, 0) : 0;
    struct pen pen = pen_at(footer, footer.height - 1);
    int split = MAX(pen.end - hints_width(&global), pen.x);
    draw_hints(ui, (struct pen){pen.x, pen.y, split}, &local, next);
    draw_hints(ui, (struct pen){split, pen.y, pen.end}, &global, 0);
}

struct rect frame_draw(struct ui *ui, struct rect area)
{
    bool is_roomy = area.height >= ROOMY_HEIGHT;
    draw_title(ui, take_top(&area, 1));
    if (is_roomy)
        meters_draw(ui, take_top(&area, 1));
    draw_tabs(ui, take_top(&area, 1));
    draw_footer(ui, &area, is_roomy);
    draw_warning(ui, &area);
    return area;
}
