/* sonde serve: `run` or `attach` with a server beside the recorder, and defaults for a recording that lasts weeks. */
#include "cli/command.h"
#include "cli/fleet/fleet.h"
#include "cli/reading.h"
#include "cli/record/memory_options.h"
#include "cli/record/record_options.h"

#define DEFAULT_MAX_SIZE "256MiB"

extern const struct command command_run, command_attach;

static struct error *refuse_group(const struct invocation *invocation, const struct option_group *group,
                                  const char *purpose)
{
    for (const struct option_spec *spec = group->options; spec->name; spec++)
        if (option_given(invocation, spec->name))
            return error_new(STATUS_USAGE, "--%s is only for %s", spec->name, purpose);
    return NULL;
}

static struct error *serve_program(struct invocation *invocation)
{
    TRY(refuse_group(invocation, &attach_options, "processes that are already running"));
    if (!option_given(invocation, "leaks") && !option_given(invocation, "retainers"))
        TRY(option_set_default(invocation, "heap", "sampled"));
    struct error *error = command_run.run(invocation);
    return error && error->status == STATUS_FAILED ? error_with_status(error, STATUS_RUN_FAILED) : error;
}

static struct error *serve_processes(struct invocation *invocation)
{
    static const char purpose[] = "a program that Sonde starts: sonde serve -- PROGRAM";
    TRY(refuse_group(invocation, &launch_options, purpose));
    TRY(refuse_group(invocation, &memory_options, purpose));
    struct error *error = command_attach.run(invocation);
    const char *word = invocation->operands[0];
    if (error && error->status == STATUS_NO_PROCESS && word[strspn(word, "0123456789")])
        return error_hint(error, "To start a program, put -- before it: sonde serve -- %s", word);
    return error;
}

static struct error *run(struct invocation *invocation)
{
    TRY(option_set_default(invocation, "max-size", DEFAULT_MAX_SIZE));
    return invocation->has_program ? serve_program(invocation) : serve_processes(invocation);
}

const struct command command_serve = {
    .name = "serve",
    .section = SECTION_RECORD,
    .rank = 30,
    .summary = "Record for as long as it takes, and serve pprof, metrics and the report",
    .operands = "-- PROGRAM [ARG...]\nPID|NAME...",
    .description =
        "Starts a program as `run` does, or records running processes as `attach` does, with their exit statuses. "
        "Meanwhile it serves /debug/pprof/profile, heap and allocs as Go does, /metrics for Prometheus, and the HTML "
        "report at /.\n"
        "The heap is sampled, and the recording is thinned to stay within " DEFAULT_MAX_SIZE ", unless --heap and "
        "--max-size say otherwise. Any address but loopback needs a token.",
    .examples =
        {
            {"sonde serve -- ./server --port 8080", "Then: go tool pprof http://localhost:6060/debug/pprof/heap"},
            {"sonde serve --all nginx --listen 7070", "Running processes, on another port"},
            {"sonde serve --listen :6060 --token-file token -- ./server", "For scrapers on other machines"},
            {"sonde serve --push http://localhost:4040 -- ./server", "Send profiles to Pyroscope too"},
        },
    .groups = {&serve_options, &push_options, &record_options, &launch_options, &attach_options, &memory_options,
               &shape_options},
    .min_operands = 1,
    .max_operands = ANY_NUMBER,
    .completes = COMPLETE_PROCESS,
    .may_take_program = true,
    .run = run,
};
