#include "cli/ctl/dump.h"

#include "base/files.h"
#include "text/memory/leaks_view.h"

static struct error *refuse_failed(const struct recording *recording, uint32_t id)
{
    const struct process *process = &recording->processes[id < recording->process_count ? id : 0];
    if (process->scan != SCAN_FAILED)
        return NULL;
    return error_new(STATUS_FAILED, "the leak scan failed: %s",
                     process->scan_reason ? process->scan_reason : "no reason given");
}

static struct error *write_view(const struct leaks_view *view, bool as_json, struct output_file *file)
{
    if (file->stream != stdout && dup2(fileno(file->stream), STDOUT_FILENO) < 0)
        return error_errno(STATUS_FAILED, "cannot write %s", file->path);
    if (as_json)
        leaks_print_json(view);
    else
        leaks_print_text(view);
    if (fflush(stdout) != 0 || ferror(stdout))
        return error_errno(STATUS_FAILED, "cannot write %s", file->path ? file->path : "to stdout");
    return output_file_commit(file);
}

struct error *dump_leaks(const struct runtime_link *link, const struct leaks_request *request, int64_t *count)
{
    CLEANUP(output_file_deinit) struct output_file file = {0};
    TRY(output_file_open(&file, request->path, 0666, request->overwrite));
    CLEANUP(snapshot_deinit) struct snapshot snapshot = {0};
    TRY(snapshot_init(&snapshot, link));
    TRY(dump_check_path(&snapshot, request->path));
    CLEANUP(recording_close) struct recording *recording = NULL;
    TRY(recording_open(snapshot.path, &recording));
    TRY(refuse_failed(recording, snapshot.process));

    struct selection selection = {.process_id = snapshot.process};
    CLEANUP(leaks_destroy) struct leaks *leaks = NULL;
    CLEANUP(vec_deinit) leak_block_vec blocks = {0};
    TRY(leaks_read(recording, &selection, NULL, &leaks));
    TRY(leaks_read_blocks(recording, leaks, &blocks));
    *count = leaks->scanned_count ? leaks_lost(leaks).blocks : leaks->totals[LEAK_LIVE].blocks;
    if (request->only_if_lost && *count == 0)
        return NULL;
    struct leaks_view view = {.recording = recording, .leaks = leaks, .blocks = request->only_if_lost ? NULL : &blocks};
    return write_view(&view, request->as_json, &file);
}
