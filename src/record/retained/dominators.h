/* Finds the dominators of a graph. A node dominates another if every path from the start to the other passes through
 * it, so the other would be freed without it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define NO_NODE UINT32_MAX

/* The edges of node N lead to targets[first[N]] up to, but not including, targets[first[N + 1]]. */
struct digraph {
    uint32_t count;
    const uint32_t *first, *targets;
};

/* Following pointers reads large arrays at random, so nearly all the time goes in waiting for memory. Loops therefore
 * prefetch what they will need this many rounds later, and the arrays ask for huge pages. */
enum {
    LOOKAHEAD = 12
};

void prefer_huge_pages(void *array, size_t size);

/* Returns zeroed numbers, and two more than `count`. The caller frees them. */
uint32_t *node_array(size_t count);

struct dominators {
    uint32_t *parent; /* by node: its nearest dominator; NO_NODE for the start and for what it does not reach */
    uint32_t *order;  /* the nodes that are reached, in a depth-first order of the tree that `parent` makes */
    uint32_t reached;
};

/* It takes time in proportion to edges * log(nodes), and does not recurse. */
void dominators_init(struct dominators *dominators, const struct digraph *graph, uint32_t start);
void dominators_deinit(struct dominators *dominators);
