#include "runtime/leaks/leak_scan.h"

#include <limits.h>
#include <linux/futex.h>

#include "runtime/control.h"
#include "runtime/cpu/signals.h"
#include "runtime/leaks/leak_report.h"
#include "runtime/leaks/leak_roots.h"
#include "runtime/memory/memory_stack.h"
#include "runtime/os/private.h"
#include "runtime/os/sys.h"
#include "runtime/records.h"

_Static_assert(sizeof(struct region_scan) % REGION_REF_UNIT == 0, "a record's size is copied with it");

enum {
    SCAN_STACK_SIZE = 64 * 1024,
    MOST_SCRUBBED = 16 * 1024, /* of a block, so that large ones cost no more */
    LOWEST_ADDRESS = 64 * 1024,
    ADDRESS_BITS = 48,
};

/* The scan runs on a stack of its own: the program's may be small, and must not be littered with block addresses. */
struct scan {
    _Alignas(16) char stack[SCAN_STACK_SIZE];
    struct thread *self;
    struct unwind_regs regs;
    struct region_scan *result;
    struct leak_marker marker;
};

static _Atomic int scanner; /* the tid of the thread that scans, or 0 */

void leak_scan_begin(void)
{
    scanner = 0;
}

/* The scanner blocks signals and bounds its own waits, so it can only fail to finish if the whole process does. */
bool leak_scan_await(void)
{
    int tid = scanner;
    if (!tid || tid == sys(gettid))
        return false;
    while (scanner == tid)
        sys(futex, &scanner, FUTEX_WAIT_PRIVATE, tid);
    return true;
}

void leak_scrub(void *block, size_t size)
{
    uintptr_t *word = block, *end = word + (size < MOST_SCRUBBED ? size : MOST_SCRUBBED) / sizeof *word;
    for (; word < end; word++)
        if (*word >= LOWEST_ADDRESS && *word >> ADDRESS_BITS == 0)
            *word = 0;
}

static void count_threads(const struct parked_threads *threads, struct region_scan *result)
{
    result->threads = 1;
    for (size_t i = 0; i < threads->count; i++) {
        result->threads += threads->items[i].parking != PARKING_GONE;
        result->silent_threads += threads->items[i].parking == PARKING_SILENT;
    }
}

static enum region_scan_failure mark_and_report(struct scan *scan, const struct parked_threads *threads)
{
    struct leak_marker *marker = &scan->marker;
    struct region_scan *result = scan->result;
    enum region_scan_failure failure = leak_space_init(&marker->space);
    if (!failure) {
        leak_mark_roots(marker, threads, scan->self, &scan->regs);
        if (result->is_cautious)
            leak_mark_unknown_memory(marker);
        leak_mark_rest(marker);
        result->protected_bytes = marker->space.protected_bytes;
        result->unread_bytes = marker->space.unread_bytes;
        failure = leak_report(marker, result) ? REGION_SCAN_SUCCEEDED : REGION_SCAN_NO_MEMORY;
    }
    leak_space_deinit(&marker->space);
    return failure;
}

static enum region_scan_failure examine(struct scan *scan)
{
    if (!leak_index_init(&scan->marker.index))
        return REGION_SCAN_NO_MEMORY;
    if (scan->result->is_listing)
        return leak_report(&scan->marker, scan->result) ? REGION_SCAN_SUCCEEDED : REGION_SCAN_NO_MEMORY;
    struct parked_threads threads;
    enum region_scan_failure failure = leak_threads_park(&threads, scan->result->at_exit);
    count_threads(&threads, scan->result);
    if (!failure)
        failure = mark_and_report(scan, &threads);
    leak_threads_release(&threads);
    return failure;
}

static void run(void *context)
{
    struct scan *scan = context;
    if (!control_pause(scan->self)) {
        scan->result->failure = REGION_SCAN_INSIDE_HOOK;
        return;
    }
    scan->result->failure = examine(scan);
    leak_index_deinit(&scan->marker.index);
    control_resume();
}

static NOINLINE void run_on_own_stack(struct thread *self, enum leak_scan_mode mode, struct region_scan *result)
{
    struct scan *scan = private_alloc(sizeof *scan);
    if (!scan) {
        result->failure = REGION_SCAN_NO_MEMORY;
        return;
    }
    scan->self = self;
    scan->result = result;
    unwind_regs_capture(&scan->regs);
    if (mode == LEAK_SCAN_AT_EXIT || mode == LEAK_SCAN_CALLED)
        memory_stack_leave_exit(self, &scan->regs);
    arch_call_on_stack(scan, run, scan->stack + sizeof scan->stack);
    private_free(scan);
}

/* A thread that must wait its turn steps out of the hook, so that the other scan can park it. */
static uint64_t become_scanner(struct thread *self)
{
    for (;;) {
        uint64_t mask = signals_block_all();
        if (atomic_compare_exchange_strong(&scanner, &(int){0}, self->tid))
            return mask;
        signals_set_mask(mask);
        thread_leave(self);
        leak_scan_await();
        thread_set_state(self, THREAD_BUSY);
    }
}

static void write_record(uint32_t kind, const struct region_scan *result)
{
    struct region_scan *record = record_reserve(REGION_PAGE_EVENTS, sizeof *record, NULL);
    if (!record)
        return;
    *record = *result;
    record_publish(&record->record, kind);
}

void leak_scan(struct thread *self, enum leak_scan_mode mode)
{
    const struct region_header *header = region_header();
    uint64_t mask = become_scanner(self);
    struct region_scan result = {
        .record.size = sizeof result,
        .started = sys_clock(CLOCK_MONOTONIC),
        .is_listing = mode == LEAK_LIST_ONLY,
        .at_exit = mode == LEAK_SCAN_AT_EXIT,
        .is_cautious = mode != LEAK_LIST_ONLY && (header->origin != REGION_ORIGIN_EXEC || header->heap_late ||
                                                  header->most_heap_interval != REGION_HEAP_EXACT),
    };
    write_record(REGION_RECORD_SCAN_BEGIN, &result);
    /* A listing needs only that the blocks in the table stand for themselves: the heap may have been stopped. */
    bool is_exact =
        control_settings()->heap_interval == REGION_HEAP_EXACT && header->allocator != REGION_ALLOCATOR_BUILT_IN;
    if (!is_exact && !(result.is_listing && header->most_heap_interval == REGION_HEAP_EXACT))
        result.failure = REGION_SCAN_NOT_EXACT;
    else
        run_on_own_stack(self, mode, &result);
    result.ended = sys_clock(CLOCK_MONOTONIC);
    write_record(REGION_RECORD_SCAN_END, &result);

    scanner = 0;
    sys(futex, &scanner, FUTEX_WAKE_PRIVATE, INT_MAX);
    signals_set_mask(mask);
}
