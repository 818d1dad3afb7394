/* Writing records into the region; region/records.h has their layout. */
#pragma once

#include "region/records.h"
#include "runtime/runtime.h"

/* For a new region. */
void records_begin(void);

/* Reserves a zeroed record of `size` bytes, at most REGION_MAX_RECORD, in a REGION_PAGE_KEPT or REGION_PAGE_EVENTS
 * page. Counts the loss if it returns NULL. `ref` may be NULL. The thread must be THREAD_BUSY. */
void *record_reserve(enum region_page_kind page_kind, size_t size, region_ref *ref);

/* Pairs with the reader's acquire of the kind. After this an event record may be freed at any time. */
static inline void record_publish(struct region_record *record, uint32_t kind)
{
    store_release(&record->kind, kind);
}

/* A struct region_text, cut to fit one record. */
void record_text(enum region_page_kind page_kind, uint32_t kind, const char *text, size_t length);
