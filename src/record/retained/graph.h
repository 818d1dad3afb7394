/* The graph of one scan for retainers, with names in place of addresses. Its nodes are the blocks, then the roots, and
 * last a node that points to every root, called the top. */
#pragma once

#include "base/intern.h"
#include "record/collector.h"
#include "record/retained/dominators.h"
#include "region/graph.h"
#include "symbols/types.h"

/* A root owns only what no root of an earlier rank reaches. Otherwise a function that merely works on a global's map
 * at the moment of the scan would share all of it. */
enum root_rank {
    RANK_VARIABLE,
    RANK_FUNCTION, /* a frame of the user's own code */
    RANK_OTHER,
    RANK_LAST_RESORT, /* a stack as a whole, which holds many stale pointers */
    RANK_UNKNOWN_MEMORY,
    RANK_UNREACHED,
};

struct graph_root {
    uint32_t name;
    uint32_t type;
    enum root_rank rank;
    bool is_thread; /* The offset of each of its pointers is the name of the function that holds it. */
};

/* What blocks have in common, apart from their size. Names are numbers in the graph's `names`, where 0 is "". */
struct block_kind {
    struct store_key key; /* without its stack */
    uint32_t site;        /* a location */
    uint32_t class_name;
};

struct graph_block {
    uint64_t size : 40, kind : 24;
};

struct root_pointer {
    uint32_t root, target, place;
};

struct graph {
    struct image *image;
    struct types *types;
    struct interner names;
    VEC(struct graph_block) blocks;
    VEC(struct block_kind) kinds;
    VEC(struct graph_root) roots;
    VEC(uint32_t) first, targets; /* as in struct digraph */
    VEC(uint32_t) places;         /* by edge, as in region/graph.h */

    /* These are used only while it is being read. */
    uint32_t part_count, last_cell, last_target;
    bool is_damaged;
    struct map early_parts; /* copies of those that came before their turn, by number */
    struct {
        bool has_begun;
        enum region_root_kind kind;
        uint64_t address;
        uint32_t root, function;
    } holder;
    VEC(struct root_pointer) root_pointers;
    struct interner kind_keys, root_keys;
    struct map name_of_thread, kind_of_cell, class_of_vtable, kind_with_class;
};

struct graph *graph_create(struct image *image);
void graph_destroy(struct graph *graph); /* accepts NULL */

/* The parts may come in any order. */
void graph_add_part(struct graph *graph, const struct collected_record *record);

/* Adds the roots and the top to the nodes. Returns false if the graph is not whole. */
bool graph_finish(struct graph *graph, uint64_t part_count, uint64_t block_count);

static inline uint32_t graph_top(const struct graph *graph)
{
    return (uint32_t)(graph->blocks.count + graph->roots.count);
}

/* NULL unless the node is a root. */
static inline const struct graph_root *graph_root(const struct graph *graph, uint32_t node)
{
    return node >= graph->blocks.count && node < graph_top(graph) ? &graph->roots.items[node - graph->blocks.count]
                                                                  : NULL;
}
