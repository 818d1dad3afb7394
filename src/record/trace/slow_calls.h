/* Keeps the slowest single calls of a recording, whatever the timeline leaves out.
 *
 * A call stays if it is among the slowest thousand of all, or among the slowest of its own function. Each function has
 * a floor, which is the duration of its slowest call that was let go. So every call above the floor is there. */
#pragma once

#include "base/map.h"
#include "base/vec.h"
#include "store/write_trace.h"

struct kept_call {
    struct slow_call call;
    uint32_t function; /* its location */
    int64_t row;       /* 0 until it is saved */
};

/* All zeros is empty. */
struct slow_calls {
    VEC(struct kept_call) kept;
    size_t sorted_count; /* How many were left after the last trimming. */
    struct map floors;   /* by function */
    struct map unsaved_floors;
    bool has_changed;
};

void slow_calls_deinit(struct slow_calls *calls);

int64_t slow_calls_floor(const struct slow_calls *calls, uint32_t function);

/* The call must be above its function's floor. This may raise any floor. */
void slow_calls_add(struct slow_calls *calls, struct store_writer *store, uint32_t function,
                    const struct slow_call *call);

void slow_calls_save(struct slow_calls *calls, struct store_writer *store);
