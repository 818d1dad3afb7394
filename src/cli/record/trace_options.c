#include "cli/record/trace_options.h"

#include "record/trace/function_plans.h"

static const struct option_spec specs[] = {
    {"trace", 0, OPTION_FLAG, NULL,
     "Count and time every call of code built with -finstrument-functions; with --trace=phases, only inside phases",
     .choices = CHOICES("phases")},
    {"trace-function", 0, OPTION_TEXT, "GLOB[@MODULE]",
     "Count and time these functions, with no rebuild; may be repeated"},
    {"trace-clock", 0, OPTION_CHOICE, "CLOCK", "Time calls with this clock (default counter)",
     .choices = CHOICES("counter", "fenced", "monotonic")},
    {"trace-overflow", 0, OPTION_CHOICE, "ACTION", "When the recorder falls behind (default wait)",
     .choices = CHOICES("wait", "drop")},
    {"trace-mute", 0, OPTION_CHOICE, "WHEN", "Count hot, tiny functions without timing them (default off)",
     .choices = CHOICES("off", "auto")},
    {"trace-budget", 0, OPTION_SIZE, "SIZE|off", "Hold the timeline to this size (default 16MiB); totals stay whole",
     .choices = CHOICES("off")},
    {"trace-last", 0, OPTION_SIZE, "SIZE", "Keep only the last SIZE of the timeline, as a flight recorder"},
    {"trace-only", 0, OPTION_TEXT, "REGEX", "Put only these functions in the timeline"},
    {"trace-skip", 0, OPTION_TEXT, "REGEX", "Leave these functions out of the timeline"},
    {"trace-depth", 0, OPTION_COUNT, "N", "Leave calls more than N deep out of the timeline"},
    {"trace-min-duration", 0, OPTION_DURATION, "DURATION", "Leave shorter calls out of the timeline"},
    {"phase-limit", 0, OPTION_COUNT, "N", "Make sonde_phase_limit() return at most N"},
    {"phase-block-signals", 0, OPTION_FLAG, NULL, "Hold a thread's signals back while it has a phase open"},
    {"strict", 0, OPTION_FLAG, NULL,
     "Exit with 3 if a repetition of a phase failed, or if --leaks may have missed a leak"},
    {0},
};

const struct option_group trace_options = {"Tracing options", specs};

static struct error *read_positive(const struct invocation *invocation, const char *name, uint64_t *out)
{
    *out = (uint64_t)option_number(invocation, name, 0);
    return option_given(invocation, name) && !*out ? error_new(STATUS_USAGE, "--%s must be at least 1", name) : NULL;
}

static struct error *read_budget(const struct invocation *invocation, struct trace_settings *out)
{
    TRY(options_exclude(invocation, "trace-budget", "trace-last"));
    out->keep_last = option_given(invocation, "trace-last");
    out->no_timeline = option_is(invocation, "trace-budget", "off");
    const char *name = out->keep_last ? "trace-last" : "trace-budget";
    out->budget = (uint64_t)option_number(invocation, name, 0);
    if (option_given(invocation, name) && !out->no_timeline && out->budget < TRACE_LEAST_BUDGET)
        return error_new(STATUS_USAGE, "--%s must be at least 4KiB", name);
    return NULL;
}

/* Each option that shapes a trace also asks for one. */
static enum region_trace_mode read_mode(const struct invocation *invocation)
{
    if (option_is(invocation, "trace", "phases"))
        return REGION_TRACE_PHASES;
    for (const struct option_spec *spec = specs; spec->name; spec++)
        if (strncmp(spec->name, "trace", strlen("trace")) == 0 && option_given(invocation, spec->name))
            return REGION_TRACE_ALL;
    return REGION_TRACE_OFF;
}

struct error *trace_options_read(const struct invocation *invocation, struct trace_settings *out)
{
    *out = (struct trace_settings){
        .runtime = {.mode = read_mode(invocation),
                    .clock = (uint8_t)option_number(invocation, "trace-clock", REGION_CLOCK_COUNTER),
                    .drop = option_is(invocation, "trace-overflow", "drop"),
                    .block_signals = option_given(invocation, "phase-block-signals"),
                    .patches = option_given(invocation, "trace-function")},
        .mute = option_is(invocation, "trace-mute", "auto"),
        .strict = option_given(invocation, "strict"),
        .only = option_text(invocation, "trace-only", NULL),
        .skip = option_text(invocation, "trace-skip", NULL),
        .least_duration = (uint64_t)option_number(invocation, "trace-min-duration", 0),
    };
    TRY(read_positive(invocation, "trace-depth", &out->depth));
    TRY(read_positive(invocation, "phase-limit", &out->runtime.phase_limit));
    return read_budget(invocation, out);
}

struct error *trace_options_read_functions(const struct invocation *invocation, struct record_settings *settings)
{
    if (!settings->trace.runtime.patches)
        return NULL;
    if (settings->mode != RECORD_RUN && !option_given(invocation, "inject"))
        return error_hint(error_new(STATUS_USAGE, "--trace-function has to change the code of the running process"),
                          "Allow that with --inject.");
    TRY(options_exclude(invocation, "trace-function", "no-patch"));
    CLEANUP(vec_deinit) VEC(const char *) globs = {0};
    const char *glob;
    for (size_t at = 0; (glob = option_next(invocation, "trace-function", &at));)
        VEC_PUSH(&globs, glob);
    return function_plans_create(globs.items, globs.count, settings, &settings->trace.functions);
}
