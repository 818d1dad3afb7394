/* The region's pages: taking them, and turning a region_ref into a pointer. */
#pragma once

#include "runtime/runtime.h"

extern __attribute__((visibility("hidden"))) char *segment_memory[REGION_MAX_PAGES / REGION_SEGMENT_PAGES];

INLINE void *region_at(region_ref ref)
{
    enum {
        REFS_PER_SEGMENT = REGION_SEGMENT_SIZE / REGION_REF_UNIT
    };
    return segment_memory[ref / REFS_PER_SEGMENT] + (size_t)(ref % REFS_PER_SEGMENT) * REGION_REF_UNIT;
}

INLINE struct region_page *page_holding(const void *object)
{
    return (struct region_page *)((uintptr_t)object & ~(uintptr_t)(REGION_PAGE_SIZE - 1));
}

static inline struct region_page *page_at(uint32_t index)
{
    return region_at(index * REGION_REFS_PER_PAGE);
}

static inline region_ref ref_in_page(uint32_t index, const void *object)
{
    return index * REGION_REFS_PER_PAGE + (region_ref)((uintptr_t)object % REGION_PAGE_SIZE / REGION_REF_UNIT);
}

/* For a new region. */
void pages_begin(struct region_header *header);

/* The index of a zeroed page with a fresh serial number, or 0 if the region cannot grow. The caller fills its header
 * and publishes it by storing its kind. The thread must be THREAD_BUSY. */
uint32_t page_take(void);
