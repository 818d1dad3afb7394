/* The traced calls of a recording in time, one thread at a time. */
#pragma once

#include "analysis/selection.h"
#include "analysis/trace/trace_sites.h"

struct timed_call {
    int64_t start, end; /* in the recording's time, with the cost of the hooks left in */
    uint32_t site;      /* a valid index of the call sites */
    uint32_t order : 31;
    uint32_t is_cut : 1; /* it was not seen to return: it was jumped over, suspended, or still open */
};

typedef VEC(struct timed_call) timed_calls;

struct trace_blocks {
    const struct recording *recording;
    call_sites sites;
    VEC(struct trace_block_entry {
        uint32_t thread;
        int64_t id;
    })
    entries;            /* by thread */
    int64_t call_count; /* of the selected threads */
};

/* Lists the blocks of the selected threads. Deinit `out` even after an error. */
struct error *trace_blocks_init(struct trace_blocks *out, const struct filter *filter);
void trace_blocks_deinit(struct trace_blocks *blocks);
DEFINE_DEINIT(trace_blocks_deinit, struct trace_blocks)

/* Replaces `out` with a thread's calls in the order of their starts. Each call comes before those inside it. */
struct error *trace_blocks_read_thread(const struct trace_blocks *blocks, uint32_t thread, timed_calls *out);
