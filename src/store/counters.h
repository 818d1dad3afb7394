/* The counters of a recording: the one list of the columns of `change` and `keyframe`, in their order there. */
#pragma once

#include <stdint.h>

/* Calls WHOLE(name) for each 64-bit integer column and REAL(name) for each floating-point one. */
/* clang-format off */
#define STORE_COUNTERS(WHOLE, REAL)                                                                              \
    WHOLE(cpu) WHOLE(cpu_samples) WHOLE(allocs) WHOLE(allocated) WHOLE(frees) WHOLE(freed) WHOLE(temporary)      \
    WHOLE(peak) REAL(allocs_var) REAL(allocated_var) REAL(frees_var) REAL(freed_var) WHOLE(leaked) WHOLE(mapped) \
    WHOLE(wall) WHOLE(wait) WHOLE(wall_samples) WHOLE(calls) WHOLE(self_time)
/* clang-format on */

#define STORE_WHOLE_FIELD(name) int64_t name;
#define STORE_REAL_FIELD(name) double name;

struct store_counters {
    STORE_COUNTERS(STORE_WHOLE_FIELD, STORE_REAL_FIELD)
};

/* What counters are charged to: ids in the tables `thread`, `phase` (0 outside phases) and `stack`. */
struct store_key {
    uint32_t thread, phase, stack;
};

/* Pieces of SQL. Each begins with a comma, to follow the key's columns. */
#define STORE_COLUMN_NAME(name) ", " #name
#define STORE_COLUMN_SUM(name) ", sum(" #name ")"
#define STORE_COUNTER_SUMS STORE_COUNTERS(STORE_COLUMN_SUM, STORE_COLUMN_SUM)

enum {
    STORE_APPLICATION_ID = 0x536f6e64,
    STORE_FORMAT = 1,
};
