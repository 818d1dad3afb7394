/* One of the slowest single calls of a recording. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    SLOW_CALLS_KEPT = 1000 /* At least this many of the slowest are kept. */
};

struct slow_call {
    uint32_t thread, phase, site;
    bool is_abandoned;  /* It was not seen to return. */
    int64_t start, end; /* These are read off the clock, so the hooks and any wait for the recorder lie between them. */
    int64_t duration;   /* This leaves those out, as a function's `max` does. */
};
