#include "runtime/memory/allocator_stats.h"

#include <sys/resource.h>

#include "runtime/heap/patched_allocators.h"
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
    if (!malloc_allocator.controls.mallinfo || !malloc_allocator.is_used || fall < (int64_t)1 << 20)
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

static void add_value(struct region_allocator_stats *stats, size_t field, uint64_t value)
{
    stats->given |= UINT64_C(1) << field;
    stats->values[field] += value;
}

/* Before glibc 2.33 the fields have 32 bits, and wrap round without a sign of it. They are used only while the process
 * has never come near that size. */
static bool ask_old_glibc(const struct allocator_controls *controls, struct glibc_statistics *answer)
{
    enum {
        SAFE_SIZE = 1 << 30
    };
    struct rusage usage = {0};
    sys(getrusage, RUSAGE_SELF, &usage);
    if (usage.ru_maxrss > SAFE_SIZE / 1024 || load_relaxed(&region_header()->high) > SAFE_SIZE)
        return false;
    struct glibc_narrow_statistics narrow = controls->mallinfo();
    for (size_t i = 0; i < GLIBC_STATISTICS; i++)
        answer->fields[i] = narrow.fields[i];
    return true;
}

static void ask_glibc(const struct allocator_controls *controls, struct region_allocator_stats *stats)
{
    struct glibc_statistics answer;
    if (controls->mallinfo2)
        answer = controls->mallinfo2();
    else if (!ask_old_glibc(controls, &answer))
        return;
    for (size_t i = 0; i < GLIBC_STATISTICS; i++)
        add_value(stats, i, answer.fields[i]);
}

static bool ask_by_name(const struct allocator_controls *controls, const struct region_field *field, size_t *value)
{
    if (field->allocator == REGION_ALLOCATOR_JEMALLOC && controls->mallctl)
        return controls->mallctl(field->name, value, &(size_t){sizeof *value}, NULL, 0) == 0;
    return field->allocator == REGION_ALLOCATOR_TCMALLOC && controls->get_property &&
           controls->get_property(field->name, value);
}

/* Its three fields are the last. */
static void ask_mimalloc(const struct allocator_controls *controls, struct region_allocator_stats *stats)
{
    size_t times[3], rss[2], values[3];
    controls->mi_process_info(&times[0], &times[1], &times[2], &rss[0], &rss[1], &values[0], &values[1], &values[2]);
    for (size_t i = 0; i < 3; i++)
        add_value(stats, REGION_ALLOCATOR_FIELDS - 3 + i, values[i]);
}

static void ask(const struct allocator_controls *controls, struct region_allocator_stats *stats)
{
    if (controls->mallinfo)
        ask_glibc(controls, stats);
    if (controls->mi_process_info)
        ask_mimalloc(controls, stats);
    if (controls->mallctl) /* This refreshes jemalloc's statistics. */
        controls->mallctl("epoch", NULL, NULL, &(uint64_t){1}, sizeof(uint64_t));
    size_t value;
    for (size_t i = 0; i < REGION_ALLOCATOR_FIELDS; i++)
        if (ask_by_name(controls, region_allocator_field(i), &value))
            add_value(stats, i, value);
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
    patched_allocators_hold();
    FOR_EACH_ALLOCATOR (allocator)
        if (allocator_can_be_asked(allocator))
            ask(&allocator->controls, &stats);
    patched_allocators_release();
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
    patched_allocators_hold();
    FOR_EACH_ALLOCATOR (allocator)
        is_supported |= allocator_can_be_asked(allocator) && trim(&allocator->controls);
    patched_allocators_release();
    errno = saved_errno;
    return is_supported;
}
