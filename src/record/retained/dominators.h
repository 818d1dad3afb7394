/* Finds the dominators of a graph. A node dominates another if every path from the start to the other passes through
 * it, so the other would be freed without it. */
#pragma once

#include <stdint.h>

#define NO_NODE UINT32_MAX

/* The edges of node N lead to targets[first[N]] up to, but not including, targets[first[N + 1]]. */
struct digraph {
    uint32_t count;
    const uint32_t *first, *targets;
};

struct dominators {
    uint32_t *parent; /* by node: its nearest dominator; NO_NODE for the start and for what it does not reach */
    uint32_t *order;  /* the nodes that are reached, in a depth-first order of the tree that `parent` makes */
    uint32_t reached;
};

/* It takes time in proportion to edges * log(nodes), and does not recurse. */
void dominators_init(struct dominators *dominators, const struct digraph *graph, uint32_t start);
void dominators_deinit(struct dominators *dominators);
