/* sonde diff: one metric in two recordings, or in two time ranges of one. */
#include <strings.h>

#include "analysis/trace/iterations.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/output_options.h"
#include "cli/reading.h"
#include "text/diff_view.h"

enum {
    DEFAULT_ROWS = 20
};

enum diff_format {
    DIFF_TABLE,
    DIFF_JSON,
    DIFF_CSV,
    DIFF_MARKDOWN,
    DIFF_SVG,
    DIFF_HTML,
};

static const char *const format_names[] = {"table", "json", "csv", "markdown", "svg", "html", NULL};
static const char *const format_extensions[] = {".txt", ".json", ".csv", ".md", ".svg", ".html"};

struct side {
    struct reading reading;
    struct profile *profile;
    char *label;
    double divisor;
};

static void side_deinit(struct side *side)
{
    profile_destroy(side->profile);
    reading_deinit(&side->reading);
    free(side->label);
}
DEFINE_DEINIT(side_deinit, struct side)

/* A flag named as the format chooses it too, and failing both, the output's extension does. */
static struct error *choose_format(const struct invocation *invocation, enum diff_format *out)
{
    const char *extension = strrchr(option_text(invocation, "output", ""), '.'), *chosen_by = "format";
    *out = DIFF_TABLE;
    for (enum diff_format format = DIFF_TABLE; format_names[format]; format++)
        if (extension && strcasecmp(extension, format_extensions[format]) == 0)
            *out = format;
    *out = (enum diff_format)option_number(invocation, "format", *out);
    for (enum diff_format format = DIFF_JSON; format <= DIFF_MARKDOWN; format++) {
        if (option_given(invocation, format_names[format])) {
            TRY(options_exclude(invocation, chosen_by, format_names[format]));
            chosen_by = format_names[format];
            *out = format;
        }
    }
    return NULL;
}

/* A..B, where either end may be left out. */
static struct error *parse_range(const char *text, struct selection *selection)
{
    CLEANUP(free) char *since = xstrdup(text);
    char *dots = strstr(since, "..");
    if (!dots)
        return error_hint(error_new(STATUS_USAGE, "'%s' is not a time range", text),
                          "Write it as 10s..20s; ..10s is from the start, and -10s.. is the last ten seconds.");
    *dots = '\0';
    const char *start = text_trim(since), *until = text_trim(dots + strlen(".."));
    selection->has_until = *until;
    TRY(reading_parse_time(*start ? start : "0", &selection->since));
    return *until ? reading_parse_time(until, &selection->until) : NULL;
}

static struct error *side_open(struct side *side, const struct invocation *invocation, const char *path,
                               const char *range_option)
{
    TRY(reading_open(&side->reading, invocation, path));
    const char *range = option_text(invocation, range_option, NULL);
    side->label = range ? xformat("%s %s", path, range) : xstrdup(path);
    if (!range)
        return NULL;
    TRY(options_exclude(invocation, range_option, "since"));
    TRY(options_exclude(invocation, range_option, "until"));
    return error_wrap(parse_range(range, &side->reading.selection), "--%s", range_option);
}

static struct error *side_read(struct side *side, const struct invocation *invocation, enum metric metric)
{
    struct reading *reading = &side->reading;
    int64_t iterations = 1;
    reading->metric = metric;
    if (option_is(invocation, "by", "command"))
        reading->selection.peak_scope = PEAK_OF_EACH_COMMAND;
    if (option_is(invocation, "per", "iteration"))
        TRY(iterations_count(reading->recording, &reading->selection, &iterations));
    TRY(reading_profile(reading, &side->profile));
    if (side->profile->is_estimated)
        print_note("the heap of %s was sampled, so its figures are estimates", side->label);
    side->divisor = (double)iterations;
    if (option_is(invocation, "per", "second"))
        side->divisor = (double)(side->profile->until - side->profile->since) / NS_PER_SECOND;
    if (side->divisor <= 0)
        return error_hint(error_new(STATUS_FAILED, "%s covers no time", side->label),
                          "Choose a range with a checkpoint in it, or record with a shorter -i.");
    return NULL;
}

/* Without -m: the default of the later recording, unless the earlier one lacks it. */
static enum metric choose_metric(const struct side *before, const struct side *after)
{
    return recording_has(before->reading.recording, after->reading.metric) ? after->reading.metric
                                                                           : before->reading.metric;
}

static struct error *write_table(const struct invocation *invocation, const struct comparison *comparison,
                                 struct diff_side before, struct diff_side after, enum diff_format format, FILE *out)
{
    enum group_by by;
    TRY(group_by_parse(option_text(invocation, "by", "function"), &by));
    enum group_order order = option_is(invocation, "sort", "total") ? GROUP_ORDER_TOTAL : GROUP_ORDER_SELF;
    CLEANUP(diff_deinit) struct diff diff;
    diff_init(&diff, before, after, by, order);

    bool is_for_people = format == DIFF_TABLE || format == DIFF_MARKDOWN;
    size_t limit = (size_t)option_number(invocation, "limit", is_for_people ? DEFAULT_ROWS : 0);
    size_t available = is_for_people ? diff.leading_count : diff.rows.count;
    struct diff_view view = {&diff, comparison, order, limit ? MIN(limit, available) : available};
    view.omitted_count = available - view.row_count;
    if (format == DIFF_MARKDOWN)
        diff_view_print_markdown(&view, out);
    else
        diff_view_print(&view, format == DIFF_JSON ? OUTPUT_JSON : format == DIFF_CSV ? OUTPUT_CSV : OUTPUT_TEXT, out);
    return NULL;
}

static struct error *run(struct invocation *invocation)
{
    enum diff_format format;
    TRY(choose_format(invocation, &format));
    if (invocation->operand_count < 2 && !(option_given(invocation, "before") && option_given(invocation, "after")))
        return error_hint(error_new(STATUS_USAGE, "a diff needs two sides"),
                          "Give two recordings, or two time ranges of one: --before 0..10s --after 10s..20s.");
    CLEANUP(free) char *newest = NULL;
    if (!invocation->operand_count)
        TRY(recordings_newest(&newest));
    const char *first = newest ? newest : invocation->operands[0];
    CLEANUP(side_deinit) struct side before = {0}, after = {0};
    TRY(side_open(&before, invocation, first, "before"));
    TRY(side_open(&after, invocation, invocation->operand_count == 2 ? invocation->operands[1] : first, "after"));
    enum metric metric = choose_metric(&before, &after);
    TRY(side_read(&before, invocation, metric));
    TRY(side_read(&after, invocation, metric));

    CLEANUP(output_file_deinit) struct output_file file = {0};
    TRY(reading_open_output(invocation, "output", &file));
    CLEANUP(free)
    char *per = option_given(invocation, "per") ? xformat("per %s", option_text(invocation, "per", "")) : NULL;
    struct comparison comparison = {
        {before.profile, before.label, 1 / before.divisor}, {after.profile, after.label, 1 / after.divisor}, per};
    if (format == DIFF_SVG || format == DIFF_HTML)
        TRY((format == DIFF_SVG ? comparison_write_svg : comparison_write_html)(&comparison, file.stream));
    else
        TRY(write_table(invocation, &comparison, (struct diff_side){before.profile, before.divisor},
                        (struct diff_side){after.profile, after.divisor}, format, file.stream));
    return output_file_commit(&file);
}

static const struct option_spec specs[] = {
    {"before", 0, OPTION_TEXT, "A..B", "The time range to take from BEFORE, such as 0..30s"},
    {"after", 0, OPTION_TEXT, "C..D", "The time range to take from AFTER, such as -30s.."},
    {"per", 0, OPTION_CHOICE, "UNIT", "Divide by each side's phase iterations or elapsed time",
     .choices = CHOICES("iteration", "second")},
    {"by", 0, OPTION_CHOICE, "KEY", "What a row stands for (default function)",
     .choices = CHOICES("function", "module", "thread", "command", "phase")},
    {"sort", 0, OPTION_CHOICE, "ORDER", "Order the rows by the change in (default self)",
     .choices = CHOICES("self", "total")},
    {"limit", 'n', OPTION_COUNT, "N", "Show at most N rows, or all with 0 (default 20; all as JSON or CSV)"},
    {0},
};
static const struct option_group options = {"Options", specs};

static const struct option_spec output_specs[] = {
    {"markdown", 0, OPTION_FLAG, NULL, "Write a table for a pull request"},
    {"format", 'f', OPTION_CHOICE, "FORMAT",
     "What to write; svg and html are flame graphs (default: by OUT's extension)", .choices = format_names},
    {"output", 'o', OPTION_PATH, "OUT", "Write to this file instead of stdout"},
    {"force", 0, OPTION_FLAG, NULL, "Replace OUT if it exists"},
    {0},
};
static const struct option_group format_options = {"Output", output_specs};

const struct command command_diff = {
    .name = "diff",
    .section = SECTION_COMPARE,
    .rank = 10,
    .summary = "Compare two recordings, or two time ranges of one",
    .operands = "BEFORE AFTER\n[FILE] --before A..B --after C..D",
    .description =
        "Functions are matched by name, so rebuilds and moved lines do not matter. A sampled difference that "
        "is within noise is marked with ~ and listed after the real ones.",
    .examples = {{"sonde diff old.sonde new.sonde -m allocs", "Which functions allocate more or less often"},
                 {"sonde diff old.sonde new.sonde -o diff.html", "A differential flame graph"},
                 {"sonde diff day.sonde --before 1h..2h --after -1h.. --per second", "What changed while it ran"}},
    .groups = {&metric_options, &options, SELECTION_OPTIONS, &output_options, &format_options},
    .max_operands = 2,
    .completes = COMPLETE_RECORDING,
    .run = run,
};
