/* sonde top: one metric as a flat table. */
#include <math.h>

#include "analysis/callees.h"
#include "analysis/group.h"
#include "analysis/names/own.h"
#include "analysis/names/run_names.h"
#include "cli/command.h"
#include "cli/output_options.h"
#include "cli/reading.h"
#include "text/figures.h"

enum {
    DEFAULT_ROWS = 20
};

static void add_columns(struct table *table, const struct profile *profile, enum group_by by, bool has_callees)
{
    static const char *const titles[] = {
        [GROUP_BY_FUNCTION] = "Function", [GROUP_BY_LINE] = "Function", [GROUP_BY_FILE] = "File",
        [GROUP_BY_MODULE] = "Module",     [GROUP_BY_THREAD] = "Thread", [GROUP_BY_PROCESS] = "Process",
        [GROUP_BY_COMMAND] = "Command",   [GROUP_BY_PHASE] = "Phase",   [GROUP_BY_LABEL] = "Label",
    };
    figures_add_columns(table, profile, "self", group_by_frames(by) ? "Self" : "Total");
    figures_add_columns(table, profile, "total", group_by_frames(by) ? "Total" : NULL);
    VEC_LAST(&table->columns).optional = has_callees;
    if (by == GROUP_BY_THREAD || by == GROUP_BY_PROCESS)
        table_column(table, (struct column){"pid", "PID", CELL_NUMBER});
    if (by == GROUP_BY_THREAD)
        table_column(table, (struct column){"tid", "TID", CELL_NUMBER});
    table_column(table, (struct column){"name", titles[by], CELL_TEXT,
                                        .shorten = by == GROUP_BY_FILE ? SHORTEN_START : SHORTEN_MIDDLE,
                                        .has_names = by <= GROUP_BY_LINE});
    if (by == GROUP_BY_FUNCTION || by == GROUP_BY_LINE)
        figures_add_place_columns(table, by == GROUP_BY_LINE ? PLACE_OF_COST : PLACE_OF_DEFINITION);
    if (has_callees)
        table_column(table, (struct column){NULL, "Mostly in", CELL_TEXT, .style = STYLE_DIM, .has_names = true,
                                            .optional = true});
    if (by == GROUP_BY_MODULE)
        table_column(table, (struct column){"module", "Path", CELL_TEXT, .shorten = SHORTEN_START, .style = STYLE_DIM});
    if (by == GROUP_BY_PROCESS) {
        table_column(table, (struct column){"command", "Command line", CELL_TEXT, .style = STYLE_DIM});
        table_column(table, (struct column){"title", NULL, CELL_TEXT});
    }
}

static void add_row(struct table *table, const struct profile *profile, enum group_by by, const struct group_row *row,
                    const uint32_t *callees)
{
    struct group_label label = group_label(profile->recording, by, row->key);
    figures_add_cells(table, profile, row->self);
    figures_add_cells(table, profile, row->total);
    if (by == GROUP_BY_THREAD || by == GROUP_BY_PROCESS)
        table_int(table, label.pid);
    if (by == GROUP_BY_THREAD)
        table_int(table, label.tid);
    table_text(table, label.name);
    if (by == GROUP_BY_MODULE && row->key)
        table_show_as(table, module_run_name(profile->recording, row->key));
    if (by == GROUP_BY_FUNCTION || by == GROUP_BY_LINE)
        figures_add_place_of(table, &label);
    if (callees)
        table_text(table, profile->recording->functions[callees[row->key]].name);
    if (by == GROUP_BY_MODULE)
        table_text(table, label.module);
    if (by == GROUP_BY_PROCESS) {
        const struct process *process = &profile->recording->processes[row->key];
        table_text(table, process->command);
        if (process->title)
            table_show_as(table, process->title);
        table_text(table, process->title);
    }
}

/* Reads the profile once with whole stacks, and then cuts them, so that it is known what each row's site called. */
static struct error *read_with_callees(const struct reading *reading, enum group_by by, struct profile **profile,
                                       uint32_t **callees)
{
    struct reading whole = *reading;
    whole.selection.form = FORM_RECORDED;
    whole.selection.charge = CHARGE_LEAF;
    TRY(reading_profile(&whole, profile));
    CLEANUP(filter_destroy) struct filter *filter = NULL;
    TRY(filter_create(reading->recording, &reading->selection, &filter));
    *callees = profile_cut_at_sites(*profile, filter, by);
    return NULL;
}

/* CPU time stays with the function that spent it, which on C++ and Rust is seldom one of the user's. */
static void point_to_own_code(const struct profile *profile, const struct grouping *grouping)
{
    CLEANUP(free) bool *own = own_functions_find(profile->recording, NULL);
    double share = 0;
    bool any = false;
    for (const struct group_row *row = grouping->rows; row < grouping->rows + grouping->row_count; row++) {
        any |= own[row->key];
        share += own[row->key] ? 0 : profile_share(profile, row->self.value);
    }
    if (any && share > 50)
        style_print(stdout, STYLE_DIM,
                    "%.0f%% is spent in libraries; --own gives it to your functions that call them\n", share);
}

static struct error *run(struct invocation *invocation)
{
    enum output_format format;
    enum group_by by;
    TRY(output_format_of(invocation, &format));
    TRY(group_by_parse(option_text(invocation, "by", "function"), &by));
    CLEANUP(reading_deinit) struct reading reading;
    TRY(reading_open(&reading, invocation, invocation_operand(invocation, 0)));
    if (by == GROUP_BY_PROCESS || by == GROUP_BY_COMMAND)
        reading.selection.peak_scope = by == GROUP_BY_PROCESS ? PEAK_OF_EACH_PROCESS : PEAK_OF_EACH_COMMAND;
    CLEANUP(profile_destroy) struct profile *profile = NULL;
    if (format == OUTPUT_TEXT && by <= GROUP_BY_FILE) {
        TRY(reading_tidy(reading.recording, invocation));
        reading.selection = selection_for_people(reading.recording, reading.selection, reading.metric);
    }
    CLEANUP(free) uint32_t *callees = NULL;
    if (reading.selection.charge == CHARGE_SITE && by != GROUP_BY_FILE)
        TRY(read_with_callees(&reading, by, &profile, &callees));
    else
        TRY(reading_profile(&reading, &profile));

    CLEANUP(grouping_destroy) struct grouping *grouping = grouping_create(profile, by);
    bool by_total = reading_sorts_by_total(invocation, profile->metric);
    if (by_total)
        grouping_sort(grouping, GROUP_ORDER_TOTAL);
    size_t limit = (size_t)option_number(invocation, "limit", format == OUTPUT_TEXT ? DEFAULT_ROWS : 0);
    double threshold = option_percent(invocation, "threshold", 0);
    CLEANUP(table_deinit) struct table table = {0};
    add_columns(&table, profile, by, callees != NULL);
    size_t shown = 0;
    for (; shown < grouping->row_count && (!limit || shown < limit); shown++) {
        const struct group_row *row = &grouping->rows[shown];
        if (fabs(profile_share(profile, by_total ? row->total.value : row->self.value)) < threshold)
            break;
        add_row(&table, profile, by, row, callees);
    }
    size_t omitted = grouping->row_count - shown;
    CLEANUP(free) char *view = group_by_describe(by, profile->by_label);
    figures_print(&table, profile, view, omitted, format);
    if (format == OUTPUT_TEXT && omitted && !option_given(invocation, "limit") && shown == limit)
        style_print(stdout, STYLE_DIM, "… and %s more; -n 0 shows all\n", format_count((int64_t)omitted).text);
    if (shown)
        figures_explain_charge(&reading.selection, stdout);
    if (reading.selection.form == FORM_TIDY && reading.selection.charge == CHARGE_LEAF && by == GROUP_BY_FUNCTION)
        point_to_own_code(profile, grouping);
    return NULL;
}

static const struct option_spec specs[] = {
    {"by", 0, OPTION_CHOICE, "KEY", "What a row stands for (default function)",
     .choices = CHOICES("function", "line", "file", "module", "thread", "process", "command", "phase", "label:KEY")},
    {"sort", 0, OPTION_CHOICE, "ORDER", "Order the rows (default self; total for retained)",
     .choices = CHOICES("self", "total")},
    {"limit", 'n', OPTION_COUNT, "N", "Show at most N rows, or all with 0 (default 20; all as JSON or CSV)"},
    {"threshold", 0, OPTION_PERCENT, "PCT", "Leave out rows below this share"},
    {0},
};
static const struct option_group options = {"Options", specs};

const struct command command_top = {
    .name = "top",
    .section = SECTION_READ,
    .rank = 20,
    .summary = "Show the heaviest functions, lines, threads or processes",
    .operands = "[FILE]",
    .description = "Self is what a function did itself. Total is every stack that passes through it, counted once "
                   "however often it recurs. The table charges memory and waiting to the function of yours that asked "
                   "for it; JSON and CSV have every frame. Without FILE, the newest recording here is read.",
    .examples = {{"sonde top -m peak", "Which of your functions held the memory at its highest"},
                 {"sonde top -m allocs --by line", "The lines that allocate most often"},
                 {"sonde top -m growth --since 10s", "What grew after start-up"}},
    .groups = {&metric_options, &options, SELECTION_OPTIONS, &tidy_options, &output_options},
    .max_operands = 1,
    .completes = COMPLETE_RECORDING,
    .run = run,
};
