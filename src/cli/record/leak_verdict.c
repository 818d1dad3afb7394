#include "cli/record/leak_verdict.h"

#include "analysis/standing.h"
#include "store/read_leaks.h"
#include "text/style.h"

struct verdict {
    struct standing standing;
    int64_t lost_blocks;
};

static struct error *count_lost(const struct stored_leak_group *group, void *context)
{
    struct verdict *verdict = context;
    if ((group->kind == LEAK_DIRECT || group->kind == LEAK_INDIRECT) && !group->suppression)
        verdict->lost_blocks = wrapping_add(verdict->lost_blocks, group->blocks);
    return NULL;
}

/* With --append, the earlier runs have had their verdict, so only the last one is judged. */
static struct error *read_verdict(const char *path, struct verdict *verdict)
{
    CLEANUP(recording_close) struct recording *recording = NULL;
    CLEANUP(filter_destroy) struct filter *filter = NULL;
    TRY(recording_open_outline(path, &recording));
    TRY(filter_create(recording, NULL, &filter));
    for (uint32_t id = 1; id < recording->process_count; id++) {
        filter->processes[id] = recording->processes[id].run == recording->run_count - 1;
        if (filter->processes[id] && recording->processes[id].scan != SCAN_NONE)
            TRY(read_leak_groups(recording->reader, id, count_lost, verdict));
    }
    verdict->standing = standing_of(filter, METRIC_LEAKED);
    verdict->standing.cause = NULL; /* it may point into the recording */
    return NULL;
}

static bool may_have_missed_leaks(const struct standing *standing)
{
    return standing->kind == STANDING_UNKNOWN || (standing_may_be_low(standing) && standing->is_warning);
}

int leak_exit_status(const char *path, const struct record_settings *settings, int program_status)
{
    if (!settings->runtime.leaks)
        return program_status;
    struct verdict verdict = {0};
    CLEANUP(error_free) struct error *error = read_verdict(path, &verdict);
    if (error) {
        print_failure(error);
        return program_status ? program_status : STATUS_RUN_FAILED;
    }
    const struct standing *standing = &verdict.standing;
    bool is_in_doubt = may_have_missed_leaks(standing);
    if (is_in_doubt)
        print_warning("%s: %s; see `sonde leaks %s`",
                      standing->kind == STANDING_UNKNOWN
                          ? "no leak scan ran that could see the heap, so leaks are unknown"
                          : "leaks may have been missed",
                      standing->reason, path);
    if (program_status)
        return program_status;
    if (verdict.lost_blocks && settings->memory.leak_exit_code) {
        print_note("%s block%s lost, so the exit status is %d; see `sonde leaks %s`",
                   format_count(verdict.lost_blocks).text, verdict.lost_blocks == 1 ? " was" : "s were",
                   settings->memory.leak_exit_code, path);
        return settings->memory.leak_exit_code;
    }
    return is_in_doubt && settings->trace.strict ? STATUS_EXCEEDED : STATUS_OK;
}
