/* Tabs and views, and where a key goes. */
#include "analysis/names/pattern.h"
#include "base/utf8.h"
#include "tui/ui.h"

const struct tab_info tabs[TAB_COUNT] = {
    [TAB_CPU] = {"CPU", &table_screen, TOPIC_CPU},       [TAB_MEMORY] = {"Memory", &table_screen, TOPIC_MEMORY},
    [TAB_CALLS] = {"Calls", &table_screen, TOPIC_CALLS}, [TAB_LEDGER] = {"Ledger", &ledger_screen},
    [TAB_WAITS] = {"Waits", &table_screen, TOPIC_WAITS}, [TAB_THREADS] = {"Threads", &threads_screen},
    [TAB_FINDINGS] = {"Findings", &findings_screen},     [TAB_OUTPUT] = {"Output", &output_screen},
};

const struct screen *ui_screen(const struct ui *ui)
{
    return ui->overlay ? ui->overlay : tabs[ui->tab].topic ? ui->view : tabs[ui->tab].screen;
}

enum metric ui_first_metric(const struct ui *ui, enum tab tab)
{
    enum metric metrics[METRIC_LIMIT] = {METRIC_CPU};
    for (size_t i = 0, count = topic_metrics(tabs[tab].topic, metrics); i < count; i++)
        if (recording_has(ui->recording, metrics[i]))
            return metrics[i];
    return metrics[0];
}

enum metric ui_metric(const struct ui *ui)
{
    if (ui->tab == TAB_THREADS)
        return recording_has(ui->recording, METRIC_WALL) ? METRIC_WALL : METRIC_CPU;
    if (!tabs[ui->tab].topic)
        return ui->model.question.metric; /* so that coming back costs nothing */
    if (ui->metrics[ui->tab] != METRIC_NONE)
        return ui->metrics[ui->tab];
    bool is_running = ui->recording->state == RECORDING_IN_PROGRESS;
    return ui->tab == TAB_MEMORY && is_running ? METRIC_LIVE : ui_first_metric(ui, ui->tab);
}

bool ui_has_tab(const struct ui *ui, enum tab tab)
{
    return tab != TAB_OUTPUT || ui->request->output >= 0;
}

void ui_show_tab(struct ui *ui, int tab)
{
    if (!ui_has_tab(ui, (enum tab)tab))
        return;
    ui->tab = (enum tab)tab;
    ui->overlay = NULL;
    if (ui->view != &flame_screen)
        ui->view = &table_screen;
    ui->visited.count = 0;
}

void ui_show_metric(struct ui *ui, enum metric metric)
{
    for (enum tab tab = 0; tab < TAB_COUNT; tab++) {
        if (tabs[tab].topic == source_info(metric_info(metric)->source)->topic) {
            ui->tab = tab;
            ui->metrics[tab] = metric;
        }
    }
}

static void step_tab(struct ui *ui, int step)
{
    int tab = (int)ui->tab;
    do
        tab = (tab + TAB_COUNT + step) % TAB_COUNT;
    while (!ui_has_tab(ui, (enum tab)tab));
    ui_show_tab(ui, tab);
}

void ui_go_back(struct ui *ui, int unused)
{
    (void)unused;
    if (ui->overlay)
        ui->overlay = NULL;
    else if (ui_screen(ui) == &source_screen)
        ui->view = ui->source.origin;
    else if (ui_screen(ui) == &callers_screen && ui->visited.count > 1)
        ui->visited.count--;
    else if (ui_screen(ui) == &callers_screen)
        ui->view = ui->callers_origin;
    else if (ui->search.length)
        buffer_clear(&ui->search);
    else if (ui_screen(ui) == &flame_screen && ui->flame.zoom_depth)
        ui->flame.zoom_depth = 0;
    else
        ui->view = &table_screen;
}

static void show_help(struct ui *ui, int unused)
{
    (void)unused;
    ui->overlay = ui->overlay == &help_screen ? NULL : &help_screen;
    ui->overlay_place = (struct place){0};
}

static void quit(struct ui *ui, int unused)
{
    (void)unused;
    ui->is_done = !ui->overlay;
    ui->overlay = NULL;
}

static void toggle_pause(struct ui *ui, int unused)
{
    (void)unused;
    ui->is_paused = !ui->is_paused;
}

static bool can_pause(const struct ui *ui)
{
    return ui->recording->state == RECORDING_IN_PROGRESS && !ui->overlay;
}

static void repaint(struct ui *ui, int unused)
{
    (void)ui, (void)unused;
    terminal_distrust();
}

const struct binding global_keys[] = {
    {{'1'}, ui_show_tab, TAB_CPU, "1 to 8", "Go to a tab"},
    {{'2'}, ui_show_tab, TAB_MEMORY},
    {{'3'}, ui_show_tab, TAB_CALLS},
    {{'4'}, ui_show_tab, TAB_LEDGER},
    {{'5'}, ui_show_tab, TAB_WAITS},
    {{'6'}, ui_show_tab, TAB_THREADS},
    {{'7'}, ui_show_tab, TAB_FINDINGS},
    {{'8'}, ui_show_tab, TAB_OUTPUT},
    {{PRESS_TAB}, step_tab, 1, "Tab Shift-Tab", "The next tab, and the one before"},
    {{PRESS_BACK_TAB}, step_tab, -1},
    {{' '}, toggle_pause, 0, "Space", "Pause the screen; recording goes on", "Space", "Pause", can_pause},
    {{PRESS_ESCAPE, PRESS_BACKSPACE}, ui_go_back, 0, "Esc Backspace", "Go back, or clear the search"},
    {{PRESS_CONTROL('L')}, repaint, 0, "Ctrl-L", "Draw the screen afresh"},
    {{'?', PRESS_F0 + 1}, show_help, 0, "? F1", "This help", "?", "Help"},
    {{'q', PRESS_F0 + 10},
     quit,
     0,
     "q F10",
     "Quit. A program under `run --live` goes on; Ctrl-C interrupts it too",
     "q",
     "Quit"},
    {{0}},
};

const struct binding back_keys[] = {
    {{PRESS_ESCAPE}, ui_go_back, 0, NULL, NULL, "Esc", "Back"},
    {{0}},
};

/* ---- Searching and typing ---- */

struct buffer *ui_search(struct ui *ui)
{
    return ui->overlay ? &ui->picker_search : &ui->search;
}

bool ui_matches(struct ui *ui, const char *text)
{
    return text && (!ui_search(ui)->length || search_finds(buffer_text(ui_search(ui)), text));
}

static void begin_search(struct ui *ui, int unused)
{
    (void)unused;
    ui->prompt = PROMPT_SEARCH;
    buffer_clear(ui_search(ui));
}

const struct binding search_keys[] = {
    {{'/', PRESS_F0 + 3, PRESS_F0 + 4},
     begin_search,
     0,
     "/ F3",
     "Search names, files and modules, in any letter case",
     "/",
     "Search"},
    {{0}},
};

static void erase_character(struct buffer *text)
{
    size_t length = text->length;
    while (length > 0 && (text->data[--length] & 0xc0) == 0x80)
        continue;
    buffer_truncate(text, length);
}

/* Applies a key to the text being typed. It returns false for a key that does not edit text, such as an arrow. */
static bool edit_prompt(struct ui *ui, int key)
{
    bool is_input = ui->prompt == PROMPT_INPUT;
    struct buffer *text = is_input ? &ui->input : ui_search(ui);
    if (key >= PRESS_UP)
        return false;
    if (is_input && (key == PRESS_ENTER || key == PRESS_CONTROL('D'))) {
        buffer_putc(text, key == PRESS_ENTER ? '\n' : (char)key);
        output_send(ui, text->data);
        buffer_clear(text);
    } else if (key == PRESS_ENTER) {
        ui->prompt = PROMPT_NONE;
        return !ui->overlay; /* in a picker it also chooses */
    } else if (key == PRESS_ESCAPE || key == PRESS_CONTROL('U')) {
        ui->prompt = key == PRESS_ESCAPE ? PROMPT_NONE : ui->prompt;
        buffer_clear(text);
    } else if (key == PRESS_BACKSPACE) {
        erase_character(text);
    } else if (key >= ' ') {
        utf8_append(text, (uint32_t)key);
    }
    return true;
}

/* ---- Dispatch ---- */

void ui_on_click(struct ui *ui, struct rect area, action_fn *action, int argument)
{
    VEC_PUSH(&ui->hotspots, {area, action, argument});
}

static void click(struct ui *ui, int x, int y)
{
    ui->prompt = PROMPT_NONE;
    VEC_FOREACH (spot, &ui->hotspots) {
        struct rect area = spot->area;
        if (x >= area.x && x < area.x + area.width && y >= area.y && y < area.y + area.height) {
            spot->action(ui, spot->argument);
            return;
        }
    }
}

static bool try_bindings(struct ui *ui, const struct binding *bindings, int key)
{
    for (const struct binding *binding = bindings; binding && binding->action; binding++) {
        for (size_t i = 0; i < COUNT_OF(binding->keys); i++) {
            if (binding->keys[i] == key && (!binding->applies || binding->applies(ui))) {
                binding->action(ui, binding->argument);
                return true;
            }
        }
    }
    return false;
}

void ui_press(struct ui *ui, struct press press)
{
    if (press.key == PRESS_RESIZE)
        return;
    if (ui->place)
        ui->place->is_touched = true;
    if (press.key == PRESS_CLICK) {
        click(ui, press.x, press.y);
        return;
    }
    if (ui->prompt && edit_prompt(ui, press.key))
        return;
    if (press.key >= PRESS_BACK_TAB)
        ui->prompt = PROMPT_NONE;
    const struct screen *screen = ui_screen(ui);
    for (size_t i = 0; i < SCREEN_MAX_TABLES; i++)
        if (try_bindings(ui, screen->bindings[i], press.key))
            return;
    try_bindings(ui, global_keys, press.key);
}
