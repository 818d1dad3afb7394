/* Which functions of a module the runtime is to patch for tracing. plans.h says how it asks.
 *
 * While functions are traced, every answer has at least one of these messages. They come in order, and the runtime
 * patches the module once it has them all. */
#pragma once

#include <stddef.h>

#include "region/patch.h"
#include "region/phase.h"

enum {
    REGION_MOST_TRACED = 50000,    /* functions of one process */
    REGION_MOST_TRACED_LIVE = 500, /* of one injection, which holds up a thread while it patches */
    REGION_TRACED_IN_MESSAGE = 128,
    REGION_RETURN_STUBS = 32768, /* Each pair of a traced function and a place that calls it needs one. */
};

enum region_trace_role {
    REGION_ROLE_TRACED,
    REGION_ROLE_TRACED_IN_LIBC, /* Likewise, but the calls that Sonde's own work leads to are left out. */
    /* The C library's functions in the remaining roles are not counted. */
    REGION_ROLE_LONG_JUMP,    /* It is longjmp(), which ends the calls that it leaves. */
    REGION_ROLE_NEEDS_CALLER, /* Like dlopen(), it acts on its return address, so it must be given the real one. */
};

struct region_traced {
    uint32_t role;
    struct region_patch patch;
};

struct region_trace_plan {
    uint32_t kind;
    uint32_t first, count, total; /* The message holds `count` of the module's `total` functions. */
    struct region_traced functions[REGION_TRACED_IN_MESSAGE];
};

/* The message leaves out the functions that are not used. */
static inline size_t region_trace_plan_size(const struct region_trace_plan *plan)
{
    return offsetof(struct region_trace_plan, functions) + plan->count * sizeof *plan->functions;
}

/* A kept record, which says that the runtime could not carry out a plan. */
struct region_unpatched {
    struct region_record record;
    uint64_t module;   /* a reference to its record */
    uint64_t function; /* its address at run time; 0 for all of the module's */
    uint64_t holder;   /* In an injected runtime, the lease of the sonde whose plan it was. Otherwise 0. */
    uint64_t bias;     /* of the module */
    char reason[96];   /* a clause */
};
