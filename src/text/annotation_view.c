#include "text/annotation_view.h"

#include "analysis/names/abbreviate.h"
#include "text/figures.h"

enum {
    MOST_INLINED = 6
};

void annotated_functions_deinit(annotated_functions *functions)
{
    VEC_FOREACH (function, functions)
        annotation_destroy(function->annotation);
    vec_deinit(functions);
}

static void add_columns(struct table *table, const struct profile *profile)
{
    figures_add_columns(table, profile, "self", "Self");
    figures_add_columns(table, profile, "total", "Total");
    table_column(table, (struct column){"line", "Line", CELL_NUMBER, .style = STYLE_DIM});
    table_column(table, (struct column){"text", "", CELL_TEXT, .shorten = SHORTEN_END});
    static const char *const keys[] = {"name", "kind", "file", "inlined", "address"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        table_column(table, (struct column){keys[i]});
}

static enum style style_of(const struct annotation_row *row)
{
    if (row->kind == ANNOTATION_TITLE)
        return STYLE_ACCENT;
    return row->kind == ANNOTATION_LINE || annotation_has_cost(row) ? STYLE_PLAIN : STYLE_DIM;
}

static void add_row(struct table *table, const struct profile *profile, const char *name,
                    const struct annotation_row *row)
{
    size_t first = table->cells.count;
    figures_add_cells(table, profile, row->self);
    figures_add_cells(table, profile, row->total);
    for (size_t i = first; i < table->cells.count && !annotation_has_cost(row); i++)
        table->cells.items[i].shown = "";
    figures_add_known(table, row->line ? (int64_t)row->line : UNKNOWN);
    if (row->kind != ANNOTATION_LINE || !row->line)
        table_show_as(table, "");
    CLEANUP(free) char *shown = annotation_describe(row);
    table_text(table, row->text);
    table_show_as(table, shown);
    table_style(table, style_of(row));
    table_text(table, name);
    table_text(table, annotation_kind_name(row->kind));
    table_text(table, row->file);
    table_text(table, row->function);
    figures_add_known(table, row->kind == ANNOTATION_INSTRUCTION ? (int64_t)row->address : UNKNOWN);
}

/* People see only the heaviest of the lines that were inlined into one. */
static void add_rows(struct table *table, const struct profile *profile, const struct annotated_function *function,
                     bool is_for_people)
{
    const char *name = profile->recording->functions[function->function].name;
    size_t inlined = 0;
    VEC_FOREACH (row, &function->annotation->rows) {
        inlined = row->kind == ANNOTATION_INLINED ? inlined + 1 : 0;
        if (is_for_people ? inlined <= MOST_INLINED : row->kind != ANNOTATION_GAP)
            add_row(table, profile, name, row);
        else if (is_for_people && inlined == MOST_INLINED + 1)
            add_row(table, profile, name, &(struct annotation_row){ANNOTATION_INLINED, "", "…"});
    }
}

static void print_function(const struct profile *profile, const struct annotated_function *function)
{
    const struct annotation *annotation = function->annotation;
    const char *mark = profile->is_estimated ? "~" : "";
    putchar('\n');
    CLEANUP(free)
    char *name =
        abbreviate_name(profile->recording->functions[function->function].name, style_width(stdout) ?: SIZE_MAX);
    style_print(stdout, STYLE_HEADING, "%s", name);
    style_print(stdout, STYLE_PLAIN, ": self %s%s, total %s%s (%s)\n", mark,
                format_metric(profile->metric, annotation->self.value).text, mark,
                format_metric(profile->metric, annotation->total.value).text,
                format_percent(profile_share(profile, annotation->total.value)).text);
    CLEANUP(table_deinit) struct table table = {0};
    add_columns(&table, profile);
    add_rows(&table, profile, function, true);
    table_print_aligned(&table, stdout);
}

void annotations_print(const struct profile *profile, const annotated_functions *functions, enum output_format format)
{
    CLEANUP(table_deinit) struct table table = {0};
    CLEANUP(interner_deinit) struct interner warnings = {0};
    add_columns(&table, profile);
    VEC_FOREACH (function, functions) {
        if (format != OUTPUT_TEXT)
            add_rows(&table, profile, function, false);
        VEC_FOREACH (warning, &function->annotation->warnings.strings)
            intern(&warnings, warning->text);
    }
    figures_print(&table, profile, "line", 0, format);
    for (size_t i = 0; format == OUTPUT_TEXT && i < functions->count; i++)
        print_function(profile, &functions->items[i]);
    fflush(stdout);
    VEC_FOREACH (warning, &warnings.strings)
        print_warning("%s", warning->text);
}
