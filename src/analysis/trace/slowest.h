/* The slowest single calls, and what the samples inside each say of where its time went. */
#pragma once

#include "analysis/selection.h"
#include "analysis/trace/trace_sites.h"
#include "store/slow_call.h"
#include "store/thread_state.h"

/* The time that a call spent in one state and one innermost function. */
struct call_part {
    enum thread_state state;
    uint32_t function; /* 0 while the thread was waiting for a CPU */
    uint32_t stack;    /* the heaviest that ends in that function, or 0 */
    int64_t time;
    int64_t stack_time;
};

struct slowest_call {
    struct slow_call stored;
    struct call_site site;
    VEC(struct call_part) parts; /* heaviest first */
    int64_t cpu_samples;
    int64_t unsampled; /* the rest of its duration */
    bool lacks_times;  /* The samples around it have no times, or too coarse ones, so it has no parts. */
};

struct slowest {
    const struct recording *recording;
    VEC(struct slowest_call) calls; /* slowest first */
    int64_t floor; /* If fewer calls are given than were asked for, those up to this duration were not kept; or 0. */
    bool knows_waits;
    bool has_any; /* The recording holds single calls, whether or not they are selected. */
};

/* Takes the calls that overlap the selection's range, up to `limit` of them or all with 0. `functions` marks the
 * functions that are wanted, or is NULL for all. Deinit `out` even after an error. */
struct error *slowest_read(const struct recording *recording, const struct selection *selection, const bool *functions,
                           size_t limit, struct slowest *out);
void slowest_deinit(struct slowest *slowest);
DEFINE_DEINIT(slowest_deinit, struct slowest)

/* Gives the functions of a part's stack that lie inside the call, from the outermost to the innermost. It is only the
 * call's own function if that is the innermost. */
typedef VEC(uint32_t) function_path;
function_path call_part_path(const struct recording *recording, const struct slowest_call *call,
                             const struct call_part *part);
