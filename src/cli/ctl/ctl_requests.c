/* sonde ctl leaks, retained and trim: work that only the process can do, at its next allocation or in its helper
 * thread. */
#include "base/clock.h"
#include "base/units.h"
#include "cli/ctl/ctl.h"
#include "cli/reading.h"
#include "record/attach/attach.h"
#include "record/attach/snapshot.h"
#include "record/memory/ledger_probe.h"
#include "record/unseen_allocator.h"
#include "text/memory/leaks_view.h"
#include "text/memory/retained_view.h"

#define DEFAULT_TIMEOUT (5 * NS_PER_SECOND)
#define LONGEST_WORK (600 * NS_PER_SECOND) /* on a request that has been taken up */

enum {
    PAUSE_US = 5000,
    SHOWN_STACKS = 10,
    SHOWN_DEPTH = 12,
};

static struct error *time_out(struct ctl *ctl, enum region_memory_request request, int64_t waited)
{
    TRY(runtime_link_withdraw(&ctl->link, request, &ctl->header));
    return error_hint(error_new(STATUS_FAILED, "timed out: %s (%d) was idle, and made no allocation in %s", ctl->name,
                                (int)ctl->link.pid, format_duration(waited).text),
                      "The work is done at its next allocation: give it a request or raise --timeout, or start it "
                      "with SONDE_CONTROL=thread.");
}

static struct error *check_still_there(const struct ctl *ctl)
{
    if (ctl->header.state == REGION_SUPERSEDED || ctl->header.state == REGION_EXECING)
        return error_hint(error_new(STATUS_FAILED, "%s (%d) was reset or ran another program before it answered",
                                    ctl->name, (int)ctl->link.pid),
                          "Ask again.");
    if (ctl->header.state == REGION_EXITED || ledger_quick_rss(ctl->link.pid) <= 0)
        return error_new(STATUS_NO_PROCESS, "%s (%d) ended before it answered", ctl->name, (int)ctl->link.pid);
    return NULL;
}

static struct error *ask_and_wait(struct ctl *ctl, enum region_memory_request request)
{
    int64_t started = clock_monotonic_ns(), timeout = option_number(ctl->invocation, "timeout", DEFAULT_TIMEOUT);
    TRY(runtime_link_request(&ctl->link, request, &ctl->header));
    for (uint32_t before = ctl->header.memory.served[request];; usleep(PAUSE_US)) {
        TRY(runtime_link_look(&ctl->link, &ctl->header));
        if (ctl->header.memory.served[request] != before)
            return NULL;
        TRY(check_still_there(ctl));
        int64_t waited = clock_monotonic_ns() - started;
        if (ctl->header.memory.requests & 1U << request && waited >= timeout)
            return time_out(ctl, request, timeout);
        if (waited - LONGEST_WORK >= timeout)
            return error_new(STATUS_FAILED, "%s (%d) took up the request, and has not finished it", ctl->name,
                             (int)ctl->link.pid);
    }
}

/* ---- Leaks ---- */

static struct error *check_heap(const struct ctl *ctl, bool is_listing)
{
    const struct region_header *header = &ctl->header;
    int pid = ctl->link.pid;
    bool is_exact = header->wanted.heap_interval == REGION_HEAP_EXACT;
    if (is_listing && !is_exact)
        return error_hint(error_new(STATUS_FAILED, "%s (%d) does not count every allocation", ctl->name, pid),
                          "Switch that on with `sonde ctl %d start --heap exact`.", pid);
    if (header->allocator == REGION_ALLOCATOR_BUILT_IN)
        return error_hint(error_new(STATUS_FAILED, "%s (%d) %s, so its allocations are not seen", ctl->name, pid,
                                    unseen_allocator_cause(header)),
                          "To see them, %s.", unseen_allocator_remedy(header));
    if (!is_listing && (!is_exact || header->heap_late || header->reset_wanted ||
                        header->origin != REGION_ORIGIN_EXEC || header->most_heap_interval != REGION_HEAP_EXACT))
        return error_hint(
            error_new(STATUS_FAILED,
                      "cannot scan %s (%d): its heap has not been exact from the start, and unseen "
                      "blocks would hide pointers",
                      ctl->name, pid),
            "Restart it with SONDE_HEAP=exact; or after `sonde ctl %d start --heap exact`, `sonde ctl %d leaks "
            "--no-scan` lists what has stayed live since.",
            pid, pid);
    return NULL;
}

static struct error *show_leaks(const struct ctl *ctl, const struct snapshot *snapshot)
{
    CLEANUP(reading_deinit) struct reading reading = {.selection.process_id = snapshot->process};
    TRY(recording_open(snapshot->path, &reading.recording));
    if (!option_given(ctl->invocation, "json"))
        TRY(reading_tidy(reading.recording, ctl->invocation));
    TRY(reading_warn(&reading, METRIC_LEAKED));
    CLEANUP(leaks_destroy) struct leaks *leaks = NULL;
    CLEANUP(growth_destroy) struct growth *growth = NULL;
    TRY(leaks_read(reading.recording, &reading.selection, &(struct suppressions){0}, &leaks));
    if (!leaks->scanned_count && !option_given(ctl->invocation, "no-scan"))
        return error_new(STATUS_FAILED, "the leak scan of %s (%d) failed", ctl->name, (int)ctl->link.pid);
    TRY(growth_read(reading.recording, &reading.selection, &growth));
    bool is_json = option_given(ctl->invocation, "json"), shows_all = option_given(ctl->invocation, "all");
    struct leaks_view view = {reading.recording,
                              leaks,
                              growth,
                              .with_reachable = shows_all,
                              .limit = is_json || shows_all ? 0 : SHOWN_STACKS,
                              .depth = SHOWN_DEPTH};
    (is_json ? leaks_print_json : leaks_print_text)(&view);
    return NULL;
}

struct error *ctl_leaks(struct ctl *ctl)
{
    bool is_listing = option_given(ctl->invocation, "no-scan");
    TRY(check_heap(ctl, is_listing));
    TRY(ask_and_wait(ctl, is_listing ? REGION_REQUEST_LIST : REGION_REQUEST_SCAN));
    CLEANUP(snapshot_deinit) struct snapshot snapshot = {0};
    TRY(snapshot_init(&snapshot, &ctl->link));
    return show_leaks(ctl, &snapshot);
}

/* ---- Retainers ---- */

/* Blocks from before the heap was exact are unknown, as they are to a listing, and the standing says so. */
struct error *ctl_retained(struct ctl *ctl)
{
    TRY(check_heap(ctl, true));
    TRY(ask_and_wait(ctl, REGION_REQUEST_GRAPH));
    CLEANUP(snapshot_deinit) struct snapshot snapshot = {0};
    TRY(snapshot_init(&snapshot, &ctl->link));
    CLEANUP(reading_deinit) struct reading reading = {.selection.process_id = snapshot.process};
    TRY(recording_open(snapshot.path, &reading.recording));
    CLEANUP(retained_destroy) struct retained *retained = NULL;
    TRY(retained_read(reading.recording, &reading.selection, NULL, &retained));
    TRY(reading_warn_of(&reading, &retained->profile->standing));
    bool is_json = option_given(ctl->invocation, "json");
    double threshold = option_percent(ctl->invocation, "threshold", is_json ? 0 : RETAINED_DEFAULT_THRESHOLD);
    retained_print(retained, is_json ? OUTPUT_JSON : OUTPUT_TEXT, threshold, 0);
    return NULL;
}

/* ---- Trim ---- */

static void print_trim(const struct ctl *ctl, int64_t before, int64_t after)
{
    int64_t released = MAX(before - after, 0);
    if (!option_given(ctl->invocation, "json")) {
        style_print(stdout, STYLE_PLAIN, "%s (%d) returned %s to the kernel: RSS went from %s to %s\n", ctl->name,
                    (int)ctl->link.pid, format_size(released).text, format_size(before).text, format_size(after).text);
        return;
    }
    struct json json;
    output_json_begin(&json, stdout);
    json_int(&json, "pid", ctl->link.pid);
    json_string(&json, "name", ctl->name);
    json_int(&json, "released", released);
    json_int(&json, "rss_before", before);
    json_int(&json, "rss_after", after);
    json_end_object(&json);
}

/* A recorder that has just left leaves a reset behind, which drops the request with the region. */
static struct error *ask_for_trim(struct ctl *ctl)
{
    struct error *error = ask_and_wait(ctl, REGION_REQUEST_TRIM);
    if (!error || ctl->header.state != REGION_SUPERSEDED)
        return error;
    error_free(error);
    pid_t pid = ctl->link.pid;
    runtime_link_deinit(&ctl->link);
    TRY(attach_link(&ctl->link, pid));
    TRY(runtime_link_look(&ctl->link, &ctl->header));
    return ask_and_wait(ctl, REGION_REQUEST_TRIM);
}

struct error *ctl_trim(struct ctl *ctl)
{
    int64_t before = ledger_quick_rss(ctl->link.pid);
    TRY(ask_for_trim(ctl));
    if (!ctl->header.memory.trim_supported)
        return error_hint(error_new(STATUS_FAILED, "the allocator of %s (%d) has no call that returns free memory",
                                    ctl->name, (int)ctl->link.pid),
                          "glibc, jemalloc, tcmalloc and mimalloc have one, if they are shared libraries.");
    int64_t after = ledger_quick_rss(ctl->link.pid);
    if (after <= 0)
        return error_new(STATUS_NO_PROCESS, "%s (%d) has ended", ctl->name, (int)ctl->link.pid);
    print_trim(ctl, before, after);
    return NULL;
}
