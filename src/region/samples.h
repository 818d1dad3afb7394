/* The log of CPU samples, which gives each one its time. The totals are in the cells, and never depend on this log.
 *
 * Each thread writes to a ring of pages. It fills a page again once the reader has marked it as read. Otherwise it adds
 * a page to the ring, up to a limit; past that it overwrites the oldest, and says so in the header's
 * `times_lost_until`. A page that is filled again gets a count of 0 and then a new serial number, so a reader copies
 * the samples first and keeps them only if the serial number has stayed the same. These pages are never freed. */
#pragma once

#include "region/layout.h"

struct region_sample {
    uint64_t time;
    region_ref cell; /* where it was counted; read the log before recycling any page of cells */
    uint32_t weight; /* in nanoseconds; a heavier sample is logged in parts */
};

enum {
    REGION_SAMPLES_PER_PAGE = 251
};

struct region_sample_page {
    struct region_page page;
    struct region_sample samples[REGION_SAMPLES_PER_PAGE];
    _Atomic uint64_t read_serial; /* reader: the page's serial number, once it is full and has been read */
};
_Static_assert(sizeof(struct region_sample_page) <= REGION_PAGE_SIZE, "samples fit a page");
