/* The part of the region that serves leak scans and the allocator's statistics. */
#pragma once

#include <stdint.h>

struct region_memory {
    uint64_t reserved;
};
