/* sonde annotate: a function's source or instructions, with the cost of each line. */
#include "analysis/group.h"
#include "analysis/names/function_glob.h"
#include "annotate/annotation.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/output_options.h"
#include "cli/reading.h"
#include "text/annotation_view.h"
#include "text/figures.h"

enum {
    DEFAULT_FUNCTIONS = 5
};

typedef VEC(uint32_t) function_ids;

/* Gives the matches that have a cost, the heaviest first. If the name has none as it stands, it is tried with any
 * scopes and template arguments. */
static struct error *choose_functions(const struct profile *profile, const char *typed, function_ids *chosen)
{
    static const char *const forms[][2] = {{"", ""}, {"", "<*>"}, {"*::", ""}, {"*::", "<*>"}};
    const struct recording *recording = profile->recording;
    CLEANUP(grouping_destroy) struct grouping *grouping = grouping_create(profile, GROUP_BY_FUNCTION);
    grouping_sort(grouping, GROUP_ORDER_TOTAL);
    bool any_exists = false;
    for (size_t i = 0; i < COUNT_OF(forms) && !chosen->count; i++) {
        CLEANUP(free) char *pattern = xformat("%s%s%s", forms[i][0], typed, forms[i][1]);
        CLEANUP(free) bool *matches = NULL;
        bool exists = false;
        TRY(function_glob_match(recording, pattern, false, NULL, &matches, &exists));
        any_exists |= exists;
        for (const struct group_row *row = grouping->rows; row < grouping->rows + grouping->row_count; row++)
            if (matches[row->key] && recording->functions[row->key].kind != FUNCTION_MARKER)
                VEC_PUSH(chosen, row->key);
    }
    if (!any_exists)
        return function_glob_not_found(recording, typed);
    if (chosen->count)
        return NULL;
    return error_hint(
        error_new(STATUS_FAILED, "%s has no %s in the selection", typed, metric_info(profile->metric)->name),
        "`sonde top --sort total` lists the functions that have some, and -m chooses another metric.");
}

static bool has_lines(const struct annotation *annotation)
{
    VEC_FOREACH (row, &annotation->rows)
        if (row->line)
            return true;
    return false;
}

static struct error *annotate(const struct profile *profile, struct annotation_request request, bool is_alone,
                              annotated_functions *out)
{
    struct annotation *annotation = NULL;
    TRY(annotation_create(profile, request, &annotation));
    VEC_PUSH(out, (struct annotated_function){request.function, annotation});
    if (!is_alone || request.has_instructions || has_lines(annotation))
        return NULL;
    return error_hint(
        error_new(STATUS_FAILED, "%s has no line information", profile->recording->functions[request.function].name),
        "--asm shows its instructions. For lines, build it with -g, or install its debug package and run `sonde "
        "symbolize`.");
}

static struct error *run(struct invocation *invocation)
{
    enum output_format format;
    TRY(output_format_of(invocation, &format));
    const char *path = invocation->operands[1] ? invocation->operands[0] : NULL,
               *typed = invocation->operands[path != NULL];
    if (!path && text_ends_with(typed, ".sonde"))
        return error_hint(error_new(STATUS_USAGE, "no function is named"),
                          "Write `sonde annotate %s FUNCTION`; `sonde top` lists them.", typed);
    CLEANUP(reading_deinit) struct reading reading;
    TRY(reading_open(&reading, invocation, path));
    CLEANUP(profile_destroy) struct profile *profile = NULL;
    TRY(reading_profile(&reading, &profile));
    CLEANUP(vec_deinit) function_ids chosen = {0};
    TRY(choose_functions(profile, typed, &chosen));
    size_t limit = (size_t)option_number(invocation, "limit", DEFAULT_FUNCTIONS);
    CLEANUP(annotated_functions_deinit) annotated_functions functions = {0};
    for (size_t i = 0; i < chosen.count && (!limit || i < limit); i++)
        TRY(annotate(profile,
                     (struct annotation_request){chosen.items[i], .has_instructions = option_given(invocation, "asm")},
                     chosen.count == 1, &functions));
    annotations_print(profile, &functions, format);
    if (functions.count < chosen.count)
        print_note("%s more functions match; -n 0 shows all",
                   format_count((int64_t)(chosen.count - functions.count)).text);
    return NULL;
}

static const struct option_spec specs[] = {
    {"asm", 0, OPTION_FLAG, NULL, "Show the cost of each instruction, between the lines that they come from"},
    {"limit", 'n', OPTION_COUNT, "N", "Show the heaviest N of the functions that match, or all with 0 (default 5)"},
    {0},
};
static const struct option_group options = {"Options", specs};

const struct command command_annotate = {
    .name = "annotate",
    .section = SECTION_READ,
    .rank = 35,
    .summary = "Show a function's source or instructions, with the cost of each line",
    .operands = "[FILE] FUNCTION",
    .description = "FUNCTION is a name or a glob; its scopes and template arguments may be left out. Each function "
                   "that matches is "
                   "shown apart. Total includes what a line calls and what was inlined into it, whose own lines follow "
                   "after an arrow. "
                   "Without FILE, the newest recording here is read.",
    .examples = {{"sonde annotate parse", "Which lines of parse take the time"},
                 {"sonde annotate parse -m allocs", "Which of them allocate"},
                 {"sonde annotate 'Matrix::multiply' --asm", "Down to the instruction"}},
    .groups = {&metric_options, &options, FILTER_OPTIONS, &output_options},
    .min_operands = 1,
    .max_operands = 2,
    .completes = COMPLETE_RECORDING,
    .run = run,
};
