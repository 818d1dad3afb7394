#include "runtime/leaks/leak_scan.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <string.h>

#include "runtime/control.h"
#include "runtime/cpu/signals.h"
#include "runtime/environment.h"
#include "runtime/leaks/leak_graph.h"
#include "runtime/leaks/leak_report.h"
#include "runtime/leaks/leak_restart.h"
#include "runtime/leaks/leak_roots.h"
#include "runtime/leaks/leak_slack.h"
#include "runtime/memory/memory_stack.h"
#include "runtime/next.h"
#include "runtime/os/descriptors.h"
#include "runtime/os/lock.h"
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

struct exec_call {
    const char *path;
    char *const *arguments, *const *environment;
};

/* The scan runs on a stack of its own, since the program's may be small, and must not be littered with block addresses.
 */
struct scan {
    _Alignas(16) char stack[SCAN_STACK_SIZE];
    struct thread *self;
    struct unwind_regs regs;
    struct region_scan *result;
    const struct exec_call *exec; /* NULL unless the thread is about to make one */
    struct parked_threads threads;
    struct leak_marker marker;
    struct leak_graph graph;
};

static _Atomic int scanner; /* the tid of the thread that scans, or 0 */

static bool glib_uses_malloc;

void leak_scan_init(void)
{
    const char *slices = environment_get(environment_of_process(), "G_SLICE");
    glib_uses_malloc = slices && (strstr(slices, "always-malloc") || strcmp(slices, "all") == 0);
    leak_roots_init();
    leak_restart_init();
}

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

static void count_threads(struct scan *scan)
{
    struct region_scan *result = scan->result;
    result->threads = 1;
    for (const struct parked_thread *thread = scan->threads.items; thread < scan->threads.items + scan->threads.count;
         thread++) {
        result->threads += thread->parking != PARKING_GONE;
        result->silent_threads += thread->parking == PARKING_SILENT;
        if (thread->parking == PARKING_DONE)
            result->broken_calls += !leak_restart_prepare(scan->self, thread->context, thread->call_to_restart);
    }
}

static bool are_threads_listed(const struct scan *scan)
{
    return scan->threads.are_from_proc || libc_has_one_thread();
}

/* Returns whether a module calls a function that frees blocks and has no hook.
 *
 * The loader's list of modules can be followed only while no thread can be changing it. Its first module, the
 * executable, always stays. */
static bool examine_imports(bool is_frozen)
{
    bool is_list_stable = is_frozen && _r_debug.r_state == RT_CONSISTENT, frees_unseen = false;
    for (const struct link_map *module = _r_debug.r_map; module; module = is_list_stable ? module->l_next : NULL) {
        leak_slack_examine(module);
        frees_unseen |= allocators_are_freed_unseen_by(module);
    }
    return frees_unseen;
}

static uint32_t find_limits(const struct scan *scan)
{
    const struct leak_marker *marker = &scan->marker;
    bool misses_frees = examine_imports(marker->space.is_frozen) || binding.misses_frees ||
                        marker->index.has_stale_block || load_relaxed(&region_header()->losses[REGION_MISSED_FREES]);
    return (misses_frees ? REGION_SCAN_UNSEEN_FREES : 0) | (binding.misses_library ? REGION_SCAN_UNSEEN_LIBRARY : 0) |
           (marker->space.areas.have_slice_allocator && !glib_uses_malloc ? REGION_SCAN_GLIB_SLICES : 0) |
           (leak_roots_guess_tls() ? REGION_SCAN_GUESSED_TLS : 0) |
           (leak_slack_is_unknown() ? REGION_SCAN_UNKNOWN_SLACK : 0) |
           (are_threads_listed(scan) ? 0 : REGION_SCAN_UNLISTED_THREADS);
}

static void mark(struct scan *scan)
{
    struct leak_marker *marker = &scan->marker;
    struct region_scan *result = scan->result;
    marker->space.is_frozen = !result->silent_threads && are_threads_listed(scan);
    result->limits = find_limits(scan);
    marker->space.has_stale_blocks = result->limits & REGION_SCAN_UNSEEN_FREES;
    leak_marker_prepare(marker);
    if (result->is_graph)
        leak_graph_begin(&scan->graph, marker, result->started);
    leak_mark_roots(marker, &scan->threads, scan->self, &scan->regs);
    if (scan->exec) {
        leak_mark_word(marker, (uintptr_t)scan->exec->path);
        leak_mark_list(marker, scan->exec->arguments);
        leak_mark_list(marker, scan->exec->environment);
    }
    if (result->is_cautious || binding.misses_library)
        leak_mark_unknown_memory(marker);
    if (!result->is_graph)
        leak_mark_rest(marker);
    result->protected_bytes = marker->space.protected_bytes;
    result->unread_bytes = marker->space.unread_bytes;
}

static enum region_scan_failure report(struct scan *scan)
{
    bool is_whole =
        scan->result->is_graph ? leak_graph_end(&scan->graph, scan->result) : leak_report(&scan->marker, scan->result);
    return is_whole ? REGION_SCAN_SUCCEEDED : REGION_SCAN_NO_MEMORY;
}

/* This runs in descriptors_run(), perhaps on a helper thread. */
static void park_and_scan(void *context)
{
    struct scan *scan = context;
    enum region_scan_failure failure = leak_threads_park(&scan->threads, scan->self, scan->result->at_exit);
    count_threads(scan);
    if (!failure) {
        if (!(failure = leak_space_init(&scan->marker.space))) {
            mark(scan);
            failure = report(scan);
        }
        leak_space_deinit(&scan->marker.space);
    }
    leak_threads_release(&scan->threads);
    scan->result->failure = failure;
}

static void examine(struct scan *scan)
{
    if (!leak_index_init(&scan->marker.index))
        scan->result->failure = REGION_SCAN_NO_MEMORY;
    else if (scan->result->is_listing)
        scan->result->failure = report(scan);
    else if (scan->marker.index.count)
        descriptors_run(park_and_scan, scan);
    else
        scan->result->threads = 1;
}

static void run(void *context)
{
    struct scan *scan = context;
    if (!control_pause(scan->self)) {
        scan->result->failure = REGION_SCAN_INSIDE_HOOK;
        return;
    }
    examine(scan);
    leak_index_deinit(&scan->marker.index);
    control_resume();
}

static NOINLINE void run_on_own_stack(struct thread *self, enum leak_scan_mode mode, const struct exec_call *exec,
                                      struct region_scan *result)
{
    struct scan *scan = private_alloc(sizeof *scan);
    if (!scan) {
        result->failure = REGION_SCAN_NO_MEMORY;
        return;
    }
    scan->self = self;
    scan->exec = exec;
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

static void scan_and_record(struct thread *self, enum leak_scan_mode mode, const struct exec_call *exec, bool is_graph)
{
    const struct region_header *header = region_header();
    uint64_t mask = become_scanner(self);
    struct region_scan result = {
        .record.size = sizeof result,
        .started = sys_clock(CLOCK_MONOTONIC),
        .is_listing = mode == LEAK_LIST_ONLY,
        .at_exit = mode == LEAK_SCAN_AT_EXIT,
        .is_graph = is_graph,
        .is_before_exec = exec != NULL,
        .is_cautious = mode != LEAK_LIST_ONLY && (header->origin != REGION_ORIGIN_EXEC || header->heap_late ||
                                                  header->most_heap_interval != REGION_HEAP_EXACT),
    };
    if (!is_graph)
        write_record(REGION_RECORD_SCAN_BEGIN, &result);
    /* A listing needs only that the blocks in the table stand for themselves: the heap may have been stopped. */
    bool is_exact =
        control_settings()->heap_interval == REGION_HEAP_EXACT && header->allocator != REGION_ALLOCATOR_BUILT_IN;
    if (!is_exact && !(result.is_listing && header->most_heap_interval == REGION_HEAP_EXACT))
        result.failure = REGION_SCAN_NOT_EXACT;
    else
        run_on_own_stack(self, mode, exec, &result);
    result.ended = sys_clock(CLOCK_MONOTONIC);
    write_record(is_graph ? REGION_RECORD_GRAPH_END : REGION_RECORD_SCAN_END, &result);

    scanner = 0;
    sys(futex, &scanner, FUTEX_WAKE_PRIVATE, INT_MAX);
    signals_set_mask(mask);
}

void leak_scan(struct thread *self, enum leak_scan_mode mode)
{
    scan_and_record(self, mode, NULL, false);
}

void leak_scan_graph(struct thread *self, enum leak_scan_mode mode)
{
    scan_and_record(self, mode, NULL, true);
}

/* A shell tries each folder of PATH in turn, so an exec that is sure to fail is not worth a scan. */
void leak_scan_before_exec(const char *path, char *const *arguments, char *const *environment)
{
    if (!control_settings()->leaks)
        return;
    long error = sys(faccessat, AT_FDCWD, path, F_OK);
    if (error == -EFAULT || (error == -ENOENT && path[0] == '/'))
        return;
    struct thread *self = thread_enter();
    if (!self)
        return;
    scan_and_record(self, LEAK_SCAN_CALLED, &(struct exec_call){path, arguments, environment}, false);
    thread_leave(self);
}
