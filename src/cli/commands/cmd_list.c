/* sonde list: the recordings in a folder. */
#include <sys/stat.h>

#include "analysis/summary.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/command.h"
#include "cli/output_options.h"
#include "cli/reading.h"
#include "text/figures.h"

static const struct column columns[] = {
    {"file", "File", CELL_TEXT, .keep_whole = true},
    {"size", "Size", CELL_BYTES, .optional = true},
    {"state", NULL, CELL_TEXT},
    {"started", "Started", CELL_TEXT, .keep_whole = true, .optional = true},
    {"duration", "Time", CELL_DURATION},
    {"cpu_time", "CPU", CELL_DURATION},
    {"peak", "Peak heap", CELL_BYTES},
    {"ending", "Ending", CELL_TEXT},
    {"command", "Command", CELL_TEXT, .style = STYLE_DIM},
};

/* UTC for scripts, local time for people. */
static void add_start(struct table *table, const struct recording *recording)
{
    time_t seconds = recording->runs[recording->run_count > 1].unix_time / NS_PER_SECOND;
    struct tm parts = {0};
    char text[64];
    gmtime_r(&seconds, &parts);
    strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%SZ", &parts);
    table_text(table, text);
    localtime_r(&seconds, &parts);
    strftime(text, sizeof text, "%Y-%m-%d %H:%M", &parts);
    table_show_as(table, text);
}

static struct standing standing_of_peak(const struct recording *recording)
{
    struct standing standing = {METRIC_PEAK, STANDING_UNKNOWN};
    error_free(standing_read(recording, NULL, METRIC_PEAK, &standing));
    return standing;
}

static void add_figures(struct table *table, const struct recording *recording)
{
    int64_t cpu_time = UNKNOWN, peak = UNKNOWN;
    for (uint32_t id = 1; id < recording->process_count; id++) {
        add_known(&cpu_time, recording->processes[id].cpu_time);
        if (process_has(&recording->processes[id], METRIC_PEAK))
            peak = MAX(peak, recording->processes[id].peak);
    }
    struct standing standing = standing_of_peak(recording);
    bool is_recorded = peak != UNKNOWN;
    table_int(table, recording->duration);
    figures_add_known(table, cpu_time);
    figures_add_known(table, standing_value(&standing, peak));
    /* The outline has no variance, and any that is not zero makes a sampled figure show as one. */
    if (is_recorded)
        table_show_as(table, standing_figure(&standing, (struct estimate){peak, standing.is_sampled}).text);
}

static void add_ending(struct table *table, const struct recording *recording)
{
    uint32_t last = process_last_image(recording, recording->process_count > 1);
    const struct process *process = &recording->processes[last];
    CLEANUP(free) char *ending = process_describe_ending(recording, last);
    table_text(table, ending);
    if (recording->state != RECORDING_COMPLETE) {
        table_show_as(table, recording->state == RECORDING_IN_PROGRESS ? "recording" : "interrupted");
    } else if (process->ending && text_equal(process->ending, "exit") && process->status != UNKNOWN) {
        CLEANUP(free) char *shown = xformat("exit %d", (int)process->status);
        table_show_as(table, shown);
    } else {
        table_show_as(table, text_starts_with(ending, "was ") ? ending + strlen("was ") : ending);
    }
}

static void add_recording(struct table *table, const char *path)
{
    struct stat status;
    table_text(table, path);
    figures_add_known(table, stat(path, &status) == 0 ? status.st_size : UNKNOWN);
    CLEANUP(recording_close) struct recording *recording = NULL;
    CLEANUP(error_free) struct error *error = recording_open_outline(path, &recording);
    if (error) {
        print_warning("%s", error->message);
        table_text(table, "unreadable");
        while (table->cells.count % COUNT_OF(columns))
            table_null(table);
        table_show_as(table, "(unreadable)");
        return;
    }
    table_text(table, recording_state_name(recording->state));
    add_start(table, recording);
    add_figures(table, recording);
    add_ending(table, recording);
    table_text(table, recording_command(recording));
}

static struct error *run(struct invocation *invocation)
{
    enum output_format format;
    TRY(output_format_of(invocation, &format));
    const char *directory = invocation->operand_count ? invocation_operand(invocation, 0) : ".";
    CLEANUP(recording_paths_deinit) recording_paths paths = {0};
    TRY(recordings_find(directory, &paths));
    CLEANUP(table_deinit) struct table table = {0};
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        table_column(&table, columns[i]);
    VEC_FOREACH (path, &paths)
        add_recording(&table, *path);
    if (!paths.count && format == OUTPUT_TEXT)
        print_note("there is no recording (*.sonde) in %s; make one with: sonde run -- PROGRAM", directory);
    else
        table_print(&table, format, stdout);
    return NULL;
}

const struct command command_list = {
    .name = "list",
    .section = SECTION_READ,
    .rank = 100,
    .summary = "List the recordings in a folder",
    .operands = "[DIR]",
    .description = "Lists the files named *.sonde, newest first. The first is the one that other commands read when "
                   "they are given no FILE.",
    .examples = {{"sonde list", "The recordings here"}},
    .groups = {&output_options},
    .max_operands = 1,
    .completes = COMPLETE_DIRECTORY,
    .run = run,
};
