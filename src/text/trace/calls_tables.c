#include "text/trace/calls_tables.h"

#include <math.h>

#include "text/figures.h"

char *calls_format_ratio(double ratio)
{
    if (ratio == floor(ratio) && fabs(ratio) < 0x1p62)
        return xstrdup(format_count((int64_t)ratio).text);
    return xformat(fabs(ratio) < 0.1 ? "%.2g" : "%.2f", ratio);
}

static void add_real(struct table *table, double value)
{
    if (isnan(value))
        table_null(table);
    else
        table_real(table, value);
}

static void add_per_iteration(struct table *table, const struct call_phase *phase, int64_t value)
{
    double ratio = calls_per_iteration(phase, value);
    add_real(table, ratio);
    if (!isnan(ratio)) {
        CLEANUP(free) char *text = calls_format_ratio(ratio);
        table_show_as(table, text);
    }
}

static void add_columns(struct table *table, const struct column *columns, size_t count)
{
    for (size_t i = 0; i < count; i++)
        table_column(table, columns[i]);
}

static void add_name(struct table *table, const struct recording *recording, uint32_t function, const char *suffix)
{
    const char *name = recording->functions[function].name;
    table_text(table, function ? name : NULL);
    CLEANUP(free) char *shown = xformat("%s%s", function ? name : "(untraced)", suffix);
    table_show_as(table, shown);
}

static size_t rows_of(const struct calls_view *view, size_t count)
{
    return view->limit ? MIN(view->limit, count) : count;
}

/* ---- Functions ---- */

static int64_t sort_key(const struct call_function *function, const struct calls_view *view)
{
    switch (view->order) {
    case CALLS_BY_TOTAL:
        return view->raw ? function->raw_total : function->total;
    case CALLS_BY_CALLS:
        return function->calls;
    case CALLS_BY_MAX:
        return function->max;
    default:
        return view->raw ? function->raw_self : function->self;
    }
}

static int compare_functions(const void *a, const void *b, void *view)
{
    const struct call_function *first = a, *second = b;
    int order = COMPARE(sort_key(second, view), sort_key(first, view));
    order = order ? order : COMPARE(second->calls, first->calls);
    return order ? order : COMPARE(first->function, second->function);
}

/* The text form has only the columns for which the first phase has figures. */
static void add_function_columns(struct table *table, const struct calls_view *view)
{
    const struct call_phase *phase = view->phase_count ? view->phases : &(struct call_phase){0};
    bool iterates = phase->iterations > 0, allocates = phase->allocs != UNKNOWN;
    const char *allocs = view->calls->allocs_estimated ? "~Allocs" : "Allocs";
    const char *allocs_each = view->calls->allocs_estimated ? "~Allocs/it" : "Allocs/it";
    const struct column columns[] = {
        {"phase", NULL, CELL_TEXT},
        {"calls", "Calls", CELL_COUNT},
        {"calls_per_iteration", iterates ? "Calls/it" : NULL, CELL_COUNT},
        {"allocs", allocates && !iterates ? allocs : NULL, CELL_COUNT},
        {"allocs_per_iteration", allocates && iterates ? allocs_each : NULL, CELL_COUNT},
        {"self", view->raw ? NULL : "Self", CELL_DURATION},
        {"total", view->raw ? NULL : "Total", CELL_DURATION},
        {"raw_self", view->raw ? "Raw self" : NULL, CELL_DURATION},
        {"raw_total", view->raw ? "Raw total" : NULL, CELL_DURATION},
        {"min", "Min", CELL_DURATION, .optional = true},
        {"median", "Median", CELL_DURATION},
        {"p99", "P99", CELL_DURATION, .optional = true},
        {"max", "Max", CELL_DURATION, .optional = true},
        {"spread_percent", phase->repetitions > 1 ? "Spread" : NULL, CELL_PERCENT, .optional = true},
        {"untimed", NULL, CELL_COUNT},
        {"abandoned", NULL, CELL_COUNT},
        {"name", "Function", CELL_TEXT, .shorten = SHORTEN_MIDDLE, .has_names = true},
        {"file", NULL, CELL_TEXT},
        {"line", NULL, CELL_NUMBER},
        {"module", NULL, CELL_TEXT},
        {"caveat", NULL, CELL_TEXT},
    };
    add_columns(table, columns, COUNT_OF(columns));
}

static void add_function(struct table *table, const struct calls_view *view, const struct call_phase *phase,
                         const struct call_function *figures)
{
    const struct recording *recording = view->calls->recording;
    table_text(table, phase->name);
    table_int(table, figures->calls);
    add_per_iteration(table, phase, figures->calls);
    figures_add_known(table, figures->allocs);
    add_per_iteration(table, phase, figures->allocs);
    bool never_timed = figures->untimed && figures->untimed == figures->calls && !figures->raw_total;
    const int64_t times[] = {figures->self, figures->total,  figures->raw_self, figures->raw_total,
                             figures->min,  figures->median, figures->p99,      figures->max};
    for (size_t i = 0; i < COUNT_OF(times); i++)
        figures_add_known(table, never_timed ? UNKNOWN : times[i]);
    add_real(table, figures->untimed ? NAN : figures->spread);
    table_int(table, figures->untimed);
    table_int(table, figures->abandoned);

    const struct function *function = &recording->functions[figures->function];
    const struct trace_choice *choice = choices_find(view->choices, function->short_name);
    const char *mark = !choice || !choice->reason         ? ""
                       : choice->outcome == CHOICE_SHARED ? " (merged)"
                                                          : " (some calls)";
    add_name(table, recording, figures->function, figures->untimed ? " (muted)" : mark);
    table_text(table, function->file ? recording->files[function->file] : NULL);
    figures_add_known(table, function->line ? (int64_t)function->line : UNKNOWN);
    table_text(table, function->module ? recording->modules[function->module].path : NULL);
    table_text(table, choice ? choice->reason : NULL);
}

void calls_fill_functions(struct table *table, const struct calls_view *view)
{
    add_function_columns(table, view);
    for (struct call_phase *phase = view->phases; phase < view->phases + view->phase_count; phase++) {
        qsort_r(phase->functions, phase->function_count, sizeof *phase->functions, compare_functions, (void *)view);
        for (size_t i = 0; i < rows_of(view, phase->function_count); i++)
            add_function(table, view, phase, &phase->functions[i]);
    }
}

/* ---- Edges and phases ---- */

void calls_fill_edges(struct table *table, const struct calls_view *view)
{
    const struct recording *recording = view->calls->recording;
    const struct column columns[] = {
        {"phase", NULL, CELL_TEXT},
        {"calls", "Calls", CELL_COUNT},
        {"calls_per_iteration", view->phase_count && view->phases->iterations > 0 ? "Calls/it" : NULL, CELL_COUNT},
        {"total", "Total", CELL_DURATION},
        {"caller", "Caller", CELL_TEXT, .shorten = SHORTEN_MIDDLE, .has_names = true},
        {"callee", "Callee", CELL_TEXT, .shorten = SHORTEN_MIDDLE, .has_names = true},
    };
    add_columns(table, columns, COUNT_OF(columns));
    figures_add_place_columns(table, PLACE_OF_COST);
    for (const struct call_phase *phase = view->phases; phase < view->phases + view->phase_count; phase++) {
        for (size_t i = 0; i < rows_of(view, phase->edge_count); i++) {
            const struct call_edge *edge = &phase->edges[i];
            table_text(table, phase->name);
            table_int(table, edge->calls);
            add_per_iteration(table, phase, edge->calls);
            table_int(table, edge->total);
            add_name(table, recording, edge->caller, "");
            add_name(table, recording, edge->callee, "");
            figures_add_place(table, edge->file ? recording->files[edge->file] : NULL, edge->line, NULL);
        }
    }
}

void calls_fill_phases(struct table *table, const struct calls_view *view)
{
    static const char *const keys[] = {"phase",
                                       "repetitions",
                                       "failed",
                                       "iterations",
                                       "spread_percent",
                                       "elapsed",
                                       "elapsed_per_iteration",
                                       "calls",
                                       "calls_per_iteration",
                                       "allocs",
                                       "allocs_per_iteration",
                                       "allocated",
                                       "allocated_per_iteration"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        table_column(table, (struct column){keys[i]});
    for (const struct call_phase *phase = view->phases; phase < view->phases + view->phase_count; phase++) {
        table_text(table, phase->name);
        table_int(table, phase->repetitions);
        table_int(table, phase->failed);
        figures_add_known(table, phase->iterations);
        add_real(table, phase->spread);
        const int64_t totals[] = {phase->elapsed, view->calls->is_traced ? phase->calls : UNKNOWN, phase->allocs,
                                  phase->allocated};
        for (size_t i = 0; i < COUNT_OF(totals); i++) {
            figures_add_known(table, totals[i]);
            add_per_iteration(table, phase, totals[i]);
        }
    }
}
