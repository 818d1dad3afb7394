/* sonde attach: records processes that are already running. */
#include "base/buffer.h"
#include "base/units.h"
#include "cli/command.h"
#include "cli/ctl/ctl.h"
#include "cli/fleet/fleet.h"
#include "cli/live/live_view.h"
#include "cli/open_report.h"
#include "cli/reading.h"
#include "cli/record/record_options.h"
#include "cli/record/trace_options.h"
#include "record/attach/attach.h"
#include "record/attach/process_lookup.h"
#include "record/inject/patch_plans.h"
#include "text/progress.h"
#include "text/style.h"
#include "text/trace/choices_view.h"
#include "text/trace/phase_verdicts.h"

/* What is left to say once the recorder is done. */
struct outcome {
    char *path;
    bool has_phases, is_interrupted;
};

static bool asks_for_runtime(const struct invocation *invocation, const struct region_settings *asked)
{
    return asked->leaks || asked->retainers || asked->trace.mode ||
           (asked->heap_interval && option_given(invocation, "heap"));
}

/* An option that cannot be heeded is worth a warning even under --quiet. */
static void warn_of_unheeded(const struct invocation *invocation, const struct attach_target *target,
                             const struct region_settings *asked)
{
    const struct region_settings *given = &target->settings;
    if (target->blindness) {
        if (asks_for_runtime(invocation, asked))
            print_warning("no heap, leaks or calls: %s (%d) %s; %s", target->name, (int)target->pid, target->blindness,
                          target->remedy);
        return;
    }
    bool cpu_differs = option_given(invocation, "cpu") && given->cpu_hz != asked->cpu_hz;
    bool heap_differs = (option_given(invocation, "heap") || asked->leaks || asked->retainers) &&
                        given->heap_interval != asked->heap_interval;
    if (cpu_differs || heap_differs)
        print_warning("%s (%d) has %s on already, and keeps its own setting; `sonde ctl %d start` changes it",
                      target->name, (int)target->pid, heap_differs ? "the heap" : "CPU sampling", (int)target->pid);
}

static void announce(const struct invocation *invocation, struct attachment *attachment)
{
    const struct record_settings *settings = recorder_settings(attachment_recorder(attachment));
    const struct attach_target *target;
    for (size_t i = 0; (target = attachment_target(attachment, i)); i++) {
        CLEANUP(free) char *described = ctl_describe(&target->settings);
        CLEANUP(buffer_deinit) struct buffer sources = {0};
        buffer_puts(&sources, described);
        for (size_t event = 0; event < settings->events.count; event++)
            buffer_printf(&sources, ", %s", built_in_sources[settings->events.items[event].source].name);
        if (!settings->quiet)
            print_note("attached to %s (%d)%s: %s%s", target->name, (int)target->pid,
                       target->blindness ? " from outside" : "", sources.data,
                       settings->wall_hz ? ", and waiting" : "");
        if (!settings->quiet && target->is_injected)
            print_note("injected the runtime, which held up one thread for %s", format_duration(target->pause).text);
        warn_of_unheeded(invocation, target, &settings->runtime);
    }
    if (!settings->quiet && option_given(invocation, "children"))
        print_note("also recording its descendants: %zu now, and any that start", attachment_descendants(attachment));
    if (!settings->quiet && settings->duration)
        print_note("recording for %s; Ctrl-C stops sooner", format_duration((int64_t)settings->duration).text);
    else if (!settings->quiet)
        print_note("recording until Ctrl-C, which leaves the process running");
}

static struct error *record(const struct invocation *invocation, const struct record_settings *settings,
                            const pid_vec *pids, struct live_view *view, struct fleet *fleet, struct outcome *outcome)
{
    struct attach_request request = {pids->items, pids->count, .from_outside = option_given(invocation, "outside"),
                                     .injects = option_given(invocation, "inject"), .catches_signals = true};
    CLEANUP(attachment_destroy) struct attachment *attachment = NULL;
    TRY(attachment_create(settings, &request, &attachment));
    struct recorder *recorder = attachment_recorder(attachment);
    outcome->path = xstrdup(recorder_path(recorder));
    announce(invocation, attachment);
    live_view_begin(view, recorder);
    fleet_begin(fleet, recorder);
    while (!attachment_is_done(attachment))
        attachment_step(attachment);
    outcome->is_interrupted = attachment_is_interrupted(attachment);

    if (!settings->quiet)
        recorder_show_progress(recorder, progress_update);
    struct error *error = recorder_finish(recorder);
    progress_clear();
    int64_t pause = attachment_release(attachment);
    if (pause && !settings->quiet)
        print_note("withdrew the runtime, which held up one thread for %s", format_duration(pause).text);
    fleet_end(fleet);
    outcome->has_phases = recorder_has_phases(recorder);
    return error_wrap(error, "the recording stops at its last checkpoint");
}

static struct error *conclude(struct invocation *invocation, const struct record_settings *settings,
                              const struct outcome *outcome)
{
    size_t failed_phases = 0;
    if (settings->trace.functions)
        choices_print_after_run(outcome->path, settings->quiet);
    if (outcome->has_phases)
        TRY(phase_verdicts_print(outcome->path, settings->quiet, &failed_phases));
    if (!settings->quiet)
        TRY(report_print_short(outcome->path));
    open_report_if_asked(invocation, outcome->path);
    invocation->status = settings->trace.strict && failed_phases ? STATUS_EXCEEDED : STATUS_OK;
    return NULL;
}

/* Those of `sonde run` that mean nothing here are known only so as to say why. */
static const struct option_spec launch_specs[] = {
    {"timeout", 0, OPTION_TEXT, "DURATION", "Attach never ends a process; -d stops the recording", .hidden = true},
    {"pin", 0, OPTION_TEXT, "CPUS", "Attach leaves a process where it runs; taskset -p moves it", .hidden = true},
    {"only", 0, OPTION_TEXT, "GLOB", "Attach records the processes that it is given", .hidden = true},
    {"no-follow", 0, OPTION_FLAG, NULL, "Attach follows no child process without --children", .hidden = true},
    {"wait-children", 0, OPTION_TEXT, "DURATION", "With --children, attach records until every child has ended",
     .hidden = true},
    {0},
};
static const struct option_group refused_options = {"Process options", launch_specs};

static struct error *run(struct invocation *invocation)
{
    for (const struct option_spec *spec = launch_specs; spec->name; spec++) {
        if (option_given(invocation, spec->name))
            return error_hint(error_new(STATUS_USAGE, "--%s is only for `sonde run`", spec->name), "%s.", spec->help);
    }
    if (option_given(invocation, "inject") && option_given(invocation, "outside"))
        return error_hint(error_new(STATUS_USAGE, "--inject and --outside exclude each other"),
                          "--inject puts the runtime into the process, and --outside leaves any runtime alone.");
    CLEANUP(record_request_deinit) struct record_request request = {0};
    TRY(record_request_init(&request, invocation, RECORD_ATTACH, REGION_DEFAULT_HEAP_INTERVAL));
    request.settings.takes_children = option_given(invocation, "children");
    CLEANUP(vec_deinit) pid_vec pids = {0};
    for (char **word = invocation->operands; *word; word++) {
        struct error *error = process_lookup(*word, option_given(invocation, "all"), &pids);
        bool is_ambiguous = error && error->status == STATUS_USAGE && error->hint;
        TRY(is_ambiguous ? error_hint(error, "%s With --all, they are recorded together.", error->hint) : error);
    }
    for (size_t i = 0; request.settings.trace.functions && i < pids.count; i++)
        TRY(patch_plans_check(pids.items[i], &request.settings, print_warning));
    struct outcome outcome = {0};
    CLEANUP(fleet_close) struct fleet *fleet = NULL;
    TRY(fleet_open(invocation, &fleet));
    struct live_view *view = NULL;
    TRY(live_view_open(invocation, RECORD_ATTACH, &view));
    struct error *error = record(invocation, &request.settings, &pids, view, fleet, &outcome);
    live_view_close(view, error || outcome.is_interrupted);
    if (!error)
        error = conclude(invocation, &request.settings, &outcome);
    free(outcome.path);
    return error;
}

static const struct option_spec specs[] = {
    {"pid", 'p', OPTION_TEXT, "PID[,PID]", "Another way to name the processes, as perf and strace take them",
     .completes = COMPLETE_PROCESS, .gives_operands = true},
    {"all", 0, OPTION_FLAG, NULL, "Record every process that has the NAME"},
    {"children", 0, OPTION_FLAG, NULL, "Record its descendants too, present and future"},
    {"inject", 0, OPTION_FLAG, NULL, "Load the runtime into a process that lacks it, to see its heap"},
    {"outside", 0, OPTION_FLAG, NULL, "Sample through perf events, even if the process has the runtime"},
    {0},
};
const struct option_group attach_options = {"Process options", specs};

const struct command command_attach = {
    .name = "attach",
    .section = SECTION_RECORD,
    .rank = 10,
    .summary = "Record a process that is already running",
    .operands = "PID|NAME...",
    .description =
        "Records until Ctrl-C, --duration or the process's end, and leaves the process as it was. Without --inject it "
        "is never stopped.\n"
        "Any process gives CPU stacks, waiting and the memory ledger. Allocations (sampled unless --heap says "
        "otherwise) and calls need Sonde's runtime in it. --inject loads that, by stopping one thread for a few "
        "milliseconds; or start the process with LD_PRELOAD=libsonde.so, or link it with -lsonde.\n"
        "The exit status is 4 if there is no such process, and 5 if it may not be looked or injected into.",
    .examples =
        {
            {"sonde attach redis-server -d 30s", "Half a minute of a server"},
            {"sonde attach 4242 --wall 50", "Where its threads wait too, until Ctrl-C"},
            {"sonde attach 4242 --inject --children -d 5m", "Find what grows in a server and its workers"},
            {"sonde attach 4242 -d 1m --append -o day.sonde", "Add to an earlier recording"},
        },
    .groups = {&record_options, &live_options, &trace_options, &attach_options, &refused_options, &push_options,
               &open_options},
    .min_operands = 1,
    .max_operands = ANY_NUMBER,
    .completes = COMPLETE_PROCESS,
    .run = run,
};
