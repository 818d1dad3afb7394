#include "record/memory/ledger_probe.h"

#include <errno.h>
#include <fcntl.h>

#include "base/files.h"
#include "record/memory/ledger_cgroup.h"

#define HIGHEST_ADDRESS (UINT64_C(1) << 57)

enum {
    MAX_SMAPS_SIZE = 512 << 20,
    MAX_RANGE_RECORDS = 1 << 16,
    STATS_ATTEMPTS = 100,
    READING_ATTEMPTS = 3,
    TORN_DIVISOR = 50,
    LEAST_TORN = 512 * 1024,
};

static struct error *read_proc(pid_t pid, const char *name, struct buffer *out)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    return file_read(path, MAX_SMAPS_SIZE, out);
}

int64_t ledger_quick_rss(pid_t pid)
{
    CLEANUP(buffer_deinit) struct buffer statm = {0};
    CLEANUP(error_free) struct error *error = read_proc(pid, "statm", &statm);
    const char *resident = strchr(buffer_text(&statm), ' ');
    int64_t pages = !error && resident ? strtoll(resident, NULL, 10) : 0;
    return pages > 0 ? pages * getpagesize() : UNKNOWN;
}

/* ---- What the region says ---- */

static void copy_stats(const struct region_memory *memory, struct region_allocator_stats *stats)
{
    for (int attempt = 0; attempt < STATS_ATTEMPTS; attempt++) {
        uint32_t version = atomic_load_explicit(&memory->stats_version, memory_order_acquire);
        *stats = memory->stats;
        atomic_thread_fence(memory_order_acquire);
        if (version % 2 == 0 && version == atomic_load_explicit(&memory->stats_version, memory_order_relaxed))
            return;
    }
    *stats = (struct region_allocator_stats){0};
}

/* This is the part of a reading that comes from the runtime inside the process. */
struct inside {
    struct heap_facts facts;
    struct address_hints hints;
};

static void inside_deinit(struct inside *inside)
{
    vec_deinit(&inside->hints.ranges);
    vec_deinit(&inside->hints.segments);
}
DEFINE_DEINIT(inside_deinit, struct inside)

/* jemalloc has four size classes for each doubling. */
static uint64_t rounding_of(enum region_allocator allocator, uint64_t size)
{
    uint64_t step = (UINT64_C(1) << (63 - __builtin_clzll(size | 4))) / 4;
    return allocator == REGION_ALLOCATOR_JEMALLOC ? -size & (step - 1) : 0;
}

static void add_range(struct inside *inside, struct region_range range)
{
    struct heap_facts *facts = &inside->facts;
    int64_t *total = range.kind == REGION_RANGE_LARGE_BLOCK ? &facts->large_bytes : &facts->mapped_bytes;
    if (range.kind == REGION_RANGE_UNUSED || range.start >= range.end || range.end > HIGHEST_ADDRESS ||
        *total > (int64_t)HIGHEST_ADDRESS)
        return;
    *total += (int64_t)(range.end - range.start);
    if (range.kind == REGION_RANGE_SHARED_MAPPING)
        facts->shared_bytes += (int64_t)(range.end - range.start);
    if (range.kind == REGION_RANGE_LARGE_BLOCK)
        facts->large_rounding += (int64_t)rounding_of(facts->allocator, range.end - range.start);
    VEC_PUSH(&inside->hints.ranges, range);
}

static void copy_ranges(struct image *image, struct inside *inside)
{
    region_ref ref = atomic_load_explicit(&image_header(image)->memory.ranges, memory_order_acquire);
    for (int count = 0; ref && count < MAX_RANGE_RECORDS; count++) {
        const struct region_ranges *record = image_resolve(image, ref, sizeof *record);
        if (!record)
            return;
        for (size_t i = 0; i < REGION_RANGES_PER_RECORD; i++)
            add_range(inside, record->ranges[i]);
        ref = record->previous;
    }
}

static int64_t plausible(int64_t bytes)
{
    return MIN(known_or_zero(bytes), (int64_t)HIGHEST_ADDRESS);
}

/* The exact count is that of the last checkpoint. The threads' published total is current, but coarse. */
static int64_t live_now(const struct region_header *header, int64_t counted)
{
    int64_t published = plausible(header->published), error = MAX(plausible(header->peak_margin), REGION_MOST_DRIFT);
    return llabs(published - plausible(counted)) <= error ? plausible(counted) : published;
}

static void inside_read(struct inside *inside, struct image *image, int64_t counted)
{
    const struct region_header *header = image_header(image);
    struct heap_facts *facts = &inside->facts;
    *facts = (struct heap_facts){.allocator = region_main_allocator(header),
                                 .in_use = header->allocators.in_use,
                                 .live = UNKNOWN,
                                 .high = UNKNOWN};
    facts->sees_mappings = header->gate & REGION_GATE_MODE;
    if (header->applied.heap_interval != REGION_HEAP_OFF && facts->allocator != REGION_ALLOCATOR_BUILT_IN) {
        facts->live = live_now(header, counted);
        facts->high = plausible(header->high);
        facts->is_whole = header->most_heap_interval == REGION_HEAP_EXACT && !header->heap_late &&
                          header->origin == REGION_ORIGIN_EXEC;
    }
    copy_stats(&header->memory, &facts->stats);
    copy_ranges(image, inside);
    uint32_t chunk_count = header->chunk_count;
    for (uint32_t i = 0; i < MIN(chunk_count, REGION_MAX_CHUNKS); i++)
        VEC_PUSH(&inside->hints.segments, header->chunks[i].shmid);
}

struct heap_facts ledger_probe_facts(struct image *image)
{
    CLEANUP(inside_deinit) struct inside inside = {0};
    inside_read(&inside, image, image_header(image)->published);
    return inside.facts;
}

static void account(struct image *image, struct inside *inside, char *smaps, struct ledger_reading *reading)
{
    struct ledger_source *rollup = &reading->sources[LEDGER_SMAPS_ROLLUP];
    struct residency pages = residency_from_smaps(smaps, &inside->hints, rollup->fields.count ? NULL : rollup);
    ledger_split(&pages, &inside->facts, reading);
    if (!reading->sources[LEDGER_ALLOCATOR].reason)
        reading->point.allocator_time = recorder_time(image_recorder(image), inside->facts.stats.time);
}

void ledger_probe_exit(struct image *image, int64_t live, char *smaps, const char *rollup,
                       struct ledger_reading *reading)
{
    CLEANUP(inside_deinit) struct inside inside = {.hints.pagemap = -1};
    inside_read(&inside, image, live);
    ledger_source_parse(&reading->sources[LEDGER_SMAPS_ROLLUP], "", rollup);
    account(image, &inside, smaps, reading);
}

/* ---- What /proc says ---- */

static void read_rollup(pid_t pid, struct ledger_source *source)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    CLEANUP(error_free) struct error *error = read_proc(pid, "smaps_rollup", &text);
    if (error)
        source->reason = xstrdup(error->message);
    else
        ledger_source_parse(source, "", buffer_text(&text));
}

static int64_t read_highest_rss(pid_t pid)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    CLEANUP(error_free) struct error *error = read_proc(pid, "status", &text);
    const char *line = error ? NULL : strstr(buffer_text(&text), "\nVmHWM:");
    return line ? strtoll(line + strlen("\nVmHWM:"), NULL, 10) * 1024 : UNKNOWN;
}

static struct error *no_memory(pid_t pid)
{
    return error_new(STATUS_NO_PROCESS, "process %d has no memory: it has ended, or is a kernel thread", pid);
}

static struct error *explain_failure(pid_t pid, struct error *error)
{
    int cause = error->errno_value;
    if (cause != EACCES && cause != EPERM && cause != ENOENT && cause != ESRCH)
        return error;
    error_free(error);
    if (cause == ENOENT || cause == ESRCH)
        return error_new(STATUS_NO_PROCESS, "there is no process %d", pid);
    return error_hint(error_new(STATUS_NOT_PERMITTED, "not permitted to read the memory map of process %d", pid),
                      "Run as the user who owns it, or as root.");
}

static struct error *read_smaps(pid_t pid, struct buffer *smaps)
{
    struct error *error = read_proc(pid, "smaps", smaps);
    if (error)
        return explain_failure(pid, error);
    return smaps->length ? NULL : no_memory(pid);
}

/* The high-water mark comes last: a process that ended meanwhile has none, and its smaps may be cut short. */
static struct error *finish_reading(pid_t pid, struct ledger_reading *reading, bool *is_torn)
{
    int64_t highest = read_highest_rss(pid);
    if (highest == UNKNOWN)
        return no_memory(pid);
    *is_torn |= !ledger_set_highest_rss(&reading->point, highest);
    return NULL;
}

/* Returns -1 if the page map may not be read, and the reading then makes do without it. */
static int open_pagemap(pid_t pid)
{
    CLEANUP(free) char *path = xformat("/proc/%d/pagemap", pid);
    return open(path, O_RDONLY | O_CLOEXEC);
}

static struct error *probe_outside(pid_t pid, struct ledger_reading *reading)
{
    CLEANUP(buffer_deinit) struct buffer smaps = {0};
    TRY(read_smaps(pid, &smaps));
    CLEANUP(close) int pagemap = open_pagemap(pid);
    struct residency pages = residency_from_smaps(smaps.data, &(struct address_hints){.pagemap = pagemap}, NULL);
    read_rollup(pid, &reading->sources[LEDGER_SMAPS_ROLLUP]);
    ledger_split(&pages, NULL, reading);
    return finish_reading(pid, reading, &(bool){false});
}

/* The program runs on during a reading. If its ranges change meanwhile and pages end up in the wrong row, `is_torn` is
 * set. */
static struct error *probe_inside(struct image *image, int64_t live, int pagemap, struct ledger_reading *reading,
                                  bool *is_torn)
{
    CLEANUP(inside_deinit) struct inside before = {0};
    CLEANUP(inside_deinit) struct inside during = {.hints.pagemap = pagemap};
    CLEANUP(inside_deinit) struct inside after = {0};
    CLEANUP(buffer_deinit) struct buffer smaps = {0};
    inside_read(&before, image, live);
    TRY(read_smaps(image_pid(image), &smaps));
    inside_read(&during, image, live);
    account(image, &during, smaps.data, reading);
    inside_read(&after, image, live);

    const struct ledger_point *point = &reading->point;
    bool moved =
        before.facts.large_bytes != after.facts.large_bytes || before.facts.mapped_bytes != after.facts.mapped_bytes;
    *is_torn = moved && point->unexplained > MAX(point->rss / TORN_DIVISOR, LEAST_TORN);
    return NULL;
}

struct error *ledger_probe_image(struct image *image, int64_t live, struct ledger_reading *reading)
{
    if (!image_header(image))
        return probe_outside(image_pid(image), reading);
    CLEANUP(close) int pagemap = open_pagemap(image_pid(image));
    bool is_torn = true;
    for (int attempt = 0; is_torn && attempt < READING_ATTEMPTS; attempt++) {
        ledger_reading_deinit(reading);
        ledger_reading_init(reading);
        TRY(probe_inside(image, live, pagemap, reading, &is_torn));
        TRY(finish_reading(image_pid(image), reading, &is_torn));
    }
    return NULL;
}

struct error *ledger_probe_process(pid_t pid, struct ledger_reading *reading)
{
    TRY(probe_outside(pid, reading));
    CLEANUP(cgroup_deinit) struct cgroup cgroup = {0};
    CLEANUP(error_free) struct error *error = cgroup_of_process(pid, &cgroup);
    if (error)
        reading->sources[LEDGER_CGROUP].reason = xstrdup(error->message);
    else
        cgroup_read(&cgroup, reading);
    return NULL;
}
