/* A profile as a table that can be sorted and searched, above a chart of the selected row. */
#include <ctype.h>
#include <math.h>

#include "analysis/names/abbreviate.h"
#include "base/clock.h"
#include "base/files.h"
#include "tui/ui.h"

enum {
    LEAST_NAME = 14,
    AMPLE_NAME = 36,
    LEAST_WHERE = 14,
    LEAST_TREND = 10,
    MOST_TREND = 32,
    MOST_WHERE = 32,
};

struct table {
    struct ui *ui;
    const struct profile *profile;
    const struct rows *rows;
    const struct history *history; /* NULL while it has not been read */
    VEC(const struct row *) order;
    VEC(uint32_t) keys; /* of the same rows */
    int widths[COLUMN_COUNT];
    double tallest_trend;
};

static struct group_label label_of(const struct table *table, const struct row *row)
{
    return group_label(table->ui->recording, table->ui->table.by, row->key);
}

static int64_t last_of(const struct table *table, const struct row *row)
{
    return table->ui->table.is_by_total ? row->last_total : row->last_self;
}

static int compare_places(const struct group_label *a, const struct group_label *b)
{
    int order = strcmp(a->file ?: a->module ?: "", b->file ?: b->module ?: "");
    return order ? order : a->line != b->line ? COMPARE(a->line, b->line) : COMPARE(a->tid ?: a->pid, b->tid ?: b->pid);
}

static int compare_by_column(const struct table *table, const struct row *a, const struct row *b)
{
    switch (table->ui->table.sort) {
    case COLUMN_TOTAL:
        return compare_magnitudes(a->total.value, b->total.value);
    case COLUMN_COMPANION:
        return compare_magnitudes(a->companion, b->companion);
    case COLUMN_LAST:
        return compare_magnitudes(last_of(table, a), last_of(table, b));
    case COLUMN_NAME:
        return strcasecmp(label_of(table, a).name, label_of(table, b).name);
    case COLUMN_WHERE: {
        struct group_label left = label_of(table, a), right = label_of(table, b);
        return compare_places(&left, &right);
    }
    default:
        return 0;
    }
}

/* The rows are stored in the order of their own weight, so their positions break ties. */
static int compare_rows(const void *left, const void *right, void *context)
{
    const struct table *table = context;
    const struct row *a = *(const struct row *const *)left, *b = *(const struct row *const *)right;
    int order = compare_by_column(table, a, b) ?: COMPARE(a, b);
    return table->ui->table.is_reversed ? -order : order;
}

static void order_rows(struct table *table)
{
    struct ui *ui = table->ui;
    VEC_FOREACH (row, &table->rows->items) {
        struct group_label label = label_of(table, row);
        if (ui_matches(ui, label.name) || (label.file && ui_matches(ui, path_basename(label.file))) ||
            ui_matches(ui, label.module_name) || (label.module && ui_matches(ui, path_basename(label.module))))
            VEC_PUSH(&table->order, row);
    }
    if (table->order.count && (ui->table.sort != COLUMN_SELF || ui->table.is_reversed))
        qsort_r(table->order.items, table->order.count, sizeof *table->order.items, compare_rows, table);
    VEC_FOREACH (row, &table->order)
        VEC_PUSH(&table->keys, (*row)->key);
}

/* Beside the figures of a short moment, those of a whole interval would mislead. */
static bool has_last_interval(const struct ui *ui)
{
    struct period window = ui->model.question.window;
    return ui_has_checkpoints(ui) && !(ui->is_windowed && window.until - window.since < NS_PER_SECOND);
}

/* Columns are given room in the order of their importance, and the names, places and trends share what is left. */
static void lay_out(struct table *table, int width)
{
    struct table_state *state = &table->ui->table;
    enum metric metric = table->profile->metric;
    bool has_totals = group_by_frames(state->by);
    bool has_companion = model_companion(metric) != METRIC_NONE;
    bool has_place = state->by != GROUP_BY_FILE && state->by != GROUP_BY_MODULE;
    const struct {
        enum table_column column;
        int width;
        bool is_wanted;
        bool is_luxury; /* only once the names have ample room */
    } wishes[] = {
        {COLUMN_SHARE, SHARE_WIDTH, true},
        {COLUMN_MARGIN, SHARE_WIDTH, table->profile->is_estimated},
        {COLUMN_WHERE, LEAST_WHERE, has_place && state->by != GROUP_BY_FUNCTION},
        {COLUMN_TOTAL, FIGURE_WIDTH, has_totals},
        {COLUMN_COMPANION, FIGURE_WIDTH, metric == METRIC_SELF_TIME},
        {COLUMN_LAST, FIGURE_WIDTH + 2, has_last_interval(table->ui)},
        {COLUMN_TREND, LEAST_TREND + 1, ui_has_history(table->ui)},
        {COLUMN_WHERE, LEAST_WHERE, has_place, true},
        {COLUMN_COMPANION, FIGURE_WIDTH, has_companion, true},
        {COLUMN_TOTAL_SHARE, SHARE_WIDTH, has_totals, true},
    };
    int *widths = table->widths;
    widths[COLUMN_SELF] = FIGURE_WIDTH;
    widths[COLUMN_NAME] = LEAST_NAME;
    int left = width - widths[COLUMN_SELF] - widths[COLUMN_NAME];
    for (size_t i = 0; i < COUNT_OF(wishes); i++) {
        int reserve = wishes[i].is_luxury ? AMPLE_NAME - widths[COLUMN_NAME] : 0;
        if (wishes[i].is_wanted && !widths[wishes[i].column] && wishes[i].width + reserve <= left) {
            widths[wishes[i].column] = wishes[i].width;
            left -= wishes[i].width;
        }
    }
    int spare = MAX(left + LEAST_NAME - AMPLE_NAME, 0);
    int more_trend = widths[COLUMN_TREND] ? MIN(spare / 3, MOST_TREND - LEAST_TREND) : 0;
    int more_where = widths[COLUMN_WHERE] ? MIN(spare / 3, MOST_WHERE - LEAST_WHERE) : 0;
    widths[COLUMN_TREND] += more_trend;
    widths[COLUMN_WHERE] += more_where;
    widths[COLUMN_NAME] += left - more_trend - more_where;
    for (enum table_column column = 0; column < COLUMN_COUNT; column++)
        state->shown[column] = widths[column] > 0;
    if (!state->shown[state->sort])
        state->sort = COLUMN_SELF;
}

/* ---- Sorting ---- */

/* Gives the column that is sorted by when this one is asked for. */
static enum table_column sorter_of(enum table_column column)
{
    switch (column) {
    case COLUMN_SHARE:
    case COLUMN_MARGIN:
        return COLUMN_SELF;
    case COLUMN_TOTAL_SHARE:
        return COLUMN_TOTAL;
    case COLUMN_TREND:
        return COLUMN_LAST;
    default:
        return column;
    }
}

static void sort_by(struct ui *ui, int column)
{
    struct table_state *state = &ui->table;
    state->is_reversed = state->sort == (enum table_column)column && !state->is_reversed;
    state->sort = (enum table_column)column;
    if (column == COLUMN_SELF || column == COLUMN_TOTAL)
        state->is_by_total = column == COLUMN_TOTAL;
}

/* What a root or a field retains is its total, so that metric opens sorted by totals. */
static void follow_metric(struct table_state *state, enum metric metric)
{
    bool is_retained = metric_info(metric)->source == SOURCE_RETAINED;
    if (is_retained == state->is_of_retained)
        return;
    state->is_of_retained = state->is_by_total = is_retained;
    state->sort = is_retained ? COLUMN_TOTAL : COLUMN_SELF;
    state->is_reversed = false;
}

static void step_sort(struct ui *ui, int step)
{
    for (int i = 1; i < COLUMN_COUNT; i++) {
        enum table_column column = (ui->table.sort + COLUMN_COUNT + i * step) % COLUMN_COUNT;
        if (ui->table.shown[column] && sorter_of(column) == column) {
            sort_by(ui, (int)column);
            return;
        }
    }
}

static void reverse(struct ui *ui, int unused)
{
    (void)unused;
    ui->table.is_reversed = !ui->table.is_reversed;
}

/* ---- Drawing ---- */

static char *title_of_last(int64_t interval)
{
    if (interval < 950 * NS_PER_MS)
        return xformat("Last %.0fms", (double)interval / NS_PER_MS);
    return xformat("Last %.*fs", interval < 10 * NS_PER_SECOND, (double)interval / NS_PER_SECOND);
}

static char *title_of(const struct table *table, enum table_column column)
{
    static const char *const titles[COLUMN_COUNT] = {
        [COLUMN_SELF] = "Self",   [COLUMN_SHARE] = "%",       [COLUMN_MARGIN] = "95%",
        [COLUMN_TOTAL] = "Total", [COLUMN_TOTAL_SHARE] = "%",
    };
    enum metric metric = table->profile->metric;
    const struct table_state *state = &table->ui->table;
    if (column == COLUMN_COMPANION) {
        if (model_companion(metric) == METRIC_NONE)
            return xstrdup("");
        const struct metric_info *companion = metric_info(model_companion(metric));
        return xstrdup(companion->brief_title ? companion->brief_title : companion->title);
    }
    if (column == COLUMN_TREND)
        return xstrdup(state->is_by_total && group_by_frames(state->by) ? "Total trend" : "Trend");
    if (column == COLUMN_LAST)
        return table->rows->last_interval ? title_of_last(table->rows->last_interval) : xstrdup("Last");
    if (column == COLUMN_WHERE)
        return xstrdup(state->by == GROUP_BY_LINE ? "Where" : state->by == GROUP_BY_FUNCTION ? "Defined at" : "In");
    if (column != COLUMN_NAME)
        return xstrdup(titles[column]);
    char *name = xstrdup(group_by_name(state->by == GROUP_BY_LINE ? GROUP_BY_FUNCTION : state->by));
    *name = (char)toupper((unsigned char)*name);
    return name;
}

static void draw_titles(const struct table *table, struct rect line)
{
    const struct table_state *state = &table->ui->table;
    struct pen pen = pen_at(line, 0);
    pen_repeat(&pen, PAINT_HEADING, " ", 1);
    for (enum table_column column = 0; column < COLUMN_COUNT; column++) {
        bool is_text = column >= COLUMN_TREND;
        const char *arrow = column != state->sort ? "" : is_text != state->is_reversed ? "▴" : "▾";
        CLEANUP(free) char *title = title_of(table, column);
        CLEANUP(free) char *text = is_text ? xformat(" %s%s", title, arrow) : xformat("%s%s", arrow, title);
        ui_on_click(table->ui, (struct rect){pen.x, pen.y, table->widths[column], 1}, sort_by, (int)sorter_of(column));
        pen_cell(&pen, table->widths[column], is_text ? FIT_LEFT : FIT_RIGHT,
                 column == state->sort ? PAINT_HEADING_SORTED : PAINT_HEADING, text);
    }
}

static void draw_last(const struct table *table, struct pen *pen, const struct row *row)
{
    const struct metric_info *info = metric_info(table->profile->metric);
    int64_t value = last_of(table, row);
    CLEANUP(free)
    char *text = xformat("%s%s", (info->is_level || info->is_signed) && value > 0 ? "+" : "",
                         format_figure(table->profile, table->profile->metric, value).text);
    pen_cell(pen, table->widths[COLUMN_LAST], FIT_RIGHT, value ? PAINT_PLAIN : PAINT_DIM,
             table->rows->last_interval ? text : "");
}

static void draw_row(const struct table *table, struct pen pen, const struct row *row, const char *name,
                     const int64_t *trend)
{
    const struct profile *profile = table->profile;
    const int *widths = table->widths;
    struct group_label label = label_of(table, row);
    pen.x++;
    pen_figure(&pen, widths[COLUMN_SELF], profile, row->self.value);
    pen_share(&pen, widths[COLUMN_SHARE], profile, row->self.value);
    pen_cell(&pen, widths[COLUMN_MARGIN], FIT_RIGHT, PAINT_DIM, format_margin(row->self, profile->metric).text);
    pen_figure(&pen, widths[COLUMN_TOTAL], profile, row->total.value);
    pen_share(&pen, widths[COLUMN_TOTAL_SHARE], profile, row->total.value);
    pen_cell(&pen, widths[COLUMN_COMPANION], FIT_RIGHT, row->companion ? PAINT_PLAIN : PAINT_DIM,
             table->rows->has_details ? format_figure(profile, METRIC_CALLS, row->companion).text : "");
    draw_last(table, &pen, row);
    struct pen spark = {pen.x + 1, pen.y, pen.x + widths[COLUMN_TREND]};
    if (trend) {
        struct series series = model_series(table->history, trend);
        pen_sparkline(&spark, pen_room(&spark), PAINT_PLOT, &series, table->ui->model.question.window,
                      table->tallest_trend);
    }
    pen.x = spark.end + 1;
    pen_cell(&pen, widths[COLUMN_NAME] - 1, table->ui->table.by == GROUP_BY_FILE ? FIT_PATH : FIT_LEFT,
             paint_of_function(table->ui, label.function), name);
    pen.x++;
    CLEANUP(free) char *place = describe_place(&label);
    pen_cell(&pen, widths[COLUMN_WHERE] - 1, FIT_PATH, PAINT_DIM, place);
}

static void describe_chart(struct buffer *out, const struct table *table, const struct row *row)
{
    enum metric metric = table->profile->metric;
    if (!ui_has_history(table->ui)) {
        buffer_puts(out, "too short a run to chart");
        return;
    }
    buffer_puts(out, metric == METRIC_PEAK ? "live heap, " : "");
    buffer_puts(out, row->self.value == row->total.value ? "self" : row->self.value ? "self within total" : "total");
    buffer_puts(out, metric_info(metric)->unit == METRIC_UNIT_NANOSECONDS ? ", % of elapsed" : "");
}

static void draw_row_chart(const struct table *table, struct rect area, const struct row *row)
{
    const struct history *history = table->history;
    enum group_by by = table->ui->table.by;
    struct group_label label = label_of(table, row);
    CLEANUP(free) char *place = describe_place(&label);
    CLEANUP(free) char *timing = model_describe_calls(&table->ui->model, by == GROUP_BY_FUNCTION ? label.function : 0);
    CLEANUP(buffer_deinit) struct buffer remark = {0};
    buffer_printf(&remark, "%s%s%s", place, *place ? " · " : "", timing);
    describe_chart(&remark, table, row);
    window_draw_rule(take_top(&area, 1), label.name, remark.data);
    CLEANUP(free) int64_t *selves = history_series_of(history, by, GROUP_ORDER_SELF, &row->key, 1);
    CLEANUP(free) int64_t *totals = history_series_of(history, by, GROUP_ORDER_TOTAL, &row->key, 1);
    struct series self = model_series(history, selves), total = model_series(history, totals);
    draw_chart(area, &self, &total, table->ui->model.question.window);
}

static void draw_rows(struct table *table, struct rect area)
{
    struct ui *ui = table->ui;
    struct place *place = &ui->places[ui->tab];
    struct rect chart = window_take_chart(ui, &area);
    draw_titles(table, take_top(&area, 1));
    int shown = list_show(ui, place, area, table->keys.items, table->keys.count);
    if (!table->order.count) {
        draw_notice(area, "No row matches the search.", "Esc clears it.");
        return;
    }
    const struct history *history = table->history;
    enum group_order order = ui->table.is_by_total ? GROUP_ORDER_TOTAL : GROUP_ORDER_SELF;
    CLEANUP(free)
    int64_t *trends =
        history ? history_series_of(history, ui->table.by, order, table->keys.items + place->top, (size_t)shown) : NULL;
    for (int y = 0; trends && y < shown; y++) {
        struct series series = model_series(history, trends + (size_t)y * history->step_count);
        table->tallest_trend = fmax(table->tallest_trend, series_highest(&series));
    }
    CLEANUP(free) struct shown_name *names = xcalloc((size_t)shown + 1, sizeof *names);
    for (int y = 0; y < shown; y++)
        names[y] =
            (struct shown_name){label_of(table, table->order.items[place->top + y]).name,
                                ui->table.by == GROUP_BY_FILE ? SIZE_MAX : (size_t)table->widths[COLUMN_NAME] - 1};
    abbreviate_names(names, (size_t)shown);
    for (int y = 0; y < shown; y++) {
        draw_row(table, pen_at(area, y), table->order.items[place->top + y], names[y].text,
                 trends ? trends + (size_t)y * history->step_count : NULL);
        free(names[y].text);
    }
    list_mark(place, area, table->order.count);

    const struct row *selected = table->order.items[place->index];
    ui->spot = spot_of_function(ui->recording, label_of(table, selected).function);
    if (ui->table.by == GROUP_BY_LINE) {
        const struct source_line *line = &ui->recording->source_lines[selected->key];
        ui->spot = (struct spot){line->function, line->file, line->line};
    } else if (ui->table.by == GROUP_BY_FILE && selected->key < ui->recording->file_count) {
        ui->spot.file = selected->key;
    }
    if (history && chart.height)
        draw_row_chart(table, chart, selected);
}

static void draw(struct ui *ui, struct rect area)
{
    struct model *model = &ui->model;
    CLEANUP(free) char *view = xformat("by %s", group_by_name(ui->table.by));
    struct table table = {.ui = ui, .profile = figures_begin(ui, &area, view)};
    if (!table.profile)
        return;
    table.rows = model_rows(model);
    if (!ui->is_hasty)
        model_add_details(model);
    table.history = ui->is_hasty ? model->history : model_history(model);
    ui->has_gaps |= ui->is_hasty && !(table.history && table.rows->has_details);
    follow_metric(&ui->table, table.profile->metric);
    lay_out(&table, area.width - 1);
    order_rows(&table);
    draw_rows(&table, area);
    vec_deinit(&table.order);
    vec_deinit(&table.keys);
}

/* A thread or a process has no callers, so opening its row narrows the view to it instead. */
static void open_row(struct ui *ui, int unused)
{
    struct place *place = &ui->places[ui->tab];
    if (ui->table.by == GROUP_BY_FILE) {
        source_open(ui, unused);
    } else if (group_by_frames(ui->table.by) || !place->has_key) {
        callers_open(ui, unused);
    } else {
        ui_choose(ui, ui->table.by == GROUP_BY_THREAD ? PICK_THREAD : PICK_PROCESS, place->key);
        ui_choose(ui, PICK_GROUPING, GROUP_BY_FUNCTION);
    }
}

const struct binding table_keys[] = {
    {{PRESS_ENTER}, open_row, 0, "Enter", "Show the callers and callees", "Enter", "Callers"},
    {{'b'}, picker_open, PICK_GROUPING, "b", "Rows by function, line, file, module, thread or process", "b", "By"},
    {{'>', '.', PRESS_F0 + 6},
     step_sort,
     1,
     "< > F6",
     "Sort by another column; so does a click on its title",
     "<>",
     "Sort"},
    {{'<', ','}, step_sort, -1},
    {{'I'}, reverse, 0, "I", "Reverse the order"},
    {{0}},
};

const struct screen table_screen = {
    draw, {table_keys, search_keys, profile_keys, filter_keys, shape_keys, time_keys, move_keys}};
