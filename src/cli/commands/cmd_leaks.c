/* sonde leaks: lost, growing and reachable memory. */
#include "cli/command.h"
#include "cli/output_options.h"
#include "cli/reading.h"
#include "text/memory/leaks_view.h"

enum {
    DEFAULT_STACKS = 10,
    DEFAULT_DEPTH = 12
};

static struct error *run(struct invocation *invocation)
{
    enum output_format format;
    TRY(output_format_of(invocation, &format));
    CLEANUP(suppressions_deinit) struct suppressions suppressions = {0};
    const char *path;
    for (size_t at = 0; (path = option_next(invocation, "suppressions", &at));)
        TRY(suppressions_load(&suppressions, path));
    CLEANUP(reading_deinit) struct reading reading;
    TRY(reading_open(&reading, invocation, invocation_operand(invocation, 0)));
    if (format == OUTPUT_TEXT)
        TRY(reading_tidy(reading.recording, invocation));
    TRY(recording_require(reading.recording, METRIC_LIVE));
    TRY(reading_warn(&reading, METRIC_LIVE));
    TRY(reading_explain_filters(&reading));

    CLEANUP(leaks_destroy) struct leaks *leaks = NULL;
    CLEANUP(growth_destroy) struct growth *growth = NULL;
    CLEANUP(vec_deinit) leak_block_vec blocks = {0};
    TRY(leaks_read(reading.recording, &reading.selection, &suppressions, &leaks));
    TRY(growth_read(reading.recording, &reading.selection, &growth));
    bool with_blocks = option_given(invocation, "blocks"), with_reachable = option_given(invocation, "all");
    if (with_blocks)
        TRY(leaks_read_blocks(reading.recording, leaks, &blocks));
    if (with_blocks && !leaks->scanned_count && !blocks.count)
        print_warning("only a scan saves the addresses of blocks; %s", leaks->standing.remedy);

    bool shows_everything = format != OUTPUT_TEXT || with_blocks || with_reachable;
    struct leaks_view view = {
        .recording = reading.recording,
        .leaks = leaks,
        .growth = growth,
        .blocks = with_blocks ? &blocks : NULL,
        .with_reachable = with_reachable,
        .limit = (size_t)option_number(invocation, "limit", shows_everything ? 0 : DEFAULT_STACKS),
        .depth = (size_t)option_number(invocation, "depth", DEFAULT_DEPTH),
    };
    if (format == OUTPUT_JSON)
        leaks_print_json(&view);
    else if (format == OUTPUT_CSV)
        leaks_print_csv(&view);
    else
        leaks_print_text(&view);
    return NULL;
}

static const struct option_spec specs[] = {
    {"all", 0, OPTION_FLAG, NULL, "List the blocks that are still reachable too"},
    {"blocks", 0, OPTION_FLAG, NULL, "List each block's address and size"},
    {"suppressions", 0, OPTION_PATH, "FILE",
     "Leave out the leaks that this LeakSanitizer or valgrind file names; may be repeated"},
    {"limit", 'n', OPTION_COUNT, "N",
     "Show at most N stacks of each kind, or all with 0 (default 10; all with --all, --blocks, JSON or CSV)"},
    {"depth", 0, OPTION_COUNT, "N", "Print at most N frames of a stack, or all with 0 (default 12)"},
    {0},
};
static const struct option_group options = {"Options", specs};

const struct command command_leaks = {
    .name = "leaks",
    .section = SECTION_READ,
    .rank = 40,
    .summary = "Show lost, growing and reachable memory",
    .operands = "[FILE]",
    .description =
        "Lost blocks come from the scan that `sonde run --leaks` makes at exit. Where no scan ran, it shows "
        "what was live instead.\n"
        "Growth comes from the checkpoints of any recording with a heap, and tells memory that keeps growing "
        "from a cache that levels off. --since and --until bear on growth alone.",
    .examples = {{"sonde leaks", "The leaks of the newest recording, largest first"},
                 {"sonde leaks --since 1m", "What kept growing after the warm-up"},
                 {"sonde leaks --all --blocks --csv", "Every block that was not freed"}},
    .groups = {&options, &range_options, &process_options, &label_options, &stack_options, &shape_options,
               &tidy_options, &output_options},
    .max_operands = 1,
    .completes = COMPLETE_RECORDING,
    .run = run,
};
