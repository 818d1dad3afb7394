/* sonde run: records a program from its start. */
#include "base/units.h"
#include "cli/command.h"
#include "cli/fleet/fleet.h"
#include "cli/live/live_view.h"
#include "cli/open_report.h"
#include "cli/reading.h"
#include "cli/record/leak_verdict.h"
#include "cli/record/memory_options.h"
#include "cli/record/record_options.h"
#include "cli/record/trace_options.h"
#include "record/launch/supervisor.h"
#include "record/trace/function_check.h"
#include "text/progress.h"
#include "text/style.h"
#include "text/trace/choices_view.h"
#include "text/trace/phase_verdicts.h"

/* What is left to say once the program and the recorder are done. */
struct outcome {
    char *path;
    int status;
    bool has_phases;
    bool was_ended;  /* by a signal or the timeout, so nobody is waiting to look at it */
    bool has_failed; /* and the user has been told why */
};

/* A recording that is cut short is reported at once: the program may run on for days. */
static void close_recording(struct recorder *recorder, struct outcome *outcome)
{
    CLEANUP(error_free) struct error *error = recorder_finish(recorder);
    progress_clear();
    if (!error)
        return;
    outcome->has_failed = true;
    print_failure(error);
    print_note("the recording stops at its last checkpoint");
}

static void follow_program(struct supervisor *supervisor, struct outcome *outcome)
{
    struct recorder *recorder = supervisor_recorder(supervisor);
    bool quiet = recorder_settings(recorder)->quiet;
    while (!supervisor_is_done(supervisor)) {
        recorder_step(recorder, -1);
        if (!recorder_is_recording(recorder))
            close_recording(recorder, outcome);
        if (supervisor_is_lingering(supervisor) && !quiet)
            progress_update("Waiting for the program's descendants; Ctrl-C stops waiting", 0, 0);
    }
    progress_clear();
    /* The terminal is the program's until it has ended. */
    if (!quiet)
        recorder_show_progress(recorder, progress_update);
    close_recording(recorder, outcome);
}

static void explain_nothing(const struct record_settings *settings, const char *program)
{
    CLEANUP(error_free)
    struct error *error =
        settings->only
            ? error_hint(error_new(STATUS_RUN_FAILED, "nothing was recorded: no executable matched --only"),
                         "A glob must match the whole name or path of an executable; run without --only and see "
                         "`sonde top --by command`.")
            : error_hint(
                  error_new(STATUS_RUN_FAILED, "nothing was recorded: %s never started Sonde's runtime", program),
                  "It may have ended in the loader, loaded a libsonde of another version, or run where LD_PRELOAD is "
                  "ignored or sockets are forbidden.");
    print_failure(error);
}

static struct error *record(const struct record_settings *settings, char *const *command, struct live_view *view,
                            struct fleet *fleet, struct outcome *outcome)
{
    CLEANUP(supervisor_destroy) struct supervisor *supervisor = NULL;
    TRY(supervisor_create(settings, command, &supervisor));
    const struct recorder *recorder = supervisor_recorder(supervisor);
    outcome->path = xstrdup(recorder_path(recorder));
    live_view_begin(view, supervisor_recorder(supervisor));
    fleet_begin(fleet, supervisor_recorder(supervisor));
    follow_program(supervisor, outcome);
    fleet_end(fleet);
    outcome->was_ended = supervisor_timed_out(supervisor) || supervisor_was_asked_to_end(supervisor);
    supervisor_release_signals(supervisor);

    outcome->status = supervisor_exit_status(supervisor);
    outcome->has_phases = recorder_has_phases(recorder);
    if (supervisor_timed_out(supervisor) && !settings->quiet)
        print_note("%s timed out after %s", command[0], format_duration((int64_t)settings->timeout).text);
    if (!outcome->has_failed && recorder_total_images(recorder) == 0) {
        explain_nothing(settings, command[0]);
        outcome->has_failed = true;
    }
    return NULL;
}

/* Prints the verdicts of the phases, and gives the status that they call for. */
static int judge_phases(const struct record_settings *settings, const char *path)
{
    size_t failed = 0;
    CLEANUP(error_free) struct error *error = phase_verdicts_print(path, settings->quiet, &failed);
    if (error)
        print_failure(error);
    return settings->trace.strict && (failed || error) ? STATUS_EXCEEDED : STATUS_OK;
}

static int conclude(const struct record_settings *settings, const struct outcome *outcome)
{
    if (outcome->has_failed)
        return outcome->status ? outcome->status : STATUS_RUN_FAILED;
    if (settings->trace.functions)
        choices_print_after_run(outcome->path, settings->quiet);
    int phase_status = outcome->has_phases ? judge_phases(settings, outcome->path) : STATUS_OK;
    CLEANUP(error_free) struct error *error = settings->quiet ? NULL : report_print_short(outcome->path);
    if (error)
        print_failure(error);
    int status = leak_exit_status(outcome->path, settings, outcome->status);
    return status ? status : phase_status;
}

static struct error *check_traced_functions(const struct record_settings *settings, const char *program)
{
    return settings->trace.functions ? function_plans_check_program(settings, program, print_warning) : NULL;
}

static struct error *run(struct invocation *invocation)
{
    CLEANUP(record_request_deinit) struct record_request request = {0};
    TRY(record_request_init(&request, invocation, RECORD_RUN, REGION_HEAP_EXACT));
    TRY(check_traced_functions(&request.settings, invocation->operands[0]));
    struct outcome outcome = {0};
    CLEANUP(fleet_close) struct fleet *fleet = NULL;
    TRY(fleet_open(invocation, &fleet));
    struct live_view *view = NULL;
    TRY(live_view_open(invocation, RECORD_RUN, &view));
    struct error *error = record(&request.settings, invocation->operands, view, fleet, &outcome);
    live_view_close(view, error || outcome.has_failed || outcome.was_ended);
    TRY(error);
    invocation->status = conclude(&request.settings, &outcome);
    if (!outcome.has_failed)
        open_report_if_asked(invocation, outcome.path);
    free(outcome.path);
    return NULL;
}

const struct command command_run = {
    .name = "run",
    .section = SECTION_RECORD,
    .summary = "Run a program, and record its CPU time and every allocation",
    .operands = "[--] PROGRAM [ARG...]",
    .description =
        "Runs the program unchanged, follows the processes that it starts, and writes one recording, however it ends. "
        "stdin, stdout and the terminal are the program's; a short report follows on stderr.\n"
        "The exit status is the program's own, or 128+N after signal N. Otherwise 124: timed out; 125: Sonde failed; "
        "126: cannot execute; 127: not found; 23: --leaks found lost blocks.",
    .examples =
        {
            {"sonde run -- ./server --port 8080", "Where the CPU and the memory go, until Ctrl-C"},
            {"sonde run --leaks -- ./tests", "Fail if blocks are lost"},
            {"sonde run --only 'test_*' -- make check", "Record just the test programs"},
            {"sonde run --heap sampled --max-size 100MB -- ./daemon", "Record for weeks, cheaply"},
        },
    .groups = {&record_options, &live_options, &trace_options, &launch_options, &memory_options, &push_options,
               &open_options},
    .min_operands = 1,
    .max_operands = ANY_NUMBER,
    .completes = COMPLETE_PROGRAM,
    .takes_program = true,
    .failure_status = STATUS_RUN_FAILED,
    .run = run,
};
