#include "text/diff_view.h"

#include <math.h>

#include "analysis/names/abbreviate.h"
#include "analysis/selection_text.h"
#include "analysis/standing_text.h"
#include "base/escape.h"
#include "text/figures.h"

enum {
    MARKDOWN_NAME_WIDTH = 100,
};

#define NOISE_MARK "~"

static const char *noise_legend(const struct comparison *comparison)
{
    if (comparison->spread_factor)
        return NOISE_MARK " marks a difference that is within the variation between runs (95%).";
    if (comparison->bound)
        return NOISE_MARK " marks a difference that is within the error of the figures.";
    return NOISE_MARK " marks a difference that is within the noise of sampling (95%).";
}

static struct change leading_change(const struct diff_view *view, const struct diff_row *row)
{
    return view->order == GROUP_ORDER_TOTAL ? row->total : row->self;
}

static struct formatted format_delta(enum metric metric, struct change change)
{
    struct formatted shown;
    double delta = change_delta(change);
    snprintf(shown.text, sizeof shown.text, "%s%s%.28s", change_is_noise(change) && delta != 0 ? NOISE_MARK : "",
             delta > 0 ? "+" : "", format_divided(metric, delta).text);
    return shown;
}

static struct formatted format_relative(struct change change)
{
    double percent = change_percent(change);
    struct formatted shown = {"new"};
    if (change.after == 0 && change.before != 0)
        shown = (struct formatted){"gone"};
    else if (isfinite(percent))
        snprintf(shown.text, sizeof shown.text,
                 percent == 0           ? "0%%"
                 : fabs(percent) < 1000 ? "%+.1f%%"
                                        : "%+.0f%%",
                 percent);
    return shown;
}

static enum style change_style(struct change change)
{
    if (change_delta(change) == 0 || change_is_noise(change))
        return STYLE_DIM;
    return change_delta(change) > 0 ? STYLE_BAD : STYLE_GOOD;
}

static bool shows_noise(const struct diff_view *view)
{
    bool found = change_is_noise(view->diff->total);
    for (size_t i = 0; i < view->row_count; i++)
        found |= change_is_noise(view->diff->rows.items[i].self) || change_is_noise(view->diff->rows.items[i].total);
    return found;
}

static const char *name_title(const struct diff *diff)
{
    static const char *const titles[] = {[GROUP_BY_FUNCTION] = "Function",
                                         [GROUP_BY_MODULE] = "Module",
                                         [GROUP_BY_THREAD] = "Thread",
                                         [GROUP_BY_COMMAND] = "Command",
                                         [GROUP_BY_PHASE] = "Phase"};
    return diff->by == GROUP_BY_LABEL ? "Label" : titles[diff->by];
}

/* ---- For programs ---- */

static void add_change(struct table *table, struct change change)
{
    table_real(table, change.before);
    table_real(table, change.after);
    table_real(table, change_delta(change));
    table_real(table, change_margin(change));
    table_bool(table, change_is_noise(change));
}

static void fill_raw_table(struct table *table, const struct diff_view *view)
{
    static const char *const keys[] = {"name",        "before",       "after",        "delta",
                                       "margin",      "noise",        "total_before", "total_after",
                                       "total_delta", "total_margin", "total_noise"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        table_column(table, (struct column){keys[i]});
    for (const struct diff_row *row = view->diff->rows.items; table_row_count(table) < view->row_count; row++) {
        table_text(table, row->name);
        add_change(table, row->self);
        add_change(table, row->total);
    }
}

static void write_run(struct json *json, const struct compared_run *run, double total)
{
    json_string(json, "file", run->profile->recording->path);
    json_int(json, "since", run->profile->since);
    json_int(json, "until", run->profile->until);
    json_double(json, "divisor", run->divisor);
    json_double(json, "total", total);
    json_bool(json, "estimated", run->profile->is_estimated);
}

/* A side is described by its first recording, but has the mean of all as its total. */
static void write_side(struct json *json, const struct comparison *comparison, enum side side, double total)
{
    const struct comparison_side *runs = &comparison->sides[side];
    json_begin_object(json, side == BEFORE ? "before" : "after");
    write_run(json, runs->runs, total);
    standing_write_json(json, "standing", comparison_standing(comparison, side), NULL);
    json_begin_array(json, "recordings");
    for (const struct compared_run *run = runs->runs; run < runs->runs + runs->run_count; run++) {
        json_begin_object(json, NULL);
        write_run(json, run, (double)run->profile->total.value / run->divisor);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

static void print_json(const struct diff_view *view, const struct table *table, FILE *out)
{
    const struct diff *diff = view->diff;
    struct json json;
    output_json_begin(&json, out);
    json_string(&json, "metric", metric_info(diff->metric)->name);
    json_string(&json, "unit", metric_unit_name(diff->metric));
    json_string(&json, "per", view->comparison->per ? view->comparison->per + strlen("per ") : NULL);
    CLEANUP(free) char *by = group_by_describe(diff->by, diff->by_label);
    json_string(&json, "by", by);
    write_side(&json, view->comparison, BEFORE, diff->total.before);
    write_side(&json, view->comparison, AFTER, diff->total.after);
    json_double(&json, "delta", change_delta(diff->total));
    json_double(&json, "margin", change_margin(diff->total));
    json_bool(&json, "noise", change_is_noise(diff->total));
    json_string(&json, "run_variation", view->comparison->spread_factor ? "measured" : "unknown");
    json_begin_array(&json, "notes");
    VEC_FOREACH (remark, &view->comparison->remarks)
        json_string(&json, NULL, *remark);
    json_end_array(&json);
    json_uint(&json, "omitted_rows", view->omitted_count);
    table_write_json(table, &json, "rows");
    json_end_object(&json);
}

/* ---- For people ---- */

static void add_figure(struct table *table, struct formatted figure, enum style style)
{
    table_text(table, figure.text);
    table_style(table, style);
}

static void fill_shown_table(struct table *table, const struct diff_view *view)
{
    const struct diff *diff = view->diff;
    bool has_two = group_by_frames(diff->by), by_total = view->order == GROUP_ORDER_TOTAL;
    table_column(table, (struct column){.title = "Before", .type = CELL_NUMBER});
    table_column(table, (struct column){.title = "After", .type = CELL_NUMBER});
    table_column(table, (struct column){.title = !has_two   ? "Change"
                                                 : by_total ? "Total"
                                                            : "Self",
                                        .type = CELL_NUMBER});
    table_column(table, (struct column){.title = "", .type = CELL_NUMBER, .optional = true});
    table_column(table, (struct column){.title = !has_two ? NULL : by_total ? "Self" : "Total", .type = CELL_NUMBER});
    table_column(table, (struct column){.title = name_title(diff), .shorten = SHORTEN_MIDDLE, .has_names = true});
    for (const struct diff_row *row = diff->rows.items; table_row_count(table) < view->row_count; row++) {
        struct change change = leading_change(view, row), other = by_total ? row->self : row->total;
        add_figure(table, format_divided(diff->metric, change.before), STYLE_PLAIN);
        add_figure(table, format_divided(diff->metric, change.after), STYLE_PLAIN);
        add_figure(table, format_delta(diff->metric, change), change_style(change));
        add_figure(table, format_relative(change), change_style(change));
        add_figure(table, format_delta(diff->metric, other), change_style(other));
        table_text(table, row->name);
    }
}

static bool is_partial(const struct comparison *comparison)
{
    return standing_is_flawed(comparison_standing(comparison, BEFORE)) ||
           standing_is_flawed(comparison_standing(comparison, AFTER));
}

static void print_text(const struct diff_view *view, FILE *out)
{
    const struct diff *diff = view->diff;
    const struct comparison *comparison = view->comparison;
    style_print(out, STYLE_HEADING, "%s%s%s  %s → %s  ", metric_info(diff->metric)->title, comparison->per ? " " : "",
                comparison->per ? comparison->per : "", format_divided(diff->metric, diff->total.before).text,
                format_divided(diff->metric, diff->total.after).text);
    style_print(out, change_style(diff->total), "%s (%s)\n", format_delta(diff->metric, diff->total).text,
                format_relative(diff->total).text);
    style_print(out, STYLE_DIM, "%s → %s\n", comparison->sides[BEFORE].label, comparison->sides[AFTER].label);
    VEC_FOREACH (remark, &comparison->remarks)
        style_wrap(out, STYLE_PLAIN, 0, *remark);
    fputc('\n', out);
    CLEANUP(table_deinit) struct table table = {0};
    fill_shown_table(&table, view);
    if (view->row_count)
        table_print_aligned(&table, out);
    else
        fputs(diff->rows.count         ? "Only the callers changed: see --sort total.\n"
              : is_partial(comparison) ? "No change was seen.\n"
                                       : "Nothing changed.\n",
              out);
    if (view->omitted_count)
        style_print(out, STYLE_DIM, "… and %s more; -n 0 shows all\n", format_count((int64_t)view->omitted_count).text);
    if (shows_noise(view))
        style_print(out, STYLE_DIM, "%s\n", noise_legend(comparison));
}

void diff_view_print(const struct diff_view *view, enum output_format format, FILE *out)
{
    if (format == OUTPUT_TEXT) {
        print_text(view, out);
        return;
    }
    CLEANUP(table_deinit) struct table table = {0};
    fill_raw_table(&table, view);
    if (format == OUTPUT_JSON)
        print_json(view, &table, out);
    else
        table_print(&table, format, out);
}

/* Inside a code span only a backtick means anything, and in a table also a bar. */
static void put_code(const char *text, FILE *out)
{
    CLEANUP(buffer_deinit) struct buffer visible = {0};
    escape_terminal(&visible, text);
    fputc('`', out);
    for (const char *c = buffer_text(&visible); *c; c++) {
        if (*c == '|')
            fputs(c > visible.data && c[-1] == '\\' ? " \\" : "\\", out);
        fputc(*c == '`' ? '\'' : *c, out);
    }
    fputc('`', out);
}

static void put_option(const char *option, void *out)
{
    fputc(' ', out);
    put_code(option, out);
}

/* A remark can hold the program's names. A backslash takes the meaning from any punctuation that could be markup. */
static void put_paragraph(const char *text, FILE *out)
{
    CLEANUP(buffer_deinit) struct buffer visible = {0};
    escape_terminal(&visible, text);
    fputc('\n', out);
    for (const char *c = buffer_text(&visible); *c; c++)
        fprintf(out, "%s%c", strchr("\\`*_[]<>&~|$@#:", *c) ? "\\" : "", *c);
    fputc('\n', out);
}

static void put_markdown_change(enum metric metric, struct change change, FILE *out)
{
    fprintf(out, " | %s | %s | %s%s (%s)", format_divided(metric, change.before).text,
            format_divided(metric, change.after).text, *format_delta(metric, change).text == *NOISE_MARK ? "\\" : "",
            format_delta(metric, change).text, format_relative(change).text);
}

void diff_view_print_markdown(const struct diff_view *view, FILE *out)
{
    const struct diff *diff = view->diff;
    const struct comparison *comparison = view->comparison;
    fprintf(out, "### %s%s%s: ", metric_info(diff->metric)->title, comparison->per ? " " : "",
            comparison->per ? comparison->per : "");
    put_code(comparison->sides[BEFORE].label, out);
    fputs(" → ", out);
    put_code(comparison->sides[AFTER].label, out);
    selection_each_option(comparison->selection, put_option, out);
    fprintf(out, "\n\n| %s | Before | After | Change |\n|---|--:|--:|--:|\n| **All**", name_title(diff));
    put_markdown_change(diff->metric, diff->total, out);
    fputs(" |\n", out);
    CLEANUP(free) struct shown_name *names = xcalloc(view->row_count + 1, sizeof *names);
    for (size_t i = 0; i < view->row_count; i++)
        names[i] = (struct shown_name){diff->rows.items[i].name, MARKDOWN_NAME_WIDTH};
    abbreviate_names(names, view->row_count);
    for (size_t i = 0; i < view->row_count; i++) {
        const struct diff_row *row = &diff->rows.items[i];
        CLEANUP(free) char *name = names[i].text;
        fputs("| ", out);
        put_code(name, out);
        put_markdown_change(diff->metric, leading_change(view, row), out);
        fputs(" |\n", out);
    }
    if (view->omitted_count)
        fprintf(out, "\n%s smaller changes are left out.\n", format_count((int64_t)view->omitted_count).text);
    if (shows_noise(view))
        fprintf(out, "\n\\%s\n", noise_legend(comparison));
    VEC_FOREACH (remark, &comparison->remarks)
        put_paragraph(*remark, out);
}
