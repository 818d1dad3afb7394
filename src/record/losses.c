/* Writes the notices that tell what a recording lacks: events that were lost, and programs that were not recorded. */
#include "record/state.h"

#include <signal.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/units.h"
#include "record/unseen_allocator.h"

#define MORE_MEMORY "raise the program's limits on memory and file size (ulimit -v, -f), or use --heap sampled"

static const struct {
    struct store_notice notice;
    const char *message;
} loss_notices[REGION_LOSS_KINDS] = {
    [REGION_LOST_HEAP_EVENTS] = {{"lost-heap-events", "heap", MORE_MEMORY, true},
                                 "some allocations or frees were not counted: Sonde had no memory for them, or a "
                                 "signal handler that interrupted the allocator made them, jumped or exited"},
    [REGION_LOST_CPU_SAMPLES] = {{"lost-cpu-samples", "cpu", MORE_MEMORY, true},
                                 "some CPU samples were dropped: Sonde had no memory for them"},
    [REGION_LOST_RECORDS] = {{"lost-records", NULL, MORE_MEMORY, true},
                             "some facts about modules or children were dropped: Sonde had no memory for them"},
    [REGION_UNMATCHED_FREES] =
        {{"unmatched-frees", "heap", NULL, false},
         "some freed blocks were never seen allocated, as happens when code calls the allocator by another name"},
    [REGION_MISSED_FREES] =
        {{"missed-frees", "heap", NULL, false},
         "some blocks were freed unseen, by code that calls the allocator by another name; each counts as "
         "freed when its address was used again"},
    [REGION_UNSEEN_LIBRARIES] =
        {{"unseen-library", "heap", "open the library with dlopen, and without RTLD_DEEPBIND", true},
         "the allocations and frees of a library opened with dlmopen or RTLD_DEEPBIND are not seen"},
    [REGION_LOST_LABELS] = {{"lost-labels", NULL, "use at most 12 keys, each of 1 to 63 bytes and without '='", false},
                            "some labels were refused, so their work was counted without them"},
    [REGION_UNSAMPLED_THREADS] = {{"unsampled-threads", "cpu",
                                   "raise the limit on pending signals (ulimit -i), and allow timer_create", true},
                                  "some threads were not sampled: no timer could be made for them"},
    [REGION_PERF_REFUSED] =
        {{"timer-fallback", "cpu", "the full rate needs Linux 5.13 or newer, and sysctl kernel.perf_event_paranoid=2",
          false},
         "perf events were refused, so CPU was sampled at the kernel's tick, below the rate asked for"},
};

static void report_unseen_allocator(struct image *image)
{
    bool is_late = image->view.header->follows_allocator;
    CLEANUP(free) char *remedy = unseen_heap_remedy(image->recorder, unseen_allocator_remedy(image->view.header));
    struct store_notice notice = {"built-in-allocator", "heap", remedy, true};
    image->allocator_is_noted = true;
    if (is_late)
        notice.kind = "loaded-after-allocator";
    recorder_notice(image->recorder, image, &notice, "%s %s, so its allocations are not seen", image_name(image),
                    unseen_allocator_cause(image->view.header));
}

static void report_gap(struct image *image, const struct store_notice *notice, const char *what, bool *is_noted)
{
    if (!*is_noted)
        recorder_notice(image->recorder, image, notice, "%s was switched off in %s for part of the time", what,
                        image_name(image));
    *is_noted = true;
}

/* Switching that the recorder did itself, as it came or left, leaves no gap in the recording. */
static void report_gaps(struct image *image)
{
    static const struct store_notice cpu = {"cpu-switched-off", "cpu"}, heap = {"heap-switched-off", "heap"};
    const struct record_settings *settings = &image->recorder->settings;
    const struct region_header *header = image->view.header;
    if (!settings->passive && image->ending == ENDING_DETACHED)
        return;
    bool is_settled = header->applied_serial == header->wanted_serial;
    bool covers_whole_life = settings->passive || settings->mode != RECORD_ATTACH;
    if (header->most_cpu_hz && (covers_whole_life ? header->cpu_was_off : is_settled && !header->applied.cpu_hz))
        report_gap(image, &cpu, "CPU sampling", &image->cpu_gap_is_noted);
    if (header->most_heap_interval && is_settled && header->applied.heap_interval == REGION_HEAP_OFF)
        report_gap(image, &heap, "counting of allocations", &image->heap_gap_is_noted);
}

void losses_report(struct image *image)
{
    const struct region_header *header = image->view.header;
    for (size_t kind = 0; kind < REGION_LOSS_KINDS; kind++) {
        uint64_t count = atomic_load_explicit(&header->losses[kind], memory_order_relaxed);
        if (!loss_notices[kind].message || count <= image->losses[kind] || count > INT64_MAX)
            continue;
        struct store_notice notice = loss_notices[kind].notice;
        notice.count = count - image->losses[kind];
        image->losses[kind] = count;
        recorder_notice(image->recorder, image, &notice, "%s", loss_notices[kind].message);
    }
    if (header->allocator == REGION_ALLOCATOR_BUILT_IN &&
        (header->most_heap_interval || header->wanted.heap_interval) && !image->allocator_is_noted)
        report_unseen_allocator(image);
    report_gaps(image);
}

void image_note_damage(struct image *image)
{
    static const struct store_notice notice = {
        "damaged-region", NULL, "look for a stray write in the program, with valgrind or AddressSanitizer", true};
    if (!image->is_damaged)
        recorder_notice(image->recorder, image, &notice, "Sonde's counters in %s were overwritten", image_name(image));
    image->is_damaged = true;
}

/* With --only or --no-follow, programs go unrecorded because the user said so. */
static bool expects_every_program(const struct recorder *recorder)
{
    return recorder->settings.mode == RECORD_RUN && recorder->settings.follow && !recorder->settings.only;
}

static PRINTF_LIKE(2) void report_unrecorded(struct recorder *recorder, const char *format, ...)
{
    static const struct store_notice notice = {
        "unrecorded-process", NULL,
        "a static or setuid program cannot load Sonde's runtime; others need LD_PRELOAD and " REGION_INVITATION_VARIABLE
        " left in their environment, and a sandbox must share Sonde's network namespace or its /tmp",
        true, 1};
    if (!expects_every_program(recorder))
        return;
    va_list arguments;
    va_start(arguments, format);
    CLEANUP(free) char *message = xvformat(format, arguments);
    va_end(arguments);
    recorder->has_unrecorded_process = true;
    recorder_notice(recorder, NULL, &notice, "%s", message);
}

void losses_report_unfollowed(struct image *image, const char *path)
{
    if (image_state(image) == REGION_EXECING)
        image->exec_is_explained = true;
    else
        image->recorder->explained_children++;
    report_unrecorded(image->recorder, "%s was started without Sonde's runtime, and is not recorded", path);
}

/* A child may be killed before it has loaded anything, and one whose exec fails exits with a status that says so. A
 * crash shows that a program ran. */
static bool may_never_have_run(int wait_status)
{
    int number = wait_status_number(wait_status);
    if (WIFSIGNALED(wait_status))
        return number != SIGSEGV && number != SIGBUS && number != SIGILL && number != SIGFPE && number != SIGABRT;
    return number == STATUS_CANNOT_EXECUTE || number == STATUS_NOT_FOUND || number == UINT8_MAX;
}

void losses_report_unrecorded_child(struct recorder *recorder, int wait_status)
{
    if (recorder->explained_children)
        recorder->explained_children--;
    else if (!may_never_have_run(wait_status))
        report_unrecorded(recorder, "a child process did not load Sonde's runtime, and is not recorded");
}

/* An orphan that was killed has lived long enough to outlast its parent, so it is taken to have run. */
void recorder_report_unrecorded_orphan(struct recorder *recorder, int wait_status)
{
    losses_report_unrecorded_child(recorder, WIFSIGNALED(wait_status) ? 0 : wait_status);
}

void losses_report_unrecorded_cpu(struct recorder *recorder, uint64_t by_kernel, uint64_t recorded)
{
    if (!recorder->has_unrecorded_process && recorder->total_images)
        report_unrecorded(recorder,
                          "a descendant is not recorded: the kernel counts at least %s of CPU time for the program and "
                          "its children, and the recorded processes used %s",
                          format_duration((int64_t)by_kernel).text, format_duration((int64_t)recorded).text);
}

/* A program that has only just been executed when the recording ends may still be about to load the runtime. */
static bool has_left_by_exec(const struct image *image)
{
    return image_state(image) == REGION_EXECING &&
           (image->ending == ENDING_GONE ||
            (image->ending == ENDING_DETACHED && recorder_now() - image_ended(image) > NS_PER_SECOND / 2));
}

void losses_report_end(struct image *image)
{
    if (has_left_by_exec(image) && !image->exec_is_explained)
        report_unrecorded(image->recorder,
                          "%s executed a program that did not load Sonde's runtime, and is not recorded",
                          image_name(image));
    if (image->view.lost_chunks) {
        struct store_notice notice = {"lost-chunks", NULL, "raise the limits on open files and memory (ulimit -n, -v)",
                                      true, image->view.lost_chunks};
        recorder_notice(image->recorder, image, &notice, "some of the counters of %s never reached the recorder",
                        image_name(image));
    }
}

void losses_report_nothing(struct recorder *recorder)
{
    static const struct store_notice notice = {"nothing-recorded", NULL, NULL, true};
    if (recorder->settings.mode == RECORD_RUN && !recorder->total_images)
        recorder_notice(recorder, NULL, &notice, "nothing was recorded: %s",
                        recorder->settings.only ? "no executable matched --only"
                                                : "the program never started Sonde's runtime");
}
