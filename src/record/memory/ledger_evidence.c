#include "record/memory/ledger_evidence.h"

#include <math.h>

#include "base/files.h"
#include "base/units.h"
#include "record/image.h"
#include "record/memory/allocator_signature.h"
#include "record/memory/ledger_probe.h"
#include "record/unseen_allocator.h"

#define MIB (1024.0 * 1024.0)

/* Each allocator that has a signature maps at least this much as it starts. */
#define LEAST_ALLOCATOR_MAPPING (UINT64_C(2) << 20)

/* What an allocator may add to the bytes that were asked for: size classes are at most a quarter apart, and a small
 * block is padded to a least size. */
#define ROUNDING 1.25
#define BYTES_PER_BLOCK 48.0

/* Memory outside the heap is reported from this size, and if it is this many times the heap's peak. */
#define LEAST_OUTSIDE (8 * MIB)
#define OUTSIDE_PER_PEAK 4

#define USUAL_REMEDY                                                                                         \
    "build it with the system's allocator, or report each block with sonde_note_alloc(); in Rust, wrap the " \
    "#[global_allocator] in sonde::Alloc"
#define SEE_MAPPED "the metric `mapped` shows where"
#define NOTE_BLOCKS "to see an allocator's blocks, report them with sonde_note_alloc()"
#define CALL_MALLOC "have it call malloc, or report each block with sonde_note_alloc()"

void heap_evidence_deinit(struct heap_evidence *evidence)
{
    map_deinit(&evidence->threads);
    map_deinit(&evidence->mapped_by_module);
}

/* ---- What Sonde counted ---- */

/* A process whose own malloc is unseen has a notice already. */
static bool counts_heap(const struct heap_evidence *evidence)
{
    const struct region_header *header = image_header(evidence->image);
    return header && !evidence->is_reported && header->most_heap_interval != REGION_HEAP_OFF &&
           header->allocator != REGION_ALLOCATOR_BUILT_IN;
}

/* The child of a fork is known to hold blocks that were not counted, as is a process whose heap was counted late. */
static bool counts_whole_heap(const struct heap_evidence *evidence)
{
    const struct region_header *header = image_header(evidence->image);
    return counts_heap(evidence) && header->origin == REGION_ORIGIN_EXEC && !header->heap_late &&
           header->applied.heap_interval != REGION_HEAP_OFF && !evidence->image->baseline;
}

/* The most that can have been live, given the highest that Sonde counted. A sampled count of N bytes has a standard
 * error of sqrt(N * interval), and a heap of a few intervals may have had no sample at all. */
static double most_live(const struct region_header *header, int64_t high)
{
    double counted = (double)MAX(high, 0) + (double)MAX(header->peak_margin, 0);
    double interval = header->most_heap_interval == REGION_HEAP_EXACT ? 0 : (double)header->most_heap_interval;
    return counted + 5 * sqrt(counted * interval) + 16 * interval;
}

/* Takes the clause that follows the process's name. */
PRINTF_LIKE(4)
static void report(struct heap_evidence *evidence, bool is_warning, const char *remedy, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    CLEANUP(free) char *clause = xvformat(format, arguments);
    va_end(arguments);
    evidence->is_reported = true;
    CLEANUP(free) char *remedies = unseen_heap_remedy(image_recorder(evidence->image), remedy);
    recorder_notice(image_recorder(evidence->image), evidence->image,
                    &(struct store_notice){"unseen-allocator", "heap", remedies, is_warning}, "%s %s",
                    image_name(evidence->image), clause);
}

/* ---- Allocators that are built in ---- */

/* Returns NULL if there is no module record at `ref`. */
static char *module_path(struct image *image, region_ref ref)
{
    const struct region_module *module = image_resolve(image, ref, sizeof *module + 1);
    return module ? xstrndup(module->path, REGION_PAGE_SIZE - ref_offset(ref) - sizeof *module) : NULL;
}

static void examine_file(struct heap_evidence *evidence, const char *path)
{
    const struct region_header *header = image_header(evidence->image);
    const struct allocator_signature *found = path ? allocator_signature_find(image_pid(evidence->image), path) : NULL;
    if (found && found->kind == SIGNATURE_OBJECT_HEAP)
        evidence->object_heap = found;
    /* The allocator may be the very malloc that libsonde.a wraps, or the program may report its blocks as a pool's. */
    if (!found || found->kind != SIGNATURE_ALLOCATOR || header->allocator == REGION_ALLOCATOR_OTHER ||
        header->allocator == found->allocator || header->allocators.patched & 1U << found->allocator ||
        header->gate & REGION_GATE_OBSERVED || header->has_wrapped_allocator)
        return;
    report(evidence, true, found->remedy ? found->remedy : USUAL_REMEDY,
           "allocates with %s, which is built into %s, and Sonde does not see those blocks", found->name,
           path_basename(path));
}

void heap_evidence_add_mapping(struct heap_evidence *evidence, region_ref node, uint64_t bytes)
{
    if (!bytes || !counts_heap(evidence))
        return;
    const struct region_node *leaf = image_resolve(evidence->image, node, sizeof *leaf);
    region_ref module = leaf ? leaf->module : 0;
    uint64_t most = 0, *total = map_slot(&evidence->mapped_by_module, module, NULL);
    bool was_small = *total < LEAST_ALLOCATOR_MAPPING;
    *total += bytes;
    evidence->mapped += bytes;
    map_get(&evidence->mapped_by_module, evidence->main_module, &most);
    if (*total > most)
        evidence->main_module = module;
    if (was_small && *total >= LEAST_ALLOCATOR_MAPPING) {
        CLEANUP(free) char *path = module_path(evidence->image, module);
        examine_file(evidence, path);
    }
}

/* This finds even a few small blocks, which the allocator's statistics could not tell from its caches. */
static void examine_imports(struct heap_evidence *evidence, const char *allocator)
{
    static const struct store_notice missed_frees = {"missed-frees", "heap", "have it call free"};
    struct image *image = evidence->image;
    struct allocator_imports imports = allocator_signature_imports(image_pid(image), image->executable);
    if (imports.allocates)
        report(evidence, true, CALL_MALLOC,
               "calls %s by its own names, such as %s, and Sonde does not see those blocks", allocator,
               imports.allocates);
    else if (imports.frees)
        recorder_notice(image_recorder(image), image, &missed_frees,
                        "%s frees blocks with %s's %s, which Sonde does not see, so they still count as live",
                        image_name(image), allocator, imports.frees);
}

static void examine_executable(struct heap_evidence *evidence)
{
    const struct image *image = evidence->image;
    const struct region_header *header = image_header(image);
    const char *allocator = region_allocator_name(header->allocator);
    evidence->has_examined_executable = true;
    if (image->executable && allocator && header->allocator != REGION_ALLOCATOR_GLIBC &&
        !(header->allocators.patched & 1U << header->allocator))
        examine_imports(evidence, allocator);
    /* An allocator that started before the heap was counted need not map anything more. */
    if (!evidence->is_reported && (header->heap_late || image->baseline))
        examine_file(evidence, image->executable);
}

/* ---- The allocator's statistics ---- */

void heap_evidence_add_thread(struct heap_evidence *evidence, uint32_t thread)
{
    uint64_t *word = map_slot(&evidence->threads, thread / 64, NULL), bit = UINT64_C(1) << thread % 64;
    evidence->thread_count += !(*word & bit);
    *word |= bit;
}

/* The statistics count the blocks in a thread's cache as in use. */
static double cached_bytes(const struct heap_evidence *evidence)
{
    bool is_glibc = region_main_allocator(image_header(evidence->image)) == REGION_ALLOCATOR_GLIBC;
    double threads = (double)evidence->thread_count + 1;
    double freed_into_caches = MIN((double)evidence->image->totals.allocated * ROUNDING, threads * 8 * MIB);
    return is_glibc ? threads * MIB / 4 : threads * MIB + freed_into_caches;
}

static void judge_statistics(struct heap_evidence *evidence)
{
    const struct region_header *header = image_header(evidence->image);
    const struct image_totals *totals = &evidence->image->totals;
    if (evidence->stats_in_use <= 0 || !counts_whole_heap(evidence))
        return;
    /* Every block that was live then is still live, or has been freed since. */
    double blocks = (double)totals->allocs - (double)evidence->frees_before_stats;
    double explained = most_live(header, evidence->stats_high) * ROUNDING + MAX(blocks, 0) * BYTES_PER_BLOCK +
                       cached_bytes(evidence) + MIB;
    if ((double)evidence->stats_in_use > explained)
        report(evidence, true, CALL_MALLOC,
               "has blocks that Sonde does not see: %s says that %s is in use, and Sonde counted at most %s",
               region_allocator_name(region_main_allocator(header)), format_size(evidence->stats_in_use).text,
               format_size(MAX(evidence->stats_high, 0)).text);
    evidence->stats_in_use = 0;
}

static void take_statistics(struct heap_evidence *evidence)
{
    if (image_header(evidence->image)->memory.stats.time != evidence->stats_time) {
        struct heap_facts facts = ledger_probe_facts(evidence->image);
        evidence->stats_time = facts.stats.time;
        evidence->stats_in_use = ledger_allocator_in_use(&facts);
        evidence->stats_high = facts.stats.high;
        evidence->frees_before_stats = evidence->frees_at_checkpoint;
    }
    evidence->frees_at_checkpoint = evidence->image->totals.frees;
}

/* ---- Resident memory ---- */

void heap_evidence_add_reading(struct heap_evidence *evidence, const struct ledger_point *point)
{
    if (!counts_whole_heap(evidence))
        return;
    int64_t shared = ledger_probe_facts(evidence->image).shared_bytes;
    /* In a program that is linked with libsonde.a, the ledger cannot tell the runtime's tables from other memory. */
    int64_t own = (int64_t)MIN(image_header(evidence->image)->private_bytes, (uint64_t)point->rss);
    int64_t mappings = MAX(known_or_zero(point->mappings) - shared, 0);
    int64_t heap = known_or_zero(point->live_heap) + known_or_zero(point->allocator_overhead) +
                   known_or_zero(point->allocator_free) + known_or_zero(point->heap_unsplit);
    evidence->outside_heap = MAX(evidence->outside_heap, mappings + MAX(point->unexplained - own, 0));
    evidence->static_data = MAX(evidence->static_data, point->static_data);
    evidence->in_allocator = MAX(evidence->in_allocator, heap - own);
    if (point->highest_rss != UNKNOWN && !shared)
        evidence->unmapped_again = MAX(evidence->unmapped_again, point->highest_rss - (point->rss - mappings) - own);
}

/* Fragmentation can keep far more resident than was ever live at once, but not more than was ever allocated. Huge pages
 * add some to each thread's part of the heap. */
static void judge_allocator_pages(struct heap_evidence *evidence)
{
    const struct region_header *header = image_header(evidence->image);
    const struct image_totals *totals = &evidence->image->totals;
    double explained = (double)totals->allocated * ROUNDING + (double)totals->allocs * BYTES_PER_BLOCK +
                       most_live(header, header->high) + ((double)evidence->thread_count + 3) * 8 * MIB;
    const char *name = region_allocator_name(region_main_allocator(header));
    /* One that is built in may have other entries, of which nothing is known. */
    if (!name && header->allocators.patched & 1U << REGION_ALLOCATOR_OTHER)
        name = "its allocator";
    if (name && (double)evidence->in_allocator > explained)
        report(evidence, true, CALL_MALLOC,
               "has blocks that Sonde does not see: %s holds %s of resident memory, and Sonde saw %s allocated in all",
               name, format_size(evidence->in_allocator).text, format_size((int64_t)totals->allocated).text);
}

static bool is_rust(const struct heap_evidence *evidence)
{
    const struct image *image = evidence->image;
    const struct allocator_signature *found =
        image->executable ? allocator_signature_find(image_pid(image), image->executable) : NULL;
    return found && found->kind == SIGNATURE_RUST;
}

static void report_outside(struct heap_evidence *evidence, double outside)
{
    bool is_mapped = (double)evidence->mapped >= outside / 2;
    CLEANUP(free) char *path = is_mapped ? module_path(evidence->image, evidence->main_module) : NULL;
    const char *remedy = is_rust(evidence) ? USUAL_REMEDY : path ? SEE_MAPPED "; " NOTE_BLOCKS : NOTE_BLOCKS;
    report(evidence, true, remedy,
           "has %s or more of anonymous memory outside the heap that Sonde sees, as with an allocator of its own%s%s",
           format_size((int64_t)outside).text, path ? "; it was mapped by " : "", path ? path_basename(path) : "");
}

/* A high-water mark that no reading saw may also be of mapped files, so it counts only as far as the program made
 * anonymous mappings. Large static arrays are usual in C and Fortran, but in Rust they are likely to be an arena. */
static void judge_other_pages(struct heap_evidence *evidence)
{
    const struct region_header *header = image_header(evidence->image);
    const struct allocator_signature *objects = evidence->object_heap;
    double peak = most_live(header, header->high);
    double unmapped = MIN((double)evidence->unmapped_again - peak * ROUNDING, (double)evidence->mapped);
    double outside = MAX((double)evidence->outside_heap, unmapped);
    double least = MAX(LEAST_OUTSIDE, objects ? peak : peak * OUTSIDE_PER_PEAK);
    if (outside >= least && objects)
        report(evidence, false, objects->remedy, "keeps %s or more with %s, whose blocks Sonde does not see",
               format_size((int64_t)outside).text, objects->name);
    else if (outside >= least)
        report_outside(evidence, outside);
    else if ((double)evidence->static_data >= least && is_rust(evidence))
        report_outside(evidence, (double)evidence->static_data);
}

void heap_evidence_judge(struct heap_evidence *evidence, bool last)
{
    if (counts_heap(evidence) && !evidence->has_examined_executable)
        examine_executable(evidence);
    if (!counts_whole_heap(evidence))
        return;
    judge_statistics(evidence);
    take_statistics(evidence);
    if (last && !image_is_running(evidence->image))
        judge_statistics(evidence);
    if (!evidence->is_reported)
        judge_allocator_pages(evidence);
    if (!evidence->is_reported)
        judge_other_pages(evidence);
}
