/* A scan's copy of the block table, sorted by address, in which any address leads quickly to the block that holds it.
 */
#pragma once

#include "runtime/runtime.h"

enum leak_mark {
    MARK_NONE, /* A block that keeps this mark is lost, and no other lost block points to it. */
    MARK_REACHABLE,
    MARK_POINTED_AT, /* It is lost, and another lost block points to it. */
    MARK_GROUPED,    /* The same, once it has been put in a group under a direct leak. */
};

struct leak_block {
    uintptr_t address;
    uint64_t size;
    uint32_t cell : 28, mark : 2;
    uint32_t is_of_pool : 1;
    uint32_t is_plain : 1; /* see leak_space_is_plain() */
    union {
        uint32_t next;  /* while it waits to be scanned: the next that does, as its index + 1 */
        uint32_t group; /* afterwards */
    };
};

/* A run of neighbouring blocks. Its addresses are divided into steps of 1 KiB, and `shortcuts` gives for each step the
 * first block that ends beyond the step's start. */
struct leak_cluster {
    uintptr_t start, end;
    uint32_t first, count;
    uint32_t *shortcuts; /* NULL if it is a single block */
};

struct leak_index {
    struct leak_block *blocks;
    size_t count;
    /* A block in which another one starts cannot be found by address, and comes after this many sorted ones. It is
     * normally a part of a pool that has been divided further. */
    size_t sorted_count;
    bool has_stale_block; /* Two blocks of an allocator overlap, so one of them was freed unseen. */
    struct leak_cluster *clusters;
    size_t cluster_count;
    uint32_t *shortcuts;         /* of all clusters */
    struct address_range bounds; /* of all blocks */
};

/* The other threads must be paused. Returns false if there is no memory; deinit it in any case. */
bool leak_index_init(struct leak_index *index);
void leak_index_deinit(struct leak_index *index);

/* The block that `address` points into, or NULL. */
struct leak_block *leak_index_find(const struct leak_index *index, uintptr_t address);

/* The first block that ends beyond `address`, or the end of the sorted ones. */
const struct leak_block *leak_index_from(const struct leak_index *index, uintptr_t address);
