/* The part of the region's header that serves leak scans and the memory ledger; memory_records.h has the records. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "region/allocators.h"

/* The thread that serves requests under SONDE_CONTROL=thread. */
#define REGION_CONTROL_THREAD_NAME "sonde-control"

enum region_memory_request {
    REGION_REQUEST_STATISTICS, /* ask the allocator, unless that would overdraw its share of the run time */
    REGION_REQUEST_TRIM,       /* return free memory to the kernel, then ask the allocator */
    REGION_REQUEST_SCAN,       /* look for leaks */
    REGION_REQUEST_LIST,       /* list every live block, without a scan */
    REGION_REQUEST_GRAPH,      /* write the graph of blocks and roots */
    REGION_REQUEST_KINDS,
};

struct region_memory {
    /* To ask, note served[N], set bit N here, then set REGION_GATE_ATTENTION. The runtime acts at the program's next
     * call to the allocator, and then adds one to served[N]. */
    _Atomic uint32_t requests;
    _Atomic uint32_t served[REGION_REQUEST_KINDS];
    _Atomic uint32_t trim_supported; /* whether the latest trim found a way to ask this allocator */

    _Atomic uint32_t ranges; /* a region_ref: the newest struct region_ranges */

    _Atomic uint64_t stats_due;     /* a request for statistics before this time is ignored */
    _Atomic uint32_t stats_version; /* odd while `stats` is being written */
    struct region_allocator_stats stats;
};
