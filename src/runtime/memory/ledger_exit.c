#include "runtime/memory/ledger_exit.h"

#include <fcntl.h>
#include <sys/resource.h>

#include "runtime/channel.h"
#include "runtime/memory/allocator_stats.h"
#include "runtime/memory/mapping_ranges.h"
#include "runtime/memory/memory_pages.h"
#include "runtime/memory/memory_stack.h"
#include "runtime/os/descriptors.h"
#include "runtime/os/private.h"
#include "runtime/records.h"

#define NOTABLE_LIFE (NANOSECONDS / 10)
#define MOST_BYTES_PROBED (UINT64_C(16) << 30)

enum {
    NOTABLE_HEAP = 8 << 20,
    MOST_TEXT = 8 << 20
};

struct workspace {
    struct page_map pages;
    uint64_t probed;
    char text[REGION_MAX_RECORD - sizeof(struct region_text)];
};

/* Unlike the heap's peak, this also shows the memory of an allocator that the hooks do not see. */
static bool has_been_large(void)
{
    struct rusage usage = {0};
    sys(getrusage, RUSAGE_SELF, &usage);
    return usage.ru_maxrss >= 2 * NOTABLE_HEAP / 1024;
}

static bool is_worth_reading(void)
{
    const struct region_header *header = region_header();
    const struct region_invitation *invitation = channel_invitation();
    if (!invitation && !load_relaxed(&header->epoch))
        return false;
    return (invitation && header->parent_pid == invitation->recorder_pid) ||
           load_relaxed(&header->high) >= NOTABLE_HEAP ||
           sys_clock(CLOCK_MONOTONIC) - header->started >= NOTABLE_LIFE ||
           (header->origin == REGION_ORIGIN_EXEC && has_been_large());
}

static void measure_range(void *context, struct region_range *range)
{
    struct workspace *work = context;
    uintptr_t start = range->start, end = range->end, resident = 0;
    if (start >= end || end - start > MOST_BYTES_PROBED - work->probed)
        return;
    work->probed += end - start;
    while (start < end) {
        uintptr_t run_end = page_map_next_run(&work->pages, PAGE_IS_RESIDENT, &start, end);
        resident += run_end - start;
        start = run_end;
    }
    range->resident = resident;
}

/* Returns the file's size, or 0 if it could not be copied whole. */
static uint64_t copy_file(struct workspace *work, const char *path, uint32_t kind)
{
    long fd = sys_descriptor(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC), length = -1;
    uint64_t size = 0;
    if (fd < 0)
        return 0;
    while (size < MOST_TEXT && (length = sys(read, fd, work->text, sizeof work->text)) > 0) {
        record_text(REGION_PAGE_EVENTS, kind, work->text, (size_t)length);
        size += (uint64_t)length;
    }
    sys(close, fd);
    return length == 0 ? size : 0;
}

/* The child of a raw fork may have inherited the allocator's locks held; one that has allocated since has not. */
static void ask_allocator(struct thread *self)
{
    const struct region_header *header = region_header();
    uint64_t since_cpu = sys_clock(CLOCK_THREAD_CPUTIME_ID);
    if ((header->origin != REGION_ORIGIN_FORK || header->memory.stats.time) && allocator_stats_are_affordable(self) &&
        memory_stack_allows_allocator(self, false))
        allocator_stats_take(self, since_cpu);
}

static void read_proc(void *context)
{
    struct workspace *work = context;
    page_map_open(&work->pages);
    if (work->pages.fd >= 0)
        ranges_for_each(measure_range, work);
    page_map_close(&work->pages);

    uint64_t smaps_size = copy_file(work, "/proc/thread-self/smaps", REGION_RECORD_EXIT_SMAPS);
    uint64_t rollup_size = copy_file(work, "/proc/thread-self/smaps_rollup", REGION_RECORD_EXIT_ROLLUP);
    /* getrusage() would include the peak of the image before the last exec. */
    int64_t highest_rss = memory_status_size("\nVmHWM:");
    struct region_exit_reading *reading = record_reserve(REGION_PAGE_EVENTS, sizeof *reading, NULL);
    if (reading) {
        reading->time = sys_clock(CLOCK_MONOTONIC);
        reading->smaps_size = smaps_size;
        reading->rollup_size = rollup_size;
        reading->highest_rss = highest_rss > 0 ? (uint64_t)highest_rss : 0;
        record_publish(&reading->record, REGION_RECORD_EXIT_READING);
    }
}

void ledger_read_at_exit(struct thread *self)
{
    struct workspace *work = is_worth_reading() ? private_alloc(sizeof *work) : NULL;
    if (!work)
        return;
    ask_allocator(self);
    descriptors_run(read_proc, work);
    private_free(work);
}
