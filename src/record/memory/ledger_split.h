/* Turns resident pages, Sonde's count of the heap and the allocator's statistics into the ledger's rows. */
#pragma once

#include "record/memory/ledger_smaps.h"

/* What the runtime knows of a process. Figures may be UNKNOWN. */
struct heap_facts {
    enum region_allocator allocator; /* the main one */
    uint32_t in_use;                 /* a bit for each enum region_allocator */
    struct region_allocator_stats stats;
    int64_t live, high;                /* by Sonde's count; UNKNOWN if the heap is off */
    bool is_whole;                     /* the count is exact, and has missed no block */
    int64_t large_bytes, mapped_bytes; /* the sizes of the ranges */
    int64_t shared_bytes;              /* the part of mapped_bytes that is in shared mappings */
    int64_t large_rounding;            /* what the allocator adds to the large blocks, and nobody touches */
    bool sees_mappings;                /* the hooks are on */
};

/* Fills the rows, the heap's figures and the allocator's source. `facts` is NULL for a process seen from outside. */
void ledger_split(const struct residency *pages, const struct heap_facts *facts, struct ledger_reading *reading);

/* Records the kernel's high-water mark, which was read after the pages. A program that moves memory while its pages are
 * being counted can have some counted twice, so the rows are cut down to what the mark allows. Returns false then. */
bool ledger_set_highest_rss(struct ledger_point *point, int64_t highest_rss);

/* Returns the bytes that the allocator says are in use, with headers and rounding, or UNKNOWN if it does not say. */
int64_t ledger_allocator_in_use(const struct heap_facts *facts);
