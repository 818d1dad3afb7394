#include "analysis/memory/object_heaps.h"

#include "base/clock.h"
#include "base/text.h"
#include "store/read_memory.h"

/* A reading this close to the end of a process is the one that the runtime takes as it exits. */
#define EXIT_READING_LEAD (50 * NS_PER_MS)

bool notice_is_of_object_heap(const struct notice *notice)
{
    return !notice->is_warning && text_equal(notice->kind, "unseen-allocator");
}

/* The kernel's high-water mark is a bound only if it was read at the end, and if nothing was swapped out. */
static int64_t bound_of(const struct process *process, const ledger_points *points)
{
    if (!points->count || !process->ending || !text_equal(process->ending, "exit") ||
        VEC_LAST(points).time < process->ended - EXIT_READING_LEAD)
        return UNKNOWN;
    VEC_FOREACH (point, points)
        if (point->swap > 0)
            return UNKNOWN;
    return VEC_LAST(points).highest_rss;
}

struct error *object_heaps_read_bound(const struct filter *filter, int64_t *bound)
{
    const struct recording *recording = filter->recording;
    *bound = 0;
    for (uint32_t id = 1; id < recording->notice_count && *bound != UNKNOWN; id++) {
        const struct notice *notice = &recording->notices[id];
        if (!notice_is_of_object_heap(notice) || !filter->processes[notice->process])
            continue;
        CLEANUP(vec_deinit) ledger_points points = {0};
        TRY(read_ledger_points(recording->reader, notice->process, &points));
        int64_t most = bound_of(&recording->processes[notice->process], &points);
        *bound = most <= 0 || most > INT64_MAX / 2 - *bound ? UNKNOWN : *bound + most;
    }
    return NULL;
}
