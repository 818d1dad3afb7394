/* sonde export: a recording in a format that other programs open. */
#include <unistd.h>

#include "base/files.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/reading.h"
#include "export/export.h"
#include "text/style.h"

static struct error *choose_format(const struct invocation *invocation, const char *path,
                                   const struct export_format **out)
{
    const char *name = option_text(invocation, "format", path ? NULL : "folded");
    if (name)
        return export_format_parse(name, out);
    *out = export_format_of_path(path);
    if (*out)
        return NULL;
    CLEANUP(free) char *names = export_format_names();
    return error_hint(error_new(STATUS_USAGE, "the name %s does not tell the format", path),
                      "Add --format, with one of: %s.", names);
}

static struct error *check_output(const char *path, const struct export_format *format)
{
    if (!path && format->is_binary && isatty(STDOUT_FILENO))
        return error_hint(error_new(STATUS_USAGE, "%s is binary, and stdout is a terminal", format->name),
                          "Give a file with -o, or use a pipe.");
    return NULL;
}

static void pass_on(const char *sentence)
{
    print_note("%s", sentence);
}

static struct error *run(struct invocation *invocation)
{
    const char *path = option_text(invocation, "output", "-");
    path = text_equal(path, "-") ? NULL : path;
    const struct export_format *format;
    TRY(choose_format(invocation, path, &format));
    CLEANUP(reading_deinit) struct reading reading;
    TRY(reading_open(&reading, invocation, invocation_operand(invocation, 0)));
    TRY(check_output(path, format));
    if (format->write == export_heapsnapshot) {
        if (option_given(invocation, "metric") && reading.metric != METRIC_RETAINED)
            return error_hint(error_new(STATUS_USAGE, "a heap snapshot holds only the metric retained"), "Drop -m.");
        reading.metric = METRIC_RETAINED;
    }

    CLEANUP(output_file_deinit) struct output_file file = {0};
    TRY(reading_open_output(invocation, "output", &file));
    struct export_request request = {
        .recording = reading.recording,
        .selection = &reading.selection,
        .metric = reading.metric,
        .without_source = option_given(invocation, "no-source"),
        .note = pass_on,
        .is_metric_chosen = option_given(invocation, "metric") || reading.selection.wait_kind,
    };
    TRY(format->write(&request, file.stream));
    TRY(output_file_commit(&file));
    return reading_warn(&reading, reading.metric);
}

static const struct option_spec specs[] = {
    {"format", 'f', OPTION_CHOICE, "FORMAT", "What to write (default: by OUT's extension, or folded on stdout)",
     .choices = export_format_choices},
    {"output", 'o', OPTION_PATH, "OUT", "Write to this file instead of stdout"},
    {"force", 0, OPTION_FLAG, NULL, "Replace OUT if it exists"},
    {"no-source", 0, OPTION_FLAG, NULL, "Leave source text out of the HTML report"},
    {0},
};
static const struct option_group options = {"Options", specs};

const struct command command_export = {
    .name = "export",
    .section = SECTION_READ,
    .rank = 80,
    .summary = "Write an HTML report, a flame graph, or a file for another viewer",
    .operands = "[FILE]",
    .description = "The HTML report is one file with every recorded metric, and uses no network. The other formats "
                   "hold the metric of -m, except that heapsnapshot always holds retained. Without FILE, the newest "
                   "recording here is read.",
    .examples = {{"sonde export -o report.html", "A page to open, or to attach to a bug report"},
                 {"sonde export -m peak -o peak.svg", "A flame graph of the heap at its highest"},
                 {"sonde export -m allocated -o heap.pb.gz", "For `go tool pprof`"},
                 {"sonde export --format folded -m allocs", "A line for each stack, for scripts"}},
    .groups = {&options, &metric_options, SELECTION_OPTIONS},
    .max_operands = 1,
    .completes = COMPLETE_RECORDING,
    .run = run,
};
