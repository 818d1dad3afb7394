/* Reads traced calls and the results of phases; schema/trace.sql explains the figures. Ids are given as they are in the
 * file, which may be newer than the caller's outline, so the caller checks them. Code is named by its location. */
#pragma once

#include "store/reader.h"
#include "store/slow_call.h"
#include "store/trace_block.h"
#include "store/trace_choice.h"

/* A process that made a traced call. */
struct stored_traced_process {
    uint64_t process;
    int64_t dropped;
    double hook_ns;
    const char *clock; /* a constant: "counter", "fenced" or "monotonic"; NULL if it is none of them */
};

typedef struct error *traced_process_fn(const struct stored_traced_process *process, void *context);
struct error *read_traced_processes(struct reader *reader, traced_process_fn *visit, void *context);

/* A function as called from one place. */
struct stored_call_site {
    int64_t function, hook, caller;
};

/* Visits the sites in the order of their ids, which count from 1 without gaps. */
typedef struct error *call_site_fn(const struct stored_call_site *site, void *context);
struct error *read_call_sites(struct reader *reader, call_site_fn *visit, void *context);

/* What the calls of one function, in one thread and phase, added between two checkpoints. */
struct stored_traced_function {
    uint64_t thread, phase;
    int64_t function;
    int64_t calls, untimed, abandoned, self, total, raw_self, raw_total;
    int64_t min, max;          /* UNKNOWN if no timed call ended */
    duration_counts durations; /* valid during the visit */
};

/* Visits what was added after the checkpoint with the id `first`, through the one with the id `last`. */
typedef struct error *traced_function_fn(const struct stored_traced_function *function, void *context);
struct error *read_traced_functions(struct reader *reader, int64_t first, int64_t last, traced_function_fn *visit,
                                    void *context);

/* What the calls from one function through one site added between two checkpoints. */
struct stored_call_edge {
    uint64_t thread, phase, site;
    int64_t caller, calls, total;
};

/* The range is that of read_traced_functions(). */
typedef struct error *call_edge_fn(const struct stored_call_edge *edge, void *context);
struct error *read_call_edges(struct reader *reader, int64_t first, int64_t last, call_edge_fn *visit, void *context);

/* A piece of one thread's timeline of calls. */
struct stored_trace_block {
    uint64_t thread;
    int64_t id;
    uint32_t calls;
};

/* Visits the blocks by thread, and within a thread in order of time. */
typedef struct error *trace_block_fn(const struct stored_trace_block *block, void *context);
struct error *read_trace_block_list(struct reader *reader, trace_block_fn *visit, void *context);

/* Turns the ticks of a process into the recording's time: `origin_ticks` was read at `origin_time`. */
struct trace_clock {
    uint64_t origin_ticks;
    double origin_time, tick_ns;
};

/* Replaces `slices` with the calls of one block, which belongs to a thread of `process`. */
struct error *read_trace_block(struct reader *reader, int64_t id, uint32_t process, trace_slices *slices,
                               struct trace_clock *clock);

/* A repetition of a phase that was closed. The counts may be UNKNOWN. */
struct stored_phase_result {
    uint32_t phase;
    int64_t events, dropped, voluntary_switches, involuntary_switches;
    int64_t stalled; /* time spent waiting for the recorder */
};

typedef struct error *phase_result_fn(const struct stored_phase_result *result, void *context);
struct error *read_phase_results(struct reader *reader, phase_result_fn *visit, void *context);

/* Visits the functions that --trace-function matched, by name. The strings are valid during the visit. */
typedef struct error *trace_choice_fn(const struct trace_choice *choice, void *context);
struct error *read_trace_choices(struct reader *reader, trace_choice_fn *visit, void *context);

/* Visits the single calls that were kept, the slowest first. */
typedef struct error *slow_call_fn(const struct slow_call *call, void *context);
struct error *read_slow_calls(struct reader *reader, slow_call_fn *visit, void *context);

/* Visits each function of which some calls were not kept, with the duration of the slowest of those. */
typedef struct error *slow_floor_fn(int64_t function, int64_t duration, void *context);
struct error *read_slow_floors(struct reader *reader, slow_floor_fn *visit, void *context);
