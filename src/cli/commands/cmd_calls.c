/* sonde calls: traced calls, per phase and per iteration. */
#include <math.h>

#include "analysis/names/function_glob.h"
#include "analysis/unrecorded.h"
#include "base/units.h"
#include "cli/command.h"
#include "cli/output_options.h"
#include "cli/reading.h"
#include "text/figures.h"
#include "text/trace/calls_tables.h"
#include "text/trace/choices_view.h"
#include "text/trace/phase_verdicts.h"
#include "text/trace/slowest_view.h"

enum {
    DEFAULT_ROWS = 20,
    DEFAULT_EDGES = 10, /* under the functions */
};

typedef void table_filler(struct table *table, const struct calls_view *view);

/* ---- For people ---- */

static void describe_count(struct buffer *line, int64_t count, const char *noun)
{
    buffer_printf(line, "%s%s %s%s", line->length ? ", " : "", format_count(count).text, noun, count == 1 ? "" : "s");
}

static void describe_ratio(struct buffer *line, double ratio, const char *prefix, const char *noun)
{
    if (isnan(ratio))
        return;
    CLEANUP(free) char *text = calls_format_ratio(ratio);
    buffer_printf(line, ", %s%s %s%s", prefix, text, noun, ratio == 1 ? "" : "s");
}

static void print_per_iteration(const struct calls *calls, const struct call_phase *phase)
{
    CLEANUP(buffer_deinit) struct buffer line = {0};
    double elapsed = calls_per_iteration(phase, phase->elapsed);
    if (elapsed < 100)
        buffer_printf(&line, "%.1f ns", elapsed);
    else
        buffer_puts(&line, format_duration((int64_t)fmin(elapsed, 0x1p62)).text);
    if (calls->is_traced) {
        buffer_puts(&line, " with the hooks");
        describe_ratio(&line, calls_per_iteration(phase, phase->calls), "", "call");
    }
    const char *about = calls->allocs_estimated ? "about " : "";
    describe_ratio(&line, calls_per_iteration(phase, phase->allocs), about, "allocation");
    describe_ratio(&line, calls_per_iteration(phase, phase->allocated), about, "byte");
    style_print(stdout, STYLE_PLAIN, "Per iteration: %s\n", buffer_text(&line));
}

static void print_heading(const struct calls *calls, const struct call_phase *phase, bool include_failed)
{
    CLEANUP(buffer_deinit) struct buffer line = {0};
    if (phase->name)
        describe_count(&line, phase->repetitions, "repetition");
    if (phase->iterations > 0)
        describe_count(&line, phase->iterations, "iteration");
    if (calls->is_traced)
        describe_count(&line, phase->calls, "call");
    if (phase->allocs != UNKNOWN && phase->iterations <= 0)
        describe_count(&line, phase->allocs, calls->allocs_estimated ? "estimated allocation" : "allocation");
    if (phase->elapsed != UNKNOWN || !phase->name)
        buffer_printf(&line, " in %s", format_duration(phase->name ? phase->elapsed : phase->self).text);
    if (!isnan(phase->spread))
        buffer_printf(&line, ", spread %s", format_percent(phase->spread).text);

    if (phase->name)
        style_print(stdout, STYLE_HEADING, "Phase %s", phase->name);
    else
        style_print(stdout, STYLE_HEADING, calls->recording->phase_count > 1 ? "Outside phases" : "Traced");
    style_print(stdout, STYLE_PLAIN, ": %s", buffer_text(&line));
    if (phase->failed)
        style_print(stdout, STYLE_BAD, " (%s failed, %s)", format_count(phase->failed).text,
                    include_failed ? "included" : "left out");
    putchar('\n');
    if (phase->iterations > 0)
        print_per_iteration(calls, phase);
}

static void print_part(table_filler *fill, const struct calls_view *view, size_t count, const char *noun)
{
    if (!count)
        return;
    CLEANUP(table_deinit) struct table table = {0};
    fill(&table, view);
    putchar('\n');
    table_print_aligned(&table, stdout);
    size_t omitted = count - table_row_count(&table);
    if (omitted)
        style_print(stdout, STYLE_DIM, "… and %s more %s; -n 0 shows all\n", format_count((int64_t)omitted).text, noun);
}

static void print_footer(const struct calls_view *view)
{
    const struct calls *calls = view->calls;
    CLEANUP(free)
    char *text = !calls->is_traced
                     ? xformat("No call was traced. To see them, %s.", absence_remedy(calls->recording, SOURCE_CALLS))
                     : xformat("Each call runs two hooks of %.1f ns. %s", calls->hook_ns,
                               view->raw ? "Raw times include them; min, median, p99 and max do not."
                                         : "Their cost has been subtracted; --raw keeps it.");
    putchar('\n');
    style_wrap(stdout, STYLE_DIM, 0, text);
    choices_print_summary(view->choices, stdout);
    const struct standing *standings[] = {&calls->standing, &calls->allocs_standing};
    for (size_t i = 0; i < COUNT_OF(standings); i++) {
        CLEANUP(free) char *doubt = standings[i]->kind == STANDING_PARTIAL ? standing_explain(standings[i]) : NULL;
        if (doubt)
            style_wrap(stdout, STYLE_WARNING, 0, doubt);
    }
}

static void print_text(const struct invocation *invocation, const struct calls_view *whole, bool include_failed)
{
    bool edges_only = option_given(invocation, "edges");
    for (size_t i = 0; i < whole->phase_count; i++) {
        struct calls_view view = *whole;
        view.phases += i;
        view.phase_count = 1;
        if (i)
            putchar('\n');
        print_heading(view.calls, view.phases, include_failed);
        if (!edges_only)
            print_part(calls_fill_functions, &view, view.phases->function_count, "functions");
        if (!edges_only && !option_given(invocation, "limit"))
            view.limit = DEFAULT_EDGES;
        print_part(calls_fill_edges, &view, view.phases->edge_count, "edges");
    }
    if (!whole->phase_count)
        style_print(stdout, STYLE_PLAIN, "No call and no phase is in the selection.\n");
    print_footer(whole);
}

/* ---- For programs ---- */

static void write_part(table_filler *fill, const struct calls_view *view, struct json *json, const char *key)
{
    CLEANUP(table_deinit) struct table table = {0};
    fill(&table, view);
    table_write_json(&table, json, key);
}

static void print_json(const struct calls_view *view, const struct table *rows, const struct table *repetitions)
{
    const struct calls *calls = view->calls;
    struct json json;
    output_json_begin(&json, stdout);
    json_string(&json, "unit", "ns");
    json_string(&json, "clock", calls->clock);
    json_double(&json, "hook_cost", calls->is_traced ? calls->hook_ns : NAN);
    json_int(&json, "dropped", calls->dropped);
    json_bool(&json, "allocs_estimated", calls->allocs_estimated);
    standing_write_json(&json, "standing", &calls->standing, NULL);
    standing_write_json(&json, "allocs_standing", &calls->allocs_standing, NULL);
    table_write_json(rows, &json, "rows");
    write_part(calls_fill_phases, view, &json, "phases");
    write_part(calls_fill_edges, view, &json, "edges");
    table_write_json(repetitions, &json, "repetitions");
    json_end_object(&json);
}

static void print_tables(const struct invocation *invocation, const struct calls_view *view,
                         const struct repetitions *repetitions, enum output_format format)
{
    CLEANUP(table_deinit) struct table verdicts = {0};
    CLEANUP(table_deinit) struct table others = {0};
    bool of_verdicts = option_given(invocation, "repetitions");
    phase_verdicts_fill(&verdicts, view->calls->recording, repetitions);
    if (!of_verdicts)
        (option_given(invocation, "edges") ? calls_fill_edges : calls_fill_functions)(&others, view);
    if (view->calls->is_traced)
        figures_mark_table(&others, &view->calls->standing);
    const struct table *rows = of_verdicts ? &verdicts : &others;
    if (format == OUTPUT_JSON)
        print_json(view, rows, &verdicts);
    else if (format == OUTPUT_TEXT && !repetitions->count)
        style_print(stdout, STYLE_PLAIN, "No phase is in the selection; sonde_phase_begin() in sonde.h opens one.\n");
    else
        table_print(rows, format, stdout);
}

static struct error *print_choices(const struct invocation *invocation, const struct choices *choices,
                                   enum output_format format)
{
    if (!choices->items.count)
        return error_hint(error_new(STATUS_FAILED, "no function was patched or refused in this recording"),
                          "Record with --trace-function GLOB.");
    CLEANUP(table_deinit) struct table table = {0};
    choices_fill(&table, choices, (size_t)option_number(invocation, "limit", 0));
    table_print(&table, format, stdout);
    return NULL;
}

static struct error *find_functions(const struct recording *recording, const char *glob, bool **out)
{
    bool exists = false;
    TRY(function_glob_match(recording, glob, false, NULL, out, &exists));
    return exists ? NULL : function_glob_not_found(recording, glob);
}

/* Any call that took time is kept until slower ones crowd it out, so only a file of format 1 has calls and keeps none.
 */
static struct error *print_slowest(struct invocation *invocation, const struct reading *reading,
                                   enum output_format format)
{
    const struct recording *recording = reading->recording;
    TRY(recording_require(recording, METRIC_CALLS));
    CLEANUP(free) bool *functions = NULL;
    if (option_given(invocation, "function"))
        TRY(find_functions(recording, option_text(invocation, "function", NULL), &functions));
    CLEANUP(slowest_deinit) struct slowest slowest;
    TRY(slowest_read(recording, &reading->selection, functions, (size_t)option_number(invocation, "slowest", 0),
                     &slowest));
    if (!slowest.has_any)
        return error_hint(
            error_new(STATUS_FAILED, "%s holds no single calls", recording->path),
            "Record again with this version of Sonde. `sonde calls --sort max` gives each function's longest time.");
    struct standing standing;
    TRY(standing_read(recording, &reading->selection, METRIC_CALLS, &standing));
    slowest_print(&slowest, &standing, format);
    if (shape_unmatched(recording))
        print_note("--hide '%s' matches no function on any stack", shape_unmatched(recording));
    return reading_warn_of(reading, &standing);
}

static struct error *choose_one_table(const struct invocation *invocation)
{
    static const char *const tables[] = {"edges", "repetitions", "patched", "slowest"};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (size_t j = i + 1; j < COUNT_OF(tables); j++)
            TRY(options_exclude(invocation, tables[i], tables[j]));
    if (option_given(invocation, "function") && !option_given(invocation, "slowest"))
        return error_hint(error_new(STATUS_USAGE, "--function narrows only the list of --slowest"),
                          "Add --slowest 10.");
    for (const struct option_spec *spec = shape_options.options; spec->name; spec++)
        if (option_given(invocation, spec->name) && !option_given(invocation, "slowest"))
            return error_hint(error_new(STATUS_USAGE, "--%s changes only the stacks of --slowest", spec->name),
                              "For a table with it, use `sonde top -m self-time` or `sonde tree -m self-time`.");
    return options_exclude(invocation, "slowest", "limit");
}

static struct error *run(struct invocation *invocation)
{
    enum output_format format;
    TRY(output_format_of(invocation, &format));
    TRY(choose_one_table(invocation));
    CLEANUP(reading_deinit) struct reading reading;
    TRY(reading_open(&reading, invocation, invocation_operand(invocation, 0)));
    if (option_given(invocation, "slowest"))
        return print_slowest(invocation, &reading, format);
    TRY(reading_explain_filters(&reading));
    CLEANUP(choices_deinit) struct choices choices;
    TRY(choices_read(reading.recording, &choices));
    if (option_given(invocation, "patched"))
        return print_choices(invocation, &choices, format);
    CLEANUP(calls_destroy) struct calls *calls = NULL;
    TRY(calls_read(reading.recording, &reading.selection, &calls));
    CLEANUP(repetitions_deinit) struct repetitions repetitions = {0};
    TRY(repetitions_read(reading.recording, &reading.selection, &repetitions));

    struct calls_view view = {
        .calls = calls,
        .choices = &choices,
        .phases = calls->phases,
        .phase_count = calls->phase_count,
        .limit = (size_t)option_number(invocation, "limit", format == OUTPUT_TEXT ? DEFAULT_ROWS : 0),
        .order = (enum calls_order)option_number(invocation, "sort", CALLS_BY_SELF),
        .raw = option_given(invocation, "raw"),
    };
    bool include_failed = reading.selection.include_failed;
    if (format == OUTPUT_TEXT && !option_given(invocation, "repetitions"))
        print_text(invocation, &view, include_failed);
    else
        print_tables(invocation, &view, &repetitions, format);
    fflush(stdout);
    if (!option_given(invocation, "repetitions"))
        phase_failures_warn(reading.recording, &repetitions, include_failed ? " is included" : " is left out");
    if (option_given(invocation, "strict") && (repetitions.failed || calls->dropped))
        invocation->status = STATUS_EXCEEDED;
    return reading_warn(&reading, METRIC_CALLS);
}

static const struct option_spec specs[] = {
    {"sort", 0, OPTION_CHOICE, "ORDER", "Order the functions (default self)",
     .choices = CHOICES("self", "total", "calls", "max")},
    {"limit", 'n', OPTION_COUNT, "N", "Show at most N rows of a phase, or all with 0 (default 20; all as JSON or CSV)"},
    {"edges", 0, OPTION_FLAG, NULL, "List only who called whom, and from which line"},
    {"repetitions", 0, OPTION_FLAG, NULL, "List each repetition of a phase, with its verdict"},
    {"slowest", 0, OPTION_COUNT, "N", "List the N slowest single calls: when they ran, and where their time went"},
    {"function", 0, OPTION_TEXT, "GLOB", "With --slowest, only the calls of these functions"},
    {"patched", 0, OPTION_FLAG, NULL, "List the functions that --trace-function matched, and why any was refused"},
    {"raw", 0, OPTION_FLAG, NULL, "Show self and total time with the cost of the hooks left in"},
    {"strict", 0, OPTION_FLAG, NULL, "Exit with 3 if a repetition failed or calls were dropped"},
    {0},
};
static const struct option_group options = {"Options", specs};

const struct command command_calls = {
    .name = "calls",
    .section = SECTION_READ,
    .rank = 60,
    .summary = "Show traced calls, per phase and per iteration",
    .operands = "[FILE]",
    .description = "Needs a recording made with --trace-function, or with --trace of code built with "
                   "-finstrument-functions, or one with phases. "
                   "Total includes callees, and counts recursion once. Min, median, p99 and max are of one call, with "
                   "its callees. Spread is (max - min) / mean of the time per iteration, over the repetitions. A "
                   "repetition that failed is named and left out. Without FILE, the newest recording here is read.",
    .examples = {{"sonde calls --slowest 10", "The calls behind a bad p99"},
                 {"sonde calls --phase parse --edges", "Who calls whom in one phase, per iteration"},
                 {"sonde calls --strict --json", "For a script that must not accept a failed repetition"}},
    .groups = {&options, &range_options, &process_options, &phase_options, &shape_options, &output_options},
    .max_operands = 1,
    .completes = COMPLETE_RECORDING,
    .run = run,
};
