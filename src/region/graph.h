/* The graph of blocks and roots, as a scan for retainers writes it.
 *
 * It is a stream of items, cut into records between items. An item is a few numbers, each in LEB128. The two lowest
 * bits of the first say what the item is, and the rest of that number is called its value here. All blocks come first,
 * and are numbered from 0. The pointers that follow a block or a root are the ones that it holds. */
#pragma once

#include "region/records.h"

enum region_graph_item {
    /* The value is the block's size. Then comes its cell, as a difference from that of the previous block. */
    REGION_GRAPH_BLOCK,
    /* The value is the number of the target, as a difference from that of the previous pointer. Then comes its place.
     */
    REGION_GRAPH_POINTER,
    /* The value is the first word of the latest block, which points into a mapped file and so may name its class. */
    REGION_GRAPH_VTABLE,
    /* The value is an enum region_root_kind. Then come a thread's serial number or 0, and an address. */
    REGION_GRAPH_ROOT,
};

enum region_root_kind {
    REGION_HELD_BY_VARIABLES,    /* The offsets of its pointers are their addresses. */
    REGION_HELD_BY_THREAD_LOCAL, /* The address lies in the module whose thread-local variables these are. */
    REGION_HELD_BY_THREAD_DATA,  /* It is the rest of what lies beside a thread's descriptor. */
    REGION_HELD_BY_FRAME,        /* The address is that of the frame's code, or 0. Inner frames come first. */
    REGION_HELD_BY_MAPPING,
    REGION_HELD_BY_POOL,
    REGION_HELD_BY_SYSTEM,  /* The loader, the allocator or the environment holds it. */
    REGION_HELD_BY_UNKNOWN, /* It is memory that may hold blocks from before the recording. */
    REGION_ROOT_KINDS,
};

/* The upper bits of a pointer's place say at which word of its holder it lies. The lowest REGION_GRAPH_INNER_BITS say
 * at which word of its target it points, or are REGION_GRAPH_FAR_INSIDE. */
enum {
    REGION_GRAPH_ITEM_BITS = 2,
    REGION_GRAPH_INNER_BITS = 4,
    REGION_GRAPH_FAR_INSIDE = (1 << REGION_GRAPH_INNER_BITS) - 1,
    REGION_GRAPH_WORD = 8,
};

/* A reader that looks while the scan is writing may find a later page before an earlier one. */
struct region_graph_part {
    struct region_record record;
    uint64_t scan;   /* the time at which it started */
    uint32_t number; /* from 0 */
    uint32_t length;
    unsigned char bytes[];
};

/* A difference is stored with its sign in the lowest bit. */
static inline uint64_t region_graph_difference(uint32_t from, uint32_t to)
{
    return to >= from ? (uint64_t)(to - from) << 1 : (uint64_t)(from - to) << 1 | 1;
}

static inline uint32_t region_graph_apply(uint32_t from, uint64_t difference)
{
    return difference & 1 ? from - (uint32_t)(difference >> 1) : from + (uint32_t)(difference >> 1);
}
