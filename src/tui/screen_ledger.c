/* Where a process's resident memory is, row by row, above a chart of the selected row. */
#include "tui/ui.h"

/* The rows of the ledger come first, and after them the figures that are not part of its sum. */
enum {
    RSS = LEDGER_ROWS,
    SWAP,
    CGROUP_USAGE,
    CGROUP_LIMIT,
    ROW_COUNT,
    TITLE_WIDTH = 30,
};

static const struct ledger_row_info *info_of(uint32_t row)
{
    static const struct ledger_row_info others[] = {
        {"rss", "resident (RSS)", "the sum of the rows under it"},
        {"swap", "swapped out", "not part of RSS"},
        {"cgroup_usage", "cgroup usage", "every process of the cgroup, with its page cache"},
        {"cgroup_limit", "cgroup limit", "past this, the kernel reclaims or kills"},
    };
    return row < LEDGER_ROWS ? ledger_row_info(row) : &others[row - LEDGER_ROWS];
}

static int64_t value_of(const struct ledger_point *point, uint32_t row)
{
    const int64_t others[] = {point->rss, point->swap, point->cgroup_usage, point->cgroup_limit};
    return row < LEDGER_ROWS ? ledger_row_value(point, row) : others[row - LEDGER_ROWS];
}

/* This holds one row of the ledger over time. Each reading stands for the time since the one before. */
struct trace {
    int64_t *times, *values;
    struct series series;
};

static void trace_init(struct trace *trace, const struct ledger *ledger, uint32_t row, int64_t since)
{
    size_t count = ledger->points.count + 1;
    trace->times = xcalloc(count, sizeof(int64_t));
    trace->values = xcalloc(count, sizeof(int64_t));
    for (size_t i = 1; i < count; i++) {
        trace->times[i] = ledger->points.items[i - 1].time;
        trace->values[i] = value_of(&ledger->points.items[i - 1], row);
    }
    trace->times[0] = count > 1 ? MIN(since, trace->times[1]) : since;
    trace->series = (struct series){trace->times, trace->values, count, true, METRIC_UNIT_BYTES};
}

static void trace_deinit(struct trace *trace)
{
    free(trace->times);
    free(trace->values);
}
DEFINE_DEINIT(trace_deinit, struct trace)

static int64_t start_of(const struct ui *ui, const struct ledger *ledger)
{
    return MAX(ui->recording->processes[ledger->process].started, ui->model.question.window.since);
}

static void pen_bytes(struct pen *pen, int64_t bytes)
{
    pen_cell(pen, FIGURE_WIDTH, FIT_RIGHT, bytes > 0 ? PAINT_PLAIN : PAINT_DIM,
             bytes == UNKNOWN ? "unknown"
             : bytes          ? format_size(bytes).text
                              : "·");
}

static void draw_row(struct ui *ui, struct pen pen, const struct ledger *ledger, uint32_t row)
{
    int64_t last = value_of(&ledger->last.point, row);
    int64_t peak = value_of(&ledger->peak.point, row);
    double share = percent_of(known_or_zero(peak), ledger->peak.point.rss);
    int indent = row < LEDGER_ROWS ? 2 : 0;
    pen.x += 1 + indent;
    pen_cell(&pen, TITLE_WIDTH - indent, FIT_LEFT, row == RSS ? PAINT_BOLD : PAINT_PLAIN, info_of(row)->title);
    pen_bytes(&pen, last);
    pen_bytes(&pen, peak);
    pen_cell(&pen, SHARE_WIDTH, FIT_RIGHT, paint_of_share(share), indent && peak > 0 ? format_percent(share).text : "");
    pen.x++;
    pen_bar(&pen, pen_room(&pen) / 2, PAINT_GOOD, indent ? share : 0);
    pen.x++;
    CLEANUP(trace_deinit) struct trace trace;
    trace_init(&trace, ledger, row, start_of(ui, ledger));
    pen_sparkline(&pen, ui_has_history(ui) ? pen_room(&pen) - 1 : 0, PAINT_PLOT, &trace.series,
                  ui->model.question.window, (double)ledger->peak.point.rss);
}

static void draw_heading(struct ui *ui, struct rect *area, const struct ledger *ledger)
{
    const struct process *process = &ui->recording->processes[ledger->process];
    struct period window = ui->model.question.window;
    struct pen pen = pen_at(take_top(area, 1), 0);
    pen_print(&pen, PAINT_BOLD, " Memory of %s", process->name);
    pen_print(&pen, PAINT_PLAIN, " (pid %lld%s) · highest at %s · last at %s", (long long)process->pid,
              ledger->process_count > 1 ? ", the largest" : "", format_moment(ledger->peak.point.time, window).text,
              format_moment(ledger->last.point.time, window).text);
    pen = pen_at(take_top(area, 1), 0);
    pen_cell(&pen, 1 + TITLE_WIDTH, FIT_LEFT, PAINT_HEADING, " Memory");
    pen_cell(&pen, FIGURE_WIDTH, FIT_RIGHT, PAINT_HEADING, "Last");
    pen_cell(&pen, FIGURE_WIDTH, FIT_RIGHT, PAINT_HEADING, "Highest");
    pen_cell(&pen, SHARE_WIDTH, FIT_RIGHT, PAINT_HEADING, "%");
    pen_repeat(&pen, PAINT_HEADING, " ", 2 + (pen_room(&pen) - 1) / 2);
    pen_cell(&pen, pen_room(&pen), FIT_LEFT, PAINT_HEADING, ui_has_history(ui) ? "Trend" : "");
}

static void draw_row_chart(struct ui *ui, struct rect area, const struct ledger *ledger, uint32_t row)
{
    CLEANUP(trace_deinit) struct trace part;
    CLEANUP(trace_deinit) struct trace whole;
    trace_init(&part, ledger, row, start_of(ui, ledger));
    trace_init(&whole, ledger, row < LEDGER_ROWS ? RSS : row, start_of(ui, ledger));
    CLEANUP(free) char *remark = xformat("· %s", info_of(row)->meaning);
    window_draw_rule(take_top(&area, 1), info_of(row)->title, remark);
    draw_chart(area, &part.series, &whole.series, ui->model.question.window);
}

static void draw(struct ui *ui, struct rect area)
{
    const struct ledger *ledger = model_ledger(&ui->model);
    if (!ledger) {
        draw_model_error(ui, area);
        return;
    }
    if (!ledger->process) {
        draw_notice(area, "There is no reading of memory in this range.",
                    "0 shows the whole recording; p chooses a process.");
        return;
    }
    uint32_t rows[ROW_COUNT] = {RSS};
    size_t count = 1;
    for (uint32_t row = 0; row < ROW_COUNT; row++) {
        int64_t last = value_of(&ledger->last.point, row), peak = value_of(&ledger->peak.point, row);
        if (row != RSS && ((last && last != UNKNOWN) || (peak && peak != UNKNOWN)))
            rows[count++] = row;
    }
    draw_heading(ui, &area, ledger);
    struct rect chart = window_take_chart(ui, &area);
    struct place *place = &ui->places[TAB_LEDGER];
    int shown = list_show(ui, place, area, rows, count);
    for (int y = 0; y < shown; y++)
        draw_row(ui, pen_at(area, y), ledger, rows[place->top + y]);
    list_mark(place, area, count);
    if (chart.height)
        draw_row_chart(ui, chart, ledger, place->key);
}

static const struct binding keys[] = {
    {{'p'}, picker_open, PICK_PROCESS, NULL, NULL, "p", "Process"},
    {{0}},
};

const struct screen ledger_screen = {draw, {keys, time_keys, move_keys}};
