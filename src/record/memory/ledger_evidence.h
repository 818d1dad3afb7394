/* Tests Sonde's count of a process's heap against evidence that does not come from the allocation hooks, and writes the
 * notice "unseen-allocator" if the count cannot be the whole heap. There are three kinds of evidence:
 *
 *   - A file that maps anonymous memory has an allocator built in, or the executable imports functions that bypass
 *     malloc(). This works however short the run is.
 *   - The statistics of the process's malloc say that more is in use than Sonde has ever seen live.
 *   - Far more anonymous memory is resident than the heap that Sonde saw can explain.
 *
 * Each test allows for the most that headers, rounding, caches and sampling can add, so that an ordinary program passes
 * all three. */
#pragma once

#include "base/map.h"
#include "record/collector.h"
#include "store/ledger.h"

/* Zero it, and set `image`. */
struct heap_evidence {
    struct image *image;
    bool is_reported, has_examined_executable;
    struct map threads; /* the set of those that have allocated, as one bit each in words of 64 */
    size_t thread_count;

    /* Anonymous mappings that the program made. Unmapping is not subtracted. */
    uint64_t mapped;
    struct map mapped_by_module; /* by the ref of the module that called mmap() */
    region_ref main_module;      /* the one that mapped the most */
    const struct allocator_signature *object_heap;

    /* The allocator's latest statistics. They are judged at the checkpoint after the one that found them, when every
     * block that they cover has been counted. */
    uint64_t stats_time;
    int64_t stats_in_use, stats_high;
    uint64_t frees_before_stats, frees_at_checkpoint;

    /* The most that any reading of the ledger has shown to be resident. */
    int64_t outside_heap, in_allocator, static_data;
    int64_t unmapped_again; /* how far the kernel's high-water mark lay above all that is not anonymous */
};

void heap_evidence_deinit(struct heap_evidence *evidence);

/* The program has mapped this many anonymous bytes, from the stack that ends at `node`. */
void heap_evidence_add_mapping(struct heap_evidence *evidence, region_ref node, uint64_t bytes);
void heap_evidence_add_thread(struct heap_evidence *evidence, uint32_t thread);
void heap_evidence_add_reading(struct heap_evidence *evidence, const struct ledger_point *point);

/* Call it at each checkpoint, after the cells have been read. */
void heap_evidence_judge(struct heap_evidence *evidence, bool last);
