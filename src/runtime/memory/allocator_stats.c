#include "runtime/memory/allocator_stats.h"

#include <string.h>

#include "runtime/next.h"
#include "runtime/os/sys.h"

enum {
    RUN_TIME_PER_COST = 1000,
    FIRST_CREDIT_NANOSECONDS = 5000000, /* for one costly reading early in a run */
    NANOSECONDS_PER_FREE_CHUNK = 30,
    LEAST_CHUNK = 32,
    MOST_PAGES_SURVEYED = 64,
};

static uint64_t spent, last_cost; /* in nanoseconds of CPU time */
static int64_t last_fall_from_peak;

/* The region has room for the statistics of one allocator, the one behind malloc(). */
static const struct allocator_controls *controls(void)
{
    static const struct allocator_controls none;
    return binding.is_bypassed ? &none : &malloc_allocator.controls;
}

void allocator_stats_begin(void)
{
    spent = last_cost = 0;
    last_fall_from_peak = 0;
}

/* ---- Keeping the cost of readings within a thousandth of the run time ---- */

static int64_t live_bytes(const struct thread *self)
{
    return load_relaxed(&region_header()->published) + self->heap.drift;
}

/* Returns how far the heap has fallen from its peak, which is roughly how much the allocator holds in free chunks. */
static int64_t fall_from_peak(const struct thread *self)
{
    return load_relaxed(&region_header()->high) - live_bytes(self);
}

static uint64_t mean_freed_size(const struct thread *self)
{
    uint64_t frees = 1, freed = 0;
    uint32_t index = self->lane.newest_page;
    for (int i = 0; index && i < MOST_PAGES_SURVEYED; i++, index = page_at(index)->next_in_lane) {
        const struct region_cell_page *page = (const struct region_cell_page *)page_at(index);
        for (uint32_t cell = 0; page->page.kind == REGION_PAGE_CELLS && cell < page->page.count; cell++) {
            if (page->keys[cell].kind == REGION_CELL_HEAP || page->keys[cell].kind == REGION_CELL_SAMPLED) {
                frees += load_relaxed(&page->cells[cell].frees);
                freed += load_relaxed(&page->cells[cell].freed);
            }
        }
    }
    return freed / frees > LEAST_CHUNK ? freed / frees : LEAST_CHUNK;
}

/* glibc visits every free chunk, so a reading just after a program has freed millions would take far longer than the
 * one before it. */
static uint64_t likely_cost(const struct thread *self)
{
    int64_t fall = fall_from_peak(self) - last_fall_from_peak;
    if (!controls()->mallinfo || fall < (int64_t)1 << 20)
        return last_cost;
    return last_cost + (uint64_t)fall / mean_freed_size(self) * NANOSECONDS_PER_FREE_CHUNK;
}

bool allocator_stats_are_affordable(const struct thread *self)
{
    struct region_header *header = region_header();
    uint64_t total = spent + likely_cost(self), now = sys_clock(CLOCK_MONOTONIC);
    if (total <= FIRST_CREDIT_NANOSECONDS + (now - header->started) / RUN_TIME_PER_COST)
        return true;
    store_relaxed(&header->memory.stats_due, now + NANOSECONDS);
    return false;
}

/* ---- The allocators ---- */

static void add_field(struct region_allocator_stats *stats, const char *name, uint64_t value)
{
    memcpy(stats->fields[stats->field_count].name, name, strlen(name) + 1);
    stats->fields[stats->field_count++].value = value;
}

/* Before glibc 2.33 the fields have 32 bits, and wrap round without a sign of it. They are used only while the process
 * has never come near that size. */
static bool ask_old_glibc(struct glibc_statistics *answer)
{
    enum {
        SAFE_SIZE = 1 << 30
    };
    struct rusage usage = {0};
    sys(getrusage, RUSAGE_SELF, &usage);
    if (usage.ru_maxrss > SAFE_SIZE / 1024 || load_relaxed(&region_header()->high) > SAFE_SIZE)
        return false;
    struct glibc_narrow_statistics narrow = controls()->mallinfo();
    for (size_t i = 0; i < GLIBC_STATISTICS; i++)
        answer->fields[i] = narrow.fields[i];
    return true;
}

static void ask_glibc(struct region_allocator_stats *stats)
{
    static const char names[GLIBC_STATISTICS][sizeof "uordblks"] = {
        "arena", "ordblks", "smblks", "hblks", "hblkhd", "usmblks", "fsmblks", "uordblks", "fordblks", "keepcost"};
    struct glibc_statistics answer;
    if (controls()->mallinfo2)
        answer = controls()->mallinfo2();
    else if (!ask_old_glibc(&answer))
        return;
    for (size_t i = 0; i < GLIBC_STATISTICS; i++)
        add_field(stats, names[i], answer.fields[i]);
}

static void ask_jemalloc(struct region_allocator_stats *stats)
{
    static const char names[][REGION_FIELD_NAME_SIZE] = {"stats.allocated", "stats.active", "stats.metadata",
                                                         "stats.resident",  "stats.mapped", "stats.retained"};
    uint64_t epoch = 1;
    controls()->mallctl("epoch", NULL, NULL, &epoch, sizeof epoch);
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        size_t value, size = sizeof value;
        if (controls()->mallctl(names[i], &value, &size, NULL, 0) == 0)
            add_field(stats, names[i], value);
    }
}

static void ask_tcmalloc(struct region_allocator_stats *stats)
{
    static const char names[][REGION_FIELD_NAME_SIZE] = {
        "generic.current_allocated_bytes",    "generic.heap_size",
        "generic.total_physical_bytes",       "tcmalloc.pageheap_free_bytes",
        "tcmalloc.pageheap_unmapped_bytes",   "tcmalloc.central_cache_free_bytes",
        "tcmalloc.transfer_cache_free_bytes", "tcmalloc.thread_cache_free_bytes",
    };
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        size_t value;
        if (controls()->get_property(names[i], &value))
            add_field(stats, names[i], value);
    }
}

static void ask_mimalloc(struct region_allocator_stats *stats)
{
    size_t times[3], rss[2], commit, peak_commit, faults;
    controls()->mi_process_info(&times[0], &times[1], &times[2], &rss[0], &rss[1], &commit, &peak_commit, &faults);
    add_field(stats, "current_commit", commit);
    add_field(stats, "peak_commit", peak_commit);
    add_field(stats, "page_faults", faults);
}

/* A thread that exits and one that serves a request may both get here. The later one drops its reading. */
static void publish(struct region_memory *memory, const struct region_allocator_stats *stats)
{
    uint32_t version = load_relaxed(&memory->stats_version);
    if (version % 2 || !atomic_compare_exchange_strong(&memory->stats_version, &version, version + 1))
        return;
    memory->stats = *stats;
    store_release(&memory->stats_version, version + 2);
}

void allocator_stats_take(const struct thread *self, uint64_t since_cpu)
{
    struct region_header *header = region_header();
    struct region_allocator_stats stats = {0};
    int saved_errno = errno;
    if (controls()->mallinfo)
        ask_glibc(&stats);
    else if (controls()->mallctl)
        ask_jemalloc(&stats);
    else if (controls()->get_property)
        ask_tcmalloc(&stats);
    else if (controls()->mi_process_info)
        ask_mimalloc(&stats);
    errno = saved_errno;
    stats.time = sys_clock(CLOCK_MONOTONIC);
    stats.live = live_bytes(self);
    stats.high = load_relaxed(&header->high);
    publish(&header->memory, &stats);

    last_fall_from_peak = fall_from_peak(self);
    last_cost = sys_clock(CLOCK_THREAD_CPUTIME_ID) - since_cpu;
    spent += last_cost;
    store_relaxed(&header->memory.stats_due, stats.time + last_cost * RUN_TIME_PER_COST);
}

static bool trim(const struct allocator_controls *api)
{
    if (api->malloc_trim)
        api->malloc_trim(0);
    else if (api->mallctl) /* 4096 is MALLCTL_ARENAS_ALL. */
        return api->mallctl("arena.4096.purge", NULL, NULL, NULL, 0) == 0;
    else if (api->release_free_memory)
        api->release_free_memory();
    else if (api->mi_collect)
        api->mi_collect(true);
    else
        return false;
    return true;
}

bool allocators_trim(void)
{
    int saved_errno = errno;
    bool is_supported = false;
    FOR_EACH_ALLOCATOR (allocator)
        is_supported |= !binding.is_bypassed && trim(&allocator->controls);
    errno = saved_errno;
    return is_supported;
}
