/* sonde retained: the paths from globals and threads, with the memory that each keeps alive. */
#include "cli/command.h"
#include "cli/output_options.h"
#include "cli/reading.h"
#include "text/memory/retained_view.h"

static struct error *run(struct invocation *invocation)
{
    enum output_format format;
    TRY(output_format_of(invocation, &format));
    CLEANUP(reading_deinit) struct reading reading;
    TRY(reading_open(&reading, invocation, invocation_operand(invocation, 0)));
    const char *site = option_text(invocation, "site", NULL);
    CLEANUP(retained_destroy) struct retained *retained = NULL;
    TRY(retained_read(reading.recording, &reading.selection, site, &retained));
    if (site && retained->steps.count == 1)
        return error_hint(error_new(STATUS_FAILED, "no live block was allocated in '%s'", site),
                          "`sonde top -m retained --sort self` lists the sites.");
    TRY(reading_warn_of(&reading, &retained->profile->standing));
    TRY(reading_explain_filters(&reading));
    double threshold = option_percent(invocation, "threshold", format == OUTPUT_TEXT ? RETAINED_DEFAULT_THRESHOLD : 0);
    retained_print(retained, format, threshold, option_number(invocation, "depth", 0));
    return NULL;
}

static const struct option_spec specs[] = {
    {"site", 0, OPTION_TEXT, "FUNCTION|FILE:LINE", "Count only the blocks that were allocated there"},
    {"threshold", 0, OPTION_PERCENT, "PCT", "Leave out steps below this share (default 1; 0 as JSON or CSV)"},
    {"depth", 0, OPTION_COUNT, "N", "Show at most N levels"},
    {0},
};
static const struct option_group options = {"Options", specs};

const struct command command_retained = {
    .name = "retained",
    .section = SECTION_READ,
    .rank = 45,
    .summary = "Show what keeps the live memory alive",
    .operands = "[FILE]",
    .description = "Each line is a global, a thread or a step from one, with the bytes and blocks that would be freed "
                   "without it. They come from the scan of `sonde run --retainers` at exit, or from the latest "
                   "`sonde ctl PID retained`. Without FILE, the newest recording here is read.",
    .examples = {{"sonde retained", "The largest owners, and what they hold"},
                 {"sonde retained --site make_blob", "Who keeps the blocks that make_blob allocated"}},
    .groups = {&options, &process_options, &label_options, &stack_options, &shape_options, &output_options},
    .max_operands = 1,
    .completes = COMPLETE_RECORDING,
    .run = run,
};
