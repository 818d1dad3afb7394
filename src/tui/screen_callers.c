/* One function between its callers and its callees. Any of them can be opened in turn. */
#include "analysis/names/abbreviate.h"
#include "tui/ui.h"

enum {
    BAR_WIDTH = 10,
    NAME_COLUMN = sizeof " caller" + FIGURE_WIDTH + SHARE_WIDTH + BAR_WIDTH + 1,
    WHERE_SHARE = 4, /* the place has a quarter of the width */
};

enum relation {
    CALLER,
    ITSELF,
    CALLEE,
    RELATIONS,
};

struct relative {
    enum relation relation;
    const struct group_row *row;
};

struct family {
    VEC(struct relative) relatives;
    VEC(uint32_t) keys;
};

static void add_relative(struct family *family, enum relation relation, const struct group_row *row)
{
    VEC_PUSH(&family->relatives, {relation, row});
    VEC_PUSH(&family->keys, row->key * RELATIONS + relation);
}

static void draw_relative(struct ui *ui, struct pen pen, const struct relative *relative, const char *name,
                          int64_t whole)
{
    static const char *const roles[] = {[CALLER] = "caller", [ITSELF] = "", [CALLEE] = "callee"};
    const struct profile *profile = ui->model.profile;
    const struct group_row *row = relative->row;
    struct group_label label = group_label(ui->recording, GROUP_BY_FUNCTION, row->key);
    int where = pen_room(&pen) / WHERE_SHARE;
    double share = percent_of(row->total.value, whole);
    bool is_itself = relative->relation == ITSELF;
    pen.x++;
    pen_cell(&pen, (int)strlen("caller"), FIT_LEFT, PAINT_DIM, roles[relative->relation]);
    pen_figure(&pen, FIGURE_WIDTH, profile, row->total.value);
    pen_cell(&pen, SHARE_WIDTH, FIT_RIGHT, paint_of_share(share), format_percent(share).text);
    pen.x++;
    pen_bar(&pen, BAR_WIDTH, PAINT_PLOT, share);
    pen.x += 1 + 2 * (int)relative->relation;
    pen_cell(&pen, pen_room(&pen) - where, FIT_LEFT, is_itself ? PAINT_KEY : paint_of_function(ui, row->key), name);
    CLEANUP(free) char *place = describe_place(&label);
    pen.x++;
    pen_cell(&pen, where - 1, FIT_PATH, PAINT_DIM, place);
}

static void draw_family(struct ui *ui, struct rect area, const struct family *family, const struct group_row *itself)
{
    const struct profile *profile = ui->model.profile;
    struct place *place = &ui->callers_place;
    CLEANUP(free)
    char *remark = xformat("total %s, self %s", format_percent(profile_share(profile, itself->total.value)).text,
                           format_percent(profile_share(profile, itself->self.value)).text);
    window_draw_rule(take_top(&area, 1), ui->recording->functions[itself->key].name, remark);
    struct pen pen = pen_at(take_top(&area, 1), 0);
    pen_cell(&pen, (int)strlen(" caller") + FIGURE_WIDTH, FIT_RIGHT, PAINT_HEADING, "Total");
    pen_cell(&pen, SHARE_WIDTH, FIT_RIGHT, PAINT_HEADING, "%");
    pen_cell(&pen, BAR_WIDTH + 2, FIT_LEFT, PAINT_HEADING, " of it");
    pen_cell(&pen, pen_room(&pen), FIT_LEFT, PAINT_HEADING, "Function");
    int shown = list_show(ui, place, area, family->keys.items, family->keys.count);
    CLEANUP(free) struct shown_name *names = xcalloc((size_t)shown + 1, sizeof *names);
    const struct relative *relatives = family->relatives.items + place->top;
    for (int y = 0; y < shown; y++) {
        int room = area.width - area.width / WHERE_SHARE - NAME_COLUMN - 2 * (int)relatives[y].relation;
        names[y] = (struct shown_name){ui->recording->functions[relatives[y].row->key].name, (size_t)MAX(room, 1)};
    }
    abbreviate_names(names, (size_t)shown);
    for (int y = 0; y < shown; y++) {
        draw_relative(ui, pen_at(area, y), &relatives[y], names[y].text, itself->total.value);
        free(names[y].text);
    }
    list_mark(place, area, family->keys.count);
    ui->spot = spot_of_function(ui->recording, place->key / RELATIONS);
}

/* The heaviest caller and the heaviest callee are next to the function. */
static void draw(struct ui *ui, struct rect area)
{
    if (!figures_begin(ui, &area, "callers and callees"))
        return;
    const struct neighbourhood *around = model_neighbourhood(&ui->model, VEC_LAST(&ui->visited));
    struct family family = {0};
    for (size_t i = around->callers->row_count; i > 0; i--)
        add_relative(&family, CALLER, &around->callers->rows[i - 1]);
    add_relative(&family, ITSELF, &around->itself);
    for (size_t i = 0; i < around->callees->row_count; i++)
        add_relative(&family, CALLEE, &around->callees->rows[i]);
    if (ui->callers_shown != around->itself.key) {
        int index = (int)around->callers->row_count;
        ui->callers_place = (struct place){.index = index, .top = index - area.height / 2, .is_touched = true};
        ui->callers_shown = around->itself.key;
    }
    draw_family(ui, area, &family, &around->itself);
    vec_deinit(&family.relatives);
    vec_deinit(&family.keys);
}

void callers_open(struct ui *ui, int unused)
{
    (void)unused;
    if (!ui->spot.function)
        return;
    if (ui->view == &table_screen || ui->view == &flame_screen) {
        ui->callers_origin = ui->view;
        ui->visited.count = 0;
        ui->callers_shown = 0;
    }
    if (!ui->visited.count || VEC_LAST(&ui->visited) != ui->spot.function)
        VEC_PUSH(&ui->visited, ui->spot.function);
    ui->view = &callers_screen;
}

static const struct binding keys[] = {
    {{PRESS_ENTER}, callers_open, 0, NULL, NULL, "Enter", "Follow"},
    {{0}},
};

const struct screen callers_screen = {draw, {keys, back_keys, profile_keys, filter_keys, shape_keys, move_keys}};
