#include "record/ledger_probe.h"

#include <errno.h>
#include <fcntl.h>

#include "base/files.h"
#include "record/ledger_cgroup.h"
#include "record/ledger_split.h"

#define HIGHEST_ADDRESS (UINT64_C(1) << 57)

enum {
    MAX_SMAPS_SIZE = 512 << 20,
    MAX_RANGE_RECORDS = 1 << 16,
    STATS_ATTEMPTS = 100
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

static void copy_ranges(struct image *image, range_vec *ranges, struct heap_facts *facts)
{
    region_ref ref = atomic_load_explicit(&image_header(image)->memory.ranges, memory_order_acquire);
    for (int count = 0; ref && count < MAX_RANGE_RECORDS; count++) {
        const struct region_ranges *record = image_resolve(image, ref, sizeof *record);
        if (!record)
            return;
        for (size_t i = 0; i < REGION_RANGES_PER_RECORD; i++) {
            struct region_range range = record->ranges[i];
            int64_t *total = range.kind == REGION_RANGE_LARGE_BLOCK ? &facts->large_bytes : &facts->mapped_bytes;
            if (range.kind == REGION_RANGE_UNUSED || range.start >= range.end || range.end > HIGHEST_ADDRESS ||
                *total > (int64_t)HIGHEST_ADDRESS)
                continue;
            *total += (int64_t)(range.end - range.start);
            VEC_PUSH(ranges, range);
        }
        ref = record->previous;
    }
}

static void read_region(struct image *image, int64_t live, struct heap_facts *facts, struct address_hints *hints)
{
    const struct region_header *header = image_header(image);
    *facts = (struct heap_facts){.allocator = header->allocator, .live = UNKNOWN, .high = UNKNOWN};
    uint64_t interval = header->applied.heap_interval;
    if (interval != REGION_HEAP_OFF && facts->allocator != REGION_ALLOCATOR_BUILT_IN) {
        int64_t high = header->high;
        facts->live = MIN(known_or_zero(live), (int64_t)HIGHEST_ADDRESS);
        facts->high = MIN(known_or_zero(high), (int64_t)HIGHEST_ADDRESS);
        facts->is_whole = header->most_heap_interval == REGION_HEAP_EXACT && !header->heap_late &&
                          header->origin == REGION_ORIGIN_EXEC;
    }
    copy_stats(&header->memory, &facts->stats);
    copy_ranges(image, &hints->ranges, facts);
    uint32_t chunk_count = header->chunk_count;
    for (uint32_t i = 0; i < MIN(chunk_count, REGION_MAX_CHUNKS); i++)
        VEC_PUSH(&hints->segments, header->chunks[i].shmid);
}

/* `image` may be NULL. */
static void account(struct image *image, int64_t live, char *smaps, int pagemap, struct ledger_reading *reading)
{
    struct address_hints hints = {.pagemap = pagemap};
    struct heap_facts facts;
    bool has_region = image && image_header(image);
    if (has_region)
        read_region(image, live, &facts, &hints);
    struct residency pages = residency_from_smaps(smaps, &hints);
    ledger_split(&pages, has_region ? &facts : NULL, reading);
    if (has_region && !reading->sources[LEDGER_ALLOCATOR].reason)
        reading->point.allocator_time = recorder_time(image_recorder(image), facts.stats.time);
    vec_deinit(&hints.ranges);
    vec_deinit(&hints.segments);
}

void ledger_probe_exit(struct image *image, int64_t live, char *smaps, const char *rollup,
                       struct ledger_reading *reading)
{
    account(image, live, smaps, -1, reading);
    struct ledger_source *source = &reading->sources[LEDGER_SMAPS_ROLLUP];
    ledger_source_parse(source, "", rollup);
    if (!source->fields.count)
        source->reason = xstrdup("the program could not read its own smaps_rollup");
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

static struct error *explain_failure(pid_t pid, struct error *error)
{
    int cause = error->errno_value;
    if (cause != EACCES && cause != EPERM && cause != ENOENT && cause != ESRCH)
        return error;
    error_free(error);
    if (cause == ENOENT || cause == ESRCH)
        return error_new(STATUS_NO_PROCESS, "there is no process %d", pid);
    return error_hint(error_new(STATUS_NOT_PERMITTED, "not permitted to read the memory map of process %d", pid),
                      "run as the user who owns it, or as root");
}

static struct error *probe(pid_t pid, struct image *image, int64_t live, struct ledger_reading *reading)
{
    CLEANUP(buffer_deinit) struct buffer smaps = {0};
    struct error *error = read_proc(pid, "smaps", &smaps);
    if (error)
        return explain_failure(pid, error);

    char path[64];
    snprintf(path, sizeof path, "/proc/%d/pagemap", pid);
    CLEANUP(close) int pagemap = image ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (smaps.length)
        account(image, live, smaps.data, pagemap, reading);
    read_rollup(pid, &reading->sources[LEDGER_SMAPS_ROLLUP]);

    /* Read last: a process that ends meanwhile leaves its smaps cut short, and has no such line. */
    int64_t highest = read_highest_rss(pid);
    if (!smaps.length || highest == UNKNOWN)
        return error_new(STATUS_NO_PROCESS, "process %d has no memory: it has ended, or is a kernel thread", pid);
    reading->point.highest_rss = MAX(highest, reading->point.rss);
    return NULL;
}

struct error *ledger_probe_image(struct image *image, int64_t live, struct ledger_reading *reading)
{
    return probe(image_pid(image), image, live, reading);
}

struct error *ledger_probe_process(pid_t pid, struct ledger_reading *reading)
{
    TRY(probe(pid, NULL, UNKNOWN, reading));
    CLEANUP(cgroup_deinit) struct cgroup cgroup = {0};
    CLEANUP(error_free) struct error *error = cgroup_of_process(pid, &cgroup);
    if (error)
        reading->sources[LEDGER_CGROUP].reason = xstrdup(error->message);
    else
        cgroup_read(&cgroup, reading);
    return NULL;
}
