/* The record options for tracing and phases, parsed. All zeros is the default. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "region/trace.h"

enum {
    TRACE_DEFAULT_BUDGET = 16 << 20,
    TRACE_LEAST_BUDGET = 4096,
};

struct trace_settings {
    struct region_trace_settings runtime;
    struct function_plans *functions; /* what --trace-function chooses; or NULL */
    bool mute;                        /* stop timing hot, tiny functions */
    bool strict;                      /* a failed repetition makes `run` exit 3 */

    /* These shape the timeline alone. */
    bool no_timeline;
    uint64_t budget;         /* in bytes; 0 is TRACE_DEFAULT_BUDGET */
    bool keep_last;          /* at the budget, drop the oldest calls instead of the shortest */
    const char *only, *skip; /* extended regular expressions on function names; or NULL */
    uint64_t depth;          /* 0 is no limit */
    uint64_t least_duration; /* nanoseconds */
};
