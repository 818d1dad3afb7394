/* The counters that collectors add to a recording, and what they are charged to. store/sources.h lists them. */
#pragma once

#include <stdint.h>

#include "store/sources.h"

#define COUNTER_FIELD(name, type, kind, slot) type name;
struct store_counters {
    STORE_SOURCES(SKIP_ROW, COUNTER_FIELD, SKIP_ROW)
};

/* Ids in the tables `thread`, `phase` (0 outside phases) and `stack_run`. */
struct store_key {
    uint32_t thread, phase, stack;
};

enum {
    STORE_APPLICATION_ID = 0x536f6e64,
    STORE_FORMAT = 2,
    COUNTER_SLOTS = 6, /* the values in a row of the table `counts` */
    COUNTER_KINDS = 64,
};

/* The lowest id that a batch of this checkpoint can have. The keyframe has the batches of checkpoint 0. */
static inline int64_t first_batch_of(int64_t checkpoint)
{
    return checkpoint << 32;
}
