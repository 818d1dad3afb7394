/* The counters that collectors add to a recording, and what they are charged to. store/sources.h lists them. */
#pragma once

#include <stdint.h>

#include "base/hash.h"
#include "base/map.h"
#include "store/sources.h"

#define COUNTER_FIELD(name, type, kind, slot) type name;
struct store_counters {
    STORE_SOURCES(SKIP_ROW, COUNTER_FIELD, SKIP_ROW)
};

/* Ids in the tables `thread`, `phase` (0 outside phases) and `stack_run`, and a set of the table `label` (0 for none).
 */
struct store_key {
    uint32_t thread, phase, stack, labels;
};

static inline uint64_t store_key_hash(struct store_key key)
{
    return hash_combine(hash_u64(map_pair(key.thread, key.phase)), map_pair(key.labels, key.stack));
}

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
