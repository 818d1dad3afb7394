/* sonde diff: one metric in two sets of recordings, or in two time ranges of one. */
#include <limits.h>
#include <strings.h>
#include <sys/stat.h>

#include "analysis/trace/iterations.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/output_options.h"
#include "cli/reading.h"
#include "export/comparison.h"
#include "text/diff_view.h"
#include "text/figures.h"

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

struct input {
    struct reading reading;
    struct profile *profile;
    struct stat file;
};

/* The recordings of one side. */
struct inputs {
    VEC(struct input) files;
    VEC(struct compared_run) runs;
    char *label;
};

static void inputs_deinit(struct inputs *inputs)
{
    VEC_FOREACH (input, &inputs->files) {
        profile_destroy(input->profile);
        reading_deinit(&input->reading);
    }
    vec_deinit(&inputs->files);
    vec_deinit(&inputs->runs);
    free(inputs->label);
}
DEFINE_DEINIT(inputs_deinit, struct inputs)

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
static struct error *parse_range(const char *text, struct reading *reading)
{
    struct selection *selection = &reading->selection;
    CLEANUP(free) char *since = xstrdup(text);
    char *dots = strstr(since, "..");
    if (!dots)
        return error_hint(error_new(STATUS_USAGE, "'%s' is not a time range", text),
                          "Write it as 10s..20s; ..10s is from the start, and -10s.. is the last ten seconds.");
    *dots = '\0';
    const char *start = text_trim(since), *until = text_trim(dots + strlen(".."));
    selection->has_until = *until;
    TRY(reading_parse_time(reading->recording, *start ? start : "0", false, &selection->since));
    return *until ? reading_parse_time(reading->recording, until, true, &selection->until) : NULL;
}

static struct error *open_input(struct inputs *inputs, const struct invocation *invocation, const char *path,
                                const char *range_option)
{
    struct input *input = VEC_ADD(&inputs->files);
    TRY(reading_open(&input->reading, invocation, path));
    stat(path, &input->file);
    for (const struct input *other = inputs->files.items; other < input; other++)
        if (other->file.st_dev == input->file.st_dev && other->file.st_ino == input->file.st_ino)
            return error_hint(error_new(STATUS_USAGE, "%s is given twice on one side", path),
                              "That would hide the variation between runs. Record the program again.");
    const char *range = option_text(invocation, range_option, NULL);
    if (!range)
        return NULL;
    TRY(options_exclude(invocation, range_option, "since"));
    TRY(options_exclude(invocation, range_option, "until"));
    return error_wrap(parse_range(range, &input->reading), "--%s", range_option);
}

static char *label_of(const struct invocation *invocation, char *const *paths, int count, const char *range_option)
{
    struct buffer label = {0};
    buffer_puts(&label, paths[0]);
    if (count > 1)
        buffer_printf(&label, " and %d more", count - 1);
    if (option_given(invocation, range_option))
        buffer_printf(&label, " %s", option_text(invocation, range_option, NULL));
    else if (option_given(invocation, "since") || option_given(invocation, "until"))
        buffer_printf(&label, " %s..%s", option_text(invocation, "since", ""), option_text(invocation, "until", ""));
    return buffer_take(&label);
}

static struct error *inputs_open(struct inputs *inputs, const struct invocation *invocation, char *const *paths,
                                 int count, const char *range_option)
{
    inputs->label = label_of(invocation, paths, count, range_option);
    TRY(open_input(inputs, invocation, paths[0], range_option));
    for (int i = 1; i < count; i++)
        TRY(open_input(inputs, invocation, paths[i], range_option));
    return NULL;
}

static struct error *inputs_tidy(struct inputs *inputs, const struct invocation *invocation)
{
    VEC_FOREACH (input, &inputs->files)
        TRY(reading_tidy(input->reading.recording, invocation));
    return NULL;
}

static struct error *open_sides(const struct invocation *invocation, struct inputs *before, struct inputs *after)
{
    char *const *paths = invocation->operands;
    int count = invocation->operand_count, first_after = option_operands_before(invocation, "vs");
    if (option_given(invocation, "vs") && (first_after == 0 || first_after == count))
        return error_hint(error_new(STATUS_USAGE, "--vs needs recordings on both sides of it"),
                          "For example: sonde diff old-*.sonde --vs new-*.sonde");
    if (!option_given(invocation, "vs") && count > 2)
        return error_hint(error_new(STATUS_USAGE, "it is not clear where among %d recordings the sides part", count),
                          "Put --vs between them: sonde diff old-*.sonde --vs new-*.sonde");
    if (count < 2 && !(option_given(invocation, "before") && option_given(invocation, "after")))
        return error_hint(error_new(STATUS_USAGE, "a diff needs two sides"),
                          "Give two recordings, or two time ranges of one: --before 0..10s --after 10s..20s.");
    CLEANUP(free) char *newest = NULL;
    if (!count) {
        TRY(recordings_newest(&newest));
        paths = &newest;
        count = 1;
    }
    if (!option_given(invocation, "vs"))
        first_after = count - 1;
    TRY(inputs_open(before, invocation, paths, MAX(first_after, 1), "before"));
    return inputs_open(after, invocation, paths + first_after, count - first_after, "after");
}

/* Recordings of one program mostly have the same notes, which are said only once. */
static struct error *read_profile(struct input *input, struct interner *said)
{
    const struct reading *reading = &input->reading;
    TRY(profile_read(reading->recording, &reading->selection, reading->metric, &input->profile));
    TRY(reading_warn_of(reading, &input->profile->standing));
    for (size_t i = 0; i < input->profile->note_count; i++) {
        uint32_t known = interner_count(said);
        if (intern(said, input->profile->notes[i]) == known)
            print_note("%s", input->profile->notes[i]);
    }
    return NULL;
}

static struct error *read_input(struct input *input, const struct invocation *invocation, enum metric metric,
                                struct interner *said, struct compared_run *run)
{
    struct reading *reading = &input->reading;
    int64_t iterations = 1;
    reading->metric = metric;
    if (!option_is(invocation, "by", "module"))
        reading->selection = selection_for_people(reading->recording, reading->selection, metric);
    if (option_is(invocation, "by", "command"))
        reading->selection.peak_scope = PEAK_OF_EACH_COMMAND;
    if (option_is(invocation, "per", "iteration"))
        TRY(iterations_count(reading->recording, &reading->selection, &iterations));
    TRY(read_profile(input, said));
    *run = (struct compared_run){input->profile, (double)iterations};
    if (option_is(invocation, "per", "second"))
        run->divisor = (double)(input->profile->until - input->profile->since) / NS_PER_SECOND;
    if (run->divisor <= 0)
        return error_hint(error_new(STATUS_FAILED, "the range covers no time in %s", reading->recording->path),
                          "Choose a range with a checkpoint in it, or record with a shorter -i.");
    return NULL;
}

static struct error *inputs_read(struct inputs *inputs, const struct invocation *invocation, enum metric metric,
                                 struct comparison_side *side)
{
    CLEANUP(interner_deinit) struct interner said = {0};
    bool is_estimated = false;
    VEC_FOREACH (input, &inputs->files) {
        TRY(read_input(input, invocation, metric, &said, VEC_ADD(&inputs->runs)));
        is_estimated |= input->profile->is_estimated;
    }
    if (is_estimated)
        print_note("the heap of %s was sampled, so its figures are estimates", inputs->label);
    *side = (struct comparison_side){inputs->runs.items, inputs->runs.count, inputs->label};
    return NULL;
}

/* Without -m, this is the default of the later recording, unless the earlier one lacks it. */
static enum metric choose_metric(const struct reading *before, const struct reading *after)
{
    return recording_has(before->recording, after->metric) ? after->metric : before->metric;
}

static struct error *write_table(const struct invocation *invocation, const struct comparison *comparison,
                                 enum diff_format format, FILE *out)
{
    enum group_by by;
    TRY(group_by_parse(option_text(invocation, "by", "function"), &by));
    enum group_order order =
        reading_sorts_by_total(invocation, comparison->metric) ? GROUP_ORDER_TOTAL : GROUP_ORDER_SELF;
    CLEANUP(diff_deinit) struct diff diff;
    diff_init(&diff, comparison, by, order);

    bool is_for_people = format == DIFF_TABLE || format == DIFF_MARKDOWN;
    size_t limit = (size_t)option_number(invocation, "limit", is_for_people ? DEFAULT_ROWS : 0);
    size_t available = is_for_people ? diff.leading_count : diff.rows.count;
    struct diff_view view = {&diff, comparison, order, limit ? MIN(limit, available) : available};
    view.omitted_count = available - view.row_count;
    for (size_t i = 0; format == DIFF_CSV && i < comparison->remarks.count; i++)
        print_note("%s", comparison->remarks.items[i]);
    if (format == DIFF_MARKDOWN)
        diff_view_print_markdown(&view, out);
    else
        diff_view_print(&view, format == DIFF_JSON ? OUTPUT_JSON : format == DIFF_CSV ? OUTPUT_CSV : OUTPUT_TEXT, out);
    if (format == DIFF_TABLE && view.row_count && group_by_frames(by))
        figures_explain_charge(comparison->selection, out);
    return NULL;
}

static struct error *run(struct invocation *invocation)
{
    enum diff_format format;
    TRY(choose_format(invocation, &format));
    CLEANUP(inputs_deinit) struct inputs before = {0}, after = {0};
    TRY(open_sides(invocation, &before, &after));
    if (format == DIFF_TABLE || format == DIFF_MARKDOWN) {
        TRY(inputs_tidy(&before, invocation));
        TRY(inputs_tidy(&after, invocation));
    }
    CLEANUP(free)
    char *per = option_given(invocation, "per") ? xformat("per %s", option_text(invocation, "per", "")) : NULL;
    CLEANUP(comparison_deinit)
    struct comparison comparison = {
        .metric = choose_metric(&before.files.items->reading, &after.files.items->reading),
        .per = per,
        .selection = &after.files.items->reading.selection,
    };
    TRY(inputs_read(&before, invocation, comparison.metric, &comparison.sides[BEFORE]));
    TRY(inputs_read(&after, invocation, comparison.metric, &comparison.sides[AFTER]));
    TRY(comparison_init(&comparison));

    CLEANUP(output_file_deinit) struct output_file file = {0};
    TRY(reading_open_output(invocation, "output", &file));
    if (format == DIFF_SVG || format == DIFF_HTML)
        TRY((format == DIFF_SVG ? comparison_write_svg : comparison_write_html)(&comparison, file.stream));
    else
        TRY(write_table(invocation, &comparison, format, file.stream));
    return output_file_commit(&file);
}

static const struct option_spec specs[] = {
    {"vs", 0, OPTION_FLAG, NULL, "Parts the recordings of BEFORE from those of AFTER"},
    {"before", 0, OPTION_TEXT, "A..B", "The time range to take from BEFORE, such as 0..30s"},
    {"after", 0, OPTION_TEXT, "C..D", "The time range to take from AFTER, such as -30s.."},
    {"per", 0, OPTION_CHOICE, "UNIT", "Divide by each side's phase iterations or elapsed time",
     .choices = CHOICES("iteration", "second")},
    {"by", 0, OPTION_CHOICE, "KEY", "What a row stands for (default function)",
     .choices = CHOICES("function", "module", "thread", "command", "phase", "label:KEY")},
    {"sort", 0, OPTION_CHOICE, "ORDER", "Order the rows by the change in (default self; total for retained)",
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
    .summary = "Compare recordings, or two time ranges of one",
    .operands = "BEFORE AFTER\nBEFORE... --vs AFTER...\n[FILE] --before A..B --after C..D",
    .description = "Functions are matched by name, so rebuilds and moved lines do not matter. A difference that is "
                   "within noise is marked with ~ and listed after the real ones. With several recordings a side, the "
                   "noise includes the variation between runs, which a comparison of times needs.",
    .examples = {{"sonde diff old.sonde new.sonde -m allocs", "Which functions allocate more or less often"},
                 {"sonde diff old-*.sonde --vs new-*.sonde -o diff.html", "A flame graph of what really changed"},
                 {"sonde diff day.sonde --before 1h..2h --after -1h.. --per second", "What changed while it ran"}},
    .groups = {&metric_options, &options, SELECTION_OPTIONS, &tidy_options, &output_options, &format_options},
    .max_operands = INT_MAX,
    .completes = COMPLETE_RECORDING,
    .run = run,
};
