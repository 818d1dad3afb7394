/* A source file with the cost of each line. */
#include "analysis/names/source_text.h"
#include "tui/ui.h"

enum {
    TAB_STOP = 4,
    NUMBER_WIDTH = 6,
};

static char *expand_tabs(const char *line)
{
    struct buffer out = {0};
    for (; *line; line++) {
        if (*line == '\t')
            buffer_repeat(&out, " ", TAB_STOP - out.length % TAB_STOP);
        else
            buffer_putc(&out, *line);
    }
    return buffer_take(&out);
}

/* Gives the line that was asked for. Failing that it gives the heaviest line of the function, or else of the file. */
static uint32_t line_of_interest(const struct ui *ui, const struct line_costs *costs)
{
    const struct recording *recording = ui->recording;
    struct spot spot = ui->source.spot;
    uint32_t best = 0;
    uint64_t heaviest = 0;
    for (uint32_t id = 1; id < recording->source_line_count && !spot.line; id++) {
        const struct source_line *line = &recording->source_lines[id];
        if (line->file != spot.file || (spot.function && line->function != spot.function) ||
            line->line >= costs->lines.count)
            continue;
        const struct group_row *cost = &costs->lines.items[line->line];
        uint64_t weight = magnitude(spot.function ? cost->total.value : cost->self.value);
        if (line->line && weight > heaviest) {
            best = line->line;
            heaviest = weight;
        }
    }
    return spot.line ?: best ?: recording->functions[spot.function].line;
}

static void draw_line(const struct profile *profile, struct pen pen, const struct group_row *cost, size_t number,
                      const char *text)
{
    bool has_cost = cost->total.value || cost->self.value;
    pen.x++;
    if (has_cost) {
        struct pen figures = pen;
        pen_figure(&figures, FIGURE_WIDTH, profile, cost->self.value);
        pen_figure(&figures, FIGURE_WIDTH, profile, cost->total.value);
        pen_share(&figures, SHARE_WIDTH, profile, cost->total.value);
    }
    pen.x += 2 * FIGURE_WIDTH + SHARE_WIDTH;
    pen_print(&pen, PAINT_DIM, "%*zu ", NUMBER_WIDTH, number);
    CLEANUP(free) char *expanded = expand_tabs(text);
    pen_print(&pen, has_cost ? PAINT_BOLD : PAINT_PLAIN, "%s", expanded);
}

static void draw_missing(const struct ui *ui, struct rect area)
{
    struct spot spot = ui->source.spot;
    CLEANUP(free)
    char *message = spot.file ? xformat("The source cannot be read here: %s", ui->recording->files[spot.file])
                              : xstrdup("This code has no line information.");
    draw_notice(area, message,
                spot.file ? "In the table, b lists the cost by line without it."
                          : "Build it with -g, or install its debug symbols.");
}

static void draw(struct ui *ui, struct rect area)
{
    struct source_state *source = &ui->source;
    const struct source_text *text = source->text;
    const struct profile *profile = figures_begin(ui, &area, "source");
    if (profile && !text)
        draw_missing(ui, area);
    if (!profile || !text)
        return;
    const struct line_costs *costs = model_line_costs(&ui->model, source->spot.file, text->lines.count);
    struct pen pen = pen_at(take_top(&area, 1), 0);
    pen_cell(&pen, 1 + FIGURE_WIDTH, FIT_RIGHT, PAINT_HEADING, "Self");
    pen_cell(&pen, FIGURE_WIDTH, FIT_RIGHT, PAINT_HEADING, "Total");
    pen_cell(&pen, SHARE_WIDTH, FIT_RIGHT, PAINT_HEADING, "%");
    pen_cell(&pen, NUMBER_WIDTH + 1, FIT_RIGHT, PAINT_HEADING, "Line ");
    pen_cell(&pen, pen_room(&pen), FIT_PATH, PAINT_HEADING, ui->recording->files[source->spot.file]);
    if (text->is_newer) {
        pen = pen_at(take_bottom(&area, 1), 0);
        pen_print(&pen, PAINT_WARNING, " The file has changed since the recording, so lines may have moved.");
    }
    struct place *place = &source->place;
    if (!source->is_placed) {
        int index = (int)MIN(line_of_interest(ui, costs), text->lines.count) - 1;
        *place = (struct place){.index = index, .top = index - area.height / 2};
        source->is_placed = true;
    }
    int shown = list_show(ui, place, area, NULL, text->lines.count);
    for (int y = 0; y < shown; y++) {
        size_t index = (size_t)place->top + (size_t)y;
        draw_line(profile, pen_at(area, y), &costs->lines.items[index + 1], index + 1, text->lines.items[index]);
    }
    list_mark(place, area, text->lines.count);
}

void source_open(struct ui *ui, int unused)
{
    if (ui->view == &source_screen) {
        ui_go_back(ui, unused);
    } else if (ui->spot.function || ui->spot.file) {
        source_text_destroy(ui->source.text);
        ui->source =
            (struct source_state){ui->spot, source_text_read(ui->recording, ui->spot.file), .origin = ui->view};
        ui->view = &source_screen;
    }
}

static void move_to_cost(struct ui *ui, int step)
{
    const struct line_costs *costs = &ui->model.line_costs;
    struct place *place = ui->place;
    for (int line = place ? place->index + 1 + step : 0; line > 0 && (size_t)line < costs->lines.count; line += step) {
        if (costs->lines.items[line].total.value) {
            place->index = line - 1;
            return;
        }
    }
}

const struct binding source_keys[] = {
    {{'n'}, move_to_cost, 1, "n N", "To the next line that has a cost, and the one before", "n", "Next cost"},
    {{'N'}, move_to_cost, -1},
    {{0}},
};

const struct screen source_screen = {draw, {source_keys, back_keys, profile_keys, filter_keys, move_keys}};
