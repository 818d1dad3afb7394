#include "cli/ctl/dump.h"

#include <errno.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/files.h"
#include "base/text.h"
#include "cli/reading.h"
#include "export/export.h"
#include "text/style.h"

/* Gives NULL for a recording. */
static struct error *choose_format(const struct dump_request *request, const struct export_format **out)
{
    *out = NULL;
    if (request->format)
        return strcasecmp(request->format, "sonde") == 0 ? NULL : export_format_parse(request->format, out);
    if (request->path && text_ends_with(request->path, ".sonde"))
        return NULL;
    *out = request->path ? export_format_of_path(request->path) : NULL;
    return *out ? NULL : export_format_parse("folded", out);
}

static void pass_on(const char *sentence)
{
    print_note("%s", sentence);
}

static struct error *require_metric(const struct reading *reading)
{
    CLEANUP(filter_destroy) struct filter *filter = NULL;
    TRY(filter_create(reading->recording, &reading->selection, &filter));
    struct error *error = filter_require(filter, reading->metric);
    if (error)
        error->errno_value = ENODATA;
    return error;
}

/* The recording's default may be a metric that only another image in it has. */
static enum metric default_metric(const struct recording *recording, uint32_t id)
{
    const struct process *process = &recording->processes[id < recording->process_count ? id : 0];
    if (process_has(process, METRIC_CPU))
        return METRIC_CPU;
    return process_has(process, METRIC_PEAK) ? METRIC_PEAK : recording_default_metric(recording);
}

static struct error *export_snapshot(const struct snapshot *snapshot, const struct dump_request *request,
                                     const struct export_format *format, FILE *out)
{
    CLEANUP(reading_deinit) struct reading reading = {.selection.process_id = snapshot->process};
    TRY(recording_open(snapshot->path, &reading.recording));
    reading.metric = default_metric(reading.recording, snapshot->process);
    if (request->metric)
        TRY(metric_parse(request->metric, &reading.metric));
    TRY(require_metric(&reading));
    struct export_request export = {
        .recording = reading.recording,
        .selection = &reading.selection,
        .metric = reading.metric,
        .note = request->quiet ? NULL : pass_on,
    };
    TRY(format->write(&export, out));
    return request->quiet ? NULL : reading_warn(&reading, reading.metric);
}

struct error *dump_check_path(const struct snapshot *snapshot, const char *path)
{
    struct stat source, target;
    if (path && stat(snapshot->path, &source) == 0 && stat(path, &target) == 0 && source.st_dev == target.st_dev &&
        source.st_ino == target.st_ino)
        return error_hint(error_new(STATUS_USAGE, "%s is the process's own recording", path), "Give another name.");
    return NULL;
}

struct error *dump_profile(const struct runtime_link *link, const struct dump_request *request)
{
    const struct export_format *format;
    TRY(choose_format(request, &format));
    if (request->metric)
        TRY(metric_parse(request->metric, &(enum metric){0}));
    CLEANUP(output_file_deinit) struct output_file file = {0};
    TRY(output_file_open(&file, request->to_stdout ? NULL : request->path, format ? 0666 : 0600, request->overwrite));
    if ((!format || format->is_binary) && isatty(fileno(file.stream)))
        return error_hint(error_new(STATUS_USAGE, "the format is binary, and the output is a terminal"),
                          "Give a file, or use a pipe.");

    CLEANUP(snapshot_deinit) struct snapshot snapshot = {0};
    TRY(snapshot_init(&snapshot, link));
    TRY(dump_check_path(&snapshot, file.path));
    TRY(format ? export_snapshot(&snapshot, request, format, file.stream) : snapshot_copy(&snapshot, file.stream));
    return output_file_commit(&file);
}
