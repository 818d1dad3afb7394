/* Moving in a list, by key and by mouse. */
#include "tui/ui.h"

enum {
    FAR = 1 << 29
};

static void move_by(struct ui *ui, int rows)
{
    if (!ui->place)
        return;
    ui->place->index += rows;
    ui->place->has_key = false;
}

static void move_by_halves(struct ui *ui, int half_pages)
{
    move_by(ui, half_pages * MAX(ui->page, 2) / 2);
}

const struct binding move_keys[] = {
    {{PRESS_DOWN, 'j'}, move_by, 1, "Down Up j k", "Move; so does the wheel. A click selects, and a second one opens"},
    {{PRESS_UP, 'k'}, move_by, -1},
    {{PRESS_PAGE_DOWN, PRESS_CONTROL('F')}, move_by_halves, 2, "PgDn PgUp", "By a page; also Ctrl-F and Ctrl-B"},
    {{PRESS_PAGE_UP, PRESS_CONTROL('B')}, move_by_halves, -2},
    {{PRESS_CONTROL('D')}, move_by_halves, 1, "Ctrl-D Ctrl-U", "By half a page"},
    {{PRESS_CONTROL('U')}, move_by_halves, -1},
    {{PRESS_HOME, 'g'}, move_by, -FAR, "Home End g G", "To the first row, and the last"},
    {{PRESS_END, 'G'}, move_by, FAR},
    {{0}},
};

static void click_row(struct ui *ui, int index)
{
    if (index == ui->place->index)
        ui_press(ui, (struct press){PRESS_ENTER});
    else
        move_by(ui, index - ui->place->index);
}

static void list_find(struct place *place, const uint32_t *keys, size_t count)
{
    if (!place->has_key || !place->is_touched)
        return;
    size_t index = 0;
    while (index < count && keys[index] != place->key)
        index++;
    place->index = index < count ? (int)index : 0;
}

int list_show(struct ui *ui, struct place *place, struct rect area, const uint32_t *keys, size_t count)
{
    int rows = (int)MIN(count, FAR);
    if (keys)
        list_find(place, keys, count);
    place->index = MAX(MIN(place->index, rows - 1), 0);
    if (keys && count) {
        place->key = keys[place->index];
        place->has_key = true;
    }
    place->top = MAX(MIN(place->top, place->index), place->index - area.height + 1);
    place->top = MAX(MIN(place->top, rows - area.height), 0);
    ui->place = place;
    ui->page = area.height;
    int shown = MIN(area.height, rows - place->top);
    for (int y = 0; y < shown; y++)
        ui_on_click(ui, (struct rect){area.x, area.y + y, area.width, 1}, click_row, place->top + y);
    return shown;
}

void list_mark(const struct place *place, struct rect area, size_t count)
{
    if (!count || !area.height)
        return;
    struct pen pen = pen_at(area, place->index - place->top);
    pen_print(&pen, PAINT_PLAIN, "▸");
    terminal_repaint((struct rect){area.x, pen.y, area.width, 1}, PAINT_SELECTED);
}

void list_show_prose(struct ui *ui, struct place *place, struct rect area, const struct prose *prose)
{
    int beyond = MAX((int)prose->lines.count - area.height, 0);
    place->index = MAX(MIN(place->index, beyond), 0);
    ui->place = place;
    ui->page = area.height;
    prose_draw(prose, area, (size_t)place->index);
    struct pen pen = pen_at(area, area.height - 1);
    pen.x = pen.end - 1;
    if (place->index < beyond)
        pen_print(&pen, PAINT_KEY, "↓");
}
