#include "text/memory/retained_view.h"

#include "base/text.h"
#include "text/figures.h"

enum {
    DEEPEST_INDENT = 24,
};

struct view {
    const struct retained *retained;
    double threshold;
    int64_t depth;
    uint32_t *rows;                     /* by step: its row, from 1 */
    bool continues[DEEPEST_INDENT + 1]; /* by depth: whether the path's step there has a later sibling that is shown */
};

static bool is_shown(const struct view *view, uint32_t id)
{
    const struct retained_step *step = &view->retained->steps.items[id];
    return (!view->depth || step->depth <= view->depth) &&
           profile_share(view->retained->profile, step->bytes) >= view->threshold;
}

static char *draw_branch(struct view *view, uint32_t id)
{
    const struct retained_step *steps = view->retained->steps.items, *step = &steps[id];
    uint32_t level = MIN(step->depth - 1, DEEPEST_INDENT);
    view->continues[level] = step->end < steps[step->parent].end && is_shown(view, step->end);
    struct buffer line = {0};
    for (uint32_t outer = 1; outer < level; outer++)
        buffer_puts(&line, view->continues[outer] ? "│ " : "  ");
    if (level)
        buffer_puts(&line, view->continues[level] ? "├ " : "└ ");
    buffer_puts(&line, retained_name(view->retained, id));
    return buffer_take(&line);
}

static void add_row(struct table *table, struct view *view, uint32_t id)
{
    const struct retained *retained = view->retained;
    const struct retained_step *step = &retained->steps.items[id];
    const struct frame *frame = &retained->recording->frames[step->frame];
    view->rows[id] = (uint32_t)table_row_count(table) + 1;
    table_int(table, view->rows[id]);
    figures_add_known(table, step->parent ? view->rows[step->parent] : UNKNOWN);
    table_int(table, step->depth - 1);
    figures_add_cells(table, retained->profile, (struct estimate){step->bytes});
    table_int(table, step->blocks);
    table_text(table, retained_kind(retained, id));
    table_text(table, retained_name(retained, id));
    CLEANUP(free) char *branch = draw_branch(view, id);
    table_show_as(table, branch);
    figures_add_place(table, frame->file ? retained->recording->files[frame->file] : NULL, frame->line, NULL);
}

void retained_print(const struct retained *retained, enum output_format format, double threshold, int64_t depth)
{
    CLEANUP(table_deinit) struct table table = {0};
    table_column(&table, (struct column){"id", NULL, CELL_NUMBER});
    table_column(&table, (struct column){"parent", NULL, CELL_NUMBER});
    table_column(&table, (struct column){"depth", NULL, CELL_NUMBER});
    figures_add_columns(&table, retained->profile, "bytes", "Retained");
    table_column(&table, (struct column){"blocks", "Blocks", CELL_COUNT});
    table_column(&table, (struct column){"kind", NULL, CELL_TEXT});
    table_column(&table, (struct column){"name", "Kept alive by", CELL_TEXT, .has_names = true});
    figures_add_place_columns(&table, PLACE_OF_COST);
    VEC_FOREACH (column, &table.columns)
        column->optional = column->title && text_equal(column->title, PLACE_OF_COST);

    CLEANUP(free) uint32_t *rows = xcalloc(retained->steps.count, sizeof *rows);
    struct view view = {retained, threshold, depth, rows};
    for (uint32_t id = 1; id < retained->steps.count;) {
        bool shows = is_shown(&view, id);
        if (shows)
            add_row(&table, &view, id);
        id = shows ? id + 1 : retained->steps.items[id].end;
    }
    size_t omitted = retained->steps.count - 1 - table_row_count(&table);
    figures_print(&table, retained->profile, "retained", omitted, format);
    if (format != OUTPUT_TEXT)
        return;
    if (omitted && threshold > 0 && !depth)
        style_print(stdout, STYLE_DIM, "… and steps below %g%%; --threshold 0 shows all\n", threshold);
    putchar('\n');
    style_wrap(stdout, STYLE_DIM, 0,
               "Any word that looks like a pointer counts as one, so a stale one can give a block a wrong owner or "
               "make it look shared.");
}
