/* Traced calls, by phase: counts, times and their distribution for each function, and who called whom.
 *
 * Times are nanoseconds, less the cost of the hooks unless they are called raw. Of a selection, the time range, the
 * processes, threads and phases, and include_failed apply. */
#pragma once

#include "analysis/standing.h"

struct call_function {
    uint32_t function;
    int64_t calls;
    int64_t untimed;               /* calls while it was muted: their time is their caller's */
    int64_t abandoned;             /* calls that were not seen to return */
    int64_t self, total;           /* total counts recursion once */
    int64_t raw_self, raw_total;   /* with the hooks */
    int64_t min, median, p99, max; /* of one call, callees included; UNKNOWN if no timed call ended */
    int64_t allocs;                /* made by it and not by a traced callee; UNKNOWN without the heap */
    double spread; /* of its total time per iteration over the repetitions: (max - min) / mean in percent; or NAN */
};

struct call_edge {
    uint32_t caller, callee; /* functions; the caller is the nearest traced one, or 0 */
    uint32_t file, line;     /* of the call; 0 if not known */
    int64_t calls, total;
};

/* This sums all the counted repetitions of one name. */
struct call_phase {
    const char *name; /* NULL for what ran outside phases */
    uint32_t repetitions;
    uint32_t failed;    /* repetitions that failed; left out unless include_failed */
    int64_t iterations; /* UNKNOWN unless every repetition has a count and lies wholly in the time range */
    int64_t elapsed;    /* UNKNOWN outside phases */
    int64_t calls, self;
    int64_t allocs, allocated;       /* UNKNOWN without the heap */
    double spread;                   /* of the elapsed time per iteration; NAN with fewer than two repetitions */
    struct call_function *functions; /* by self time, then by calls */
    struct call_edge *edges;         /* by calls */
    size_t function_count, edge_count;
};

struct calls {
    const struct recording *recording;
    struct call_phase *phases; /* in the order in which they first began; what ran outside them comes last */
    size_t phase_count;
    struct standing standing, allocs_standing; /* of the calls, and of the allocations beside them */
    bool is_traced;                            /* else there are only phases, without functions */
    bool allocs_estimated;                     /* the heap was sampled */
    int64_t dropped;                           /* calls that are in no total */
    double hook_ns;                            /* the cost of one hook, which was subtracted */
    const char *clock;                         /* counter, fenced or monotonic */
};

/* Reads the calls. A recording with neither calls nor phases is an error with a remedy. `selection` may be NULL. */
struct error *calls_read(const struct recording *recording, const struct selection *selection, struct calls **out);
void calls_destroy(struct calls *calls);
DEFINE_CLEANUP(calls_destroy, struct calls *)

/* Divides a value by the phase's iterations. The result is NAN if either is not known. */
double calls_per_iteration(const struct call_phase *phase, int64_t value);
