/* The allocators that Sonde knows, and the statistics that it asks them for. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum region_allocator {
    REGION_ALLOCATOR_GLIBC,
    REGION_ALLOCATOR_JEMALLOC,
    REGION_ALLOCATOR_TCMALLOC,
    REGION_ALLOCATOR_MIMALLOC,
    REGION_ALLOCATOR_OTHER,
    /* The executable, or a library preloaded before Sonde, defines malloc, and it has not been patched. It is unseen.
     */
    REGION_ALLOCATOR_BUILT_IN,
};

enum {
    REGION_ALLOCATOR_BITS = 3,
    REGION_ALLOCATOR_FIELDS = 27,
};

/* Returns NULL for an allocator that has no name. */
static inline const char *region_allocator_name(enum region_allocator allocator)
{
    static const char names[][sizeof "jemalloc"] = {"glibc", "jemalloc", "tcmalloc", "mimalloc"};
    return allocator < REGION_ALLOCATOR_OTHER ? names[allocator] : NULL;
}

struct region_field {
    uint8_t allocator;
    char name[39]; /* It is the allocator's own. */
};

/* Those of glibc come first, in the order of its struct mallinfo. */
static inline const struct region_field *region_allocator_field(size_t index)
{
    static const struct region_field fields[REGION_ALLOCATOR_FIELDS] = {
        {REGION_ALLOCATOR_GLIBC, "arena"},
        {REGION_ALLOCATOR_GLIBC, "ordblks"},
        {REGION_ALLOCATOR_GLIBC, "smblks"},
        {REGION_ALLOCATOR_GLIBC, "hblks"},
        {REGION_ALLOCATOR_GLIBC, "hblkhd"},
        {REGION_ALLOCATOR_GLIBC, "usmblks"},
        {REGION_ALLOCATOR_GLIBC, "fsmblks"},
        {REGION_ALLOCATOR_GLIBC, "uordblks"},
        {REGION_ALLOCATOR_GLIBC, "fordblks"},
        {REGION_ALLOCATOR_GLIBC, "keepcost"},
        {REGION_ALLOCATOR_JEMALLOC, "stats.allocated"},
        {REGION_ALLOCATOR_JEMALLOC, "stats.active"},
        {REGION_ALLOCATOR_JEMALLOC, "stats.metadata"},
        {REGION_ALLOCATOR_JEMALLOC, "stats.resident"},
        {REGION_ALLOCATOR_JEMALLOC, "stats.mapped"},
        {REGION_ALLOCATOR_JEMALLOC, "stats.retained"},
        {REGION_ALLOCATOR_TCMALLOC, "generic.current_allocated_bytes"},
        {REGION_ALLOCATOR_TCMALLOC, "generic.heap_size"},
        {REGION_ALLOCATOR_TCMALLOC, "generic.total_physical_bytes"},
        {REGION_ALLOCATOR_TCMALLOC, "tcmalloc.pageheap_free_bytes"},
        {REGION_ALLOCATOR_TCMALLOC, "tcmalloc.pageheap_unmapped_bytes"},
        {REGION_ALLOCATOR_TCMALLOC, "tcmalloc.central_cache_free_bytes"},
        {REGION_ALLOCATOR_TCMALLOC, "tcmalloc.transfer_cache_free_bytes"},
        {REGION_ALLOCATOR_TCMALLOC, "tcmalloc.thread_cache_free_bytes"},
        {REGION_ALLOCATOR_MIMALLOC, "current_commit"},
        {REGION_ALLOCATOR_MIMALLOC, "peak_commit"},
        {REGION_ALLOCATOR_MIMALLOC, "page_faults"},
    };
    return &fields[index];
}

/* What the allocators said of themselves. Two copies of one allocator add up. */
struct region_allocator_stats {
    uint64_t time;      /* It is 0 if they have not been asked. */
    int64_t live, high; /* These are the heap by Sonde's count at that time, and its highest so far. */
    uint64_t given;     /* It has a bit for each of the values that was given. */
    uint64_t values[REGION_ALLOCATOR_FIELDS];
};

struct region_allocators {
    _Atomic uint32_t in_use, patched;             /* Each of these has a bit for each enum region_allocator. */
    uint8_t families[1 << REGION_ALLOCATOR_BITS]; /* A cell's key holds an index into these. */
};
