#include "cli/record/record_options.h"

#include <strings.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/units.h"
#include "cli/record/event_options.h"
#include "cli/record/memory_options.h"
#include "cli/record/trace_options.h"
#include "record/launch/launch.h"
#include "record/trace/function_plans.h"
#include "symbols/symbols.h"

#define DEFAULT_INTERVAL NS_PER_SECOND
#define LEAST_INTERVAL NS_PER_MS
#define DEFAULT_WAIT_CHILDREN (2 * NS_PER_SECOND)
#define MAX_HEAP_INTERVAL (INT64_C(1) << 40)

enum {
    MAX_WALL_HZ = 1000,
    LEAST_MAX_SIZE = 500000,
    LEAST_SAMPLE_BUDGET = 1000,
};

static const struct option_spec record_specs[] = {
    {"output", 'o', OPTION_PATH, "FILE",
     "Write the recording here; %p, %t and %n give pid, time and name (default %n.%t.sonde)"},
    {"force", 0, OPTION_FLAG, NULL, "Replace FILE if it exists"},
    {"append", 0, OPTION_FLAG, NULL, "Continue the recording in FILE, on the same time axis"},
    {"quiet", 'q', OPTION_FLAG, NULL, "Print no report, only errors"},
    {"cpu", 0, OPTION_COUNT, "HZ|off", "Sample each thread's CPU time at this rate (default 250)",
     .choices = CHOICES("off")},
    {"heap", 0, OPTION_TEXT, "exact|sampled[:BYTES]|off",
     "Count every allocation, or sample one for each BYTES allocated (512KiB)",
     .choices = CHOICES("exact", "sampled", "off")},
    {"leaks", 0, OPTION_FLAG, NULL, "Scan for unreachable blocks at exit"},
    {"retainers", 0, OPTION_FLAG, NULL, "At exit, find what keeps each live block alive"},
    {"wall", 0, OPTION_COUNT, "HZ|off", "Sample threads in every state, waiting ones too (default off)",
     .choices = CHOICES("off")},
    {"event", 0, OPTION_TEXT, "NAME[:PERIOD]",
     "Sample one in PERIOD of page-faults, context-switches, cycles, instructions, cache-misses or branch-misses too; "
     "may be repeated",
     .choices = EVENT_NAMES},
    {"unwind", 0, OPTION_CHOICE, "auto|fp", "Walk stacks by unwind tables, or by frame pointers alone",
     .choices = CHOICES("auto", "fp")},
    {"no-patch", 0, OPTION_FLAG, NULL, "Change no code, and so see only the allocator behind malloc"},
    {"interval", 'i', OPTION_DURATION, "INTERVAL", "Write a checkpoint this often (default 1s)"},
    {"duration", 'd', OPTION_DURATION, "DURATION", "Stop recording after this long; the program goes on"},
    {"max-size", 0, OPTION_SIZE, "SIZE", "Thin old checkpoints to keep the recording within this size"},
    {"sample-times", 0, OPTION_SIZE, "SIZE|off",
     "Keep the time of each sample, and thin the oldest to stay within this size (default 32MiB)",
     .choices = CHOICES("off")},
    {"debug-dir", 0, OPTION_PATH, "DIR", "Look for debug information here too; may be repeated",
     .completes = COMPLETE_DIRECTORY},
    {"debuginfod", 0, OPTION_FLAG, NULL, "Fetch missing debug information from the servers in DEBUGINFOD_URLS"},
    {0},
};

const struct option_group record_options = {"Record options", record_specs};

static const struct option_spec launch_specs[] = {
    {"timeout", 0, OPTION_DURATION, "DURATION", "End the program after this long, with TERM and then KILL"},
    {"pin", 0, OPTION_TEXT, "CPUS", "Run the program on these CPUs, such as 2 or 0-3,8"},
    {"no-follow", 0, OPTION_FLAG, NULL, "Record the program alone, not what it forks or executes"},
    {"only", 0, OPTION_TEXT, "GLOB", "Record only executables whose name or path matches; may be repeated"},
    {"wait-children", 0, OPTION_DURATION, "DURATION|forever",
     "Wait this long for descendants that outlive the program (default 2s)", .choices = CHOICES("forever")},
    {0},
};

const struct option_group launch_options = {"Process options", launch_specs};

static struct error *read_rate(const struct invocation *invocation, const char *name, int64_t fallback, int64_t most,
                               uint32_t *out)
{
    int64_t hz = option_number(invocation, name, fallback);
    if (option_given(invocation, name) && !option_is(invocation, name, "off") && (hz < 1 || hz > most))
        return error_new(STATUS_USAGE, "--%s takes a rate from 1 to %s Hz, or off", name, format_count(most).text);
    *out = (uint32_t)hz;
    return NULL;
}

/* Leaves `*out` alone if the option was not given. */
static struct error *read_duration(const struct invocation *invocation, const char *name, uint64_t *out)
{
    if (!option_given(invocation, name))
        return NULL;
    *out = (uint64_t)option_number(invocation, name, 0);
    return *out < LEAST_INTERVAL ? error_new(STATUS_USAGE, "--%s must be at least 1ms", name) : NULL;
}

static struct error *parse_heap(const char *text, uint64_t *interval)
{
    static const uint64_t intervals[] = {REGION_HEAP_EXACT, REGION_DEFAULT_HEAP_INTERVAL, REGION_HEAP_OFF};
    static const char sampled[] = "sampled:";
    int64_t number = 0;
    if (strncasecmp(text, sampled, strlen(sampled)) != 0) {
        TRY(choice_parse("heap mode", text, CHOICES("exact", "sampled", "off"), &number));
        *interval = intervals[number];
        return NULL;
    }
    TRY(error_wrap(parse_size(text + strlen(sampled), &number), "--heap"));
    if (number < 1 || number > MAX_HEAP_INTERVAL)
        return error_new(STATUS_USAGE, "--heap sampled takes from 1 byte to 1 TiB between samples");
    *interval = (uint64_t)number;
    return NULL;
}

static struct error *read_sources(struct record_settings *settings, const struct invocation *invocation,
                                  uint64_t default_heap)
{
    struct region_settings *runtime = &settings->runtime;
    TRY(read_rate(invocation, "cpu", REGION_DEFAULT_CPU_HZ, REGION_MAX_CPU_HZ, &runtime->cpu_hz));
    TRY(read_rate(invocation, "wall", 0, MAX_WALL_HZ, &settings->wall_hz));
    settings->patches_nothing = option_given(invocation, "no-patch");
    TRY(event_options_read(invocation, &settings->events));
    runtime->frame_pointers = option_is(invocation, "unwind", "fp");
    runtime->leaks = option_given(invocation, "leaks");
    runtime->retainers = option_given(invocation, "retainers");
    bool scans = runtime->leaks || runtime->retainers;
    settings->heap_is_optional = settings->events.count && !scans && !option_given(invocation, "heap");
    runtime->heap_interval = scans ? REGION_HEAP_EXACT : runtime->trace.mode ? REGION_HEAP_OFF : default_heap;
    if (option_given(invocation, "heap"))
        TRY(parse_heap(option_text(invocation, "heap", NULL), &runtime->heap_interval));
    return NULL;
}

static struct error *read_output(struct record_settings *settings, const struct invocation *invocation)
{
    TRY(options_exclude(invocation, "force", "append"));
    settings->output = option_text(invocation, "output", NULL);
    settings->quiet = option_given(invocation, "quiet");
    settings->disposition = option_given(invocation, "force")    ? STORE_REPLACE
                            : option_given(invocation, "append") ? STORE_APPEND
                                                                 : STORE_CREATE;
    if (settings->output && (!*settings->output || strcmp(settings->output, "-") == 0))
        return error_new(STATUS_USAGE, "-o needs the name of a file: a recording cannot go to stdout");
    if (settings->disposition == STORE_APPEND && !settings->output)
        return error_new(STATUS_USAGE, "--append needs -o FILE, the recording to continue");
    settings->max_size = (uint64_t)option_number(invocation, "max-size", 0);
    if (option_given(invocation, "max-size") && settings->max_size < LEAST_MAX_SIZE)
        return error_new(STATUS_USAGE, "--max-size must be at least 500kB");
    settings->runtime.untimed = option_is(invocation, "sample-times", "off");
    if (!settings->runtime.untimed)
        settings->sample_budget = (uint64_t)option_number(invocation, "sample-times", RECORD_DEFAULT_SAMPLE_BUDGET);
    if (!settings->runtime.untimed && settings->sample_budget < LEAST_SAMPLE_BUDGET)
        return error_new(STATUS_USAGE, "--sample-times must be at least 1kB, or off");
    TRY(read_duration(invocation, "interval", &settings->interval));
    return read_duration(invocation, "duration", &settings->duration);
}

static struct error *read_symbols(struct record_request *request, const struct invocation *invocation)
{
    struct record_settings *settings = &request->settings;
    const char *folder;
    for (size_t at = 0; (folder = option_next(invocation, "debug-dir", &at));)
        VEC_PUSH(&request->debug_dirs, folder);
    settings->debug_dirs = request->debug_dirs.items;
    settings->debug_dir_count = request->debug_dirs.count;
    settings->debuginfod = option_given(invocation, "debuginfod");
    return symbols_options_check(
        &(struct symbols_options){settings->debug_dirs, settings->debug_dir_count, settings->debuginfod});
}

static struct error *read_launch(struct record_request *request, const struct invocation *invocation)
{
    struct record_settings *settings = &request->settings;
    struct buffer globs = {0};
    const char *glob;
    for (size_t at = 0; (glob = option_next(invocation, "only", &at));)
        buffer_printf(&globs, "%s%s", globs.length ? "\n" : "", glob);
    settings->only = request->only = globs.data;
    if (option_given(invocation, "only") && !globs.length)
        return error_new(STATUS_USAGE, "--only needs a name or a glob, such as 'test_*'");
    settings->follow = !option_given(invocation, "no-follow");
    settings->wait_children = option_is(invocation, "wait-children", "forever")
                                  ? RECORD_FOREVER
                                  : (uint64_t)option_number(invocation, "wait-children", DEFAULT_WAIT_CHILDREN);
    settings->pin = option_text(invocation, "pin", NULL);
    cpu_set_t cpus;
    if (settings->pin)
        TRY(error_wrap(cpu_list_parse(settings->pin, &cpus), "--pin"));
    return read_duration(invocation, "timeout", &settings->timeout);
}

struct error *record_request_init(struct record_request *request, const struct invocation *invocation,
                                  enum record_mode mode, uint64_t default_heap)
{
    *request = (struct record_request){.settings = {.mode = mode, .interval = DEFAULT_INTERVAL}};
    TRY(trace_options_read(invocation, &request->settings.trace));
    request->settings.runtime.trace = request->settings.trace.runtime;
    TRY(read_sources(&request->settings, invocation, default_heap));
    TRY(memory_options_read(invocation, &request->settings));
    TRY(read_output(&request->settings, invocation));
    TRY(read_symbols(request, invocation));
    TRY(read_launch(request, invocation));
    return trace_options_read_functions(invocation, &request->settings);
}

void record_request_deinit(struct record_request *request)
{
    vec_deinit(&request->debug_dirs);
    free(request->only);
    function_plans_destroy(request->settings.trace.functions);
    suppressions_deinit(&request->settings.memory.suppressions);
}
