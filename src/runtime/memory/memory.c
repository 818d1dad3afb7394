#include "runtime/memory/memory.h"

#include <sys/prctl.h>

#include "runtime/leaks/leak_scan.h"
#include "runtime/leaks/leak_threads.h"
#include "runtime/memory/allocator_stats.h"
#include "runtime/memory/ledger_exit.h"
#include "runtime/memory/mapping_ranges.h"
#include "runtime/memory/memory_stack.h"
#include "runtime/os/sys.h"

static long first_seccomp_mode;

void memory_begin_image(void)
{
    static bool has_begun;
    if (!has_begun) {
        has_begun = true;
        first_seccomp_mode = sys(prctl, PR_GET_SECCOMP);
        memory_stack_init();
        leak_scan_init();
    }
    ranges_begin();
    allocator_stats_begin();
    leak_scan_begin();
}

/* Returns false if the request must wait for another call to the allocator. */
static bool serve(struct thread *self, enum region_memory_request request)
{
    if (request == REGION_REQUEST_SCAN || request == REGION_REQUEST_LIST) {
        leak_scan(self, request == REGION_REQUEST_SCAN ? LEAK_SCAN_NOW : LEAK_LIST_ONLY);
        return true;
    }
    if (request == REGION_REQUEST_GRAPH) {
        leak_scan_graph(self, LEAK_SCAN_NOW);
        return true;
    }
    uint64_t since_cpu = sys_clock(CLOCK_THREAD_CPUTIME_ID);
    if (request == REGION_REQUEST_STATISTICS && !allocator_stats_are_affordable(self))
        return true;
    /* Statistics are asked for again soon, and to keep the request open would slow every hook meanwhile. */
    if (!memory_stack_allows_allocator(self, true))
        return request == REGION_REQUEST_STATISTICS;
    if (request == REGION_REQUEST_TRIM) {
        store_relaxed(&region_header()->memory.trim_supported, allocators_trim());
        since_cpu = sys_clock(CLOCK_THREAD_CPUTIME_ID);
    }
    allocator_stats_take(self, since_cpu);
    return true;
}

bool memory_serve(struct thread *self, enum control_context context)
{
    struct region_memory *memory = &region_header()->memory;
    if (context != CONTROL_IN_HOOK)
        return !load_relaxed(&memory->requests);
    uint32_t requests = atomic_exchange(&memory->requests, 0), postponed = 0;
    for (enum region_memory_request request = 0; request < REGION_REQUEST_KINDS; request++) {
        if (!(requests & 1U << request))
            continue;
        if (serve(self, request))
            memory->served[request]++;
        else
            postponed |= 1U << request;
    }
    memory->requests |= postponed;
    return !postponed;
}

void memory_at_exit(struct thread *self)
{
    /* A filter that the program has installed may kill it for opening a file. */
    if (sys(prctl, PR_GET_SECCOMP) == first_seccomp_mode)
        ledger_read_at_exit(self);
    if (control_settings()->leaks)
        leak_scan(self, LEAK_SCAN_AT_EXIT);
    if (control_settings()->retainers)
        leak_scan_graph(self, LEAK_SCAN_AT_EXIT);
}

void memory_on_signal(struct thread *self, const siginfo_t *info, ucontext_t *context)
{
    leak_threads_on_signal(self, info, context);
}

void memory_large_block_added(uintptr_t address, uint64_t size)
{
    ranges_drop(RANGES_OF_BLOCKS, address);
    ranges_add(RANGES_OF_BLOCKS, address, address + size, REGION_RANGE_LARGE_BLOCK, 0);
}

void memory_large_block_removed(uintptr_t address)
{
    ranges_drop(RANGES_OF_BLOCKS, address);
}
