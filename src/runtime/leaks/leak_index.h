/* A scan's copy of the block table, sorted by address, and the way from any address to the block that holds it. */
#pragma once

#include "runtime/runtime.h"

enum leak_mark {
    MARK_NONE, /* in the end: lost, and no other lost block points to it */
    MARK_REACHABLE,
    MARK_POINTED_AT, /* lost, and so is a block that points to it */
    MARK_GROUPED,    /* the same, once it has been given an owner */
};

struct leak_block {
    uintptr_t address;
    uint64_t size;
    uint32_t cell : 30, mark : 2;
    union {
        uint32_t next;  /* while it waits to be scanned: the next that does, as its index + 1 */
        uint32_t group; /* afterwards */
    };
};

/* Neighbouring blocks, with a table that gives for each page the first of them that ends beyond the page's start. */
struct leak_cluster {
    uintptr_t start, end;
    uint32_t first, count;
    uint32_t *by_page; /* NULL if it is a single block */
};

struct leak_index {
    struct leak_block *blocks;
    size_t count;
    struct leak_cluster *clusters;
    size_t cluster_count;
    uint32_t *tables;
    struct address_range bounds; /* of all blocks */
};

/* The other threads must be paused. Returns false if there is no memory; deinit it in any case. */
bool leak_index_init(struct leak_index *index);
void leak_index_deinit(struct leak_index *index);

/* The block that `address` points into, or NULL. */
struct leak_block *leak_index_find(const struct leak_index *index, uintptr_t address);

/* The first block that ends beyond `address`, or the end of the array. */
const struct leak_block *leak_index_from(const struct leak_index *index, uintptr_t address);
