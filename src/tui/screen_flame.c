/* The flame graph, hanging from its root: a box for each call, as wide as its weight. */
#include <math.h>

#include "base/hash.h"
#include "tui/ui.h"

static uint32_t name_of(const struct call_tree *tree, uint32_t node)
{
    return tree->nodes[node].name;
}

static const struct call_tree *shown_tree(const struct ui *ui)
{
    return ui->flame.boxes.count ? ui->model.trees[ui->flame.is_inverted] : NULL;
}

/* Gives the node that the first `depth` names of the path lead to, or the last on the way that still exists. */
static uint32_t follow_path(const struct flame_state *flame, const struct call_tree *tree, size_t depth)
{
    uint32_t node = 0;
    for (size_t i = 0; i < MIN(depth, flame->path.count); i++) {
        uint32_t child = tree->nodes[node].first_child;
        while (child && name_of(tree, child) != flame->path.items[i])
            child = tree->nodes[child].next_sibling;
        if (!child)
            break;
        node = child;
    }
    return node;
}

static void select_node(struct ui *ui, int node)
{
    struct flame_state *flame = &ui->flame;
    const struct call_tree *tree = shown_tree(ui);
    VEC_RESIZE(&flame->path, tree->nodes[node].depth);
    for (uint32_t at = (uint32_t)node; at; at = tree->nodes[at].parent)
        flame->path.items[tree->nodes[at].depth - 1] = name_of(tree, at);
    flame->zoom_depth = MIN(flame->zoom_depth, flame->path.count);
}

/* Lays the boxes out breadth first, so that they are in reading order. A call that is too light for one column gets no
 * box. */
static void lay_out(struct flame_state *flame, const struct call_tree *tree, uint32_t root, int width)
{
    CLEANUP(vec_deinit) VEC(double) lefts = {0};
    double scale = width / fmax((double)tree->totals[root].value, 1);
    flame->boxes.count = 0;
    VEC_PUSH(&flame->boxes, {root, 0, width, 0});
    VEC_PUSH(&lefts, 0);
    for (size_t i = 0; i < flame->boxes.count; i++) {
        struct flame_box parent = flame->boxes.items[i];
        double left = lefts.items[i];
        for (uint32_t child = tree->nodes[parent.node].first_child; child; child = tree->nodes[child].next_sibling) {
            double span = (double)tree->totals[child].value * scale;
            int x = (int)lround(left);
            int end = (int)lround(fmin(fmax(left + span, 0), parent.x + parent.width));
            if (span < 0.5 || x >= parent.x + parent.width)
                break;
            if (end > x) {
                VEC_PUSH(&flame->boxes, {child, x, end - x, parent.level + 1});
                VEC_PUSH(&lefts, left);
            }
            left += span;
        }
    }
}

/* Gives the box of the selected node, or of the nearest caller that has one. */
static const struct flame_box *selected_box(const struct flame_state *flame, const struct call_tree *tree)
{
    for (uint32_t node = follow_path(flame, tree, SIZE_MAX); node; node = tree->nodes[node].parent)
        VEC_FOREACH (box, &flame->boxes)
            if (box->node == node)
                return box;
    return flame->boxes.items;
}

enum paint paint_of_frame(struct ui *ui, uint32_t function, const char *name)
{
    if (function && ui->search.length && ui_matches(ui, name))
        return PAINT_MATCH;
    if (!function || ui->recording->functions[function].kind == FUNCTION_MARKER)
        return PAINT_FLAME_MARKER;
    enum paint first = model_is_own(&ui->model, function) ? PAINT_FLAME_OWN : PAINT_FLAME_LIBRARY;
    return first + hash_bytes(name, strlen(name)) % PAINT_SHADES;
}

static void zoom_in(struct ui *ui, int unused)
{
    (void)unused;
    const struct call_tree *tree = shown_tree(ui);
    if (!tree)
        return;
    select_node(ui, (int)selected_box(&ui->flame, tree)->node);
    ui->flame.zoom_depth = ui->flame.path.count;
    ui->flame.top = 0;
}

static void draw_box(struct ui *ui, struct pen pen, const struct call_tree *tree, uint32_t node, bool is_selected)
{
    uint32_t function = node ? tree->nodes[node].function : 0;
    enum paint paint = is_selected ? PAINT_FLAME_CURSOR : paint_of_frame(ui, function, call_node_name(tree, node));
    ui_on_click(ui, (struct rect){pen.x, pen.y, pen_room(&pen), 1}, is_selected ? zoom_in : select_node, (int)node);
    pen_print(&pen, paint, is_selected ? "▸" : "▏");
    pen_cell(&pen, pen_room(&pen), FIT_NAME, paint, pen_room(&pen) >= 3 ? call_node_name(tree, node) : "");
}

/* Gives the share of the stacks that pass through a match of the search, counting each once. */
static double matched_share(struct ui *ui, const struct profile *profile)
{
    const struct recording *recording = ui->recording;
    CLEANUP(free) bool *functions = xcalloc(recording->function_count, sizeof(bool));
    for (uint32_t id = 1; id < recording->function_count; id++)
        functions[id] = ui_matches(ui, recording->functions[id].name);
    CLEANUP(free) bool *through = stacks_through(recording, functions);
    int64_t sum = 0;
    for (size_t i = 0; i < profile->entry_count; i++)
        sum = wrapping_add(sum, through[profile->entries[i].stack] ? profile->entries[i].weight.value : 0);
    return profile_share(profile, sum);
}

static void draw_detail(struct ui *ui, struct rect line, const struct call_tree *tree, uint32_t id)
{
    const struct profile *profile = ui->model.profile;
    CLEANUP(buffer_deinit) struct buffer remark = {0};
    buffer_printf(&remark, "%s, %s", format_figure(profile, profile->metric, tree->totals[id].value).text,
                  format_percent(profile_share(profile, tree->totals[id].value)).text);
    if (tree->selves[id].value && !ui->flame.is_inverted)
        buffer_printf(&remark, " · self %s", format_figure(profile, profile->metric, tree->selves[id].value).text);
    if (ui->search.length)
        buffer_printf(&remark, " · matched %s", format_percent(matched_share(ui, profile)).text);
    window_draw_rule(line, call_node_name(tree, id), remark.data);
}

static void draw(struct ui *ui, struct rect area)
{
    struct flame_state *flame = &ui->flame;
    const char *views[2][2] = {{"flame graph", "flame graph, zoomed"}, {"inverted", "inverted, zoomed"}};
    const struct profile *profile = figures_begin(ui, &area, views[flame->is_inverted][flame->zoom_depth > 0]);
    if (!profile)
        return;
    if (metric_info(profile->metric)->is_signed) {
        draw_notice(area, "A flame graph cannot show what shrank.", "f goes back to the table; m chooses a metric.");
        return;
    }
    const struct call_tree *tree = model_tree(&ui->model, flame->is_inverted);
    lay_out(flame, tree, follow_path(flame, tree, flame->zoom_depth), area.width);
    const struct flame_box *selected = selected_box(flame, tree);
    draw_detail(ui, take_bottom(&area, 1), tree, selected->node);
    ui->spot = spot_of_function(ui->recording, tree->nodes[selected->node].function);
    ui->page = area.height;
    /* The view scrolls so that a few callees of the selected call stay in sight. */
    int lowest = MIN(selected->level + area.height / 3, VEC_LAST(&flame->boxes).level);
    flame->top = MAX(MIN(MAX(flame->top, lowest - area.height + 1), selected->level), 0);
    VEC_FOREACH (box, &flame->boxes) {
        int y = box->level - flame->top;
        if (y >= 0 && y < area.height)
            draw_box(ui, (struct pen){area.x + box->x, area.y + y, area.x + box->x + box->width}, tree, box->node,
                     box == selected);
    }
}

static void move_sideways(struct ui *ui, int step)
{
    const struct flame_state *flame = &ui->flame;
    const struct call_tree *tree = shown_tree(ui);
    if (!tree)
        return;
    const struct flame_box *box = selected_box(flame, tree);
    size_t next = (size_t)(box - flame->boxes.items + step);
    if (next < flame->boxes.count && flame->boxes.items[next].level == box->level)
        select_node(ui, (int)flame->boxes.items[next].node);
}

/* Moving down goes to the heaviest callee. Moving up past the zoomed call zooms out. */
static void move_levels(struct ui *ui, int levels)
{
    const struct call_tree *tree = shown_tree(ui);
    if (!tree)
        return;
    uint32_t node = selected_box(&ui->flame, tree)->node;
    for (; levels > 0 && tree->nodes[node].first_child; levels--)
        node = tree->nodes[node].first_child;
    for (; levels < 0 && node; levels++)
        node = tree->nodes[node].parent;
    select_node(ui, (int)node);
}

static void move_pages(struct ui *ui, int pages)
{
    move_levels(ui, pages * ui->page);
}

static void invert(struct ui *ui, int unused)
{
    (void)unused;
    struct flame_state *flame = &ui->flame;
    flame->is_inverted = !flame->is_inverted;
    flame->path.count = flame->zoom_depth = 0;
}

const struct binding flame_keys[] = {
    {{PRESS_DOWN, 'j'}, move_levels, 1, "Down Up j k", "To the heaviest callee, and to the caller"},
    {{PRESS_UP, 'k'}, move_levels, -1},
    {{PRESS_LEFT, 'h'}, move_sideways, -1, "Left Right h l", "To the next call at this depth"},
    {{PRESS_RIGHT, 'l'}, move_sideways, 1},
    {{PRESS_PAGE_DOWN}, move_pages, 1},
    {{PRESS_PAGE_UP}, move_pages, -1},
    {{PRESS_END, 'G'}, move_levels, INT32_MAX},
    {{PRESS_HOME, 'g'}, move_levels, -INT32_MAX},
    {{PRESS_ENTER}, zoom_in, 0, "Enter", "Zoom to the selected call; Esc zooms out", "Enter", "Zoom"},
    {{'i'}, invert, 0, "i", "Start from the innermost functions, or from the roots again", "i", "Invert"},
    {{'c'}, callers_open, 0, "c", "Show the callers and callees", "c", "Callers"},
    {{0}},
};

const struct screen flame_screen = {draw, {flame_keys, back_keys, search_keys, profile_keys, filter_keys, shape_keys}};
