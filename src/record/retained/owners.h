/* Works out who owns each block: its nearest dominator, and the fields of that through which it is reached. */
#pragma once

#include "record/retained/graph.h"

enum {
    MOST_OWNERS = 4
};

/* The names of fields, or of roots if the dominator is the top. They are in rising order of their numbers. */
struct owner_set {
    uint32_t count;
    uint32_t has_more;
    uint32_t names[MOST_OWNERS];
};

struct ownership {
    struct dominators dominators;
    uint32_t *layouts; /* by node: its type, or 0, above REGION_GRAPH_INNER_BITS that say at which word that begins */
    uint32_t *owners;  /* by node: an index into `sets`; the first set is empty */
    VEC(struct owner_set) sets;
};

/* Removes from the graph the pointers that the ranks of the roots make meaningless. */
void ownership_init(struct ownership *ownership, struct graph *graph);
void ownership_deinit(struct ownership *ownership);
DEFINE_DEINIT(ownership_deinit, struct ownership)

static inline uint32_t ownership_type(const struct ownership *ownership, uint32_t node)
{
    return ownership->layouts[node] >> REGION_GRAPH_INNER_BITS;
}
