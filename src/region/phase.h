/* The event records that open and close a repetition of a phase. */
#pragma once

#include "region/records.h"

enum {
    REGION_RECORD_PHASE_BEGIN = REGION_RECORD_TRACE,
    REGION_RECORD_PHASE_END,
    REGION_RECORD_UNPATCHED, /* struct region_unpatched, in trace_plans.h */
    REGION_PHASE_TEXT = 256, /* with the NUL */
};

/* In the order in which they are reported when several apply. */
enum region_verdict {
    REGION_PHASE_PASSED,
    REGION_PHASE_INVALIDATED,
    REGION_PHASE_NESTED,
    REGION_PHASE_DUPLICATE,
    REGION_PHASE_DROPPED,
    REGION_PHASE_BACKWARDS,
    REGION_PHASE_EMPTY,
    REGION_VERDICTS,
};

struct region_phase_begin {
    struct region_record record;
    uint32_t thread, phase; /* serial numbers */
    uint64_t time, repetition, iterations;
    char name[];
};

struct region_phase_end {
    struct region_record record;
    uint32_t thread, phase;
    uint64_t time, iterations;
    uint64_t events, dropped; /* entries and exits */
    uint64_t stalled;         /* nanoseconds that the thread waited for a ring, or for room in it */
    uint64_t voluntary_switches, involuntary_switches;
    uint32_t traced, verdict;
    char reason[]; /* the program's, if it invalidated the repetition */
};
