/* What a recorder is asked to do: the record options, parsed. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "record/memory/memory_settings.h"
#include "record/perf/event_settings.h"
#include "record/trace/trace_settings.h"
#include "region/settings.h"
#include "store/writer.h"

#define RECORD_FOREVER UINT64_MAX
#define RECORD_DEFAULT_SAMPLE_BUDGET (UINT64_C(32) << 20)

enum record_mode {
    RECORD_RUN,
    RECORD_ATTACH,
    RECORD_LIBRARY,
};

/* Times are nanoseconds. Strings are borrowed, and must outlive the recorder. */
struct record_settings {
    enum record_mode mode;
    const char *output; /* may hold %p, %t and %n; NULL for the default name */
    enum store_disposition disposition;
    uint64_t max_size;      /* 0 is no limit */
    uint64_t sample_budget; /* bytes for the times of samples; 0 keeps none */
    uint64_t interval;      /* between checkpoints */
    uint64_t duration;      /* 0 is no limit */
    bool quiet;
    bool patches_nothing;
    bool heap_is_optional; /* nobody asked for it, and --event works without it */
    bool passive;          /* never write to a region, and leave it switched on: for a dump beside another recorder */

    struct region_settings runtime;
    uint32_t wall_hz; /* 0 is off */
    struct event_settings events;
    struct memory_settings memory;
    struct trace_settings trace;

    const char *const *debug_dirs;
    size_t debug_dir_count;
    bool debuginfod;

    bool takes_children; /* An attach records the descendants of its processes too. */

    /* For a launched program. */
    uint64_t timeout;       /* 0 is no limit */
    uint64_t wait_children; /* or RECORD_FOREVER */
    const char *pin;        /* a list of CPUs, such as 0,2-3; or NULL */
    const char *only;       /* globs, one to a line; or NULL */
    bool follow;
};
