/* sonde memory: where the resident memory is, in a recording or in a running process. */
#include <limits.h>

#include "base/files.h"
#include "cli/command.h"
#include "cli/output_options.h"
#include "cli/reading.h"
#include "record/memory/ledger_probe.h"
#include "text/memory/ledger_view.h"

static void print(const struct ledger_view *view, enum output_format format)
{
    if (format == OUTPUT_JSON)
        ledger_print_json(view);
    else if (format == OUTPUT_CSV)
        ledger_print_csv(view);
    else
        ledger_print_text(view);
}

static struct error *show_process(const struct invocation *invocation, enum output_format format)
{
    int64_t pid = option_number(invocation, "pid", 0);
    if (invocation->operand_count)
        return error_new(STATUS_USAGE, "give either a recording or --pid, not both");
    for (const char *const *filter = CHOICES("since", "until", "process"); *filter; filter++)
        TRY(options_exclude(invocation, "pid", *filter));
    if (pid < 1 || pid > INT_MAX)
        return error_new(STATUS_NO_PROCESS, "there is no process %s", option_text(invocation, "pid", ""));

    CLEANUP(ledger_destroy) struct ledger *ledger = xcalloc(1, sizeof *ledger);
    ledger_reading_init(&ledger->last);
    TRY(ledger_probe_process((pid_t)pid, &ledger->last));
    ledger->last.point.time = 0;
    VEC_PUSH(&ledger->points, ledger->last.point);

    CLEANUP(free) char *path = xformat("/proc/%d/comm", (int)pid);
    CLEANUP(buffer_deinit) struct buffer name = {0};
    TRY(error_with_status(file_read(path, PATH_MAX, &name), STATUS_NO_PROCESS));
    buffer_truncate(&name, name.length ? name.length - 1 : 0);
    print(&(struct ledger_view){ledger, pid, buffer_text(&name), .is_snapshot = true}, format);
    return NULL;
}

static struct error *run(struct invocation *invocation)
{
    enum output_format format;
    TRY(output_format_of(invocation, &format));
    if (option_given(invocation, "pid"))
        return show_process(invocation, format);

    CLEANUP(reading_deinit) struct reading reading;
    TRY(reading_open(&reading, invocation, invocation_operand(invocation, 0)));
    TRY(reading_explain_filters(&reading));
    CLEANUP(ledger_destroy) struct ledger *ledger = NULL;
    TRY(ledger_read(reading.recording, &reading.selection, &ledger));
    if (!ledger->process)
        return error_hint(
            error_new(STATUS_FAILED, "%s has no reading of resident memory for this selection",
                      reading.recording->path),
            "A short, small or suddenly killed process may get none; `sonde top -m peak` shows its heap.");
    const struct process *process = &reading.recording->processes[ledger->process];
    print(&(struct ledger_view){ledger, process->pid, process->name}, format);
    return NULL;
}

static const struct option_spec specs[] = {
    {"pid", 'p', OPTION_COUNT, "PID", "Look at a running process instead, from outside", .completes = COMPLETE_PROCESS},
    {"process", 0, OPTION_TEXT, "PID|GLOB", "Only these processes"},
    {0},
};
static const struct option_group options = {"Options", specs};

const struct command command_memory = {
    .name = "memory",
    .section = SECTION_READ,
    .rank = 50,
    .summary = "Show the heap, the allocator, RSS and the cgroup side by side",
    .operands = "[FILE]\n--pid PID",
    .description = "Splits a process's resident memory into rows that add up to RSS: at its peak, at the last reading, "
                   "and over time. Of several processes it shows the largest.\n"
                   "--json also gives every raw field of smaps_rollup, the allocator and the cgroup; --csv gives every "
                   "reading.",
    .examples = {{"sonde memory", "Why RSS is larger than the heap"},
                 {"sonde memory --pid 4242", "The same for a process that is running now"},
                 {"sonde top -m mapped", "Who made the program's own mappings"}},
    .groups = {&options, &range_options, &output_options},
    .max_operands = 1,
    .completes = COMPLETE_RECORDING,
    .run = run,
};
