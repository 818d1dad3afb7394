/* A function's source, or its instructions, with the cost of each line. */
#include "tui/ui.h"

enum {
    NUMBER_WIDTH = 6
};

/* Gives the row of the line that was asked for, or else the heaviest. */
static int row_of_interest(const struct ui *ui, const struct annotation *annotation)
{
    struct spot spot = ui->source.spot;
    int best = 0;
    uint64_t heaviest = 0;
    VEC_FOREACH (row, &annotation->rows) {
        uint64_t weight = magnitude(spot.function ? row->total.value : row->self.value);
        bool is_asked_for = !spot.line || (row->line == spot.line && row->kind != ANNOTATION_INLINED);
        if (is_asked_for && weight > heaviest) {
            best = (int)(row - annotation->rows.items);
            heaviest = weight;
        }
    }
    return best;
}

static void draw_row(const struct profile *profile, struct pen pen, const struct annotation_row *row)
{
    bool has_cost = annotation_has_cost(row);
    pen.x++;
    if (has_cost) {
        struct pen figures = pen;
        pen_figure(&figures, FIGURE_WIDTH, profile, row->self.value);
        pen_figure(&figures, FIGURE_WIDTH, profile, row->total.value);
        pen_share(&figures, SHARE_WIDTH, profile, row->total.value);
    }
    pen.x += 2 * FIGURE_WIDTH + SHARE_WIDTH;
    if (row->kind == ANNOTATION_LINE && row->line)
        pen_print(&pen, PAINT_DIM, "%*u ", NUMBER_WIDTH, row->line);
    else
        pen.x += NUMBER_WIDTH + 1;
    CLEANUP(free) char *text = annotation_describe(row);
    if (row->kind == ANNOTATION_TITLE)
        pen_cell(&pen, pen_room(&pen), FIT_PATH, PAINT_ACCENT, text);
    else
        pen_print(&pen, has_cost ? PAINT_BOLD : row->kind == ANNOTATION_LINE ? PAINT_PLAIN : PAINT_DIM, "%s", text);
}

static void draw_heading(const struct ui *ui, struct pen pen)
{
    struct spot spot = ui->source.spot;
    pen_cell(&pen, 1 + FIGURE_WIDTH, FIT_RIGHT, PAINT_HEADING, "Self");
    pen_cell(&pen, FIGURE_WIDTH, FIT_RIGHT, PAINT_HEADING, "Total");
    pen_cell(&pen, SHARE_WIDTH, FIT_RIGHT, PAINT_HEADING, "%");
    pen_cell(&pen, NUMBER_WIDTH + 1, FIT_RIGHT, PAINT_HEADING, "Line ");
    CLEANUP(free)
    char *title = xformat("%s%s%s", ui->recording->files[spot.file], spot.file && spot.function ? ": " : "",
                          spot.function ? ui->recording->functions[spot.function].name : "");
    pen_cell(&pen, pen_room(&pen), FIT_PATH, PAINT_HEADING, title);
}

static void draw(struct ui *ui, struct rect area)
{
    struct source_state *source = &ui->source;
    const struct profile *profile = figures_begin(ui, &area, source->shows_instructions ? "instructions" : "source");
    if (!profile)
        return;
    if (!source->spot.file && !source->shows_instructions) {
        draw_notice(area, "This code has no line information.",
                    "Press a for its instructions. For lines, build it with -g.");
        return;
    }
    const struct annotation *annotation =
        model_annotation(&ui->model, (struct annotation_request){source->spot.function, source->spot.file,
                                                                 source->shows_instructions, true});
    if (!annotation) {
        draw_notice(area, ui->model.annotation_error->message, ui->model.annotation_error->hint ?: "");
        return;
    }
    draw_heading(ui, pen_at(take_top(&area, 1), 0));
    if (interner_count(&annotation->warnings)) {
        struct pen pen = pen_at(take_bottom(&area, 1), 0);
        pen_print(&pen, PAINT_WARNING, " %s", interner_text(&annotation->warnings, 0));
    }
    struct place *place = &source->place;
    if (!source->is_placed) {
        int index = row_of_interest(ui, annotation);
        *place = (struct place){.index = index, .top = index - area.height / 2};
        source->is_placed = true;
    }
    int shown = list_show(ui, place, area, NULL, annotation->rows.count);
    for (int y = 0; y < shown; y++)
        draw_row(profile, pen_at(area, y), &annotation->rows.items[place->top + y]);
    list_mark(place, area, annotation->rows.count);
}

void source_open(struct ui *ui, int unused)
{
    if (ui->view == &source_screen) {
        ui_go_back(ui, unused);
    } else if (ui->spot.function || ui->spot.file) {
        ui->source = (struct source_state){ui->spot, .origin = ui->view};
        ui->view = &source_screen;
    }
}

static void move_to_cost(struct ui *ui, int step)
{
    const struct annotation *annotation = ui->model.annotation;
    struct place *place = annotation ? ui->place : NULL;
    for (int row = place ? place->index + step : -1; row >= 0 && (size_t)row < annotation->rows.count; row += step) {
        if (annotation_has_cost(&annotation->rows.items[row])) {
            place->index = row;
            return;
        }
    }
}

static void toggle_instructions(struct ui *ui, int unused)
{
    (void)unused;
    ui->source.shows_instructions = !ui->source.shows_instructions;
    ui->source.is_placed = false;
}

static bool shows_function(const struct ui *ui)
{
    return ui->source.spot.function;
}

const struct binding source_keys[] = {
    {{'n'}, move_to_cost, 1, "n N", "To the next line that has a cost, and the one before", "n", "Next cost"},
    {{'N'}, move_to_cost, -1},
    {{'a'}, toggle_instructions, 0, "a", "The function's instructions, and back", "a", "Assembly", shows_function},
    {{0}},
};

const struct screen source_screen = {draw, {source_keys, back_keys, profile_keys, filter_keys, shape_keys, move_keys}};
