#include "tui/tui.h"

#include "base/clock.h"
#include "tui/ui.h"

#define LEAST_REST (200 * NS_PER_MS)

enum {
    WAKE_MS = 100,
    REST_FACTOR = 4, /* following a recording takes at most a fifth of a CPU */
    MANY_STACKS = 100000,
    MANY_CHECKPOINTS = 1000,
    LEAST_WIDTH = 30,
    LEAST_HEIGHT = 8,
};

static void ask_model(struct ui *ui)
{
    struct question question = {ui->selection, ui_metric(ui),   ui->table.by,
                                ui_window(ui), ui->is_windowed, ui->tab == TAB_THREADS};
    if (ui->tab != TAB_WAITS)
        question.selection.wait_kind = NULL;
    model_ask(&ui->model, &question);
}

static void draw_once(struct ui *ui)
{
    struct rect area = terminal_clear();
    ui->hotspots.count = 0;
    ui->place = NULL;
    ui->flame.boxes.count = 0;
    ui->has_gaps = false;
    ui_shape_apply(ui);
    ask_model(ui);
    if (area.width < LEAST_WIDTH || area.height < LEAST_HEIGHT)
        draw_notice(area, "The window is too small.", "q quits.");
    else
        ui_screen(ui)->draw(ui, frame_draw(ui, area));
    terminal_show();
}

/* On a large recording the figures are shown first, and the charts as soon as they have been read. */
static void draw(struct ui *ui, bool is_hasty)
{
    ui->is_hasty =
        is_hasty && (ui->recording->stack_count > MANY_STACKS || ui->recording->checkpoint_count > MANY_CHECKPOINTS);
    draw_once(ui);
    ui->is_hasty = false;
    if (ui->has_gaps)
        draw_once(ui);
}

/* Reads what has changed in the recording, and returns true if there is something new to draw. */
static bool catch_up(struct ui *ui)
{
    bool changed = false;
    if (ui->is_paused)
        return false;
    if (ui->recording->state == RECORDING_IN_PROGRESS) {
        error_free(ui->refresh_error);
        ui->refresh_error = recording_refresh(ui->request->recording, &changed);
        changed |= ui->refresh_error != NULL;
    }
    if (changed)
        model_forget(&ui->model);
    return output_catch_up(ui) || changed;
}

static void run_loop(struct ui *ui)
{
    int64_t next_look = 0;
    draw(ui, true);
    while (!ui->is_done && !terminal_ending_signal()) {
        struct press press = terminal_read(WAKE_MS);
        if (press.key) {
            ui_press(ui, press);
            if (!ui->is_done)
                draw(ui, true);
        }
        int64_t now = clock_monotonic_ns();
        if (now < next_look || ui->is_done || terminal_ending_signal())
            continue;
        int64_t cpu_before = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
        if (catch_up(ui))
            draw(ui, false);
        int64_t cost = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_before;
        next_look = clock_monotonic_ns() + MAX(LEAST_REST, REST_FACTOR * cost);
    }
}

static void ui_deinit(struct ui *ui)
{
    model_forget(&ui->model);
    error_free(ui->refresh_error);
    buffer_deinit(&ui->search);
    buffer_deinit(&ui->picker_search);
    buffer_deinit(&ui->input);
    vec_deinit(&ui->flame.path);
    vec_deinit(&ui->flame.boxes);
    vec_deinit(&ui->visited);
    vec_deinit(&ui->hotspots);
    error_free(recording_reshape(ui->request->recording, &(struct shape){0}));
    vec_deinit(&ui->hidden);
    interner_deinit(&ui->patterns);
    output_deinit(&ui->output);
}

struct error *tui_run(const struct tui_request *request, int *ending_signal)
{
    struct ui ui = {.request = request,
                    .recording = request->recording,
                    .model.recording = request->recording,
                    .selection = request->selection,
                    .view = &table_screen};
    for (enum tab tab = 0; tab < TAB_COUNT; tab++)
        ui.metrics[tab] = METRIC_NONE;
    ui_shape_init(&ui);
    ui_show_metric(&ui, request->metric);
    TRY(terminal_start(request->terminal));
    run_loop(&ui);
    *ending_signal = terminal_ending_signal();
    terminal_stop();
    ui_deinit(&ui);
    return NULL;
}
