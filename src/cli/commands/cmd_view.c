/* sonde view: a recording in the terminal UI. */
#include <signal.h>

#include "cli/command.h"
#include "cli/reading.h"
#include "tui/tui.h"

static struct error *show(const struct invocation *invocation, int *ending_signal)
{
    CLEANUP(reading_deinit) struct reading reading;
    TRY(reading_open(&reading, invocation, invocation_operand(invocation, 0)));
    /* A mistake on the command line is told before the screen is taken over. */
    CLEANUP(filter_destroy) struct filter *filter = NULL;
    TRY(filter_create(reading.recording, &reading.selection, &filter));
    if (option_given(invocation, "metric"))
        TRY(filter_require(filter, reading.metric));
    CLEANUP(close) int terminal = -1;
    TRY(tui_open_terminal(STDOUT_FILENO, &terminal));
    struct tui_request request = {reading.recording,
                                  reading.selection,
                                  reading.metric,
                                  terminal,
                                  -1,
                                  -1,
                                  .shows_all_frames = option_given(invocation, "all-frames")};
    return tui_run(&request, ending_signal);
}

static struct error *run(struct invocation *invocation)
{
    int ending_signal = 0;
    TRY(show(invocation, &ending_signal));
    if (ending_signal && ending_signal != SIGINT) /* Ctrl-C is one more way to quit */
        raise(ending_signal);
    return NULL;
}

const struct command command_view = {
    .name = "view",
    .section = SECTION_READ,
    .rank = 15,
    .summary = "Explore a recording in the terminal",
    .operands = "[FILE]",
    .description = "Tables with trends, charts, callers, a flame graph, source, the memory ledger and thread states. "
                   "The keys are in the footer; ? explains them, and q quits.\n"
                   "A recording that is still being written is followed. Without FILE, the newest one here is read.",
    .examples = {{"sonde view", "The newest recording here"},
                 {"sonde view -m allocated --own", "Open on the bytes that your own code allocates"}},
    .groups = {&metric_options, SELECTION_OPTIONS, &tidy_options},
    .max_operands = 1,
    .completes = COMPLETE_RECORDING,
    .run = run,
};
