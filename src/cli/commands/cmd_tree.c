/* sonde tree: one metric as a call tree, top down or bottom up. */
#include <math.h>

#include "analysis/call_tree.h"
#include "analysis/group.h"
#include "analysis/names/own.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/output_options.h"
#include "cli/reading.h"
#include "text/figures.h"

#define DEFAULT_THRESHOLD 1.0

struct view {
    const struct profile *profile;
    const struct call_tree *tree;
    bool *is_shown;    /* by node */
    bool *continues;   /* by depth: whether the current path's node there has a later sibling that is shown */
    uint32_t *rows;    /* by node: its row, from 1 */
    size_t max_indent; /* in levels */
};

/* A node is shown if it or any below it is heavy enough: with growth, heavy children can cancel. */
static bool *choose_nodes(const struct call_tree *tree, uint64_t min_weight, int64_t max_depth)
{
    bool *shown = xcalloc(tree->node_count, sizeof(bool));
    for (uint32_t id = tree->node_count - 1; id > 0; id--) {
        const struct call_node *node = &tree->nodes[id];
        shown[id] |= magnitude(tree->totals[id].value) >= min_weight;
        shown[node->parent] |= shown[id];
        shown[id] &= !max_depth || node->depth <= max_depth;
    }
    return shown;
}

/* Templates and crates that are compiled into the program, and the C library, are many levels deep. This shows only the
 * function that the user's code calls there, unless that leads back to the user's code. It tells whether any node went.
 */
static bool close_libraries(const struct call_tree *tree, const struct reading *reading, bool *shown)
{
    const struct recording *recording = reading->recording;
    CLEANUP(free) bool *own = own_functions_find(recording, reading->selection.own_path);
    CLEANUP(free) bool *leads_to_own = xcalloc(tree->node_count, sizeof(bool));
    for (uint32_t id = tree->node_count - 1; id > 0; id--) {
        const struct call_node *node = &tree->nodes[id];
        leads_to_own[id] |=
            shown[id] && (own[node->function] || recording->functions[node->function].kind == FUNCTION_MARKER);
        leads_to_own[node->parent] |= leads_to_own[id];
    }
    bool any = false;
    for (uint32_t id = 1; id < tree->node_count; id++) {
        uint32_t parent = tree->nodes[id].parent, caller = tree->nodes[parent].function;
        const struct module *module = &recording->modules[recording->functions[caller].module];
        bool is_deep = !module_is_installed(module) || text_starts_with(module->name, "libc.so");
        if (shown[id] && is_deep && !leads_to_own[parent] && leads_to_own[tree->nodes[parent].parent] &&
            tree->nodes[parent].parent) {
            shown[id] = false;
            any = true;
        }
    }
    return any;
}

/* The lines that lead to a node. Past `max_indent` levels they begin again at the left, after the depth skipped. */
static char *draw_branch(const struct view *view, uint32_t id)
{
    const struct call_node *nodes = view->tree->nodes;
    uint32_t sibling = nodes[id].next_sibling;
    while (sibling && !view->is_shown[sibling])
        sibling = nodes[sibling].next_sibling;
    size_t level = nodes[id].depth - 1;
    view->continues[level] = sibling != 0;

    struct buffer line = {0};
    size_t skipped = level ? (level - 1) / view->max_indent * view->max_indent : 0;
    if (skipped)
        buffer_printf(&line, "+%zu ", skipped);
    for (size_t outer = skipped + 1; outer < level; outer++)
        buffer_puts(&line, view->continues[outer] ? "│ " : "  ");
    if (level)
        buffer_puts(&line, sibling ? "├ " : "└ ");
    buffer_puts(&line, call_node_name(view->tree, id));
    return buffer_take(&line);
}

static void add_row(struct table *table, const struct view *view, uint32_t id, bool is_inverted)
{
    const struct call_node *node = &view->tree->nodes[id];
    view->rows[id] = (uint32_t)table_row_count(table) + 1;
    table_int(table, view->rows[id]);
    if (node->parent)
        table_int(table, view->rows[node->parent]);
    else
        table_null(table);
    table_int(table, node->depth - 1);
    figures_add_cells(table, view->profile, view->tree->totals[id]);
    figures_add_cells(table, view->profile,
                      !is_inverted   ? view->tree->selves[id]
                      : node->parent ? (struct estimate){0}
                                     : view->tree->totals[id]);
    table_text(table, call_node_name(view->tree, id));
    CLEANUP(free) char *branch = draw_branch(view, id);
    table_show_as(table, branch);
    struct group_label label = group_label(node->recording, GROUP_BY_FUNCTION, node->function);
    figures_add_place_of(table, &label);
}

static void add_columns(struct table *table, const struct profile *profile, bool is_inverted)
{
    table_column(table, (struct column){"id", NULL, CELL_NUMBER});
    table_column(table, (struct column){"parent", NULL, CELL_NUMBER});
    table_column(table, (struct column){"depth", NULL, CELL_NUMBER});
    figures_add_columns(table, profile, "total", "Total");
    figures_add_columns(table, profile, "self", is_inverted ? NULL : "Self");
    table_column(table, (struct column){"name", is_inverted ? "Function, then its callers" : "Function", CELL_TEXT,
                                        .has_names = true});
    figures_add_place_columns(table, PLACE_OF_DEFINITION);
    VEC_FOREACH (column, &table->columns)
        column->optional = column->title && (strcmp(column->title, PLACE_OF_DEFINITION) == 0 ||
                                             (column->key && strcmp(column->key, "self_percent") == 0));
}

static size_t levels_that_fit(void)
{
    enum {
        FIGURES_AND_NAME = 54,
        MIN_LEVELS = 8,
        PIPE_LEVELS = 64
    };
    size_t width = style_width(stdout);
    return width ? MAX((MAX(width, FIGURES_AND_NAME) - FIGURES_AND_NAME) / 2, MIN_LEVELS) : PIPE_LEVELS;
}

/* A tree has room to show what kind each wait is, and the functions that --focus asks for wherever they are. */
static struct error *show_to_people(struct reading *reading, const struct invocation *invocation)
{
    struct selection *selection = &reading->selection;
    enum charge asked = selection->charge;
    TRY(reading_tidy(reading->recording, invocation));
    *selection = selection_for_people(reading->recording, *selection, reading->metric);
    if (selection->focus ||
        (metric_info(reading->metric)->source == SOURCE_WALL && !option_given(invocation, "callers")))
        selection->charge = asked;
    return NULL;
}

static struct error *run(struct invocation *invocation)
{
    enum output_format format;
    TRY(output_format_of(invocation, &format));
    CLEANUP(reading_deinit) struct reading reading;
    TRY(reading_open(&reading, invocation, invocation_operand(invocation, 0)));
    if (format == OUTPUT_TEXT)
        TRY(show_to_people(&reading, invocation));
    CLEANUP(profile_destroy) struct profile *profile = NULL;
    TRY(reading_profile(&reading, &profile));

    bool is_inverted = option_given(invocation, "callers");
    double threshold = option_percent(invocation, "threshold", format == OUTPUT_TEXT ? DEFAULT_THRESHOLD : 0);
    uint64_t min_weight = (uint64_t)ceil((double)magnitude(profile->whole) * fmin(threshold, 100) / 100);
    CLEANUP(call_tree_destroy)
    struct call_tree *tree = is_inverted ? call_tree_create_inverted(profile, min_weight) : call_tree_create(profile);
    CLEANUP(free) bool *is_shown = choose_nodes(tree, min_weight, option_number(invocation, "depth", 0));
    const struct selection *selection = &reading.selection;
    bool is_closed = selection->form == FORM_TIDY && selection->charge == CHARGE_LEAF && !selection->focus &&
                     !is_inverted && close_libraries(tree, &reading, is_shown);
    CLEANUP(free) bool *continues = xcalloc((size_t)tree->max_depth + 1, sizeof(bool));
    CLEANUP(free) uint32_t *rows = xcalloc(tree->node_count, sizeof(uint32_t));
    struct view view = {profile, tree, is_shown, continues, rows, levels_that_fit()};

    CLEANUP(table_deinit) struct table table = {0};
    add_columns(&table, profile, is_inverted);
    for (uint32_t id = call_tree_next(tree, 0, true); id; id = call_tree_next(tree, id, is_shown[id]))
        if (is_shown[id])
            add_row(&table, &view, id, is_inverted);
    size_t omitted = tree->node_count - 1 - table_row_count(&table);
    figures_print(&table, profile, is_inverted ? "callers" : "callees", omitted, format);
    if (format == OUTPUT_TEXT && omitted && !option_given(invocation, "threshold") &&
        !option_given(invocation, "depth"))
        style_print(stdout, STYLE_DIM, "… and branches below %g%%; --threshold 0 shows all\n", threshold);
    if (is_closed)
        style_print(stdout, STYLE_DIM, "Calls inside libraries are left out; --all-frames or --focus shows them\n");
    if (table_row_count(&table))
        figures_explain_charge(selection, stdout);
    return NULL;
}

static const struct option_spec specs[] = {
    {"callers", 0, OPTION_FLAG, NULL, "Start from the innermost functions and show who called them"},
    {"threshold", 0, OPTION_PERCENT, "PCT", "Leave out branches below this share (default 1; 0 as JSON or CSV)"},
    {"depth", 0, OPTION_COUNT, "N", "Show at most N levels"},
    {0},
};
static const struct option_group options = {"Options", specs};

const struct command command_tree = {
    .name = "tree",
    .section = SECTION_READ,
    .rank = 30,
    .summary = "Show the call tree, top down or bottom up",
    .operands = "[FILE]",
    .description =
        "Calls are merged by function name, heaviest first. Without FILE, the newest recording here is read.",
    .examples = {{"sonde tree --focus parse", "The CPU time of the stacks that pass through parse"},
                 {"sonde tree -m allocated --callers", "Who calls the functions that allocate most"}},
    .groups = {&metric_options, &options, SELECTION_OPTIONS, &tidy_options, &output_options},
    .max_operands = 1,
    .completes = COMPLETE_RECORDING,
    .run = run,
};
