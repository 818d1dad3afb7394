/* sonde locks: each contended lock with its holders and waiters, and deadlocks. */
#include "analysis/standing_text.h"
#include "cli/command.h"
#include "cli/output_options.h"
#include "cli/reading.h"
#include "text/locks/locks_view.h"

enum {
    DEFAULT_LOCKS = 5,
    DEFAULT_DEPTH = 6,
};

static void print_json(const struct recording *recording, const struct locks *locks, size_t count)
{
    struct json json;
    output_json_begin(&json, stdout);
    json_int(&json, "waited", locks->waited);
    standing_write_json(&json, "standing", &locks->standing, NULL);
    locks_write_json(&json, recording, locks, count, false);
    json_end_object(&json);
}

static struct error *run(struct invocation *invocation)
{
    enum output_format format;
    TRY(output_format_of(invocation, &format));
    CLEANUP(reading_deinit) struct reading reading;
    TRY(reading_open(&reading, invocation, invocation_operand(invocation, 0)));
    if (format == OUTPUT_TEXT)
        TRY(reading_tidy(reading.recording, invocation));
    CLEANUP(filter_destroy) struct filter *filter = NULL;
    TRY(filter_create(reading.recording, &reading.selection, &filter));
    TRY(filter_require(filter, METRIC_BLOCKING));
    CLEANUP(locks_destroy) struct locks *locks = NULL;
    TRY(locks_read(reading.recording, &reading.selection, &locks));
    TRY(reading_warn_of(&reading, &locks->standing));
    TRY(reading_explain_filters(&reading));

    size_t limit = (size_t)option_number(invocation, "limit", format == OUTPUT_TEXT ? DEFAULT_LOCKS : 0);
    size_t count = limit ? MIN(limit, locks->count) : locks->count;
    if (format == OUTPUT_JSON)
        print_json(reading.recording, locks, count);
    else if (format == OUTPUT_CSV)
        locks_print_csv(reading.recording, locks, count);
    else
        locks_print_text(reading.recording, locks,
                         (struct lock_limits){count, (size_t)option_number(invocation, "depth", DEFAULT_DEPTH)});
    return NULL;
}

static const struct option_spec specs[] = {
    {"limit", 'n', OPTION_COUNT, "N", "Show at most N locks, or all with 0 (default 5; all as JSON or CSV)"},
    {"depth", 0, OPTION_COUNT, "N", "Show N frames of the heaviest stacks, or with 0 every stack whole (default 6)"},
    {0},
};
static const struct option_group options = {"Options", specs};

const struct command command_locks = {
    .name = "locks",
    .section = SECTION_READ,
    .rank = 57,
    .summary = "Show contended locks with their holders and waiters, and deadlocks",
    .operands = "[FILE]",
    .description = "It needs a recording made with --wall. A holder's time is how long others waited while it had the "
                   "lock. --thread, --focus and --ignore choose among the waiters.",
    .examples = {{"sonde locks", "The locks that were waited for longest"},
                 {"sonde locks --focus handle_request", "Only those that requests wait for"}},
    .groups = {&options, &range_options, &process_options, &stack_options, &shape_options, &tidy_options,
               &output_options},
    .max_operands = 1,
    .completes = COMPLETE_RECORDING,
    .run = run,
};
